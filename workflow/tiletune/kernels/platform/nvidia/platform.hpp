// What portable kernels need from an NVIDIA GPU.
#pragma once

#include <hip/hip_runtime.h>
#include <stdio.h>

#include "common/types.hpp"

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
TILETUNE_DEVICE uint32_t pair_from_floats(float low, float high) {
    uint32_t pair;
    if constexpr (is_fp16<T>)
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

template <class T>
TILETUNE_DEVICE T from_float(float value) {
    if constexpr (std::is_same_v<T, fp32>)
        return value;
    else
        return {uint16_t(pair_from_floats<T>(value, 0))};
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

// Between looks at a flag that another block sets.
TILETUNE_DEVICE void pause() { __nanosleep(20); }

// On Hopper a kernel may start while the one before it drains, which hides the launch. Every kernel
// that `launch` starts must wait for earlier ones before it touches global memory.
#ifdef TILETUNE_TARGET_sm_90
constexpr bool kernels_overlap = true;
#else
constexpr bool kernels_overlap = false;
#endif

TILETUNE_DEVICE void wait_for_earlier_kernels() {
    if constexpr (kernels_overlap) asm volatile("griddepcontrol.wait;" ::: "memory");
}

TILETUNE_DEVICE void admit_next_kernel() {
    if constexpr (kernels_overlap) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
}

// Copies are asynchronous here, so they need no place among the products.
template <int Loads, int Products>
TILETUNE_DEVICE void interleave() = delete;

template <int Count, class Accumulator>
TILETUNE_DEVICE void place_sums(Accumulator&) {}

TILETUNE_DEVICE void join_stream() {
    wait_for_earlier_kernels();
    admit_next_kernel();
}

class LaunchConfig : public cudaLaunchConfig_t {
public:
    LaunchConfig(const LaunchShape& shape, hipStream_t on)
        : cudaLaunchConfig_t{shape.grid, shape.block, size_t(shape.shared_bytes), on, attributes_, 0} {
        if (kernels_overlap && shape.joins_stream)
            add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed = 1;
        if (shape.cluster > 1) add(cudaLaunchAttributeClusterDimension).clusterDim = {unsigned(shape.cluster), 1, 1};
    }
    LaunchConfig(const LaunchConfig&) = delete;

private:
    cudaLaunchAttributeValue& add(cudaLaunchAttributeID id) {
        attributes_[numAttrs].id = id;
        return attributes_[numAttrs++].val;
    }

    cudaLaunchAttribute attributes_[2];
};

template <class... Args>
bool launch(void (*kernel)(Args...), const LaunchShape& shape, hipStream_t stream, const Args&... args) {
    const LaunchConfig config(shape, stream);
    return cudaLaunchKernelEx(&config, kernel, args...) == cudaSuccess;
}

// Remembers a driver call's non-zero answer for each device. Each lambda type has its own memory.
template <class Ask>
int once_per_device(Ask ask) {
    constexpr int remembered_devices = 64;
    static thread_local int answers[remembered_devices];
    int device;
    if (cudaGetDevice(&device) != cudaSuccess) return 0;
    if (device >= remembered_devices) return ask();
    return answers[device] ? answers[device] : answers[device] = ask();
}

// It asks for all that the kernel's own arrays leave, since another call may need more than this one.
template <auto Kernel>
bool allow_shared_memory(int bytes) {
    return bytes == 0 ||
           bytes <= once_per_device([] {
               cudaFuncAttributes kernel;
               if (cudaFuncGetAttributes(&kernel, Kernel) != cudaSuccess) return 0;
               const int room = TILETUNE_SHARED_BYTES - int(kernel.sharedSizeBytes);
               return cudaFuncSetAttribute(Kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, room) == cudaSuccess
                          ? room
                          : 0;
           });
}

inline int compute_units() {
    return once_per_device([] {
        int device = 0, count = 0;
        cudaGetDevice(&device);
        cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
        return count;
    });
}

// What a sum of 8-bit products may lose beyond fp32's roundings, relative to its typical size. wgmma keeps only
// 14 bits while it adds them up, which our kernels let it do for 128 at a time.
constexpr float float8_loss = 0x1p-7f;

inline void architecture(const hipDeviceProp_t& device, char* name, size_t size) {
    snprintf(name, size, "sm_%d%d", device.major, device.minor);
}

}  // namespace tiletune::platform
