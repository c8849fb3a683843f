// What the host needs to know of an instance, as plain numbers. The launcher takes them as arguments, so the kernels of
// one compiler call share its code.
#pragma once

#include "gemm/hopper/traits.hpp"

namespace tiletune::gemm::hopper {

struct Geometry {
    Partition partition;
    OperandBox left_box, right_box;
    bool may_use_tma_store;
    int store_box_length, store_box_lines;
    int stages, stages_for_one_item;
    int threads, shared_bytes, blocks_per_cu, max_blocks;
    int cluster_size, cluster_k;
    int64_t fixup_bytes;
};

// `K` is a Traits.
template <class K>
constexpr Geometry geometry_of = {K::partition,
                                  K::Left::box_shape,
                                  K::Right::box_shape,
                                  K::may_use_tma_store,
                                  K::TmaStore::box_length,
                                  K::TmaStore::box_lines,
                                  K::stages,
                                  K::most_stages,
                                  K::threads,
                                  K::shared_bytes,
                                  K::blocks_per_cu,
                                  K::max_blocks,
                                  K::Cluster::size,
                                  K::Cluster::planes,
                                  K::stream_k ? K::max_blocks* K::StreamKFixup::slot_bytes : 0};

}  // namespace tiletune::gemm::hopper
