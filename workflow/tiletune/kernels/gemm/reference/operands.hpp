// The reference's own reading of a call: the value of each element of A and B, after its scale.
#pragma once

#include "harness/numbers.hpp"
#include "tiletune.h"

namespace tiletune::gemm::reference {

// A tensor of lower rank ignores the first indices.
TILETUNE_DEVICE int64_t place_of(const tiletune_tensor& tensor, int64_t part, int64_t row, int64_t column) {
    const int64_t* stride = tensor.stride;
    return tensor.rank == 3   ? part * stride[0] + row * stride[1] + column * stride[2]
           : tensor.rank == 2 ? row * stride[0] + column * stride[1]
                              : column * stride[0];
}

// Reads `count` elements that are `step` apart, and repeats the last. A 4-bit element gives its code.
template <class Number, int Length>
TILETUNE_DEVICE void read(const tiletune_tensor& tensor, int64_t first, int64_t step, int count,
                          Number (&values)[Length]) {
    const auto read_each = [&](auto value_at) {
#pragma unroll
        for (int i = 0; i < Length; ++i) values[i] = value_at(first + min(i, count - 1) * step);
    };
    const void* data = tensor.data;
    switch (tensor.dtype) {
        case TILETUNE_FP16:
            return read_each([&](int64_t at) { return harness::widen(static_cast<const fp16*>(data)[at]); });
        case TILETUNE_BF16:
            return read_each([&](int64_t at) { return harness::widen(static_cast<const bf16*>(data)[at]); });
        case TILETUNE_FP32:
            return read_each([&](int64_t at) { return static_cast<const float*>(data)[at]; });
        case TILETUNE_FP8:
            return read_each([&](int64_t at) { return harness::widen(static_cast<const fp8*>(data)[at]); });
        case TILETUNE_BF8:
            return read_each([&](int64_t at) { return harness::widen(static_cast<const bf8*>(data)[at]); });
        case TILETUNE_INT8:
            return read_each([&](int64_t at) { return static_cast<const int8_t*>(data)[at]; });
        case TILETUNE_INT32:
            return read_each([&](int64_t at) { return static_cast<const int32_t*>(data)[at]; });
        default:
            return read_each([&](int64_t at) { return static_cast<const uint8_t*>(data)[at / 2] >> at % 2 * 4 & 15; });
    }
}

TILETUNE_DEVICE double element(const tiletune_tensor& tensor, int64_t part, int64_t row, int64_t column) {
    double value[1];
    read(tensor, place_of(tensor, part, row, column), 0, 1, value);
    return value[0];
}

// Values of A or B that follow each other along k, from a multiple of `length`. No scale covers fewer, so they have the
// same one.
struct Run {
    static constexpr int length = 8;
    float values[length] = {};
};

// Scales or zero points. Their shape tells how many rows and columns of their matrix each one covers.
class Blocks {
public:
    Blocks(const tiletune_tensor& tensor, int64_t rows, int64_t columns)
        : tensor_(tensor),
          row_bits_(bits_of_span(rows, tensor.rank < 2 ? 1 : tensor.size[tensor.rank - 2])),
          column_bits_(bits_of_span(columns, tensor.rank < 1 ? 1 : tensor.size[tensor.rank - 1])) {}

    TILETUNE_DEVICE double at(int64_t part, int64_t row, int64_t column, double if_absent) const {
        return tensor_.data ? element(tensor_, part, row >> row_bits_, column >> column_bits_) : if_absent;
    }

private:
    static int bits_of_span(int64_t extent, int64_t count) {
        int bits = 0;
        while (ceil_div(extent, int64_t(1) << bits) > count) ++bits;
        return bits;
    }

    tiletune_tensor tensor_;
    int row_bits_, column_bits_;
};

class Operands {
public:
    // `first_scale` is the place that the scales have if there are any.
    Operands(const tiletune_args& args, int first_scale, bool shuffled, int64_t m, int64_t n, int64_t k)
        : a_(args.tensors[0]),
          b_(args.tensors[1]),
          shuffled_(shuffled),
          packed_(is_16_bits(a_) && !is_16_bits(b_)),
          microscaled_(!packed_ && optional(args, first_scale).dtype == TILETUNE_INT8),
          a_scales_(packed_ ? tiletune_tensor{} : optional(args, first_scale), m, k),
          b_scales_(optional(args, first_scale + !packed_), k, n),
          zero_points_(packed_ ? optional(args, first_scale + 1) : tiletune_tensor{}, k, n) {}

    // Only the first `count` values are read.
    TILETUNE_DEVICE Run a(int64_t part, int64_t row, int64_t k, int count) const {
        Run run;
        read(a_, place_of(a_, part, row, k), a_.stride[a_.rank - 1], count, run.values);
        apply_scale(a_, float(a_scales_.at(part, row, k, 1)), microscaled_, run);
        return run;
    }

    TILETUNE_DEVICE Run b(int64_t part, int64_t k, int64_t column, int count) const {
        Run run;
        const int64_t first =
            shuffled_ ? place_of(b_, k / b_.size[2], column, k % b_.size[2]) : place_of(b_, part, k, column);
        read(b_, first, b_.stride[shuffled_ ? 2 : b_.rank - 2], count, run.values);
        const bool is_int4 = packed_ && b_.dtype == TILETUNE_INT4;
        if (is_int4) {
            const float zero_point = float(zero_points_.at(part, k, column, 8));
            for (float& value : run.values) value -= zero_point;
        }
        apply_scale(b_, float(b_scales_.at(part, k, column, 1)), packed_ ? !is_int4 : microscaled_, run);
        if (packed_)
            for (float& value : run.values)
                value = a_.dtype == TILETUNE_FP16 ? harness::widen(harness::narrow<fp16>(value))
                                                  : harness::widen(harness::narrow<bf16>(value));
        return run;
    }

private:
    static tiletune_tensor optional(const tiletune_args& args, int place) {
        return place < args.tensor_count ? args.tensors[place] : tiletune_tensor{};
    }

    static bool is_16_bits(const tiletune_tensor& tensor) {
        return tensor.dtype == TILETUNE_FP16 || tensor.dtype == TILETUNE_BF16;
    }

    // An MX scale is an exponent, which was read as a signed byte.
    static TILETUNE_DEVICE void apply_scale(const tiletune_tensor& tensor, float scale, bool is_mx, Run& run) {
        if (is_mx) {
            for (float& value : run.values)
                value = ldexpf(tensor.dtype == TILETUNE_FP4 ? e2m1(int(value)) : value, (int(scale) + 256) % 256 - 127);
        } else {
            for (float& value : run.values) value *= scale;
        }
    }

    // 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and then their negatives.
    static TILETUNE_DEVICE float e2m1(int code) {
        const int index = code % 8;
        const float size = index <= 4 ? index / 2.0f : index == 7 ? 6 : index - 2;
        return code < 8 ? size : -size;
    }

    tiletune_tensor a_, b_;
    bool shuffled_, packed_, microscaled_;  // `packed_` means 4-bit weights with 16-bit activations
    Blocks a_scales_, b_scales_, zero_points_;
};

}  // namespace tiletune::gemm::reference
