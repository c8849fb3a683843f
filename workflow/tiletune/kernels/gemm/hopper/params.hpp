// The kernel's run-time arguments. The launcher fills them in on the host.
#pragma once

#include "gemm/destination.hpp"
#include "gemm/hopper/prefetch.hpp"
#include "gemm/hopper/traits.hpp"

namespace tiletune::gemm::hopper {

// If memory bounds the product, a few tiles that read the same lines keep in step. L2 need not keep those for long.
// Stream-K's blocks start at different k, so each would fetch those lines from memory again.
template <class K>
bool is_streamed(const typename K::Problem& p, int readers) {
    constexpr int most_readers = K::stream_k ? 1 : 4, most_multiply_adds = 128;  // for each element of A and B
    return p.batch == 1 && readers <= most_readers && double(p.m) * p.n <= most_multiply_adds * double(p.m + p.n);
}

// `K` is a Traits.
template <class K>
struct Params {
    // Each line of the constant cache costs a miss at first. So what the first load needs lies together.
    typename K::Scheduler scheduler;
    typename K::Left left = {};
    typename K::Right right = {};
    bool streams_left, streams_right;
    OperandPrefetch left_prefetch = {}, right_prefetch = {};
    Destination<typename K::Problem, K::split_k, /*MayGate=*/K::Problem::fused> destination;
    typename K::StreamKFixup fixup;
    typename K::Problem::Scales scales;
    int last_k;
    float one = 1;  // which TileScale needs as a run-time value
    OperandMaps left_maps = {}, right_maps = {};
    CUtensorMap d_map = {};

    Params(const typename K::Problem& p, Scratch& scratch)
        : scheduler(p),
          streams_left(is_streamed<K>(p, scheduler.tiles.columns)),
          streams_right(is_streamed<K>(p, scheduler.tiles.rows)),
          destination(p, scheduler.slices, scratch),
          fixup(K::stream_k ? K::max_blocks : 0, scratch),
          scales(p.scales),
          last_k(int(p.k - 1)) {}

    TILETUNE_HOST_DEVICE bool uses_tma_store() const {
        const auto& output = destination.output;
        return K::may_use_tma_store && output.alignment == 16 && !output.is_gated() && (!K::swap || output.beta == 0);
    }

    // `a` and `b` must have lines that are aligned to 16 bytes.
    bool encode_tensor_maps(const typename K::Problem::A& a, const typename K::B& b) {
        const bool operands = K::swap ? prepare_operands(b, a) : prepare_operands(a, b);
        return operands && (!uses_tma_store() ||
                            encode(d_map, destination.output.d, K::TmaStore::box_length, K::TmaStore::box_lines));
    }

    // An iterator over this block's work items. The producer and the consumers each run their own copy.
    TILETUNE_DEVICE auto work_items() const {
        if constexpr (K::cluster_split_k)
            return typename K::ClusterSplitK::template Iterator<typename K::Grid>{scheduler.tiles};
        else
            return scheduler.items_of(blockIdx.x / K::Cluster::size, gridDim.x / K::Cluster::size);
    }

private:
    template <class LeftMatrix, class RightMatrix>
    bool prepare_operands(const LeftMatrix& left_matrix, const RightMatrix& right_matrix) {
        left_prefetch.prepare(left_matrix);
        right_prefetch.prepare(right_matrix);
        return left.prepare(left_maps, left_matrix, scheduler.tiles.columns == 1) &&
               right.prepare(right_maps, right_matrix, scheduler.tiles.rows == 1);
    }
};

}  // namespace tiletune::gemm::hopper
