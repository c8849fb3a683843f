// What follows from an instance's axes at compile time: its threads, its components and its shared memory.
#pragma once

#include "gemm/hopper/cluster.hpp"
#include "gemm/hopper/cluster_split_k.hpp"
#include "gemm/hopper/mainloop.hpp"
#include "gemm/hopper/pingpong.hpp"
#include "gemm/hopper/pipeline.hpp"
#include "gemm/hopper/swap.hpp"
#include "gemm/hopper/tensor_map.hpp"
#include "gemm/hopper/tma_store.hpp"
#include "gemm/stream_k.hpp"

namespace tiletune::gemm::hopper {

template <class Config>
struct Traits {
    using Problem = typename Config::Problem;
    using T = typename Problem::In;

    static constexpr int tile_m = Config::tile_m, tile_n = Config::tile_n, tile_k = Config::tile_k;
    static constexpr int blocks_per_cu = Config::blocks_per_cu, max_blocks = Config::units * blocks_per_cu;

    // Modes.
    static constexpr bool pingpong = Config::pingpong, swap = Config::swap, stream_k = Config::peers > 0;
    static constexpr bool block_scaled = Problem::scaling == Scaling::block, dequantises = Problem::dequantises;
    static constexpr bool split_k = Config::split_k > 1, cluster_split_k = Config::cluster_k > 1;
    static_assert(!cluster_split_k || !(split_k || pingpong));
    static_assert(!stream_k || !pingpong);
    static constexpr bool turns_pairs = Problem::grouped && !swap && Config::cluster_m == 2 && Config::cluster_n == 1;
    static constexpr bool can_transpose = sizeof(typename Problem::Out) == 2 && !Problem::fused && !Problem::grouped;
    static constexpr bool may_use_tma_store = !split_k && (!swap || can_transpose);

    // Threads. The warp groups that share a tile each take `strips` strips of 64 rows.
    static constexpr int consumer_warps = 4 * Config::consumers, consumer_threads = 32 * consumer_warps;
    static constexpr int warp_groups_per_tile = pingpong ? 1 : Config::consumers;
    static constexpr int strips = tile_m / 64 / warp_groups_per_tile;
    using Accumulators = float[strips][tile_n / 2];

    // Large tiles need the producer's registers too. Only a whole warp group can give its registers up.
    static constexpr int accumulator_registers =
        (is_8bit_float<T> ? strips + 1 : strips) * tile_n / 2 + (dequantises ? 32 : 0);
    static constexpr bool reallocates_registers =
        Config::consumers > 1 && accumulator_registers > (Config::consumers == 2 ? 96 : 64);
    static constexpr int producer_registers = Config::consumers == 2 ? 40 : 56;
    static constexpr int consumer_registers = Config::consumers == 2 ? 232 : 152;
    static constexpr bool has_scale_warp = block_scaled || dequantises;
    static constexpr int threads = consumer_threads + (reallocates_registers ? 128 : has_scale_warp ? 64 : 32);

    // Components.
    using Swap = hopper::Swap<swap>;
    using Cluster = hopper::Cluster<Config::cluster_m, Config::cluster_n, Config::cluster_k>;
    using Left = OperandLoader<std::conditional_t<swap, typename Problem::Weight, T>, tile_m, tile_k,
                               Swap::for_left(Problem::a_k_major, Problem::b_k_major), Config::cluster_n,
                               Swap::for_left(false, Problem::shuffled)>;
    using Right = OperandLoader<std::conditional_t<swap, T, typename Problem::Weight>, tile_n, tile_k,
                                Swap::for_right(Problem::a_k_major, Problem::b_k_major), Config::cluster_m,
                                Swap::for_right(false, Problem::shuffled)>;
    static constexpr Partition partition = {tile_m * Config::cluster_m,
                                            tile_n* Config::cluster_n,
                                            tile_k,
                                            Config::group_m,
                                            Config::split_k* Config::cluster_k,
                                            Config::peers,
                                            swap};
    using Grid = TileGrid<Config::group_m, /*Paired=*/Cluster::size == 1 && !Problem::grouped>;
    using Scheduler = SchedulerFor<Problem, partition, turns_pairs, Grid>;
    using Mainloop = hopper::Mainloop<Left, Right, strips, tile_n, tile_k>;
    using StreamKFixup = gemm::StreamKFixup<consumer_threads, strips, tile_n / 2, Cluster::size>;

    // Shared memory holds as many stages as fit, then the warps' store buffers, each stage's scales, and the
    // barriers. The driver reserves 1 KiB for each block.
    static constexpr int stage_bytes = Left::bytes + Right::bytes;
    static constexpr int weight_groups =
        scale_depth<Problem::scaling> ? tile_k / max(1, scale_depth<Problem::scaling>) : 1;
    static constexpr int bytes_of_group = Problem::scaling == Scaling::mx ? 1 : 3;  // a scale, and any zero point
    static constexpr int scale_bytes = block_scaled  ? weight_groups * (Swap::along_m(tile_m, tile_n) + 4) * 4
                                       : dequantises ? weight_groups * tile_m * bytes_of_group
                                                     : 0;
    static constexpr int all_bytes_of_stage = stage_bytes + scale_bytes + barrier_bytes_per_stage;
    static constexpr int block_bytes = (TILETUNE_SHARED_BYTES + 1024) / blocks_per_cu - 1024;
    static constexpr int stages_beside(int bytes) { return (block_bytes - bytes) / all_bytes_of_stage; }

