// Compiles the header named by KM_BODY once per instruction set, each in its own namespace.
// The baseline is whatever the compiler targets anyway: SSE2 on x86-64, NEON on Arm.

namespace km::baseline {
#ifndef KM_SIMD_INCLUDED
constexpr int vector_bytes = KM_BASELINE_BYTES;
#include "simd.h"
#endif
#include KM_BODY
}

#if KM_X86

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif
namespace km::avx2 {
#ifndef KM_SIMD_INCLUDED
constexpr int vector_bytes = 32;
#include "simd.h"
#endif
#include KM_BODY
}

#ifdef __clang__
#pragma clang attribute pop
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,fma")
#endif
namespace km::avx512 {
#ifndef KM_SIMD_INCLUDED
constexpr int vector_bytes = 64;
#include "simd.h"
#endif
#include KM_BODY
}

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif

#endif

#define KM_SIMD_INCLUDED  // for the next body
