// The GEMM that all others are held against: fp64, no matrix instructions, and none of their layout code.
// After the op's own tensors it takes two more, packed like D: the exact result and each element's tolerance.
#pragma once

#include "common/launcher.hpp"
#include "platform.hpp"

namespace tiletune::gemm {

template <class T>
class Reference;

template <class T>
__global__ void __launch_bounds__(256) reference_kernel(const Reference<T> reference) {
    reference.run();
}

template <class T>
class Reference : public Launcher {
public:
    static bool supports(const tiletune_args& args) {
        return args.tensor_count == 6 && args.tensors[0].dtype == T::dtype;
    }

    Reference(const tiletune_args& args, Scratch&)
        : a_(args.tensors[0]),
          b_(args.tensors[1]),
          c_(args.tensors[2]),
          expected_(static_cast<double*>(args.tensors[4].data)),
          tolerance_(static_cast<float*>(args.tensors[5].data)),
          m_(a_.size[0]),
          n_(b_.size[1]),
          k_(a_.size[1]),
          alpha_(float(args.scalars[0])),
          beta_(float(args.scalars[1])) {}

    bool launch(hipStream_t stream) const {
        const dim3 grid(unsigned(lesser<int64_t>(tiles(), 1 << 20)));
        return platform::launch(reference_kernel<T>, {grid, 256, sizeof(Staged)}, stream, *this);
    }

    TILETUNE_DEVICE void run() const {
        platform::join_stream();
        for (int64_t index = blockIdx.x; index < tiles(); index += gridDim.x)
            compute_tile(index / ceil_div(n_, tile) * tile, index % ceil_div(n_, tile) * tile);
    }

private:
    static constexpr int tile = 64, depth = 32, each = 4;

    struct Staged {
        float a[depth][tile + 1], b[depth][tile + 1];
    };

    TILETUNE_ANYWHERE int64_t tiles() const { return ceil_div(m_, tile) * ceil_div(n_, tile); }

    static TILETUNE_DEVICE float element(const tiletune_tensor& tensor, int64_t row, int64_t column) {
        if (row >= tensor.size[0] || column >= tensor.size[1]) return 0;
        return platform::to_float(
            static_cast<const T*>(tensor.data)[row * tensor.stride[0] + column * tensor.stride[1]]);
    }

    TILETUNE_DEVICE void compute_tile(int64_t top, int64_t left) const {
        Staged& staged = *reinterpret_cast<Staged*>(platform::shared_memory());
        const int y = threadIdx.x / 16, x = threadIdx.x % 16;
        double sums[each][each] = {};
        float squares[each][each] = {};
        for (int64_t first = 0; first < k_; first += depth) {
            __syncthreads();
            for (int at = threadIdx.x; at < tile * depth; at += 256) {
                staged.a[at % depth][at / depth] = element(a_, top + at / depth, first + at % depth);
                staged.b[at % depth][at / depth] = element(b_, first + at % depth, left + at / depth);
            }
            __syncthreads();
            for (int k = 0; k < depth; ++k)
                for (int i = 0; i < each; ++i)
                    for (int j = 0; j < each; ++j) {
                        const float a = staged.a[k][y + 16 * i], b = staged.b[k][x + 16 * j];
                        sums[i][j] += double(a) * double(b);
                        squares[i][j] += (a * a) * (b * b);
                    }
        }
#pragma unroll
        for (int i = 0; i < each; ++i)
#pragma unroll
            for (int j = 0; j < each; ++j) write(top + y + 16 * i, left + x + 16 * j, sums[i][j], squares[i][j]);
    }

    // A right answer is off by one rounding to T, and by what fp32 loses while adding. Matrix cores truncate, so
    // that loss grows with k, in proportion to the partial sums. Those are about as large as the root of the
    // squared products. A dropped k-step is off by far more: docs/measurement.md has the figures.
    TILETUNE_DEVICE void write(int64_t row, int64_t column, double sum, float squares) const {
        if (row >= m_ || column >= n_) return;
        constexpr double rounding = is_fp16<T> ? 0x1p-11 : 0x1p-8, subnormal = is_fp16<T> ? 0x1p-25 : 0;
        const double addend = beta_ == 0 ? 0 : beta_ * element(c_, row, column), exact = alpha_ * sum + addend;
        const double magnitude = fabs(alpha_) * (sqrtf(squares) + fabs(sum)) + fabs(addend);
        expected_[row * n_ + column] = exact;
        tolerance_[row * n_ + column] =
            float(rounding * fabs(exact) + subnormal + (k_ / 4.0 + 32) * 0x1p-23 * magnitude);
    }

    tiletune_tensor a_, b_, c_;
    double* expected_;
    float* tolerance_;
    int64_t m_, n_, k_;
    double alpha_, beta_;
};

}  // namespace tiletune::gemm
