// The further functions on 16-bit floats, which only a user's kernel needs.
#pragma once

#include "hip_bf16.h"
#include "hip_fp16.h"

// Our own kernels keep only bits in these two types, but a user's kernel computes with them.
#undef _Float16
#undef __bf16
#ifndef __FLT16_MAX__
#define _Float16 __half
#endif
#ifndef __BFLT16_MAX__
#define __bf16 __hip_bfloat16
#endif

inline short __half_as_short(__half value) { return value.bits; }
inline __half __short_as_half(short bits) { return __ushort_as_half(bits); }
inline short __bfloat16_as_short(__hip_bfloat16 value) { return value.bits; }
inline __hip_bfloat16 __short_as_bfloat16(short bits) { return __ushort_as_bfloat16(bits); }
inline int __half2int_rn(__half value) { return int(rintf(value)); }
inline __half __int2half_rn(int value) { return value; }

inline __half2 __low2half2(__half2 pair) { return {pair.x, pair.x}; }
inline __half2 __high2half2(__half2 pair) { return {pair.y, pair.y}; }
inline __half2 __lows2half2(__half2 a, __half2 b) { return {a.x, b.x}; }
inline __half2 __highs2half2(__half2 a, __half2 b) { return {a.y, b.y}; }

namespace emulator {

template <class Raw>
Pair<Raw> __lowhigh2highlow(Pair<Raw> pair) {
    return {pair.y, pair.x};
}

template <class Raw>
bool __hisnan(Float16<Raw> value) {
    return isnan(float(value));
}

template <class Raw>
bool __hne(Float16<Raw> a, Float16<Raw> b) {
    return islessgreater(float(a), float(b));
}

}  // namespace emulator
