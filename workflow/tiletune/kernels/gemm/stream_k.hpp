// Stream-K: persistent workers take equal shares of all steps of k, and a tile's first worker adds up the others' sums.
#pragma once

#include "common/launcher.hpp"
#include "gemm/schedule.hpp"
#include "platform.hpp"

namespace tiletune::gemm {

// Only the tiles that would leave the last wave short are cut up. Whole ones keep workers in step, and so share
// operands in the cache. About `Peers` workers share a tile at most, since its first has to read all of their sums.
template <class Cut, int Peers>
struct StreamSchedule {
    static constexpr int slices = 1;

    Cut tiles;
    int shared_tiles = 0, sharers = 1, quota = 0, extra = 0;  // the first `extra` sharers take one step more

    template <class Problem>
    explicit StreamSchedule(const Problem& p) : tiles(p) {}

    template <class Problem>
    static bool can_count(const Problem& p) {
        return Cut::can_count(p, Peers, 1 << 13);
    }

    int spread(int most) {
        shared_tiles = tiles.count() % most;
        if (shared_tiles && shared_tiles * Peers < most && tiles.count() > most) shared_tiles += most;
        sharers = greater(1, lesser(most, shared_tiles * lesser(Peers, tiles.steps)));
        quota = shared_tiles * tiles.steps / sharers;
        extra = shared_tiles * tiles.steps % sharers;
        return tiles.count() < most ? sharers : most;
    }

    struct Walk {
        const StreamSchedule& schedule;
        int place, step, end, whole_tile, stride;

        TILETUNE_DEVICE bool next(Piece& piece) {
            const Cut& tiles = schedule.tiles;
            const bool sharing = step < end;
            const int tile = sharing ? step / tiles.steps : whole_tile;
            if (tile >= tiles.count()) return false;
            piece = tiles.whole(tile);
            if (sharing) {
                piece.first_step = step - tile * tiles.steps;
                piece.steps = lesser(tiles.steps - piece.first_step, end - step);
                piece.followers = schedule.place_of((tile + 1) * tiles.steps - 1) - place;
                step += piece.steps;
            } else {
                whole_tile += stride;
            }
            return true;
        }
    };

    // Places count down, so that a worker waits only for those that started before it, however few fit the device.
    TILETUNE_DEVICE Walk walk(int worker, int workers) const {
        const int place = workers - 1 - worker;
        return {*this, place, start_of(place), start_of(place + 1), shared_tiles + worker, workers};
    }

private:
    TILETUNE_DEVICE int start_of(int place) const { return lesser(place, sharers) * quota + lesser(place, extra); }
    TILETUNE_DEVICE int place_of(int step) const {
        return step < extra * (quota + 1) ? step / (quota + 1) : (step - extra) / quota;
    }
};

template <class Problem, class Cut, int MaxSlices, int Peers>
using ScheduleFor = std::conditional_t<
    Problem::grouped, GroupedSchedule<Cut>,
    std::conditional_t<(Peers > 0), StreamSchedule<Cut, Peers>, Schedule<Cut, MaxSlices, Problem::batched>>>;

// Passes sums between blocks, register for register. A block hands over once at most: its first piece.
// `Threads` each hold `Parts` arrays of `Length` sums, and a worker is `Cluster` neighbouring blocks.
template <int Threads, int Parts, int Length, int Cluster = 1>
class Handover {
public:
    Handover(int blocks, Scratch& scratch)
        : ready_(scratch.counters()), slots_(scratch.take<Four>(int64_t(blocks) * fours * Threads)) {}

    // Returns whether this block now holds the tile's whole sums. `part(i)` is a thread's ith array.
    template <class Part, class Barrier>
    TILETUNE_DEVICE bool settle(const Piece& piece, Part part, Barrier barrier) const {
        if (piece.first_step > 0) {
            visit(blockIdx.x, part,
                  [](Four& slot, auto& sums, int i) { slot = {{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]}}; });
            __threadfence();
            barrier();
            if (threadIdx.x == 0) atomicExch(ready_ + blockIdx.x, 1u);
            return false;
        }
        if (piece.followers == 0) return true;
        for (int follower = 1 + threadIdx.x; follower <= piece.followers; follower += Threads)
            while (atomicExch(ready_ + blockIdx.x - follower * Cluster, 0u) == 0) platform::pause();
        barrier();
        __threadfence();
#pragma unroll 1
        for (int follower = 1; follower <= piece.followers; ++follower)
            visit(blockIdx.x - follower * Cluster, part, [](const Four slot, auto& sums, int i) {
#pragma unroll
                for (int j = 0; j < 4; ++j) sums[i + j] += slot.at[j];
            });
        return true;
    }

private:
    using Four = Pack<float, 4>;
    static constexpr int fours = Parts * Length / 4;

    template <class Part, class Visit>
    TILETUNE_DEVICE void visit(int block, Part part, Visit visit) const {
        Four* mine = slots_ + int64_t(block) * fours * Threads + threadIdx.x;
#pragma unroll
        for (int four = 0; four < fours; ++four)
            visit(mine[four * Threads], part(four * 4 / Length), four * 4 % Length);
    }

    unsigned* ready_;
    Four* slots_;
};

}  // namespace tiletune::gemm
