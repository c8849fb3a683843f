// The scales and zero points of 4-bit weights. A second producer warp copies them into shared memory, beside each
// stage.
#pragma once

#include "gemm/hopper/params.hpp"
#include "gemm/weight_pairs.hpp"

namespace tiletune::gemm::hopper {

// A stage has a line of scales for each of its groups, and then a line of zero points for each.
template <class K>
class WeightScaleStages {
    using Scale = typename K::Problem::Scales::Scale;
    static constexpr int groups = K::weight_groups, group_depth = K::tile_k / groups;
    static constexpr bool may_have_zero_points = K::Problem::scaling != Scaling::mx;

public:
    using Converter = PairConverter<typename K::T, typename K::Problem::Weight>;

    // Runs in a whole warp.
    static TILETUNE_DEVICE void produce(const Params<K>& params, typename K::Pipeline pipeline) {
        if (params.scales.has_aligned_rows)
            fill_stages</*Async=*/true>(params, pipeline);
        else
            fill_stages</*Async=*/false>(params, pipeline);
    }

    // For the weights of one row of the tile, from `k` of the stage to the end of their group.
    static TILETUNE_DEVICE Converter converter(const Params<K>& params, int stage, int row, int k) {
        const int at = k / group_depth * K::tile_m + row;
        const bool has_zero_points = may_have_zero_points && params.scales.has_zero_points;
        return {scales(stage)[at], has_zero_points ? zero_points(stage)[at] : 8};
    }

    // Whether all MX scales of a warp group's rows are below 2, as a model's nearly always are. Its warps agree on
    // that.
    static TILETUNE_DEVICE bool are_small(int stage, int first_row) {
        if constexpr (K::Problem::scaling != Scaling::mx) return false;
        constexpr int runs_in_line = 64 * K::strips / 16, runs = groups * runs_in_line;
        uint32_t bits = 0;
#pragma unroll
        for (int first = 0; first < runs; first += 32) {
            const unsigned run = min<unsigned>(first + threadIdx.x % 32, runs - 1);
            const auto* from = scales(stage) + run / runs_in_line * K::tile_m + first_row + run % runs_in_line * 16;
            const auto words = *reinterpret_cast<const Raw<16>*>(from);
            bits |= words.at[0] | words.at[1] | words.at[2] | words.at[3];
        }
        return __all_sync(~0u, (bits & 0x80808080) == 0);
    }

private:
    static TILETUNE_DEVICE Scale* scales(int stage) { return reinterpret_cast<Scale*>(K::scales_of_stage(stage)); }
    static TILETUNE_DEVICE int8_t* zero_points(int stage) {
        return reinterpret_cast<int8_t*>(scales(stage) + groups * K::tile_m);
    }

    template <bool Async>
    static TILETUNE_DEVICE void fill_stages(const Params<K>& params, typename K::Pipeline pipeline) {
        platform::pdl_wait();
        auto items = params.work_items();
        for (WorkItem item; items.next(item);) {
#pragma unroll 1
            for (int k_iter = 0; k_iter < item.k_iters; ++k_iter, pipeline.advance()) {
                pipeline.wait_until_empty();
                copy<Async>(params, item, k_iter, params.scales.scales, scales(pipeline.stage()));
                if (may_have_zero_points && params.scales.has_zero_points)
                    copy<Async>(params, item, k_iter, params.scales.zero_points, zero_points(pipeline.stage()));
                if constexpr (Async)
                    pipeline.arrive_after_copies();
                else
                    pipeline.arrive_after_stores();
            }
        }
        platform::commit_copies();
        platform::wait_for_copies<0>();
    }

    // Past the edge of k the activations are zero, so any finite scale will do. Past that of n, nothing is stored.
    template <bool Async, class T>
    static TILETUNE_DEVICE void copy(const Params<K>& params, const WorkItem& item, int k_iter,
                                     const ScaleMatrix<T>& from, T* to) {
        constexpr int run = Async ? 16 / sizeof(T) : 1, count = groups * K::tile_m;
        const int first_k = (item.first_k_iter + k_iter) * K::tile_k;
#pragma unroll 4
        for (int first = 0; first < count; first += 32 * run) {
            const unsigned at = first + threadIdx.x % 32 * run;
            if (at >= count) break;
            const unsigned k = min<int>(first_k + at / K::tile_m * group_depth, params.last_k);
            const int group = K::Problem::Scales::depth ? k / max(1, K::Problem::Scales::depth) : 0;
            const int column = min<int>(K::tile_top(item) + at % K::tile_m, params.left.extent - run);
            if constexpr (Async)
                platform::async_copy<16>(to + at, from.at(item.batch, group, 0) + column, true);
            else
                to[at] = *from.at(item.batch, group, column);
        }
    }
};

}  // namespace tiletune::gemm::hopper
