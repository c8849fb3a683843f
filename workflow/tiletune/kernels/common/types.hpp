// Element types, and small helpers that all kernels share.
#pragma once

#include <hip/hip_runtime.h>

#include <type_traits>

#include "tiletune_launcher.h"

#define TILETUNE_DEVICE __device__ __forceinline__
#define TILETUNE_ANYWHERE __host__ __device__ __forceinline__

namespace tiletune {

// Storage only: the platform layer converts them to and from float.
struct fp16 {
    static constexpr tiletune_dtype dtype = TILETUNE_FP16;
    uint16_t bits;
};
struct bf16 {
    static constexpr tiletune_dtype dtype = TILETUNE_BF16;
    uint16_t bits;
};

struct fp8 {
    static constexpr tiletune_dtype dtype = TILETUNE_FP8;
    uint8_t bits;
};
struct bf8 {
    static constexpr tiletune_dtype dtype = TILETUNE_BF8;
    uint8_t bits;
};
using fp32 = float;

template <class T>
constexpr tiletune_dtype dtype_of = T::dtype;
template <>
inline constexpr tiletune_dtype dtype_of<fp32> = TILETUNE_FP32;

template <class T>
constexpr bool is_fp16 = std::is_same_v<T, fp16>;
template <class T>
constexpr bool is_fp8 = std::is_same_v<T, fp8>;

template <int Bytes>
using Word = std::conditional_t<Bytes == 1, uint8_t, std::conditional_t<Bytes == 2, uint16_t, uint32_t>>;

// N elements that move in one access.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
    T at[N];
};

// Bytes that are only moved, held in as few registers as possible.
template <int Bytes>
using Raw = Pack<Word<Bytes>, (Bytes + 3) / 4>;

template <class To, class From>
TILETUNE_ANYWHERE To bit_cast(const From& from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof(To));
    return to;
}

TILETUNE_ANYWHERE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
TILETUNE_ANYWHERE constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

template <class T>
TILETUNE_ANYWHERE constexpr T lesser(T a, T b) {
    return a < b ? a : b;
}

template <class T>
TILETUNE_ANYWHERE constexpr T greater(T a, T b) {
    return a < b ? b : a;
}

// The largest power of two that divides `value`, up to `limit`.
TILETUNE_ANYWHERE constexpr int power_of_two_in(uint64_t value, int limit) {
    const uint64_t bits = value | limit;
    return int(bits & (~bits + 1));
}

struct LaunchShape {
    dim3 grid, block;
    int shared_bytes = 0;
    int cluster = 1;
    bool joins_stream = true;  // whether the kernel itself waits for earlier ones, where the platform lets them overlap
};

// At least `blocks` workgroups, which `block_number` counts. HIP counts the threads along one dimension in 32 bits.
inline dim3 block_grid(int64_t blocks) {
    const int64_t rows = ceil_div(blocks, 1 << 20);
    return dim3(unsigned(ceil_div(blocks, rows)), unsigned(rows));
}

TILETUNE_DEVICE int block_number() { return blockIdx.y * gridDim.x + blockIdx.x; }

// A grid for `items` pieces of work that `for_each_item` hands out.
inline LaunchShape item_grid(int64_t items, int per_thread = 1) {
    return {dim3(unsigned(lesser<int64_t>(ceil_div(items, 256 * per_thread), 1 << 16))), 256};
}

template <class Work>
TILETUNE_DEVICE void for_each_item(int64_t items, Work work) {
    const int64_t step = int64_t(gridDim.x) * blockDim.x;
    for (int64_t item = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; item < items; item += step) work(item);
}

}  // namespace tiletune
