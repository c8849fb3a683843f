// The Hopper GEMM family. One producer warp feeds a ring of stages by TMA, and one or two consumer warp groups
// multiply them with wgmma. Blocks are persistent: each works through many tiles.
//
// wgmma's left operand is 64 rows tall, and its right one may be narrow. `swap` computes the transpose of D,
// which puts a small m on the narrow side. Tiles, clusters and groups here are counted after the swap.
#pragma once

#include "gemm/hopper/epilogue.hpp"
#include "gemm/hopper/multiplier.hpp"
#include "gemm/hopper/pipeline.hpp"
#include "gemm/hopper/tensor_map.hpp"
#include "gemm/stream_k.hpp"

namespace tiletune::gemm::hopper {

template <class Config>
struct Kernel {
    using Problem = typename Config::Problem;
    using T = typename Problem::T;

    static constexpr int tile_m = Config::tile_m, tile_n = Config::tile_n, tile_k = Config::tile_k;
    static constexpr int cluster_m = Config::cluster_m, cluster_n = Config::cluster_n, cluster_k = Config::cluster_k;
    static constexpr int cluster = cluster_m * cluster_n * cluster_k;
    static_assert(cluster_k == 1 || (cluster == cluster_k && Config::split_k == 1 && !Config::pingpong));

    static constexpr bool swap = Config::swap, multicasts = cluster_m * cluster_n > 1, streams = Config::peers > 0;
    static_assert(!streams || !Config::pingpong);

    // Ping-pong consumers take tiles in turn, so one stores while the other multiplies. Others share each tile.
    static constexpr int consumer_threads = 128 * Config::consumers;
    static constexpr int groups_per_tile = Config::pingpong ? 1 : Config::consumers;
    static constexpr int strips = tile_m / 64 / groups_per_tile;
    using Sums = float[strips][tile_n / 2];

    // Large tiles need the producer's registers, and only a whole warp group can give those up.
    static constexpr bool trade_registers = Config::consumers == 2 && (strips + Problem::scaled) * tile_n / 2 > 96;
    static constexpr int threads = consumer_threads + (trade_registers ? 128 : 32);

    using Left = OperandLoader<T, tile_m, tile_k, swap ? Problem::b_k_major : Problem::a_k_major, cluster_n,
                               Problem::shuffled && swap>;
    using Right = OperandLoader<T, tile_n, tile_k, swap ? Problem::a_k_major : Problem::b_k_major, cluster_m,
                                Problem::shuffled && !swap>;
    using Cut = Tiles<tile_m * cluster_m, tile_n * cluster_n, tile_k, Config::group_m, swap>;
    using Work = ScheduleFor<Problem, Cut, Config::split_k * cluster_k, Config::peers>;
    using Products = Multiplier<T, Left, Right, strips, tile_n, tile_k>;
    using Bulk = BulkStore<typename Problem::Out, tile_n>;
    using Reduction = ClusterSum<tile_m, tile_n, swap, cluster_k>;
    static constexpr bool may_bulk_store = !swap && Config::split_k * cluster_k == 1;

    // The ring is as deep as shared memory allows. The driver keeps 1 KiB for each block.
    static constexpr int stage_bytes = Left::bytes + Right::bytes;
    static constexpr int buffer_bytes = cluster_k > 1 ? 0 : consumer_threads / 32 * warp_buffer_bytes;
    static constexpr int block_bytes = (TILETUNE_SHARED_BYTES + 1024) / Config::blocks_per_cu - 1024;
    static constexpr int stages = (block_bytes - buffer_bytes) / (stage_bytes + 16);
    using Ring = Pipeline<stages, cluster_m * cluster_n>;
    static constexpr int shared_bytes = stages * stage_bytes + buffer_bytes + Ring::barrier_bytes;
    static_assert(stages >= 2 && (cluster_k == 1 || Reduction::bytes <= stages * stage_bytes));

