// What a consumer warp does with its accumulators after the main loop, in each mode.
#pragma once

#include "gemm/hopper/params.hpp"
#include "gemm/hopper/thread_store.hpp"

namespace tiletune::gemm::hopper {

// Prefetches the epilogue ops' tensors into L2 before a tile's main loop, so that its epilogue does not wait for them.
template <int Rows, int Columns, int Threads, class Output>
TILETUNE_DEVICE void prefetch_epilogue_tensors(const Output& output, int top, int left) {
    constexpr int per_row = (Columns + 63) / 64;
#pragma unroll 1
    for (int index = 0; index < output.epilogue.count; ++index) {
        const auto op = output.epilogue.ops[index];
#pragma unroll 1
        for (int line = threadIdx.x % Threads; op.reads_tensor() && line < (op.pitch ? Rows : 1) * per_row;
             line += Threads) {
            const int row = top + line / per_row, column = left + line % per_row * 64;
            if (row < output.d.lines && column < output.d.length) ptx::prefetch_l2(op.at(row, column));
        }
    }
}

template <class K>
class Epilogue {
public:
    // `first_row` is that of the warp group's part of the tile.
    TILETUNE_DEVICE Epilogue(const Params<K>& params, int warp, int first_row)
        : params_(params),
          warp_(warp),
          first_row_(first_row),
          buffer_(K::store_buffer(warp)),
          tma_store_(buffer_, warp) {
        // This also brings alpha and beta into the constant cache, which the first store would wait for.
        if constexpr (K::may_use_tma_store)
            if (threadIdx.x == 0 && params.suits_tma_store(K::swap)) ptx::prefetch_tensor_map(params.d_map);
    }

    TILETUNE_DEVICE void prefetch(const WorkItem& item) const {
        if constexpr (Problem::fused && !K::split_k) {
            constexpr int rows = Swap::along_m(K::tile_m, K::tile_n), columns = Swap::along_n(K::tile_m, K::tile_n);
            const int top = K::tile_top(item), left = K::tile_left(item);
            prefetch_epilogue_tensors<rows, columns, 128 * K::warp_groups_per_tile>(
                params_.destination.output, Swap::along_m(top, left), Swap::along_n(top, left));
        }
    }

    TILETUNE_DEVICE void store(const WorkItem& item, typename K::Accumulators& acc) {
        if constexpr (K::cluster_split_k) {
            const bool owns_strips = K::ClusterSplitK::reduce(K::inbox_barrier(), warp_, acc);
            if (!owns_strips) return;
        }
        if constexpr (K::borrows_buffers)
            if (params_.stages > K::stages) sync_consumers();  // another warp's MMAs may still read this one's buffer
        if constexpr (K::stream_k) {
            const auto strip_of = [&](int strip) -> auto& { return acc[strip]; };
            const typename K::StreamKFixup fixup(params_.fixup);
            const bool owns_tile = fixup.reduce(blockIdx.x, item, strip_of, [] { sync_consumers(); });
            if (!owns_tile) return;
        }
        const auto& destination = params_.destination.of(item);
        const int top = K::tile_top(item) + first_row_ + warp_ % 4 * 16, left = K::tile_left(item);
        if constexpr (K::may_use_tma_store)
            if (params_.suits_tma_store(K::swap)) return store_with_tma<0>(item, destination.output, top, left, acc);
        if constexpr (K::split_k && !K::swap)
            store_pairs(destination, item.slice, top, left, acc);
        else
            store_staged<K::swap, K::warp_buffer_bytes>(buffer_, destination, item.slice, top, left, acc);
    }

    // Waits until TMA has read the warp's buffer.
    TILETUNE_DEVICE void drain() const {
        if constexpr (K::may_use_tma_store) tma_store_.drain();
    }

private:
    using Problem = typename K::Problem;
    using Swap = typename K::Swap;

    static TILETUNE_DEVICE void sync_consumers() {
        ptx::named_barrier_sync<K::consumer_threads>(NamedBarrier::consumers);
    }

    // The compiler does not always unroll a loop here, and then moves the accumulators to local memory.
    template <int Strip, class Output>
    TILETUNE_DEVICE void store_with_tma(const WorkItem& item, const Output& output, int top, int left,
                                        typename K::Accumulators& acc) {
        if (Problem::grouped && !K::swap && top >= item.end_row) return;
        const int batch = Problem::batched ? item.batch : 0;
        tma_store_.template store<Problem::grouped>(params_.d_map, output, batch, top, left, acc[Strip]);
        if constexpr (Strip + 1 < K::strips) store_with_tma<Strip + 1>(item, output, top + strip_pitch, left, acc);
    }

    const Params<K>& params_;
    int warp_, first_row_;
    unsigned char* buffer_;
    typename K::TmaStore tma_store_;
};

}  // namespace tiletune::gemm::hopper
