// Stream-K: persistent workers take equal shares of the k-iterations. The worker that runs a tile's first k-iteration
// owns the tile. In the fix-up, it adds the partial accumulators of the tile's other workers, the contributors.
#pragma once

#include "common/launcher.hpp"
#include "gemm/scheduler.hpp"
#include "platform.hpp"

namespace tiletune::gemm {

// Only the tiles of an incomplete last wave are split. The others stay whole, which keeps the workers at the same k, so
// that they share operands in the cache. The owner must read every contributor's accumulators, so a tile has at most
// about as many workers as the partition has peers.
template <class Grid>
struct StreamKScheduler {
    static constexpr int slices = 1;

    Grid tiles;
    int split_tiles = 0, split_workers = 1, quota = 0, extra = 0;  // `extra` workers run quota + 1 k-iterations

    template <class Problem>
    StreamKScheduler(const Problem& p, const Partition& partition) : tiles(p, partition) {}

    template <class Problem>
    static bool fits_32_bits(const Problem& p, const Partition& partition) {
        return Grid::fits_32_bits(p, partition, partition.peers, 1 << 13);
    }

    int plan_workers(const Partition& partition, int max_workers) {
        split_tiles = tiles.count() % max_workers;
        split_workers = max(1, min(max_workers, split_tiles * min(partition.peers, tiles.k_iters)));
        quota = split_tiles * tiles.k_iters / split_workers;
        extra = split_tiles * tiles.k_iters % split_workers;
        return tiles.count() < max_workers ? split_workers : max_workers;
    }

    struct Iterator {
        const StreamKScheduler& scheduler;
        int position, k_iter, end, whole_tile, stride;

        TILETUNE_DEVICE bool next(WorkItem& item) {
            const Grid& tiles = scheduler.tiles;
            const bool sharing = k_iter < end;
            const int tile = sharing ? k_iter / tiles.k_iters : whole_tile;
            if (tile >= tiles.count()) return false;
            item = tiles.whole(tile);
            if (sharing) {
                item.first_k_iter = k_iter - tile * tiles.k_iters;
                item.k_iters = min(tiles.k_iters - item.first_k_iter, end - k_iter);
                item.contributors = scheduler.position_of((tile + 1) * tiles.k_iters - 1) - position;
                k_iter += item.k_iters;
            } else {
                whole_tile += stride;
            }
            return true;
        }
    };

    // Positions run opposite to worker numbers, so a worker waits only for those of lower numbers. If workers are
    // numbered in the order in which they start, that cannot deadlock, however few of them are resident.
    TILETUNE_DEVICE Iterator items_of(int worker, int workers) const {
        const int position = workers - 1 - worker;
        return {*this, position, start_of(position), start_of(position + 1), split_tiles + worker, workers};
    }

private:
    TILETUNE_DEVICE int start_of(int position) const {
        return min(position, split_workers) * quota + min(position, extra);
    }
    TILETUNE_DEVICE int position_of(int k_iter) const {
        return k_iter < extra * (quota + 1) ? k_iter / (quota + 1) : (k_iter - extra) / quota;
    }
};

template <class Problem, const Partition& P, bool TurnsHalves = false, class Grid = TileGrid<P.group_m>>
using SchedulerFor = std::conditional_t<Problem::grouped, GroupedScheduler<Grid, P.along_m(), P.swapped, TurnsHalves>,
                                        std::conditional_t<(P.peers > 0), StreamKScheduler<Grid>,
                                                           TileScheduler<Grid, (P.max_slices > 1), Problem::batched>>>;

// The fix-up's part of the workspace: a flag and a slot for each block.
struct FixupMemory {
    unsigned* flags;
    unsigned char* slots;

    FixupMemory(int64_t bytes_of_slots, Scratch& scratch)
        : flags(scratch.counters()), slots(scratch.take<unsigned char>(bytes_of_slots)) {}
};

// The Stream-K fix-up, which passes partial accumulators between blocks through the workspace. Only a block's first
// work item can be a contribution, so each block needs one slot.
// Each of `Threads` threads holds `Parts` arrays of `Length` accumulators. A worker is `Cluster` consecutive blocks.
template <int Threads, int Parts, int Length, int Cluster = 1, class Sum = float>
class StreamKFixup {
public:
    static constexpr int64_t slot_bytes = Threads * Parts * Length * sizeof(Sum);

    TILETUNE_HOST_DEVICE explicit StreamKFixup(const FixupMemory& memory)
        : flags_(memory.flags), partials_(reinterpret_cast<Sums*>(memory.slots)) {}

    // Numbers the blocks in the order in which they start, which HIP leaves open. The last one resets the count. All of
    // a block's threads call this before they use shared memory.
    TILETUNE_DEVICE int number_by_start(int blocks) const {
        int* shared = reinterpret_cast<int*>(platform::shared_memory());
        if (threadIdx.x == 0) *shared = int(atomicInc(flags_ + blocks, unsigned(blocks - 1)));
        __syncthreads();
        const int number = platform::uniform(*shared);
        __syncthreads();
        return number;
    }

    // A contributor writes its accumulators and returns false. The owner adds them to its own and returns true.
    // `part(i)` returns the thread's array i, and `barrier()` synchronises the `Threads` threads.
    template <class Part, class Barrier>
    TILETUNE_DEVICE bool reduce(unsigned block, const WorkItem& item, Part part, Barrier barrier) const {
        if (item.first_k_iter > 0) {
            visit(block, part,
                  [](Sums& slot, auto& acc, int i) { slot = {{acc[i], acc[i + 1], acc[i + 2], acc[i + 3]}}; });
            __threadfence();
            barrier();
            if (threadIdx.x == 0) atomicExch(flags_ + block, 1u);
            return false;
        }
        if (item.contributors == 0) return true;
        for (int contributor = 1 + threadIdx.x; contributor <= item.contributors; contributor += Threads)
            while (atomicExch(flags_ + block - contributor * Cluster, 0u) == 0) platform::pause();
        barrier();
        __threadfence();
#pragma unroll 1
        for (int contributor = 1; contributor <= item.contributors; ++contributor)
            visit(block - contributor * Cluster, part, [](const Sums slot, auto& acc, int i) {
#pragma unroll
                for (int j = 0; j < 4; ++j) acc[i + j] += slot.at[j];
            });
        return true;
    }

private:
    using Sums = Pack<Sum, 4>;
    static constexpr int vectors = Parts * Length / 4;

    template <class Part, class Visit>
    TILETUNE_DEVICE void visit(int block, Part part, Visit visit) const {
        Sums* mine = partials_ + int64_t(block) * vectors * Threads + threadIdx.x;
#pragma unroll
        for (int vector = 0; vector < vectors; ++vector)
            visit(mine[vector * Threads], part(vector * 4 / Length), vector * 4 % Length);
    }

    unsigned* flags_;
    Sums* partials_;
};

}  // namespace tiletune::gemm
