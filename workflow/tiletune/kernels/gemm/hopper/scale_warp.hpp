// Scales may have any strides, which TMA cannot read. So a second producer warp copies them beside each stage.
//
// The warp shares a scheduler with consumer warps, and each of its instructions can hold up their MMAs. Its loaders
// therefore work out their addresses once for each work item, and then only add strides.
#pragma once

#include "gemm/hopper/block_scales.hpp"
#include "gemm/hopper/weight_scales.hpp"

namespace tiletune::gemm::hopper {

template <class K>
TILETUNE_DEVICE void produce_scales(const Params<K>& params, typename K::Pipeline pipeline) {
    using Scales = std::conditional_t<K::block_scaled, BlockScales<K>, WeightScaleStages<K>>;
    platform::pdl_wait();
    auto items = K::work_items(params.scheduler);
    for (WorkItem item; items.next(item);) {
        typename Scales::Loader loader(params, item);
#pragma unroll 1
        for (int k_iter = 0; k_iter < item.k_iters; ++k_iter, pipeline.advance()) {
            pipeline.wait_until_empty();
            loader.fill(pipeline);
        }
    }
    platform::commit_copies();
    platform::wait_for_copies<0>();
}

}  // namespace tiletune::gemm::hopper
