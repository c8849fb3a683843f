// The reductions that all others are held against: fp64, a workgroup for each row, and X read by its own strides.
#pragma once

#include <math.h>

#include "common/launcher.hpp"
#include "harness/numbers.hpp"

namespace tiletune::reduce {

template <class T>
class Reference;

template <class T>
__global__ void reference_kernel(const Reference<T> reference) {
    reference.run();
}

template <class T>
class Reference : public Launcher {
public:
    static bool supports(const tiletune_args& args) { return args.tensors[0].dtype == dtype_of<T>; }

    Reference(const tiletune_args& args, Scratch& scratch) : x_(args.tensors[0]) {
        for (int result = 0; result < 5; ++result)
            kept_ = greater(kept_, ranks_[result] = args.tensors[1 + result].rank);
        for (int dimension = 0; dimension < x_.rank; ++dimension) (dimension < kept_ ? m_ : n_) *= x_.size[dimension];
        answers_ = scratch.take<harness::Answer>(5 * m_);
    }

    bool launch(hipStream_t stream) const {
        const LaunchShape shape = {unsigned(lesser<int64_t>(m_, 1 << 16)), n_ < 1 << 14 ? 32 : 512, 512 * sizeof(Part)};
        return platform::launch(reference_kernel<T>, shape, stream, *this);
    }

    TILETUNE_DEVICE void run() const {
        platform::join_stream();
        Part* parts = reinterpret_cast<Part*>(platform::shared_memory());
        for (int64_t row = blockIdx.x; row < m_; row += gridDim.x) {
            const T* line = static_cast<const T*>(x_.data) + offset_of(row, 0, kept_);
            Part mine = {0, 0, INFINITY, -INFINITY};
            for (int64_t column = threadIdx.x; column < n_; column += blockDim.x) {
                const double value = harness::widen(line[offset_of(column, kept_, x_.rank)]);
                mine.add({value, value * value, value, value});
            }
            __syncthreads();
            parts[threadIdx.x] = mine;
            __syncthreads();
            if (threadIdx.x) continue;
            for (unsigned other = 1; other < blockDim.x; ++other) mine.add(parts[other]);
            write(row, mine);
        }
    }

private:
    struct Part {
        double sum, squares, least, most;

        TILETUNE_DEVICE void add(const Part& other) {
            *this = {sum + other.sum, squares + other.squares, fmin(least, other.least), fmax(most, other.most)};
        }
    };

    TILETUNE_DEVICE int64_t offset_of(int64_t index, int first, int end) const {
        int64_t offset = 0;
        for (int dimension = end - 1; dimension > first; index /= x_.size[dimension--])
            offset += index % x_.size[dimension] * x_.stride[dimension];
        return offset + index * x_.stride[first];
    }

    // Roundings to nearest add up like a random walk, each in proportion to a partial sum. Extremes are exact.
    TILETUNE_DEVICE void write(int64_t row, const Part& all) const {
        const double loss = (sqrt(double(n_)) + 8) * 0x1p-23, sum_error = loss * (sqrt(all.squares) + fabs(all.sum));
        const double answers[][2] = {{all.sum, sum_error},
                                     {all.sum / n_, sum_error / n_},
                                     {all.squares / n_, loss * all.squares / n_},
                                     {all.least, 0},
                                     {all.most, 0}};
        for (int result = 0, written = 0; result < 5; ++result)
            if (ranks_[result]) answers_[written++ * m_ + row] = {float(answers[result][0]), float(answers[result][1])};
    }

    tiletune_tensor x_;
    int ranks_[5], kept_ = 0;
    int64_t m_ = 1, n_ = 1;
    harness::Answer* answers_;
};

}  // namespace tiletune::reduce
