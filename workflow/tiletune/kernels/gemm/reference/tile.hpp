// The references' product of one tile, in fp64 and without matrix instructions.
#pragma once

#include "gemm/reference/bounded.hpp"
#include "gemm/reference/operands.hpp"

namespace tiletune::gemm::reference {

class Tile {
public:
    static constexpr int threads = 128, size = 64, depth = 32;
    static constexpr int own_rows = 8, own_columns = 4, results = own_rows * own_columns;  // of each thread

    struct alignas(16) Staged {
        using Operand = float[depth][size + 4];
        Operand a, b;
    };

    Tile(const Operands& operands, int a_dtype, int64_t n, int64_t k)
        : operands_(operands), is_float8_(a_dtype == TILETUNE_FP8 || a_dtype == TILETUNE_BF8), n_(n), k_(k) {}

    // Where each of a thread's results lies. Its columns are neighbours, which a gated op joins in pairs.
    static TILETUNE_DEVICE int row_of(int result) { return threadIdx.x / across * own_rows + result / own_columns; }
    static TILETUNE_DEVICE int column_of(int result) {
        return threadIdx.x % across * own_columns + result % own_columns;
    }

    // `row_of_a(y)` is the row of A that the tile's row y takes, or a negative number if it takes none.
    template <class RowOfA>
    TILETUNE_DEVICE void multiply(int64_t part, RowOfA row_of_a, int64_t left, Bounded (&products)[results]) const {
        Staged& staged = *reinterpret_cast<Staged*>(platform::shared_memory());
        double acc[results] = {};
        float squares[results] = {};
        for (int64_t first = 0; first < k_; first += depth) {
            const int64_t k = first + threadIdx.x % runs * Run::length;
            const int count = int(min<int64_t>(k_ - k, Run::length));
            __syncthreads();
#pragma unroll 1
            for (int line = threadIdx.x / runs; line < size; line += threads / runs) {
                const int64_t row = row_of_a(line), column = left + line;
                const Run a = count > 0 && row >= 0 ? operands_.a(part, row, k, count) : Run();
                const Run b = count > 0 && column < n_ ? operands_.b(part, k, column, count) : Run();
                stage(a, count, line, staged.a);
                stage(b, count, line, staged.b);
            }
            __syncthreads();
#pragma unroll 2
            for (int step = 0; step < depth; ++step)
#pragma unroll
                for (int at = 0; at < results; ++at) {
                    const float a = staged.a[step][row_of(at)], b = staged.b[step][column_of(at)];
                    acc[at] += double(a) * double(b);
                    squares[at] += (a * a) * (b * b);
                }
        }
#pragma unroll
        for (int at = 0; at < results; ++at) products[at] = product(acc[at], squares[at]);
    }

    // Matrix cores truncate, so the error of fp32 accumulation grows with k, in proportion to the partial sums. A
    // partial sum is about the square root of the sum of the squared products. A skipped k-iteration causes a far
    // larger error: docs/measurement.md has the figures.
    TILETUNE_DEVICE double relative_error() const { return (k_ / 4.0 + 32) * 0x1p-23; }

private:
    static constexpr int across = size / own_columns, runs = depth / Run::length;

    // The order of k does not matter to a sum. This one spreads a wave's stores over the banks.
    static TILETUNE_DEVICE void stage(const Run& run, int count, int line, Staged::Operand& to) {
#pragma unroll
        for (int i = 0; i < Run::length; ++i) to[i * runs + threadIdx.x % runs][line] = i < count ? run.values[i] : 0;
    }

    TILETUNE_DEVICE Bounded product(double sum, float squares) const {
        const double typical = sqrtf(squares), mma_error = is_float8_ ? platform::float8_mma_error * typical : 0;
        return {sum, relative_error() * (typical + fabs(sum)) + mma_error};
    }

    Operands operands_;
    bool is_float8_;
    int64_t n_, k_;
};

// With three blocks on a compute unit, some multiply while others wait for their operands.
template <class Plan>
__global__ void __launch_bounds__(Tile::threads, 3) kernel(const Plan plan) {
    plan.run();
}

}  // namespace tiletune::gemm::reference
