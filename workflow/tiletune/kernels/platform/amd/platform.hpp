// What portable kernels need from an AMD GPU. The emulator compiles this file too.
#pragma once

#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#include "common/types.hpp"
#include "host.hpp"

extern __shared__ __attribute__((aligned(16))) unsigned char tiletune_shared_memory[];

namespace tiletune::platform {

TILETUNE_DEVICE unsigned char* shared_memory() { return tiletune_shared_memory; }

TILETUNE_DEVICE float to_float(fp32 value) { return value; }
TILETUNE_DEVICE float to_float(fp16 value) { return __half2float(__ushort_as_half(value.bits)); }
TILETUNE_DEVICE float to_float(bf16 value) { return bit_cast<float>(uint32_t(value.bits) << 16); }

template <class T>
TILETUNE_DEVICE T from_float(float value) {
    if constexpr (std::is_same_v<T, fp32>) {
        return value;
    } else if constexpr (is_fp16<T>) {
        return {__half_as_ushort(__float2half(value))};
    } else {
        const uint32_t bits = bit_cast<uint32_t>(value);
        const uint32_t nearest_even = bits + 0x7fff + (bits >> 16 & 1);
        return {uint16_t(value != value ? 0x7fff : nearest_even >> 16)};
    }
}

// Most targets have no arithmetic on pairs of bf16.
constexpr bool has_pair_arithmetic = false;
template <class T>
struct Pairs;

// Loads reach shared memory through registers, so there are no copies to wait for.
template <int Bytes>
constexpr bool has_async_copy = false;
template <int Bytes>
TILETUNE_DEVICE void async_copy(void* shared, const void* global, bool inside) = delete;
TILETUNE_DEVICE void commit_copies() {}
template <int Pending>
TILETUNE_DEVICE void wait_for_copies() {}

// Clang 20 and older lose track of where a plain pointer leads if some threads leave it null. They then use flat loads,
// which every wait for LDS also waits for.
#ifdef __HIP_DEVICE_COMPILE__
template <class T>
class GlobalPointer {
    using Address = const T __attribute__((address_space(1)))*;

public:
    TILETUNE_DEVICE GlobalPointer(const T* pointer = nullptr) : address_((Address)pointer) {}
    TILETUNE_DEVICE operator const T*() const { return (const T*)address_; }
    TILETUNE_DEVICE void operator+=(int64_t elements) { address_ += elements; }

private:
    Address address_;
};
#else
template <class T>
using GlobalPointer = const T*;
#endif

// Sixteen bytes that the compiler keeps in consecutive registers, also from one turn of a loop to the next.
typedef uint32_t FourWords __attribute__((vector_size(16)));

// Loads data that will not be read again, so that it need not displace anything in the caches.
TILETUNE_DEVICE FourWords load_once(const FourWords* from) {
#ifdef __HIP_DEVICE_COMPILE__
    return __builtin_nontemporal_load(from);
#else
    return *from;
#endif
}

// The compiler's scheduler moves no instruction across this point.
TILETUNE_DEVICE void scheduling_barrier() { __builtin_amdgcn_sched_barrier(0); }

// Tells the compiler to schedule the preceding code as `Loads` repeats of one global load followed by `Mmas` MMAs.
// The code that follows stays behind, or its wait for the loads could come before the MMAs that hide them.
template <int Loads, int Mmas>
TILETUNE_DEVICE void interleave() {
    constexpr int matrix_instructions = 1 << 3, global_loads = 1 << 5;
#pragma unroll
    for (int load = 0; load < Loads; ++load) {
        __builtin_amdgcn_sched_group_barrier(global_loads, 1, 0);
        __builtin_amdgcn_sched_group_barrier(matrix_instructions, Mmas, 0);
    }
    __builtin_amdgcn_sched_group_barrier(matrix_instructions, Loads * Mmas, 0);  // the loads come before these too
    scheduling_barrier();
}

// CDNA has a second register file, the AGPRs. When `Count` accumulators would crowd the VGPRs, call this before and
// after the main loop to keep them in AGPRs. Otherwise recent compilers copy them back and forth inside the loop.
template <int Count, class Accumulator>
TILETUNE_DEVICE void keep_in_agprs([[maybe_unused]] Accumulator& acc) {
#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
    if constexpr (Count > 128 && Count <= 256) asm volatile("" : "+a"(acc));
#endif
}

// The second launch bound of a kernel with few accumulators. It counts waves on a SIMD here. Two leave no room for
// AGPRs, which Clang 20 and older would otherwise copy the accumulators to and from around every MFMA.
constexpr int least_occupancy = 2;

// The compiler otherwise puts off arithmetic until after later loads, whose results then need registers of their own.
template <class Value>
TILETUNE_DEVICE void compute_here([[maybe_unused]] Value& value) {
#ifdef __HIP_DEVICE_COMPILE__
    asm volatile("" : "+v"(value));
#endif
}

// Tells the compiler that all lanes of the wave hold this value, so that it can stay in a scalar register.
TILETUNE_DEVICE int uniform(int value) { return __builtin_amdgcn_readfirstlane(value); }

// Among the waves of one SIMD, that with the highest level issues its instructions first.
template <int Level>
TILETUNE_DEVICE void set_priority() {
    __builtin_amdgcn_s_setprio(Level);
}

// Call this between polls of a flag that another workgroup sets.
TILETUNE_DEVICE void pause() { __builtin_amdgcn_s_sleep(1); }

// AMD has no programmatic dependent launch (PDL): kernels on one stream never overlap.
TILETUNE_DEVICE void pdl_wait_and_trigger() {}

// The extra error of accumulating 8-bit products, beyond fp32 rounding, relative to the typical size of the sum.
constexpr float float8_mma_error = 0;

}  // namespace tiletune::platform
