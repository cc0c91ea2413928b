// The instruction sets that vector code is compiled for, and the choice between them.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#if (defined(__GNUC__) || defined(__clang__)) && !defined(KM_SCALAR)
#define KM_VECTORS 1
#define KM_INLINE inline __attribute__((always_inline))
#define KM_UNROLL _Pragma("GCC unroll 16")
#else
#define KM_VECTORS 0
#define KM_INLINE inline
#define KM_UNROLL
#endif

// At 64 the baseline runs the logic of AVX-512 on a machine that lacks it.
#ifndef KM_BASELINE_BYTES
#define KM_BASELINE_BYTES 16
#endif

// A plain branch, as ifunc dispatch does not load on musl or on older macOS.
#if KM_VECTORS && defined(__x86_64__) && !defined(_MSC_VER)
#define KM_X86 1
#define KM_DISPATCH(isa, ...)                 \
    ((isa) == km::AVX512 ? avx512::__VA_ARGS__ \
     : (isa) == km::AVX2 ? avx2::__VA_ARGS__   \
                         : baseline::__VA_ARGS__)
#else
#define KM_X86 0
#define KM_DISPATCH(isa, ...) ((void)(isa), baseline::__VA_ARGS__)
#endif

namespace km {

enum Isa { BASELINE, AVX2, AVX512 };

inline int widest_isa() {
#if KM_X86
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return BASELINE;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) return AVX512;
    return AVX2;
#else
    return BASELINE;
#endif
}

}  // namespace km
