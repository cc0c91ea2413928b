// The loops behind tiles.h. Included once per instruction set, through each_isa.h.

template <class T>
constexpr int width = strip_vectors * lanes<T>;

// Dense sources meet a strip in register tiles of 6 rows by 2 vectors.
constexpr int tile_rows = 6, tile_vectors = 2;

KM_INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

template <class T>
KM_INLINE T offset_of(const Rows& rows, int64_t i) {
    return static_cast<const T*>(rows.offsets)[rows.index[i]];
}

template <class T>
KM_INLINE const T* dense_row(const Rows& rows, int64_t i) {
    return static_cast<const T*>(rows.values) + rows.index[i] * rows.n_features;
}

// ---- Packing. A strip holds its targets' offsets, then their features, transposed. ----

// Features go in panels of `panel` targets. A short last strip repeats its final row.
template <class T, int panel>
void pack_dense(const Rows& rows, int64_t first, T* strip) {
    const int64_t d = rows.n_features;
    for (int t = 0; t < width<T>; t += 4) {
        const T* row[4];
        for (int q = 0; q < 4; ++q) {
            const int64_t i = smaller(first + t + q, rows.count - 1);
            strip[t + q] = offset_of<T>(rows, i);
            row[q] = dense_row<T>(rows, i);
        }
        T* features = strip + width<T>;
        for (int64_t j = 0; j < d; ++j) {
            KM_UNROLL for (int q = 0; q < 4; ++q) {
                features[(t + q) / panel * panel * d + j * panel + (t + q) % panel] = row[q][j];
            }
        }
    }
}

// Only features that occur get a slot; slot 0 is all zeros and stands for the others.
template <class T>
void pack_sparse(const Rows& rows, int64_t first, T* strip, int32_t* slots) {
    T* features = strip + width<T>;
    std::memset(strip, 0, 2 * width<T> * sizeof(T));
    int64_t used = 0;
    for (int64_t t = 0; t < smaller(width<T>, rows.count - first); ++t) {
        strip[t] = offset_of<T>(rows, first + t);
        const int64_t row = rows.index[first + t];
        for (int64_t p = rows.indptr[row]; p < rows.indptr[row + 1]; ++p) {
            int32_t& slot = slots[rows.columns[p]];
            if (!slot) {
                slot = int32_t(++used);
                std::memset(features + used * width<T>, 0, width<T> * sizeof(T));
            }
            features[int64_t(slot) * width<T> + t] = static_cast<const T*>(rows.values)[p];
        }
    }
}

inline void release_slots(const Rows& rows, int64_t first, int64_t count, int32_t* slots) {
    for (int64_t t = first; t < first + count; ++t) {
        const int64_t row = rows.index[t];
        for (int64_t p = rows.indptr[row]; p < rows.indptr[row + 1]; ++p) slots[rows.columns[p]] = 0;
    }
}

// ---- Sums over features: the argument of the link. ----

template <class T, int metric>
KM_INLINE Vec<T> add_term(Vec<T> sum, T x, Vec<T> z) {
    if constexpr (metric == DOT) return sum + x * z;
    else if constexpr (metric == MANHATTAN) return sum - magnitude<T>(z - x);
    else if constexpr (metric == SQUARED_DISTANCE) return sum - (z - x) * (z - x);
    else return sum - (z - x) * ((z - x) / (z + (x + std::numeric_limits<T>::min())));
}

template <class T, int metric>
void dense_sums(const Rows& sources, int64_t first, int count, const T* strip, T* out) {
    constexpr int panel = tile_vectors * lanes<T>;
    const int64_t d = sources.n_features;
    for (int r0 = 0; r0 < count; r0 += tile_rows) {
        const T* x[tile_rows];
        T offset[tile_rows];
        KM_UNROLL for (int r = 0; r < tile_rows; ++r) {
            const int64_t i = first + smaller(r0 + r, count - 1);
            x[r] = dense_row<T>(sources, i);
            offset[r] = offset_of<T>(sources, i);
        }
        for (int t = 0; t < width<T>; t += panel) {
            Vec<T> left[tile_rows], right[tile_rows];
            KM_UNROLL for (int r = 0; r < tile_rows; ++r) {
                left[r] = load(strip + t) + offset[r];
                right[r] = load(strip + t + lanes<T>) + offset[r];
            }
            const T* z = strip + width<T> + t * d;
            for (int64_t j = 0; j < d; ++j, z += panel) {
                const Vec<T> z_left = load(z), z_right = load(z + lanes<T>);
                KM_UNROLL for (int r = 0; r < tile_rows; ++r) {
                    left[r] = add_term<T, metric>(left[r], x[r][j], z_left);
                    right[r] = add_term<T, metric>(right[r], x[r][j], z_right);
                }
            }
            KM_UNROLL for (int r = 0; r < tile_rows; ++r) {
                store(out + (r0 + r) * width<T> + t, left[r]);
                store(out + (r0 + r) * width<T> + t + lanes<T>, right[r]);
            }
        }
    }
}

