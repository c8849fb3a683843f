// Starts to fetch the operands from memory while the block is still setting up.
//
// The first TMA load must wait for its descriptor, for the barriers and for the previous kernel. That takes about a
// microsecond, in which memory would be idle. A prefetch into L2 needs none of them: L2 is coherent, so it is safe even
// while the previous kernel still writes the operand.
#pragma once

#include "gemm/hopper/ptx.hpp"
#include "gemm/scheduler.hpp"

namespace tiletune::gemm::hopper {

// For a k-major operand.
class OperandPrefetch {
public:
    template <class Matrix>
    void prepare(const Matrix& matrix) {
        constexpr int64_t size = sizeof(*matrix.data);
        data_ = reinterpret_cast<const char*>(matrix.data);
        lines_ = int(matrix.lines);
        pitch_bytes_ = matrix.pitch * size;
        line_bytes_ = matrix.length * size;
    }

    // The first `Threads` threads of the block call this together. The block will read the bytes [start, end) of each
    // of its tile's `Extent` lines.
    template <int Extent, int Threads>
    TILETUNE_DEVICE void start(int first_line, int64_t start, int64_t end) const {
        constexpr int pieces_per_line = (block_bytes / piece_bytes + Extent - 1) / Extent;
#pragma unroll
        for (int turn = 0; turn < Extent * pieces_per_line; turn += Threads) {
            const int piece = turn + threadIdx.x, line = first_line + piece / pieces_per_line;
            const int64_t offset = start + piece % pieces_per_line * piece_bytes;
            if (line < min(first_line + Extent, lines_) && offset < min(end, line_bytes_))
                ptx::prefetch_l2(data_ + line * pitch_bytes_ + offset);
        }
    }

private:
    // With this much for each block, memory has work for about that microsecond. More delays the first stages.
    static constexpr int block_bytes = 16 << 10, piece_bytes = 128;

    const char* data_;
    int lines_;
    int64_t pitch_bytes_, line_bytes_;
};

// Of the blocks that read the same lines, only the first prefetches them. Every consumer thread calls this.
template <class K, class Params>
TILETUNE_DEVICE void prefetch_operands(const Params& params) {
    if constexpr (!K::Problem::grouped && !K::Problem::batched) {
        WorkItem item;
        if (!K::work_items(params.scheduler).next(item)) return;
        constexpr int64_t left_bytes = K::Left::bytes / K::tile_m, right_bytes = K::Right::bytes / K::tile_n;
        const int start = item.first_k_iter, end = start + item.k_iters;
        if (K::Left::can_prefetch && item.tile_column == 0 && K::Cluster::rank_n() == 0)
            params.left_prefetch.template start<K::tile_m, K::consumer_threads>(K::tile_top(item), start * left_bytes,
                                                                                end * left_bytes);
        if (K::Right::can_prefetch && item.tile_row == 0 && K::Cluster::rank_m() == 0)
            params.right_prefetch.template start<K::tile_n, K::consumer_threads>(
                K::tile_left(item), start * right_bytes, end * right_bytes);
    }
}

}  // namespace tiletune::gemm::hopper