    // Each consumer warp stores through a buffer of its own, and so needs no block barrier. A fourth stage is worth
    // more than half of that buffer. The widest tiles of 4-bit weights have three stages only beside a quarter of it.
    static constexpr int usual_stages = stages_beside(consumer_warps * 4096);
    static constexpr bool halves_buffers = usual_stages == 3 && stages_beside(consumer_warps * 2048) == 4;
    static constexpr bool quarters_buffers = dequantises && usual_stages < 3;
    static constexpr int warp_buffer_bytes = cluster_split_k    ? 4096
                                             : halves_buffers   ? 2048
                                             : quarters_buffers ? 1024
                                                                : 4096;
    static constexpr int warps_per_box = swap && !cluster_split_k ? 4 : 1;
    using TmaStore = hopper::TmaStore<typename Problem::Out, tile_n, swap, warps_per_box, warp_buffer_bytes>;
    using ClusterSplitK = hopper::ClusterSplitK<Cluster, consumer_warps, strips, tile_n, warp_buffer_bytes>;

    // With cluster split-K, the store buffers are in the stages, and one more barrier takes their place. It is
    // padded, so that the scales stay aligned.
    static constexpr int buffer_bytes = cluster_split_k ? 16 : consumer_warps * warp_buffer_bytes;
    static constexpr int stages = stages_beside(buffer_bytes);

    // A block that has only one work item stores after its last load. Until then, its store buffers are further stages.
    static constexpr int bytes_before_scales(int count) {
        return max(count * stage_bytes, stages * stage_bytes + buffer_bytes);
    }
    static constexpr int bytes_with(int count) {
        return bytes_before_scales(count) + count * (scale_bytes + barrier_bytes_per_stage);
    }
    static constexpr bool may_borrow =
        !(pingpong || stream_k || cluster_split_k || Problem::grouped) && bytes_with(stages_beside(0)) <= block_bytes;
    static constexpr int most_stages = may_borrow ? stages_beside(0) : stages;
    static constexpr bool borrows_buffers = most_stages > stages;
    static constexpr int scales_offset = bytes_before_scales(most_stages), shared_bytes = bytes_with(most_stages);
    static_assert(stages >= 2 && (!cluster_split_k || ClusterSplitK::bytes <= stages * stage_bytes));
    static_assert(buffer_bytes % 16 == 0 && scale_bytes % 16 == 0, "scales are copied 16 bytes at a time");
    using Pipeline = hopper::Pipeline<most_stages, Cluster>;

    static TILETUNE_DEVICE uint32_t stage_address(int stage) {
        return platform::shared_address(platform::shared_memory()) + stage * stage_bytes;
    }
    static TILETUNE_DEVICE unsigned char* store_buffer(int warp) {
        if constexpr (cluster_split_k) return ClusterSplitK::inbox(warp);
        return platform::shared_memory() + stages * stage_bytes + warp * warp_buffer_bytes;
    }
    static TILETUNE_DEVICE uint32_t inbox_barrier() { return stage_address(stages); }
    static TILETUNE_DEVICE uint32_t barriers_address() {
        return stage_address(0) + scales_offset + most_stages * scale_bytes;
    }
    static TILETUNE_DEVICE unsigned char* scales_of_stage(int stage) {
        return platform::shared_memory() + scales_offset + stage * scale_bytes;
    }

    // An iterator over this block's work items. The producer and the consumers each run their own copy.
    static TILETUNE_DEVICE auto work_items(const Scheduler& scheduler) {
        if constexpr (cluster_split_k)
            return typename ClusterSplitK::template Iterator<decltype(scheduler.tiles)>{scheduler.tiles};
        else
            return scheduler.items_of(blockIdx.x / Cluster::size, gridDim.x / Cluster::size);
    }

    // The first row and column of this block's tile. A work item is a whole cluster's.
    static TILETUNE_DEVICE int tile_top(const WorkItem& item) {
        const int rank = is_turned(item) ? 0 : Cluster::rank_m();
        return Swap::for_left(item.first_row, 0) + (item.tile_row * Config::cluster_m + rank) * tile_m;
    }
    static TILETUNE_DEVICE int tile_left(const WorkItem& item) {
        const int rank = is_turned(item) ? Cluster::rank_m() : Cluster::rank_n();
        return Swap::for_right(item.first_row, 0) + (item.tile_column * Config::cluster_n + rank) * tile_n;
    }
    static TILETUNE_DEVICE bool is_turned(const WorkItem& item) { return turns_pairs && item.side_by_side; }

    // The first row of a warp group's part of the tile.
    static TILETUNE_DEVICE int first_row_of(int warp_group) { return pingpong ? 0 : warp_group * strips * 64; }

    // In a group's last tile, a warp group may have only rows of later groups.
    // With ping-pong, the warp group has the whole tile, and must take its turn anyway.
    static TILETUNE_DEVICE bool is_past_its_group(const WorkItem& item, int first_row) {
        return Problem::grouped && !swap && !pingpong && tile_top(item) + first_row >= item.end_row;
    }
};

}  // namespace tiletune::gemm::hopper
