// HIP's further device functions on CUDA. Only a user's kernel includes them, after all of our own headers.
#pragma once

#include <assert.h>
#include <cuda_runtime.h>

#include <type_traits>

#define __HIP_PLATFORM_NVIDIA__ 1

template <class T>
__device__ T unsafeAtomicAdd(T* address, std::common_type_t<T> value) {
    return atomicAdd(address, value);
}

// They are hints for AMD's caches.
template <class T>
__device__ T __builtin_nontemporal_load(const T* address) {
    return *address;
}
template <class T>
__device__ void __builtin_nontemporal_store(std::common_type_t<T> value, T* address) {
    *address = value;
}

namespace tiletune {

template <class T, class... Others>
constexpr bool is_among = (std::is_same_v<T, Others> || ...);

template <class T>
constexpr bool is_vector = is_among<T, float2, float3, float4, int2, int3, int4, uint2, uint3, uint4, double2>;

// Has no type unless one operand is a vector, and the other is such a vector too, or a number.
template <class A, class B>
using VectorOf = std::enable_if_t<(is_vector<A> && (std::is_same_v<A, B> || std::is_arithmetic_v<B>)) ||
                                      (is_vector<B> && std::is_arithmetic_v<A>),
                                  std::conditional_t<is_vector<A>, A, B>>;

template <class Vector, class Operand>
__host__ __device__ auto element_of(const Operand& operand, int place) {
    if constexpr (is_vector<Operand>)
        return (&operand.x)[place];
    else
        return decltype(Vector::x)(operand);
}

}  // namespace tiletune

// HIP's vectors have arithmetic, and CUDA's have none. A kernel's own operators win over these templates.
#define TILETUNE_VECTOR_OPERATOR(sign)                                                                   \
    template <class A, class B, class Vector = tiletune::VectorOf<A, B>>                                 \
    __host__ __device__ Vector operator sign(const A& a, const B& b) {                                   \
        Vector result;                                                                                   \
        for (int i = 0; i < int(sizeof result / sizeof result.x); ++i)                                   \
            (&result.x)[i] = tiletune::element_of<Vector>(a, i) sign tiletune::element_of<Vector>(b, i); \
        return result;                                                                                   \
    }                                                                                                    \
    template <class A, class B, class = std::enable_if_t<std::is_same_v<A, tiletune::VectorOf<A, B>>>>   \
    __host__ __device__ A& operator sign## = (A & a, const B& b) {                                       \
        return a = a sign b;                                                                             \
    }
TILETUNE_VECTOR_OPERATOR(+)
TILETUNE_VECTOR_OPERATOR(-)
TILETUNE_VECTOR_OPERATOR(*)
TILETUNE_VECTOR_OPERATOR(/)
#undef TILETUNE_VECTOR_OPERATOR
