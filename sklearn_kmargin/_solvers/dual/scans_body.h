// The loops behind scans.h. Included once per instruction set, through each_isa.h.

// A running maximum in each lane, and where it was seen. Positions are floats so that one
// comparison serves both; they are exact far beyond any working set.
template <class T>
struct Maximum {
    Vec<T> value, position;
};

template <class T>
KM_INLINE void offer(Maximum<T>& best, Vec<T> value, Vec<T> position) {
    const auto better = value > best.value;
    best.position = better ? position : best.position;
    best.value = better ? value : best.value;
}

// Ties go to the first row, whatever the width of the vectors.
template <class T>
KM_INLINE Choice reduce(const Maximum<T> (&best)[2]) {
    T lane[2 * lanes<T>];
    KM_UNROLL for (int i = 0; i < 2 * lanes<T>; ++i) lane[i] = T(i);
    const T top = max_lanes<T>(Larger{}(best[0].value, best[1].value));
    Vec<T> negated[2];
    KM_UNROLL for (int half = 0; half < 2; ++half) {
        const Vec<T> row = best[half].position + load(lane + half * lanes<T>);
        negated[half] = best[half].value < top ? splat(-std::numeric_limits<T>::max()) : -row;
    }
    return {int64_t(-max_lanes<T>(Larger{}(negated[0], negated[1]))), top};
}

// Apply the last step to the gradient, and find the row that most wants to rise.
template <class T>
Choice update_and_choose(const Slopes<T>& slopes, const T* up, const T* down, T step) {
    const Vec<T> lowest = splat(-std::numeric_limits<T>::infinity());
    Maximum<T> best[2] = {{lowest, {}}, {lowest, {}}};
    T* const gradient = slopes.gradient;
    const T* const rise = slopes.rise;
    Vec<T> position{};
    for (int64_t pair = 0, count = slopes.count; pair < count; pair += 2 * lanes<T>) {
        KM_UNROLL for (int half = 0; half < 2; ++half) {
            const int64_t i = pair + half * lanes<T>;
            const Vec<T> g = load(gradient + i) - step * (load(up + i) - load(down + i));
            store(gradient + i, g);
            offer<T>(best[half], g + load(rise + i), position);
        }
        position += T(2 * lanes<T>);
    }
    return reduce<T>(best);
}

// The row whose fall, against the first row's rise, gains most: the second-order rule of Fan,
// Chen and Lin. The slope returned is the widest gap to any row, which is the violation.
template <class T>
Choice choose_partner(const Slopes<T>& slopes, Choice first, const T* row) {
    const Vec<T> flattest = splat(T(1e-12) * std::fabs(slopes.diagonal[first.row]) + T(1e-30));
    const T top = T(first.slope), own = slopes.diagonal[first.row];
    Maximum<T> best[2] = {};
    Vec<T> position{}, widest[2] = {};
    for (int64_t pair = 0; pair < slopes.count; pair += 2 * lanes<T>) {
        KM_UNROLL for (int half = 0; half < 2; ++half) {
            const int64_t i = pair + half * lanes<T>;
            const Vec<T> gap = top - (load(slopes.gradient + i) + load(slopes.fall + i));
            const Vec<T> bend = (own + load(slopes.diagonal + i)) - T(2) * load(row + i);
            widest[half] = gap > widest[half] ? gap : widest[half];
            offer<T>(best[half], gap * magnitude<T>(gap) / (bend > flattest ? bend : flattest), position);
        }
        position += T(2 * lanes<T>);
    }
    return {reduce<T>(best).row, max_lanes<T>(Larger{}(widest[0], widest[1]))};
}

// The compiler vectorises this by itself, for the instruction set at hand.
template <class T>
void subtract_row(double* __restrict gradient, double coef, const T* __restrict row, int64_t count) {
    for (int64_t i = 0; i < count; ++i) gradient[i] -= coef * row[i];
}
