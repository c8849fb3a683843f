// HIP's further device functions. Only a user's kernel includes them, after all of our own headers.
#pragma once

#include <assert.h>

#include "../kernel_language.hpp"
#include "device_functions_16_bit.h"

#define __AMDGCN_WAVEFRONT_SIZE TILETUNE_WAVE_SIZE
#define __AMDGCN_WAVEFRONT_SIZE__ TILETUNE_WAVE_SIZE
#define TILETUNE_EMULATOR 1

inline float rsqrt(float value) { return rsqrtf(value); }
inline double rsqrt(double value) { return 1 / sqrt(value); }
inline float normcdff(float value) { return erfcf(-value * float(M_SQRT1_2)) / 2; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
#define __exp10f exp10f
#define __log10f log10f
#define __tanf tanf

inline int __float2int_rz(float value) { return int(value); }
inline int __float2int_rd(float value) { return int(floorf(value)); }
inline int __float2int_ru(float value) { return int(ceilf(value)); }
inline unsigned __float2uint_rn(float value) { return unsigned(rintf(fmaxf(value, 0))); }
inline float __int2float_rn(int value) { return float(value); }
inline float __uint2float_rn(unsigned value) { return float(value); }

inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline int __mulhi(int a, int b) { return int64_t(a) * b >> 32; }
inline int __clzll(unsigned long long bits) { return bits ? __builtin_clzll(bits) : 64; }

// Each of the selector's four lowest hex digits picks one of the eight bytes.
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    const uint64_t bytes = uint64_t(high) << 32 | low;
    unsigned picked = 0;
    for (int i = 0; i < 4; ++i) picked |= unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return picked;
}

template <class T>
T __builtin_nontemporal_load(const T* address) {
    return *address;
}
template <class T>
void __builtin_nontemporal_store(std::common_type_t<T> value, T* address) {
    *address = value;
}
#define __builtin_assume(condition) void(0)

inline float __builtin_amdgcn_rcpf(float value) { return 1 / value; }
inline float __builtin_amdgcn_rsqf(float value) { return rsqrtf(value); }
inline float __builtin_amdgcn_exp2f(float value) { return exp2f(value); }
inline float __builtin_amdgcn_fmed3f(float a, float b, float c) { return fmaxf(fminf(a, b), fminf(fmaxf(a, b), c)); }
inline int __builtin_amdgcn_readlane(int value, int lane) { return __shfl(value, lane); }
inline int __builtin_amdgcn_ds_bpermute(int byte_of_lane, int value) { return __shfl(value, byte_of_lane / 4); }
inline void __builtin_amdgcn_wave_barrier() { __syncwarp(); }

// As in the shuffles, every lane that has not returned takes part. Only those of the mask have a vote.
inline unsigned long long __activemask() { return __ballot(1); }
inline unsigned long long __ballot_sync(unsigned long long mask, int condition) { return __ballot(condition) & mask; }
inline int __any_sync(unsigned long long mask, int condition) { return __ballot_sync(mask, condition) != 0; }
inline int __all_sync(unsigned long long mask, int condition) { return __ballot_sync(mask, !condition) == 0; }
inline void __syncwarp(unsigned long long) { __syncwarp(); }
inline void __threadfence_system() { __threadfence(); }

// The total is never cleared, since the thread that would clear it may have returned.
inline int __syncthreads_count(int condition) {
    static __shared__ unsigned total;
    const unsigned before = total;
    __syncthreads();
    total += condition != 0;
    __syncthreads();
    const unsigned after = total;
    __syncthreads();
    return after - before;
}
inline int __syncthreads_or(int condition) { return __syncthreads_count(condition) != 0; }
inline int __syncthreads_and(int condition) { return __syncthreads_count(!condition) == 0; }

inline double atomicAdd(double* address, double value) {
    return emulator::update(address, [=](double old) { return old + value; });
}
inline float atomicExch(float* address, float value) {
    return emulator::update(address, [=](float) { return value; });
}
template <class T>
T atomicXor(T* address, std::common_type_t<T> value) {
    return emulator::update(address, [=](T old) -> T { return old ^ value; });
}

// The address alone decides the type, as with HIP's overloads.
#define TILETUNE_CONVERTING_ATOMIC(name)                                                 \
    template <class T, class Other, class = std::enable_if_t<!std::is_same_v<T, Other>>> \
    T name(T* address, Other value) {                                                    \
        return name(address, T(value));                                                  \
    }
TILETUNE_CONVERTING_ATOMIC(atomicAdd)
TILETUNE_CONVERTING_ATOMIC(atomicExch)
TILETUNE_CONVERTING_ATOMIC(atomicMin)
#undef TILETUNE_CONVERTING_ATOMIC

template <class T>
T unsafeAtomicAdd(T* address, std::common_type_t<T> value) {
    return emulator::update(address, [=](T old) -> T { return old + value; });
}

namespace emulator {

template <class T, int Count>
Vector<T, Count> filled(T value) {
    Vector<T, Count> vector;
    for (int i = 0; i < Count; ++i) (&vector.x)[i] = value;
    return vector;
}

// A number beside a vector stands for a vector that is filled with it.
#define TILETUNE_SCALAR_OPERATOR(sign)                                                    \
    template <class T, int Count>                                                         \
    Vector<T, Count>& operator sign## = (Vector<T, Count> & a, std::common_type_t<T> b) { \
        return a sign## = filled<T, Count>(b);                                            \
    }                                                                                     \
    template <class T, int Count>                                                         \
    Vector<T, Count> operator sign(Vector<T, Count> a, std::common_type_t<T> b) {         \
        return a sign filled<T, Count>(b);                                                \
    }                                                                                     \
    template <class T, int Count>                                                         \
    Vector<T, Count> operator sign(std::common_type_t<T> a, Vector<T, Count> b) {         \
        return filled<T, Count>(a) sign b;                                                \
    }
TILETUNE_SCALAR_OPERATOR(+)
TILETUNE_SCALAR_OPERATOR(-)
TILETUNE_SCALAR_OPERATOR(*)
TILETUNE_SCALAR_OPERATOR(/)
#undef TILETUNE_SCALAR_OPERATOR

template <class T, int Count>
Vector<T, Count> operator-(Vector<T, Count> vector) {
    for (int i = 0; i < Count; ++i) (&vector.x)[i] = -(&vector.x)[i];
    return vector;
}

}  // namespace emulator
