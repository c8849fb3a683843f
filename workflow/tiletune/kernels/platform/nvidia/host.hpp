// What host code needs from an NVIDIA GPU.
#pragma once

#include <hip/hip_runtime.h>
#include <stdio.h>

#include "common/types.hpp"

namespace tiletune::platform {

// With programmatic dependent launch (PDL), a kernel may start before the previous one ends, which hides the launch
// latency.
#ifdef TILETUNE_TARGET_sm_90
constexpr bool has_pdl = true;
#else
constexpr bool has_pdl = false;
#endif

class LaunchConfig : public cudaLaunchConfig_t {
public:
    LaunchConfig(const LaunchShape& shape, hipStream_t on)
        : cudaLaunchConfig_t{shape.grid, shape.block, size_t(shape.shared_bytes), on, attributes_, 0} {
        if (has_pdl && shape.uses_pdl)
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

// The runtime's own templates would be compiled again for each kernel, so these functions take its address instead.
template <class... Args>
bool launch(void (*kernel)(Args...), const LaunchShape& shape, hipStream_t stream, const Args&... args) {
    const LaunchConfig config(shape, stream);
    void* addresses[] = {const_cast<Args*>(&args)..., nullptr};
    return cudaLaunchKernelExC(&config, reinterpret_cast<const void*>(kernel), addresses) == cudaSuccess;
}

// Caches a driver call's non-zero result for each device.
class PerDevice {
public:
    template <class Ask>
    int once(Ask ask) {
        int device;
        if (cudaGetDevice(&device) != cudaSuccess) return 0;
        if (device >= remembered_devices) return ask();
        return answers_[device] ? answers_[device] : answers_[device] = ask();
    }

private:
    static constexpr int remembered_devices = 64;

    int answers_[remembered_devices] = {};
};

// Requests all the shared memory that the kernel's static arrays leave, because a later call may need more than this
// one. Returns its size, or zero if that fails.
inline int request_shared_memory(const void* kernel, PerDevice& granted) {
    return granted.once([&] {
        cudaFuncAttributes attributes;
        if (cudaFuncGetAttributes(&attributes, kernel) != cudaSuccess) return 0;
        const int room = TILETUNE_SHARED_BYTES - int(attributes.sharedSizeBytes);
        return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, room) == cudaSuccess ? room
                                                                                                              : 0;
    });
}

template <auto Kernel>
bool allow_shared_memory(int bytes) {
    static thread_local PerDevice granted;
    return bytes == 0 || bytes <= request_shared_memory(reinterpret_cast<const void*>(Kernel), granted);
}

inline int compute_units() {
    static thread_local PerDevice units;
    return units.once([] {
        int device = 0, count = 0;
        cudaGetDevice(&device);
        cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
        return count;
    });
}

inline hipError_t create_timing_event(hipEvent_t* event) { return cudaEventCreate(event); }

inline void describe_card(int, const hipDeviceProp_t& device, char* name, size_t size) {
    snprintf(name, size, "%.95s", device.name);
}

// CUDA loads a kernel only on the device that launches it.
inline VisibleGpus visible_gpus(const char*) { return {}; }

inline void architecture(const hipDeviceProp_t& device, char* name, size_t size) {
    snprintf(name, size, "sm_%d%d", device.major, device.minor);
}

}  // namespace tiletune::platform
