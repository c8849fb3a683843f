// Scales that hold for all of k: one for each operand, or one for each row of A and each column of B.
#pragma once

#include "gemm/hopper/params.hpp"

namespace tiletune::gemm::hopper {

// Each class is constructed before a tile's main loop, which hides its loads. `top` is the warp's first row.
//
// Block scales leave nothing to apply, but the sums are still multiplied by a 1 that the compiler does not know. The
// stores want them in aligned pairs of registers. Without this step, each sum would share a bank with its product.
template <class K>
class TileScale {
public:
    TILETUNE_DEVICE TileScale(const Params<K>& params, const WorkItem&, int /*top*/) {
        if constexpr (K::Problem::has_tensor_scales) scale_ = params.scales.product();
        if constexpr (K::block_scaled) scale_ = params.one;
    }

    TILETUNE_DEVICE void apply([[maybe_unused]] typename K::Accumulators& acc) const {
        if constexpr (K::Problem::has_tensor_scales || K::block_scaled) {
#pragma unroll
            for (auto& strip : acc)
#pragma unroll
                for (float& value : strip) value *= scale_;
        }
    }

private:
    float scale_;
};

// A lane needs the scales of a quarter of the columns. To save registers, it holds only every 32nd until then.
template <class K>
class RowScales {
public:
    TILETUNE_DEVICE RowScales(const Params<K>& params, const WorkItem& item, int top) {
        const auto scale_at = [&](bool of_b, int line, int lines) {
            line = min(line, lines - 1);
            return of_b ? *params.scales.b.at(item.batch, 0, line) : *params.scales.a.at(item.batch, line, 0);
        };
#pragma unroll
        for (int row = 0; row < 2 * K::strips; ++row)
            of_rows_[row] = scale_at(K::swap, top + row / 2 * 64 + strip_row(row % 2 * 2), params.left.extent);
#pragma unroll
        for (int turn = 0; turn < turns; ++turn)
            of_columns_[turn] =
                scale_at(!K::swap, K::tile_left(item) + turn * 32 + threadIdx.x % 32, params.right.extent);
    }

    TILETUNE_DEVICE void apply(typename K::Accumulators& acc) const {
#pragma unroll
        for (int index = 0; index < K::tile_n / 2; ++index) {
            if (index / 2 % 2 == 1) continue;  // the lower row has the same columns
            const float of_column = __shfl_sync(~0u, of_columns_[index / 16], strip_column(index) % 32);
#pragma unroll
            for (int row = 0; row < 2 * K::strips; ++row)
                acc[row / 2][index + row % 2 * 2] *= of_rows_[row] * of_column;
        }
    }

private:
    static constexpr int turns = ceil_div(K::tile_n, 32);

    float of_rows_[2 * K::strips], of_columns_[turns];
};

template <class K>
using TileScales = std::conditional_t<K::Problem::scaling == Scaling::row, RowScales<K>, TileScale<K>>;

}  // namespace tiletune::gemm::hopper
