// The Hopper GEMM family. One producer warp feeds a ring of stages by TMA, and one or two consumer warp groups
// multiply them with wgmma. Blocks are persistent: each works through many tiles.
//
// wgmma's left operand is 64 rows tall, and its right one may be narrow. `swap` computes the transpose of D,
// which puts a small m on the narrow side. Tiles, clusters and groups here are counted after the swap.
#pragma once

#include "gemm/hopper/epilogue.hpp"
#include "gemm/hopper/pipeline.hpp"
#include "gemm/hopper/tensor_map.hpp"
#include "gemm/schedule.hpp"

namespace tiletune::gemm::hopper {

template <class Config>
struct Kernel {
    using Problem = typename Config::Problem;
    using T = typename Problem::T;

    static constexpr int tile_m = Config::tile_m, tile_n = Config::tile_n, tile_k = Config::tile_k;
    static constexpr int cluster_m = Config::cluster_m, cluster_n = Config::cluster_n, cluster_k = Config::cluster_k;
    static constexpr int cluster = cluster_m * cluster_n * cluster_k;
    static_assert(cluster_k == 1 || (cluster == cluster_k && Config::split_k == 1 && !Config::pingpong));

    // Ping-pong consumers take tiles in turn, so one stores while the other multiplies. Others share each tile.
    static constexpr int consumer_threads = 128 * Config::consumers;
    static constexpr int groups_per_tile = Config::pingpong ? 1 : Config::consumers;
    static constexpr int strips = tile_m / 64 / groups_per_tile;
    using Sums = float[strips][tile_n / 2];

    // Large tiles need the producer's registers, and only a whole warp group can give those up.
    static constexpr bool trade_registers = Config::consumers == 2 && strips * tile_n / 2 > 96;
    static constexpr int threads = consumer_threads + (trade_registers ? 128 : 32);

    using Left = OperandLoader<tile_m, tile_k, Config::swap ? Problem::b_k_major : Problem::a_k_major, cluster_n>;
    using Right = OperandLoader<tile_n, tile_k, Config::swap ? Problem::a_k_major : Problem::b_k_major, cluster_m>;
    using Work = Schedule<Config::group_m, Config::split_k * cluster_k>;
    using Bulk = BulkStore<T, tile_n>;
    using Reduction = ClusterSum<tile_m, tile_n, Config::swap, cluster_k>;
    static constexpr bool may_bulk_store = !Config::swap && Config::split_k * cluster_k == 1;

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
    Destination<T, (Config::split_k > 1)> destination;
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
        if constexpr (cluster_m * cluster_n > 1) ptx::cluster_meet();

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
    static TILETUNE_DEVICE int top(const Piece& piece) { return (piece.tile_row * cluster_m + rank_m()) * tile_m; }
    static TILETUNE_DEVICE int left_edge(const Piece& piece) {
        return (piece.tile_column * cluster_n + rank_n()) * tile_n;
    }

    static TILETUNE_DEVICE uint32_t stage_address(int stage) {
        return platform::shared_address(platform::shared_memory()) + stage * stage_bytes;
    }

    // A cluster that splits k takes one tile, and each of its blocks one slice of it.
    TILETUNE_DEVICE int first_piece() const {
        return blockIdx.x / cluster + (cluster_k > 1 ? rank() * work.tile_rows * work.tile_columns : 0);
    }
    TILETUNE_DEVICE int piece_stride() const { return cluster_k > 1 ? work.pieces() : gridDim.x / cluster; }

    TILETUNE_DEVICE void produce(Ring ring) const {
        uint16_t same_row = 0;
        for (int column = 0; column < cluster_n; ++column) same_row |= 1 << (column * cluster_m + rank_m());
        const uint16_t same_column = ((1 << cluster_m) - 1) << (rank_n() * cluster_m);

        Piece piece = work.piece(first_piece());
        platform::wait_for_earlier_kernels();

        for (int index = first_piece() + piece_stride();; index += piece_stride()) {
#pragma unroll 1
            for (int step = 0; step < piece.steps; ++step, ring.advance()) {
                const uint32_t stage = stage_address(ring.stage());
                const uint32_t barrier = ring.begin_fill(left.loaded_bytes + right.loaded_bytes);
                const int k = (piece.first_step + step) * tile_k;
                left.load(stage, top(piece), k, rank_n(), same_row, barrier, work.tile_columns == 1);
                right.load(stage + Left::bytes, left_edge(piece), k, rank_m(), same_column, barrier,
                           work.tile_rows == 1);
            }
            if (index >= work.pieces()) break;
            piece = work.piece(index);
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

        for (int index = first_piece(), turn = 0; index < work.pieces(); index += piece_stride(), turn ^= 1) {
            const Piece piece = work.piece(index);
            if (Config::pingpong && turn != group) {
                ring.skip(piece.steps);
                continue;
            }
            Sums sums;
            accumulate(ring, piece.steps, group, first_row, sums);
            if constexpr (cluster_k > 1) ptx::named_wait<1, consumer_threads>();  // the sums overwrite the stages
#pragma unroll
            for (int strip = 0; strip < strips; ++strip) {
                const int row = first_row + strip * 64 + warp % 4 * 16;
                if constexpr (cluster_k > 1)
                    Reduction::deposit(row, sums[strip]);
                else if (may_bulk_store && bulk_store)
                    bulk.store(d_map, destination.output, top(piece) + row, left_edge(piece), sums[strip]);
                else if constexpr (Config::split_k > 1 && !Config::swap)
                    store_pairs<tile_n>(destination, piece.slice, top(piece) + row, left_edge(piece), sums[strip]);
                else
                    store_staged<tile_n, Config::swap>(buffer, destination, piece.slice, top(piece) + row,
                                                       left_edge(piece), sums[strip]);
            }
        }
        if constexpr (may_bulk_store) bulk.drain();
    }

    static TILETUNE_DEVICE void await_turn(int group) {
        group == 0 ? ptx::named_wait<1, 256>() : ptx::named_wait<2, 256>();
    }
    static TILETUNE_DEVICE void pass_turn(int group) {
        group == 0 ? ptx::named_signal<2, 256>() : ptx::named_signal<1, 256>();
    }

    static TILETUNE_DEVICE void accumulate(Ring& ring, int steps, int group, int first_row, Sums& sums) {
        if constexpr (Config::pingpong) await_turn(group);
        int previous = 0, step = 0;
#pragma unroll 1
        do {
            const uint64_t rows = describe_operand(stage_address(ring.stage())) + Left::descriptor_offset(first_row, 0);
            const uint64_t columns = describe_operand(stage_address(ring.stage()) + Left::bytes);
            ring.wait_until_full();
            wgmma_begin();
#pragma unroll
            for (int k = 0; k < tile_k; k += 16)
#pragma unroll
                for (int strip = 0; strip < strips; ++strip)
                    wgmma<T, Left::k_major, Right::k_major>(sums[strip], rows + Left::descriptor_offset(strip * 64, k),
                                                            columns + Right::descriptor_offset(0, k),
                                                            step > 0 || k > 0);
            wgmma_commit();
            // This step's products stay in flight while the stage before it goes back to the producer.
            wgmma_wait<1>();
            if (step > 0) ring.release(previous);
            previous = ring.stage();
            ring.advance();
        } while (++step < steps);
        if constexpr (Config::pingpong) pass_turn(group);
        wgmma_wait<0>();
#pragma unroll
        for (auto& strip : sums) pin(strip);
        ring.release(previous);
    }

    TILETUNE_DEVICE void add_up_cluster() const {
        const Piece piece = work.piece(first_piece());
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
