// What portable kernels need from an NVIDIA GPU.
#pragma once

#include <hip/hip_runtime.h>

#include "common/types.hpp"
#include "host.hpp"
#include "pairs.hpp"

extern __shared__ __align__(1024) unsigned char tiletune_shared_memory[];

namespace tiletune::platform {

TILETUNE_DEVICE unsigned char* shared_memory() { return tiletune_shared_memory; }
TILETUNE_DEVICE uint32_t shared_address(const void* pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }

TILETUNE_DEVICE float to_float(fp32 value) { return value; }
TILETUNE_DEVICE float to_float(bf16 value) { return __uint_as_float(uint32_t(value.bits) << 16); }
TILETUNE_DEVICE float to_float(fp16 value) {
    float result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
    return result;
}

template <class T>
TILETUNE_DEVICE T from_float(float value) {
    if constexpr (std::is_same_v<T, fp32>)
        return value;
    else
        return {uint16_t(Pairs<T>::of(value, 0))};
}

template <int Bytes>
constexpr bool has_async_copy = Bytes >= 4;

// Starts a copy to shared memory that bypasses registers. It writes zeros unless `inside`.
template <int Bytes>
TILETUNE_DEVICE void async_copy(void* shared, const void* global, bool inside) {
    const uint32_t to = shared_address(shared), read = inside ? Bytes : 0;
    if constexpr (Bytes == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(read) : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(to), "l"(global), "r"(read), "n"(Bytes)
                     : "memory");
}

TILETUNE_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int Pending>
TILETUNE_DEVICE void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

using FourWords = uint4;

// Loads data that will not be read again, so that the caches evict it first.
TILETUNE_DEVICE FourWords load_once(const FourWords* from) { return __ldcs(from); }

// Tells the compiler that all lanes of the warp hold this value.
TILETUNE_DEVICE int uniform(int value) { return __shfl_sync(~0u, value, 0); }

// Call this between polls of a flag that another block sets.
TILETUNE_DEVICE void pause() { __nanosleep(20); }

// A kernel must call `pdl_wait` before it accesses global memory. `pdl_trigger` lets the next kernel start.
TILETUNE_DEVICE void pdl_wait() {
    if constexpr (has_pdl) asm volatile("griddepcontrol.wait;" ::: "memory");
}

TILETUNE_DEVICE void pdl_trigger() {
    if constexpr (has_pdl) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
}

// Copies are asynchronous here, so they need not be interleaved with the MMAs.
template <int Loads, int Mmas>
TILETUNE_DEVICE void interleave() = delete;

template <int Count, class Accumulator>
TILETUNE_DEVICE void keep_in_agprs(Accumulator&) {}

// The second launch bound, in blocks. Without it, nvcc spills to make room for more blocks.
constexpr int least_occupancy = 1;

template <class T>
using GlobalPointer = const T*;

template <class Value>
TILETUNE_DEVICE void compute_here(Value&) {}

TILETUNE_DEVICE void scheduling_barrier() {}

TILETUNE_DEVICE void pdl_wait_and_trigger() {
    pdl_wait();
    pdl_trigger();
}

// The extra error of accumulating 8-bit products, beyond fp32 rounding, relative to the typical size of the sum. wgmma
// accumulates them with only 14 bits, and our kernels promote to fp32 after every 128 products.
constexpr float float8_mma_error = 0x1p-7f;

}  // namespace tiletune::platform
