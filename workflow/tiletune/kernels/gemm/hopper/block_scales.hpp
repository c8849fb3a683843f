// Block scales: one for each row of A and one for each 128 columns of B, in each slab of k. They may have any strides,
// which TMA cannot read. So a second producer warp copies them into shared memory, beside each stage.
#pragma once

#include "gemm/hopper/params.hpp"

namespace tiletune::gemm::hopper {

// A slab has the scales of the tile's rows of A, and then those of the two blocks of B that the tile may touch.
template <class K>
class BlockScales {
    static constexpr int slabs = K::tile_k / scale_block, rows = K::Swap::along_m(K::tile_m, K::tile_n);

public:
    // Runs in a whole warp.
    static TILETUNE_DEVICE void produce(const Params<K>& params, typename K::Pipeline pipeline) {
        const int m = K::Swap::along_m(params.left.extent, params.right.extent);
        const int n = K::Swap::along_n(params.left.extent, params.right.extent);
        const int lane = threadIdx.x % 32;
        platform::pdl_wait();
        auto items = params.work_items();
        for (WorkItem item; items.next(item);) {
            const int top = K::Swap::along_m(K::tile_top(item), K::tile_left(item));
            const int left = K::Swap::along_n(K::tile_top(item), K::tile_left(item));
            const int b_block = min(left + lane % 2 * scale_block, n - 1) / scale_block;
#pragma unroll 1
            for (int k_iter = 0; k_iter < item.k_iters; ++k_iter, pipeline.advance()) {
                pipeline.wait_until_empty();
#pragma unroll
                for (int slab = 0; slab < slabs; ++slab) {
                    // Past the edge of k the operands are zero, so any finite scale will do.
                    const int k_block = min((item.first_k_iter + k_iter) * slabs + slab, params.last_k / scale_block);
                    float* staged = of_slab(pipeline.stage(), slab);
#pragma unroll
                    for (int first = 0; first < rows; first += 32)
                        if (const int row = first + lane; row < rows)
                            copy(staged + row, params.scales.a.at(item.batch, min(top + row, m - 1), k_block));
                    if (lane < 2) copy(staged + rows + lane, params.scales.b.at(item.batch, k_block, b_block));
                }
                pipeline.arrive_after_copies();
            }
        }
        platform::commit_copies();
        platform::wait_for_copies<0>();
    }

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

    static TILETUNE_DEVICE void copy(float* to, const float* from) { platform::async_copy<4>(to, from, true); }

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
