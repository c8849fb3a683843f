// In a grouped GEMM, a pair of blocks computes two tiles of one column, and shares their tile of B by multicast. At a
// group's end, there may be rows for only one of them. The pair then turns: its blocks take those rows in two adjacent
// columns, and so neither is idle. They still release their stages to each other, and so keep in step.
#pragma once

#include "gemm/hopper/params.hpp"

namespace tiletune::gemm::hopper {

// No other block needs this tile of B, so this one loads both shares of it. They are worked out in every k-iteration,
// because the producer has no registers to keep them in.
template <class K>
TILETUNE_DEVICE void load_unshared_right(const Params<K>& params, int first_line, uint32_t tile, int batch, int k,
                                         uint32_t barrier) {
#pragma unroll 1
    for (int rank = 0; rank < 2; ++rank)
        K::Right::template load<true>(K::Right::share(params.right, params.right_maps, first_line, rank), tile,
                                      params.right.batch_for(batch), k, K::Cluster::only_me(), barrier, false);
}

}  // namespace tiletune::gemm::hopper