// One dense source against a strip that was packed as one panel.
template <class T, int metric>
KM_INLINE void one_source_sums(const T* x, T offset, int64_t d, const T* strip, T* out) {
    Vec<T> sum[strip_vectors];
    KM_UNROLL for (int v = 0; v < strip_vectors; ++v) sum[v] = load(strip + v * lanes<T>) + offset;
    for (int64_t j = 0; j < d; ++j) {
        const T* z = strip + (j + 1) * width<T>;
        KM_UNROLL for (int v = 0; v < strip_vectors; ++v) {
            sum[v] = add_term<T, metric>(sum[v], x[j], load(z + v * lanes<T>));
        }
    }
    KM_UNROLL for (int v = 0; v < strip_vectors; ++v) store(out + v * lanes<T>, sum[v]);
}

// A sparse source visits its own features only. For the Manhattan and chi-squared metrics the
// offsets hold -|x| and -|z|, the distance if no feature were shared, and each visit corrects that.
// Without `slots`, the strip holds every feature.
template <class T, int metric>
void sparse_sums(const Rows& sources, int64_t first, int count, const T* strip,
                 const int32_t* slots, T* out) {
    for (int r = 0; r < count; ++r, out += width<T>) {
        const T offset = offset_of<T>(sources, first + r);
        Vec<T> sum[strip_vectors];
        KM_UNROLL for (int v = 0; v < strip_vectors; ++v) sum[v] = load(strip + v * lanes<T>) + offset;
        const int64_t row = sources.index[first + r];
        for (int64_t p = sources.indptr[row]; p < sources.indptr[row + 1]; ++p) {
            const T x = static_cast<const T*>(sources.values)[p];
            const int64_t slot = slots ? slots[sources.columns[p]] : sources.columns[p];
            const T* feature = strip + (slot + 1) * width<T>;
            KM_UNROLL for (int v = 0; v < strip_vectors; ++v) {
                const Vec<T> z = load(feature + v * lanes<T>);
                if constexpr (metric == DOT) sum[v] += x * z;
                else if constexpr (metric == CHI_SQUARED) sum[v] += 4 * x * (z / (z + (x + std::numeric_limits<T>::min())));
                else sum[v] += (magnitude<T>(z) + std::fabs(x)) - magnitude<T>(z - x);
            }
        }
        KM_UNROLL for (int v = 0; v < strip_vectors; ++v) store(out + v * lanes<T>, sum[v]);
    }
}

template <class T>
KM_INLINE void sparse_sums(int metric, const Rows& sources, int64_t first, int count, const T* strip,
                           const int32_t* slots, T* out) {
    if (metric == DOT) sparse_sums<T, DOT>(sources, first, count, strip, slots, out);
    else if (metric == MANHATTAN) sparse_sums<T, MANHATTAN>(sources, first, count, strip, slots, out);
    else sparse_sums<T, CHI_SQUARED>(sources, first, count, strip, slots, out);
}

// The link MATERN12 takes a square root, which turns a rounding error e in the expanded square
// into one of sqrt(e) for equal rows. Pairs that are much closer to each other than to the
// centre are rare, so they are found afterwards and computed again from their differences.
template <class T>
KM_INLINE void redo_near_pairs(const Rows& sources, int64_t source, const Rows& targets,
                               int64_t first_target, const T* strip, T* sums) {
    constexpr T nearness = sizeof(T) == 4 ? 0x1p-7 : 0x1p-16;
    const T limit = nearness * offset_of<T>(sources, source);
    Vec<T> closest = splat(limit);
    KM_UNROLL for (int t = 0; t < width<T>; t += lanes<T>) {
        const Vec<T> closeness = load(sums + t) - nearness * load(strip + t);
        closest = closeness > closest ? closeness : closest;
    }
    if (!(sum_lanes<T>(closest - limit) > 0)) return;
    for (int64_t t = 0; t < smaller(width<T>, targets.count - first_target); ++t) {
        if (sums[t] - nearness * strip[t] > limit) {
            sums[t] = pair_sum<T>(SQUARED_DISTANCE, sources, source, targets, first_target + t, {0.5, nullptr});
        }
    }
}

