// The CUDA driver's functions are looked up through the runtime, so that a library need not link to libcuda.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#if CUDART_VERSION < 12050
#error "Hopper kernels and Triton kernels need CUDA 12.5 or newer"
#endif

namespace tiletune::platform {

// Returns null if the driver lacks it.
template <class Function>
Function driver_function(const char* name) {
    void* function = nullptr;
    cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
    return reinterpret_cast<Function>(function);
}

}  // namespace tiletune::platform

#define TILETUNE_DRIVER_FUNCTION(name) tiletune::platform::driver_function<decltype(&name)>(#name)
