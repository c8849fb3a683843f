// Block scales: one for each row of A and one for each 128 columns of B, in each slab of k.
#pragma once

#include "gemm/hopper/params.hpp"

namespace tiletune::gemm::hopper {

// A slab has the scales of the tile's rows of A, and then those of the two blocks of B that the tile may touch.
template <class K>
class BlockScales {
    static constexpr int slabs = K::tile_k / scale_block, rows = K::Swap::along_m(K::tile_m, K::tile_n);

public:
    // Copies one work item's scales, in a whole warp. Rows past the edge are never stored, so they get no scales.
    class Loader {
    public:
        TILETUNE_DEVICE Loader(const Params<K>& params, const WorkItem& item) : scales_(params.scales) {
            const int m = K::Swap::along_m(params.left.extent, params.right.extent);
            const int n = K::Swap::along_n(params.left.extent, params.right.extent);
            const int row = K::Swap::along_m(K::tile_top(item), K::tile_left(item)) + lane();
            const int column = K::Swap::along_n(K::tile_top(item), K::tile_left(item)) + lane() % 2 * scale_block;
            const int k_block = item.first_k_iter * slabs;
            of_a_ = scales_.a.at(item.batch, row, k_block);
            of_b_ = scales_.b.at(item.batch, k_block, min(column, n - 1) / scale_block);
            rows_left_ = min(m - row, rows - lane());
            k_blocks_left_ = params.last_k / scale_block - k_block;
        }

        TILETUNE_DEVICE void fill(const typename K::Pipeline& pipeline) {
#pragma unroll
            for (int slab = 0; slab < slabs; ++slab) {
                float* staged = of_slab(pipeline.stage(), slab) + lane();
                const float* from = of_a_;
#pragma unroll
                for (int first = 0; first < rows; first += 32, from += 32 * scales_.a.row_stride)
                    if (first < rows_left_) platform::async_copy<4>(staged + first, from, true);
                if (lane() < 2) platform::async_copy<4>(staged + rows, of_b_, true);
                // Past the edge of k the operands are zero, so any finite scale will do.
                if (k_blocks_left_-- > 0) {
                    of_a_ += scales_.a.column_stride;
                    of_b_ += scales_.b.row_stride;
                }
            }
            pipeline.arrive_after_copies();
        }

    private:
        static TILETUNE_DEVICE int lane() { return threadIdx.x % 32; }

        const typename K::Problem::Scales& scales_;
        const float *of_a_, *of_b_;
        int rows_left_, k_blocks_left_;
    };

    // `first_row` is the warp's first row within the tile.
    TILETUNE_DEVICE BlockScales(const WorkItem& item, int first_row)
        : first_row_(first_row),
          in_first_block_(scale_block - K::Swap::along_n(K::tile_top(item), K::tile_left(item)) % scale_block) {}

    // A thread's scales for one slab of one strip. It has two rows and a quarter of the columns.
    struct Factors {
        float values[K::swap ? K::tile_n / 4 : 4];
        int in_first_block;

        TILETUNE_DEVICE void promote(const float (&products)[K::tile_n / 2], float (&acc)[K::tile_n / 2]) const {
#pragma unroll
            for (int index = 0; index < K::tile_n / 2; ++index) acc[index] += products[index] * of(index);
        }

        TILETUNE_DEVICE float of(int index) const {
            if constexpr (K::swap) return values[index / 4 * 2 + index % 2];
            // A tile starts on a multiple of `step`, so all columns within one step are in the same block.
            constexpr int step = power_of_two_in(K::tile_n, scale_block);
            const int column = index / 4 * 8 / step * step, row = index / 2 % 2;
            return column == 0 || column < in_first_block ? values[row] : values[2 + row];
        }
    };

    // Runs while the slab's MMAs do, so that the promotion need not wait for shared memory.
    TILETUNE_DEVICE Factors for_slab(int stage, int slab, int strip) const {
        const float *of_a = of_slab(stage, slab), *of_b = of_a + rows;
        const int top = first_row_ + strip * 64;
        Factors factors = {{}, in_first_block_};
        if constexpr (K::swap) {
            const float of_strip = of_b[top >= in_first_block_];
#pragma unroll
            for (int index = 0; index < K::tile_n / 4; index += 2) {
                const auto pair = *reinterpret_cast<const Pack<float, 2>*>(of_a + strip_column(2 * index));
                for (int i = 0; i < 2; ++i) factors.values[index + i] = pair.at[i] * of_strip;
            }
        } else {
            const auto blocks = *reinterpret_cast<const Pack<float, 2>*>(of_b);
#pragma unroll
            for (int at = 0; at < 4; ++at) factors.values[at] = of_a[top + strip_row(at % 2 * 2)] * blocks.at[at / 2];
        }
        __syncwarp();  // one lane releases the stage for all
        return factors;
    }

private:
    static TILETUNE_DEVICE float* of_slab(int stage, int slab) {
        return reinterpret_cast<float*>(K::scales_of_stage(stage)) + slab * (rows + 4);
    }

    int first_row_, in_first_block_;  // the latter counts the tile's columns of B
};

template <class K>
TILETUNE_DEVICE auto promotion_for([[maybe_unused]] const WorkItem& item, [[maybe_unused]] int first_row) {
    if constexpr (K::block_scaled)
        return BlockScales<K>(item, first_row);
    else
        return PlainSum();
}

}  // namespace tiletune::gemm::hopper
