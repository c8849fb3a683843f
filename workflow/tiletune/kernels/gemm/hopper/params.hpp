// The kernel's run-time arguments. The launcher fills them in on the host.
#pragma once

#include "gemm/destination.hpp"
#include "gemm/hopper/geometry.hpp"
#include "gemm/hopper/prefetch.hpp"

namespace tiletune::gemm::hopper {

// If memory bounds the product, a few tiles that read the same lines keep in step. L2 need not keep those for long.
// Stream-K's blocks start at different k, so each would fetch those lines from memory again.
template <class Problem>
bool is_streamed(const Problem& p, const Partition& partition, int readers) {
    constexpr int most_multiply_adds = 128;  // for each element of A and B
    const int most_readers = partition.peers > 0 ? 1 : 4;
    return p.batch == 1 && readers <= most_readers && double(p.m) * p.n <= most_multiply_adds * double(p.m + p.n);
}

template <class Problem, class Scheduler, bool SplitK>
struct KernelParams {
    // Each line of the constant cache costs a miss at first. So what the first load needs lies together.
    Scheduler scheduler;
    int stages;
    OperandBounds left = {}, right = {};
    bool streams_left, streams_right;
    OperandPrefetch left_prefetch = {}, right_prefetch = {};
    Destination<Problem, SplitK, /*MayGate=*/Problem::fused> destination;
    FixupMemory fixup;
    typename Problem::Scales scales;
    int last_k;
    float one = 1;  // which TileScale needs as a run-time value
    OperandMaps left_maps = {}, right_maps = {};
    CUtensorMap d_map = {};

    KernelParams(const Problem& p, const Geometry& geometry, Scratch& scratch)
        : scheduler(p, geometry.partition),
          stages(geometry.stages),
          streams_left(is_streamed(p, geometry.partition, scheduler.tiles.columns)),
          streams_right(is_streamed(p, geometry.partition, scheduler.tiles.rows)),
          destination(p, scheduler.slices, scratch),
          fixup(geometry.fixup_bytes, scratch),
          scales(p.scales),
          last_k(int(p.k - 1)) {}

    // For a kernel that may use a TMA store at all.
    TILETUNE_HOST_DEVICE bool suits_tma_store(bool swap) const {
        const auto& output = destination.output;
        return output.alignment == 16 && !output.is_gated() && (!swap || output.beta == 0);
    }

    // `a` and `b` must have lines that are aligned to 16 bytes.
    template <class A, class B>
    bool encode_tensor_maps(const A& a, const B& b, const Geometry& geometry) {
        const bool swap = geometry.partition.swapped;
        if (!(swap ? prepare_operands(b, a, geometry) : prepare_operands(a, b, geometry))) return false;
        return !geometry.may_use_tma_store || !suits_tma_store(swap) ||
               encode(d_map, destination.output.d, geometry.store_box_length, geometry.store_box_lines);
    }

private:
    template <class LeftMatrix, class RightMatrix>
    bool prepare_operands(const LeftMatrix& left_matrix, const RightMatrix& right_matrix, const Geometry& geometry) {
        left_prefetch.prepare(left_matrix);
        right_prefetch.prepare(right_matrix);
        return left.prepare(left_maps, left_matrix, geometry.left_box, scheduler.tiles.columns) &&
               right.prepare(right_maps, right_matrix, geometry.right_box, scheduler.tiles.rows);
    }
};

// `K` is a Traits.
template <class K>
using Params = KernelParams<typename K::Problem, typename K::Scheduler, K::split_k>;

}  // namespace tiletune::gemm::hopper
