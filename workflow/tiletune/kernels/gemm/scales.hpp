// The scales of a quantised GEMM, read from its last two tensors as tiletune.h lays them out.
#pragma once

#include "common/matrix_view.hpp"

namespace tiletune::gemm {

enum class Scaling { none, tensor, row, block, mx, channel, group32, group64, group128 };

constexpr int scale_block = 128;

// How many values of k share a scale, or zero if all do.
template <Scaling Kind>
constexpr int scale_depth = Kind == Scaling::block || Kind == Scaling::group128 ? scale_block
                            : Kind == Scaling::group64                          ? 64
                            : Kind == Scaling::group32 || Kind == Scaling::mx   ? 32
                                                                                : 0;

// Whether A has MX scales as well as B. The matrix instructions then apply both.
template <Scaling Kind, class In>
constexpr bool is_microscaled = Kind == Scaling::mx && sizeof(In) == 1;

// What the scales' shapes follow from. A stack of zero is a single matrix.
struct ScaledSizes {
    int64_t m, n, k, a_stack, b_stack;

    template <Scaling Kind>
    int64_t along_k() const {
        return scale_depth<Kind> ? ceil_div(k, max(1, scale_depth<Kind>)) : 1;
    }
};

// A matrix of scales or zero points with any strides, or a stack of such matrices.
template <class T>
struct ScaleMatrix {
    const T* data;
    int64_t batch_stride, row_stride, column_stride;

    ScaleMatrix(const tiletune_tensor& tensor, bool stacked)
        : data(static_cast<const T*>(tensor.data)),
          batch_stride(stacked ? tensor.stride[0] : 0),
          row_stride(tensor.stride[stacked]),
          column_stride(tensor.stride[stacked + 1]) {}

    static bool fits(const tiletune_tensor& tensor, int64_t stack, int64_t rows, int64_t columns) {
        const bool stacked = stack != 0;
        for (int dimension = 0; dimension < 2 + stacked; ++dimension)
            if (tensor.size[dimension] > 1 && tensor.stride[dimension] < 0) return false;
        return tensor.dtype == dtype_of<T> && tensor.rank == 2 + stacked && (!stacked || tensor.size[0] == stack) &&
               tensor.size[stacked] == rows && tensor.size[stacked + 1] == columns &&
               uintptr_t(tensor.data) % sizeof(T) == 0;
    }

    // Whether each row is contiguous, and starts and ends on a multiple of 16 bytes.
    bool has_aligned_rows(int64_t columns) const {
        return column_stride == 1 && (uintptr_t(data) | (batch_stride | row_stride | columns) * sizeof(T)) % 16 == 0;
    }

    TILETUNE_DEVICE const T* at(int64_t batch, int64_t row, int64_t column) const {
        return data + batch * batch_stride + row * row_stride + column * column_stride;
    }
};

// One scale for each of A and B. A null pointer means a scale of 1.
struct TensorScales {
    const float *a = nullptr, *b = nullptr;

    TensorScales() = default;
    TensorScales(const tiletune_tensor* pair, const ScaledSizes&)
        : a(static_cast<const float*>(pair[0].data)), b(static_cast<const float*>(pair[1].data)) {}

    static bool fits(const tiletune_tensor* pair, const ScaledSizes&) {
        return holds_one(pair[0]) && holds_one(pair[1]);
    }
    static bool has_data() { return true; }

    TILETUNE_DEVICE float product() const { return (a ? *a : 1) * (b ? *b : 1); }

private:
    // Another kind's scales have no memory either while their caller only selects a kernel, but they have a shape.
    static bool holds_one(const tiletune_tensor& tensor) {
        if (!tensor.data && tensor.rank < 2) return true;
        return tensor.dtype == TILETUNE_FP32 && contiguous_elements(tensor) == 1 && uintptr_t(tensor.data) % 4 == 0;
    }
};

// Row, block or MX scales, for both A and B.
template <Scaling Kind>
struct MatrixScales {
    using Scale = std::conditional_t<Kind == Scaling::mx, int8_t, float>;

    ScaleMatrix<Scale> a, b;

    MatrixScales(const tiletune_tensor* pair, const ScaledSizes& sizes)
        : a(pair[0], sizes.a_stack != 0), b(pair[1], sizes.b_stack != 0) {}

    static bool fits(const tiletune_tensor* pair, const ScaledSizes& sizes) {
        const int64_t along_k = sizes.along_k<Kind>();
        const int64_t along_n = Kind == Scaling::block ? ceil_div(sizes.n, scale_block) : sizes.n;
        return ScaleMatrix<Scale>::fits(pair[0], sizes.a_stack, sizes.m, along_k) &&
               ScaleMatrix<Scale>::fits(pair[1], sizes.b_stack, along_k, along_n);
    }

    bool has_data() const { return a.data && b.data; }
};

// The scales of 4-bit weights that multiply activations of the type `In`.
template <Scaling Kind, class In>
struct WeightScales {
    static constexpr int depth = scale_depth<Kind>;
    using Scale = std::conditional_t<Kind == Scaling::mx, int8_t, In>;

    ScaleMatrix<Scale> scales;
    ScaleMatrix<int8_t> zero_points;
    bool has_zero_points, has_aligned_rows;

    WeightScales(const tiletune_tensor* pair, const ScaledSizes& sizes)
        : scales(pair[0], sizes.b_stack != 0),
          zero_points(pair[1], sizes.b_stack != 0),
          has_zero_points(pair[1].rank != 0),
          has_aligned_rows(scales.has_aligned_rows(sizes.n) &&
                           (!has_zero_points || zero_points.has_aligned_rows(sizes.n))) {
        if (has_zero_points) return;
        // A kernel then reads a byte that it ignores, which saves a branch in its main loop.
        zero_points.data = reinterpret_cast<const int8_t*>(scales.data);
        zero_points.batch_stride = zero_points.row_stride = zero_points.column_stride = 0;
    }

    static bool fits(const tiletune_tensor* pair, const ScaledSizes& sizes) {
        const int64_t along_k = sizes.along_k<Kind>();
        if (!ScaleMatrix<Scale>::fits(pair[0], sizes.b_stack, along_k, sizes.n)) return false;
        if (pair[1].rank == 0) return !pair[1].data;
        return Kind != Scaling::mx && ScaleMatrix<int8_t>::fits(pair[1], sizes.b_stack, along_k, sizes.n);
    }

    bool has_data() const { return scales.data && zero_points.data; }
};

template <Scaling Kind, class In>
using ScalesOf = std::conditional_t<Kind == Scaling::none || Kind == Scaling::tensor, TensorScales,
                                    std::conditional_t<sizeof(In) == 1, MatrixScales<Kind>, WeightScales<Kind, In>>>;

}  // namespace tiletune::gemm
