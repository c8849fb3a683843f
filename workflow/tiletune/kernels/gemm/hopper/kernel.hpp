// The Hopper GEMM kernel. One producer warp fills a pipeline of shared-memory stages with TMA. One to three consumer
// warp groups multiply those stages with wgmma, and store the result. Blocks are persistent: each runs many tiles.
//
// This file is the plain path. Each optional mode is in a file of its own, and costs nothing when it is off:
//   cluster.hpp           multicast of operands within a cluster
//   turned_pair.hpp       a pair of blocks at the end of a group
//   pingpong.hpp          the consumers take tiles in turn
//   swap.hpp              the kernel computes the transpose of D
//   cluster_split_k.hpp   split-K that is reduced in a cluster's shared memory
//   row_scales.hpp        scales that are applied after the main loop
//   block_scales.hpp      scales that are applied to each slab of k
//   packed_weights.hpp    4-bit weights, which have a main loop of their own
//   weight_scales.hpp     the scales of those weights
//   scale_warp.hpp        a second producer warp, which loads block scales or weight scales
//   ../destination.hpp    split-K that is reduced by a second kernel
//   ../stream_k.hpp       Stream-K
//   ../scheduler.hpp      batched and grouped GEMMs
#pragma once

#include "gemm/hopper/epilogue.hpp"
#include "gemm/hopper/packed_weights.hpp"
#include "gemm/hopper/params.hpp"
#include "gemm/hopper/row_scales.hpp"
#include "gemm/hopper/scale_warp.hpp"
#include "gemm/hopper/set_up.hpp"
#include "gemm/hopper/turned_pair.hpp"

namespace tiletune::gemm::hopper {

// For each k-iteration of each work item, one thread loads both operands into the next empty stage.
template <class K>
TILETUNE_DEVICE void produce(const Params<K>& params, typename K::Pipeline pipeline, int warp) {
    const uint16_t left_mask = K::Cluster::blocks_in_my_row(), right_mask = K::Cluster::blocks_in_my_column();

    // The first work item is found while the consumers set up. That is before the PDL wait, unless it reads the groups'
    // ends from global memory.
    SetUp<K>::begin_in_producer();
    if constexpr (K::Problem::grouped) platform::pdl_wait();
    auto items = K::work_items(params.scheduler);
    WorkItem item;
    typename K::Left::Share left;
    typename K::Right::Share right;
    const auto next_item = [&] {
        if (!items.next(item)) return false;
        left = K::Left::share(params.left, params.left_maps, K::tile_top(item), K::Cluster::rank_n());
        right = K::Right::share(params.right, params.right_maps, K::tile_left(item), K::Cluster::rank_m());
        return true;
    };
    bool has_item = next_item();
    SetUp<K>::end_in_producer();
    if constexpr (K::has_scale_warp)
        if (warp == K::consumer_warps + 1) return produce_scales<K>(params, pipeline);
    if (warp != K::consumer_warps || !ptx::elect_one()) return;
    platform::pdl_wait();

    for (; has_item; has_item = next_item()) {
#pragma unroll 1
        for (int k_iter = 0; k_iter < item.k_iters; ++k_iter, pipeline.advance()) {
            const uint32_t stage = K::stage_address(pipeline.stage());
            const uint32_t barrier = pipeline.begin_fill(left.bytes + right.bytes);
            const int k = (item.first_k_iter + k_iter) * K::tile_k;
            K::Left::template load<K::Cluster::multicasts>(left, stage, params.left.batch_for(item.batch), k, left_mask,
                                                           barrier, item.single_tile_column || params.streams_left);
            if constexpr (K::turns_pairs)
                if (item.side_by_side) {
                    load_unshared_right<K>(params, right.first, stage + K::Left::bytes, item.batch, k, barrier);
                    continue;
                }
            K::Right::template load<K::Cluster::multicasts>(right, stage + K::Left::bytes,
                                                            params.right.batch_for(item.batch), k, right_mask, barrier,
                                                            item.single_tile_row || params.streams_right);
        }
    }
    // An earlier trigger would let the next kernel's blocks wait on the idle SMs, and so occupy them.
    platform::pdl_trigger();
    pipeline.await_all_releases();
}

// Runs in every consumer thread. For each work item, it multiplies the stages as they fill, and stores the tile.
template <class K>
TILETUNE_DEVICE void consume(const Params<K>& params, typename K::Pipeline pipeline, int warp) {
    const int warp_group = warp / 4, first_row = K::first_row_of(warp_group);
    Epilogue<K> epilogue(params, warp, first_row);
    PingPong<K::pingpong> pingpong(warp_group);
    platform::pdl_wait();

    auto items = K::work_items(params.scheduler);
    for (WorkItem item; items.next(item); pingpong.next_item()) {
        if constexpr (K::pingpong)
            if (pingpong.is_other_groups_item()) {
                pipeline.skip(item.k_iters);
                continue;
            }
        if constexpr (K::Problem::grouped)
            if (K::is_past_its_group(item, first_row)) {
                pipeline.release_unread(item.k_iters);
                continue;
            }
        epilogue.prefetch(item);
        const int warp_row = first_row + warp % 4 * 16;
        const TileScales<K> scales(params, item, K::tile_top(item) + warp_row);
        typename K::Accumulators acc;
        pingpong.acquire_tensor_cores();
        if constexpr (K::dequantises)
            PackedWeights<K>(params, pipeline, warp_row).multiply(item.k_iters, acc);
        else
            K::Mainloop::run(pipeline, K::stage_address(0), item.k_iters, first_row, acc,
                             promotion_for<K>(item, warp_row), [&] { pingpong.release_tensor_cores(); });
        scales.apply(acc);
        epilogue.store(item, acc);
        // Lanes can leave the store by different paths. Unless they meet here, the compiler takes the next main loop to
        // be divergent, and moves its descriptors to uniform registers before each MMA.
        __syncwarp();
    }
    epilogue.drain();
}

template <class K>
__global__ void __launch_bounds__(K::threads, K::blocks_per_cu) kernel(const __grid_constant__ Params<K> params) {
    const int stages = K::borrows_buffers ? params.stages : K::stages;
    const typename K::Pipeline pipeline(K::barriers_address(), stages);
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);  // tells the compiler that it is uniform in the warp

    // setmaxnreg needs each role to be one branch of a single if/else. The compiler puts the second branch's code
    // first, where it is fetched soonest.
    if (warp < K::consumer_warps) {
        SetUp<K>::run_in_consumer(params, pipeline, warp);
        if constexpr (K::reallocates_registers) ptx::setmaxnreg_inc<K::consumer_registers>();
        consume<K>(params, pipeline, warp);
    } else {
        if constexpr (K::reallocates_registers) ptx::setmaxnreg_dec<K::producer_registers>();
        produce<K>(params, pipeline, warp);
        __syncwarp();
        if constexpr (K::cluster_split_k) K::ClusterSplitK::await_main_loops();
    }
}

}  // namespace tiletune::gemm::hopper
