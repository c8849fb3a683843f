// The start of a block. A short kernel's time depends on how soon its first load is issued, so the consumers prepare
// the barriers and the tensor maps, while the producer finds its first work item.
#pragma once

#include "gemm/hopper/params.hpp"

namespace tiletune::gemm::hopper {

// After its part, a thread may use the barriers of every block that it signals.
template <class K>
struct SetUp {
    static TILETUNE_DEVICE void begin_in_producer() {
        if constexpr (K::Cluster::multicasts) ptx::cluster_arrive_relaxed();
    }

    static TILETUNE_DEVICE void end_in_producer() {
        if constexpr (K::Cluster::multicasts)
            ptx::cluster_wait();
        else
            ptx::named_barrier_sync<K::threads>(NamedBarrier::set_up);
    }

    static TILETUNE_DEVICE void run_in_consumer(const Params<K>& params, typename K::Pipeline pipeline, int warp) {
        if (warp == 0 && ptx::elect_one()) {
            if constexpr (K::cluster_split_k) K::ClusterSplitK::initialise(K::inbox_barrier());
            pipeline.initialise(K::has_scale_warp ? 1 + 32 : 1, 4 * K::warp_groups_per_tile);
        }
        if (warp == 1 && ptx::elect_one()) {
            ptx::prefetch_tensor_map(params.left_maps.whole);
            ptx::prefetch_tensor_map(params.right_maps.whole);
        }
        __syncwarp();

        // The consumers arrive before they prefetch, so that the producer does not wait for that.
        if constexpr (K::Cluster::multicasts)
            ptx::cluster_arrive_relaxed();
        else
            ptx::named_barrier_arrive<K::threads>(NamedBarrier::set_up);
        prefetch_operands<K>(params);
        __syncwarp();
        if constexpr (K::Cluster::multicasts)
            ptx::cluster_wait();
        else
            ptx::named_barrier_sync<K::consumer_threads>(NamedBarrier::consumers);
    }
};

}  // namespace tiletune::gemm::hopper