KM_INLINE bool loses_near_pairs(const Formula& formula) {
    return formula.link == MATERN12 && formula.metric == DOT;
}

template <class T>
void batch_sums(const Job& job, int64_t first, int count, int64_t first_target,
                const Scratch& scratch, T* out) {
    const T* strip = static_cast<const T*>(scratch.strip);
    const Rows& sources = job.sources;
    const int metric = job.formula.metric;
    if (sources.indptr && job.formula.by_pairs) {
        for (int i = 0; i < count * width<T>; ++i) {
            const int64_t source = first + i / width<T>, target = first_target + i % width<T>;
            const bool is_padding = target >= job.targets.count;
            out[i] = is_padding ? 0 : pair_sum<T>(metric, sources, source, job.targets, target, {1, nullptr});
        }
    } else if (sources.indptr) {
        sparse_sums<T>(metric, sources, first, count, strip, scratch.slots, out);
    } else if (metric == CHI_SQUARED) {
        dense_sums<T, CHI_SQUARED>(sources, first, count, strip, out);
    } else if (metric == DOT) {
        dense_sums<T, DOT>(sources, first, count, strip, out);
    } else if (metric == MANHATTAN) {
        dense_sums<T, MANHATTAN>(sources, first, count, strip, out);
    } else {
        dense_sums<T, SQUARED_DISTANCE>(sources, first, count, strip, out);
    }
    for (int r = 0; loses_near_pairs(job.formula) && r < count; ++r) {
        redo_near_pairs<T>(sources, first + r, job.targets, first_target, strip, out + r * width<T>);
    }
}

// ---- Uses of a batch of values. ----

template <class T>
KM_INLINE void add_combination(const T* coef, int count, const T* values, double* total) {
    // Sorted rows come in runs of one sign, and a short running sum rounds less than a long one.
    constexpr int run = 12;
    Vec<T> sum[strip_vectors] = {};
    for (int first = 0; first < count; first += run) {
        Vec<T> part[strip_vectors] = {};
        for (int r = first; r < smaller(first + run, count); ++r, values += width<T>) {
            KM_UNROLL for (int v = 0; v < strip_vectors; ++v) part[v] += coef[r] * load(values + v * lanes<T>);
        }
        KM_UNROLL for (int v = 0; v < strip_vectors; ++v) sum[v] += part[v];
    }
    T partial[width<T>];
    KM_UNROLL for (int v = 0; v < strip_vectors; ++v) store(partial + v * lanes<T>, sum[v]);
    for (int t = 0; t < width<T>; ++t) total[t] += partial[t];  // long sums need double
}

// In a symmetric product, the strip's targets also act as sources for the batch's rows.
template <class T>
KM_INLINE void add_mirrored(const T* coef, int64_t n_targets, int count, const T* values, double* mirror) {
    T target_coef[width<T>] = {};
    std::memcpy(target_coef, coef, n_targets * sizeof(T));
    for (int r = 0; r < count; ++r, values += width<T>) {
        Vec<T> sum{};
        KM_UNROLL for (int v = 0; v < width<T>; v += lanes<T>) sum += load(target_coef + v) * load(values + v);
        mirror[r] += sum_lanes<T>(sum);
    }
}

template <class T>
KM_INLINE void write_transposed(const T* values, int count, int64_t n_targets, T* out, int64_t stride) {
    for (int64_t t = 0; t < n_targets; ++t, out += stride) {
        for (int r = 0; r < count; ++r) out[r] = values[r * width<T> + t];
    }
}

