// Vectors of `vector_bytes` bytes. Included once per instruction set, through each_isa.h.
// A compiler without vector extensions gets vectors of one lane, with the same operators.

#if KM_VECTORS
template <class T, int bytes = vector_bytes>
struct VectorOf {
    typedef T type __attribute__((vector_size(bytes)));
};
#else
template <class T, int bytes = sizeof(T)>
struct VectorOf {
    typedef T type;
};
#endif

template <class T>
using Vec = typename VectorOf<T>::type;
template <class T>
using Bits = Vec<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;
template <class T>
constexpr int lanes = sizeof(Vec<T>) / sizeof(T);

template <class To, class From>
KM_INLINE To reinterpret(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

template <class T>
KM_INLINE Vec<T> load(const T* source) {
    Vec<T> v;
    std::memcpy(&v, source, sizeof v);
    return v;
}

template <class T>
KM_INLINE void store(T* target, Vec<T> v) {
    std::memcpy(target, &v, sizeof v);
}

template <class T>
KM_INLINE Vec<T> splat(T value) {
    return value - Vec<T>{};  // x - 0 folds away, where x + 0 must mind the sign of zero
}

// Combines a vector's two halves, then the halves of that, down to one number.
template <class T, class V, class Combine>
KM_INLINE T fold(V v, Combine combine) {
    if constexpr (sizeof(V) == sizeof(T)) {
        return reinterpret<T>(v);
    } else {
        typename VectorOf<T, sizeof(V) / 2>::type halves[2];
        std::memcpy(halves, &v, sizeof v);
        return fold<T>(combine(halves[0], halves[1]), combine);
    }
}

struct Plus {
    template <class V>
    KM_INLINE V operator()(V a, V b) const { return a + b; }
};

struct Larger {
    template <class V>
    KM_INLINE V operator()(V a, V b) const { return a > b ? a : b; }
};

template <class T>
KM_INLINE T sum_lanes(Vec<T> v) {
    return fold<T>(v, Plus{});
}

template <class T>
KM_INLINE T max_lanes(Vec<T> v) {
    return fold<T>(v, Larger{});
}

template <class T>
KM_INLINE Vec<T> magnitude(Vec<T> v) {
    return reinterpret<Vec<T>>(reinterpret<Bits<T>>(v) & ~reinterpret<Bits<T>>(splat(T(-0.0))));
}

// Compilers turn this loop into one instruction, given -fno-math-errno.
template <class T>
KM_INLINE Vec<T> square_root(Vec<T> v) {
    T lane[lanes<T>];
    store(lane, v);
    for (int i = 0; i < lanes<T>; ++i) lane[i] = std::sqrt(lane[i]);
    return load(lane);
}

// 1 + r p(r) is 2^r, where p interpolates at the Chebyshev nodes of [-1/2, 1/2].
// A polynomial's error is smooth, so it adds up over sources where rounding errors cancel. That is
// why the one for float is a degree finer than a single value would need.
constexpr float exp2_single[] = {0.0001545316294f, 0.0013390863364f, 0.0096180825573f,
                                 0.0555035711422f, 0.2402265076057f, 0.6931471880262f, 1.0f};
constexpr double exp2_double[] = {
    4.4549605981865186e-10, 7.072585949269223e-09, 1.0178062445845774e-07, 1.321544258792169e-06,
    1.525273382983612e-05,  0.0001540353044173605, 0.0013333558146416936,  0.009618129107606888,
    0.0555041086648216,     0.24022650695910097,   0.6931471805599453,     1.0};

// Replaces n vectors of x <= 0 by 2^x, to 1e-7 in float and 2e-16 in double. They go through
// each step together, since one alone would wait on its own last result throughout.
// Tiny results become zero, because subnormal numbers are slow in whatever follows.
template <class T, int n>
KM_INLINE void two_to_the(T* values) {
    constexpr int mantissa_bits = std::numeric_limits<T>::digits - 1;
    constexpr int n_terms = sizeof(T) == 4 ? 7 : 12;
    constexpr T lowest = sizeof(T) == 4 ? -60 : -960;
    // Adding this rounds x to an integer and leaves that integer in the low bits.
    constexpr T rounder = T(3ull << (mantissa_bits - 1));
    Vec<T> r[n], p[n];
    KM_UNROLL for (int v = 0; v < n; ++v) {
        const Vec<T> x = load(values + v * lanes<T>);
        r[v] = x - ((x + rounder) - rounder);
    }
    KM_UNROLL for (int k = 0; k < n_terms; ++k) {
        const T term = sizeof(T) == 4 ? T(exp2_single[k % 7]) : T(exp2_double[k]);
        KM_UNROLL for (int v = 0; v < n; ++v) p[v] = k ? p[v] * r[v] + term : splat(term);
    }
    KM_UNROLL for (int v = 0; v < n; ++v) {
        const Vec<T> x = load(values + v * lanes<T>);
        const Bits<T> exponent = reinterpret<Bits<T>>(x + rounder) << mantissa_bits;
        const Vec<T> power = reinterpret<Vec<T>>(reinterpret<Bits<T>>(p[v]) + exponent);
        store(values + v * lanes<T>, x > lowest ? power : Vec<T>{});
    }
}