    Left left;
    Right right;
    CUtensorMap d_map;
    Work work;
    Destination<Problem, (Config::split_k > 1)> destination;
    Handover<consumer_threads, strips, tile_n / 2, cluster> handover;
    Scales scales;
    bool bulk_store;

    TILETUNE_DEVICE void run() const {
        const Ring ring(stage_address(stages) + buffer_bytes);
        const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
        const bool producer = warp == consumer_threads / 32;
        if (producer && ptx::elect()) {
            ptx::prefetch_map(left.map);
            ptx::prefetch_map(right.map);
        }
        ring.initialise(4 * groups_per_tile);
        __syncthreads();
        if constexpr (multicasts) ptx::cluster_meet();

        if (warp >= consumer_threads / 32) {
            if constexpr (trade_registers) ptx::shrink_registers<40>();
            if (producer && ptx::elect()) produce(ring);
            __syncwarp();
            if constexpr (cluster_k > 1) add_up_cluster();
        } else {
            if constexpr (trade_registers) ptx::grow_registers<232>();
            consume(ring, warp);
            if constexpr (cluster_k > 1) add_up_cluster();
        }
    }

private:
    static TILETUNE_DEVICE int rank() { return blockIdx.x % cluster; }
    static TILETUNE_DEVICE int rank_m() { return rank() % cluster_m; }
    static TILETUNE_DEVICE int rank_n() { return rank() / cluster_m % cluster_n; }
    static TILETUNE_DEVICE int top(const Piece& piece) {
        return (swap ? 0 : piece.first_row) + (piece.tile_row * cluster_m + rank_m()) * tile_m;
    }
    static TILETUNE_DEVICE int left_edge(const Piece& piece) {
        return (swap ? piece.first_row : 0) + (piece.tile_column * cluster_n + rank_n()) * tile_n;
    }

    static TILETUNE_DEVICE uint32_t stage_address(int stage) {
        return platform::shared_address(platform::shared_memory()) + stage * stage_bytes;
    }

    // A cluster that splits k takes one tile, and each of its blocks one slice of it.
    TILETUNE_DEVICE auto walk() const {
        if constexpr (cluster_k > 1)
            return work.walk(blockIdx.x / cluster + rank() * work.tiles.count(), work.pieces);
        else
            return work.walk(blockIdx.x / cluster, gridDim.x / cluster);
    }

    TILETUNE_DEVICE void produce(Ring ring) const {
        uint16_t same_row = 0;
        for (int column = 0; column < cluster_n; ++column) same_row |= 1 << (column * cluster_m + rank_m());
        const uint16_t same_column = ((1 << cluster_m) - 1) << (rank_n() * cluster_m);

        // The first piece is worked out while the kernel before drains, unless that may still write the groups' ends.
        if constexpr (Problem::grouped) platform::wait_for_earlier_kernels();
        auto pieces = walk();
        Piece piece;
        typename Left::Share rows;
        typename Right::Share columns;
        const auto next = [&] {
            if (!pieces.next(piece)) return false;
            rows = left.share(top(piece), rank_n());
            columns = right.share(left_edge(piece), rank_m());
            return true;
        };
        bool more = next();
        platform::wait_for_earlier_kernels();

        for (; more; more = next()) {
#pragma unroll 1
            for (int step = 0; step < piece.steps; ++step, ring.advance()) {
                const uint32_t stage = stage_address(ring.stage());
                const uint32_t barrier = ring.begin_fill(rows.bytes + columns.bytes);
                const int k = (piece.first_step + step) * tile_k;
                Left::template load<multicasts>(rows, stage, left.batch_for(piece.batch), k, same_row, barrier,
                                                piece.lone_column);
                Right::template load<multicasts>(columns, stage + Left::bytes, right.batch_for(piece.batch), k,
                                                 same_column, barrier, piece.lone_row);
            }
        }
        // Only now, since the next kernel's blocks would otherwise sit on the compute units that are idle.
        platform::admit_next_kernel();
        ring.await_all_releases();
    }

