// Sums over the features of one pair of rows, for work that does not suit strips.
// Included once per instruction set, through each_isa.h.

// The type V is a scalar or a vector. The weight comes first in each product, so that a weight
// of zero gives zero even where the square would overflow.
template <class T, int metric, class V>
KM_INLINE V pair_term(V weight, V x, V z) {
    const V difference = z - x;
    if constexpr (metric == DOT) return (weight * x) * z;
    else if constexpr (metric == MANHATTAN) return weight * (difference < -difference ? difference : -difference);
    else if constexpr (metric == SQUARED_DISTANCE) return -(weight * difference) * difference;
    else return -(weight * difference) * (difference / (x + z + std::numeric_limits<T>::min()));
}

template <class T, int metric>
KM_INLINE T dense_pair_sum(const T* x, const T* z, int64_t d, const Weights<T>& weights) {
    Vec<T> sums{};
    int64_t j = 0;
    for (; j + lanes<T> <= d; j += lanes<T>) {
        const Vec<T> weight = weights.by_feature ? load(weights.by_feature + j) : splat(weights.shared);
        sums += pair_term<T, metric>(weight, load(x + j), load(z + j));
    }
    T sum = sum_lanes<T>(sums);
    for (; j < d; ++j) sum += pair_term<T, metric>(weights[j], x[j], z[j]);
    return sum;
}

// The sum for row i of `a` and row j of `b`. Sparse rows are merged by their columns.
template <class T, int metric>
KM_INLINE T pair_sum(const Rows& a, int64_t i, const Rows& b, int64_t j, const Weights<T>& weights) {
    const T *x = static_cast<const T*>(a.values), *z = static_cast<const T*>(b.values);
    const int64_t d = a.n_features;
    if (!a.indptr) return dense_pair_sum<T, metric>(x + a.index[i] * d, z + b.index[j] * d, d, weights);
    int64_t p = a.indptr[a.index[i]], q = b.indptr[b.index[j]];
    const int64_t p_end = a.indptr[a.index[i] + 1], q_end = b.indptr[b.index[j] + 1];
    T sum = 0;
    while (p < p_end && q < q_end) {
        const int64_t left = a.columns[p], right = b.columns[q];
        const bool in_x = left <= right, in_z = right <= left;
        // Multiplying by these flags avoids a branch that the processor could not predict.
        sum += pair_term<T, metric>(weights[in_x ? left : right], x[p] * T(in_x), z[q] * T(in_z));
        p += in_x;
        q += in_z;
    }
    for (; p < p_end; ++p) sum += pair_term<T, metric>(weights[a.columns[p]], x[p], T(0));
    for (; q < q_end; ++q) sum += pair_term<T, metric>(weights[b.columns[q]], T(0), z[q]);
    return sum;
}

template <class T>
T pair_sum(int metric, const Rows& a, int64_t i, const Rows& b, int64_t j, const Weights<T>& weights) {
    if (metric == DOT) return pair_sum<T, DOT>(a, i, b, j, weights);
    if (metric == MANHATTAN) return pair_sum<T, MANHATTAN>(a, i, b, j, weights);
    if (metric == CHI_SQUARED) return pair_sum<T, CHI_SQUARED>(a, i, b, j, weights);
    return pair_sum<T, SQUARED_DISTANCE>(a, i, b, j, weights);
}

// The sums of all sparse sources with one sparse target, several times as fast as merging.
// `spread` holds a zero for each feature, and does so again afterwards.
template <int metric>
void spread_target_sums(const Rows& sources, const Rows& targets, int64_t t,
                        const Weights<double> weights, double* spread, double* out) {
    const double *x = static_cast<const double*>(sources.values), *z = static_cast<const double*>(targets.values);
    const int64_t begin = targets.indptr[targets.index[t]], end = targets.indptr[targets.index[t] + 1];
    double alone = 0;  // the sum between the target and a row of zeros
    for (int64_t q = begin; q < end; ++q) {
        spread[targets.columns[q]] = z[q];
        alone += pair_term<double, metric>(weights[targets.columns[q]], 0.0, z[q]);
    }
    for (int64_t s = 0; s < sources.count; ++s) {
        double visited = 0, rest = alone;  // the source's own columns, and all the others
        for (int64_t p = sources.indptr[sources.index[s]]; p < sources.indptr[sources.index[s] + 1]; ++p) {
            const int64_t j = sources.columns[p];
            visited += pair_term<double, metric>(weights[j], x[p], spread[j]);
            if constexpr (metric != DOT) rest -= pair_term<double, metric>(weights[j], 0.0, spread[j]);
        }
        // The rounding errors in `rest` are relative to `alone`, so a much smaller sum is redone.
        const bool is_accurate = std::fabs(visited + rest) >= 0x1p-8 * std::fabs(alone);
        out[s] = is_accurate ? visited + rest : pair_sum<double, metric>(sources, s, targets, t, weights);
    }
    for (int64_t q = begin; q < end; ++q) spread[targets.columns[q]] = 0;
}

template <int metric>
void all_pair_sums(const Job& job, const Weights<double> weights, double* spread) {
    double* matrix = static_cast<double*>(job.matrix);
    for (int64_t t = 0; spread && t < job.targets.count; ++t) {
        spread_target_sums<metric>(job.sources, job.targets, t, weights, spread, matrix + t * job.matrix_stride);
    }
    for (int64_t s = 0; !spread && s < job.sources.count; ++s) {
        for (int64_t t = 0; t < job.targets.count; ++t) {
            matrix[t * job.matrix_stride + s] = pair_sum<double, metric>(job.sources, s, job.targets, t, weights);
        }
    }
}

// Fills matrix[target, source] from rows that were neither shifted nor scaled. The matrix must be
// padded with finite values to whole strips. Sparse rows are merged if `spread` is null.
inline void run_pairs(const Job& job, const Weights<double>& weights, double rate, double constant,
                      double* spread) {
    if (job.formula.metric == DOT) all_pair_sums<DOT>(job, weights, spread);
    else if (job.formula.metric == MANHATTAN) all_pair_sums<MANHATTAN>(job, weights, spread);
    else if (job.formula.metric == CHI_SQUARED) all_pair_sums<CHI_SQUARED>(job, weights, spread);
    else all_pair_sums<SQUARED_DISTANCE>(job, weights, spread);
    double* values = static_cast<double*>(job.matrix);
    const int64_t count = job.targets.count * job.matrix_stride;
    for (int64_t i = 0; i < count; ++i) values[i] = rate * values[i] + constant;
    apply_link<double>(job.formula, values, count);
}