// The whole job for the strip of targets that begins at `first`. A symmetric job visits only the
// sources up to the strip's end, and uses the values of those before the strip twice.
template <class T>
void run_strip(const Job& job, int64_t first, const Scratch& scratch) {
    const int64_t n_targets = smaller(width<T>, job.targets.count - first);
    T* strip = static_cast<T*>(scratch.strip);
    if (job.targets.indptr) pack_sparse<T>(job.targets, first, strip, scratch.slots);
    else pack_dense<T, tile_vectors * lanes<T>>(job.targets, first, strip);

    const T* coef = static_cast<const T*>(job.coef);
    double* sums = static_cast<double*>(scratch.sums);
    std::memset(sums, 0, job.n_outputs * width<T> * sizeof(double));
    T* matrix = static_cast<T*>(job.matrix);

    alignas(64) T values[batch_rows * width<T>];
    const int64_t stop = job.symmetric ? first + n_targets : job.sources.count;
    for (int64_t begin = 0; begin < stop;) {
        const bool mirrored = job.symmetric && begin < first;
        const int count = int(smaller(batch_rows, (mirrored ? first : stop) - begin));
        batch_sums<T>(job, begin, count, first, scratch, values);
        apply_link<T>(job.formula, values, count * width<T>);
        for (int r = 0; matrix && r < count; ++r) {
            T* row = matrix + (begin + r) * job.matrix_stride + first;
            T* fresh = values + r * width<T>;
            for (int64_t t = 0; job.adds && t < n_targets; ++t) fresh[t] += row[t];
            std::memcpy(row, fresh, n_targets * sizeof(T));
        }
        if (matrix && mirrored) {
            T* corner = matrix + first * job.matrix_stride + begin;
            write_transposed<T>(values, count, n_targets, corner, job.matrix_stride);
        }
        for (int64_t o = 0; o < job.n_outputs; ++o) {
            const int64_t start = o * job.sources.count;
            add_combination<T>(coef + start + begin, count, values, sums + o * width<T>);
            if (mirrored) add_mirrored<T>(coef + start + first, n_targets, count, values, scratch.mirror + start + begin);
        }
        begin += count;
    }

    for (int64_t o = 0; o < job.n_outputs; ++o) {
        double* product = job.product + o * job.targets.count + first;
        for (int64_t t = 0; t < n_targets; ++t) product[t] += sums[o * width<T> + t];
    }
    if (job.targets.indptr) release_slots(job.targets, first, n_targets, scratch.slots);
}

// ---- Rows of a Gram block on demand: pack once, then one row at a time. ----

template <class T>
void pack_strips(const Rows& rows, T* strips) {
    const int64_t d = rows.n_features;
    if (!rows.indptr) {
        for (int64_t first = 0; first < rows.count; first += width<T>) {
            pack_dense<T, width<T>>(rows, first, strips + first * (d + 1));
        }
        return;
    }
    for (int64_t i = 0; i < rows.count; ++i) {
        const int64_t t = i % width<T>, row = rows.index[i];
        T* strip = strips + (i - t) * (d + 1);
        if (t == 0) std::memset(strip, 0, (d + 1) * width<T> * sizeof(T));
        strip[t] = offset_of<T>(rows, i);
        for (int64_t p = rows.indptr[row]; p < rows.indptr[row + 1]; ++p) {
            strip[(rows.columns[p] + 1) * width<T> + t] = static_cast<const T*>(rows.values)[p];
        }
    }
}

template <class T>
void row_from_strips(const Formula& formula, const Rows& rows, int64_t row, const T* strips, T* out) {
    const T* x = rows.indptr ? nullptr : dense_row<T>(rows, row);
    const T offset = offset_of<T>(rows, row);
    const int64_t d = rows.n_features;
    int64_t first = 0;
    for (; first < rows.count; first += width<T>) {
        const T* strip = strips + first * (d + 1);
        if (rows.indptr) sparse_sums<T>(formula.metric, rows, row, 1, strip, nullptr, out + first);
        else if (formula.metric == DOT) one_source_sums<T, DOT>(x, offset, d, strip, out + first);
        else if (formula.metric == MANHATTAN) one_source_sums<T, MANHATTAN>(x, offset, d, strip, out + first);
        else if (formula.metric == CHI_SQUARED) one_source_sums<T, CHI_SQUARED>(x, offset, d, strip, out + first);
        else one_source_sums<T, SQUARED_DISTANCE>(x, offset, d, strip, out + first);
        if (loses_near_pairs(formula)) redo_near_pairs<T>(rows, row, rows, first, strip, out + first);
    }
    apply_link<T>(formula, out, first);
}