    TILETUNE_DEVICE void consume(Ring ring, int warp) const {
        const int group = warp / 4, first_row = Config::pingpong ? 0 : group * strips * 64;
        unsigned char* buffer = platform::shared_memory() + stages * stage_bytes + warp * warp_buffer_bytes;
        Bulk bulk(buffer);
        if (Config::pingpong && group == 1) pass_turn(group);
        platform::wait_for_earlier_kernels();

        const float scale = Problem::scaled ? scales.read() : 1;

        auto pieces = walk();
        int turn = 0;
        for (Piece piece; pieces.next(piece); turn ^= 1) {
            if (Config::pingpong && turn != group) {
                ring.skip(piece.steps);
                continue;
            }
            if constexpr (Problem::fused && Config::split_k == 1)
                prefetch_steps<swap ? tile_n : tile_m, swap ? tile_m : tile_n, 128 * groups_per_tile>(
                    destination.output, swap ? left_edge(piece) : top(piece), swap ? top(piece) : left_edge(piece));
            Sums sums;
            if constexpr (Config::pingpong) await_turn(group);
            Products::accumulate(ring, stage_address(0), piece.steps, first_row, sums, [&] {
                if constexpr (Config::pingpong) pass_turn(group);
            });
            const auto meet = [] { ptx::named_wait<1, consumer_threads>(); };
            if constexpr (cluster_k > 1) meet();  // the sums overwrite the stages
            if constexpr (streams)
                if (!handover.settle(piece, [&](int strip) -> auto& { return sums[strip]; }, meet)) continue;
#pragma unroll
            for (int strip = 0; strip < strips; ++strip) {
#pragma unroll
                for (float& sum : sums[strip]) sum *= scale;
                store(piece, first_row + strip * 64 + warp % 4 * 16, sums[strip], bulk, buffer);
            }
        }
        if constexpr (may_bulk_store) bulk.drain();
    }

    TILETUNE_DEVICE void store(const Piece& piece, int row, float (&sums)[tile_n / 2], Bulk& bulk,
                               unsigned char* buffer) const {
        const auto& to = destination.of(piece);
        const int strip_top = top(piece) + row, batch = Problem::batched ? piece.batch : 0;
        // The copy engine stops at D's last row, but not at a group's.
        const bool inside_group = !Problem::grouped || strip_top + 16 <= piece.end_row;
        if constexpr (cluster_k > 1) {
            Reduction::deposit(row, sums);
        } else if constexpr (Config::split_k > 1 && !swap) {
            store_pairs<tile_n>(to, piece.slice, strip_top, left_edge(piece), sums);
        } else if (may_bulk_store && bulk_store && inside_group) {
            bulk.store(d_map, to.output, batch, strip_top, left_edge(piece), sums);
        } else if (!Problem::grouped || swap || strip_top < piece.end_row) {
            if constexpr (Problem::grouped && may_bulk_store) bulk.drain();  // they share the buffer
            store_staged<tile_n, swap>(buffer, to, piece.slice, strip_top, left_edge(piece), sums);
        }
    }

    static TILETUNE_DEVICE void await_turn(int group) {
        group == 0 ? ptx::named_wait<1, 256>() : ptx::named_wait<2, 256>();
    }
    static TILETUNE_DEVICE void pass_turn(int group) {
        group == 0 ? ptx::named_signal<2, 256>() : ptx::named_signal<1, 256>();
    }

    TILETUNE_DEVICE void add_up_cluster() const {
        Piece piece;
        walk().next(piece);
        ptx::cluster_sync();
        Reduction::add_up(destination.output, top(piece), left_edge(piece), rank());
        ptx::cluster_meet();  // no block may leave while another still reads its shared memory
    }
};

template <class Config>
__global__ void __launch_bounds__(Kernel<Config>::threads, Config::blocks_per_cu)
    kernel(const __grid_constant__ Kernel<Config> parameters) {
    parameters.run();
}

}  // namespace tiletune::gemm::hopper
