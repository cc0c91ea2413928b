// The links, which turn sums over features into kernel values, in place and on whole strips.
// Included once per instruction set, through each_isa.h.

// The sums are -u^2, and the kernel is 2^-u times a polynomial in u ln 2.
template <class T, int link>
void apply_matern(T* values, const T* end) {
    constexpr int n = 4;
    constexpr T ln2 = 0.6931471805599453, far = 1e7;
    for (; values < end; values += n * lanes<T>) {
        Vec<T> u[n];
        KM_UNROLL for (int v = 0; v < n; ++v) {
            // Rounding can make a square negative, and overflow can make it infinite or NaN.
            Vec<T> square = -load(values + v * lanes<T>);
            square = square < far ? square : splat(far);
            u[v] = square_root<T>(square > T(0) ? square : Vec<T>{});
            store(values + v * lanes<T>, -u[v]);
        }
        two_to_the<T, n>(values);
        KM_UNROLL for (int v = 0; link != MATERN12 && v < n; ++v) {
            const Vec<T> slope = link == MATERN32 ? splat(ln2) : u[v] * (ln2 * ln2 / 3) + ln2;
            store(values + v * lanes<T>, load(values + v * lanes<T>) * (u[v] * slope + T(1)));
        }
    }
}

template <class T>
void apply_link(const Formula& formula, T* values, int64_t count) {
    T* const end = values + count;
    if (formula.link == EXP2) {
        for (; values < end; values += 4 * lanes<T>) two_to_the<T, 4>(values);
    } else if (formula.link == MATERN12) {
        apply_matern<T, MATERN12>(values, end);
    } else if (formula.link == MATERN32) {
        apply_matern<T, MATERN32>(values, end);
    } else if (formula.link == MATERN52) {
        apply_matern<T, MATERN52>(values, end);
    } else if (formula.link == POWER) {
        for (; values < end; values += lanes<T>) {
            Vec<T> base = load(values), power = formula.degree & 1 ? base : splat(T(1));
            for (int bits = formula.degree >> 1; bits; bits >>= 1) {
                base *= base;
                if (bits & 1) power *= base;
            }
            store(values, power);
        }
    } else if (formula.link == TANH) {
        for (; values < end; values += lanes<T>) {
            const Vec<T> u = load(values);
            store(values, magnitude<T>(u) * T(-2.8853900817779268));
            two_to_the<T, 1>(values);
            const Vec<T> decay = load(values);  // e^-2|u|
            const Vec<T> size = (T(1) - decay) / (T(1) + decay);
            store(values, u < T(0) ? -size : size);
        }
    }
}
