// The circular buffer of shared-memory stages between the producer warp and the consumer warps.
#pragma once

#include "gemm/hopper/ptx.hpp"

namespace tiletune::gemm::hopper {

constexpr int barrier_bytes_per_stage = 16;  // two mbarriers: full and empty

// A stage is full when its TMA loads have completed. It is empty when the consumer warps of all the blocks that
// multicast to each other have released it. Each thread tracks its own current stage.
template <int MostStages, class Cluster>
class Pipeline {
public:
    TILETUNE_DEVICE Pipeline(uint32_t barriers, int stages) : barriers_(barriers), stages_(stages) {}

    // One thread calls this. Lanes would take turns anyway, each behind a fence of its own.
    TILETUNE_DEVICE void initialise(int producer_threads, int consumer_warps) const {
#pragma unroll
        for (int stage = 0; stage < MostStages; ++stage) {
            ptx::barrier_init(full(stage), producer_threads);
            ptx::barrier_init(empty(stage), consumer_warps * Cluster::plane_size);
        }
        ptx::fence_barrier_init();
    }

    TILETUNE_DEVICE int stage() const { return stage_; }

    TILETUNE_DEVICE void advance() {
        if (++stage_ < stages_) return;
        stage_ = 0;
        parity_ ^= 1;
    }

    TILETUNE_DEVICE void skip(unsigned k_iters) {
        parity_ ^= (stage_ + k_iters) / stages_ & 1;
        stage_ = (stage_ + k_iters) % stages_;
    }

    TILETUNE_DEVICE void wait_until_empty() const { ptx::barrier_wait(empty(stage_), parity_ ^ 1); }

    // For a producer thread that fills its part of the stage with asynchronous copies, or with plain stores.
    TILETUNE_DEVICE void arrive_after_copies() const { ptx::barrier_arrive_after_copies(full(stage_)); }
    TILETUNE_DEVICE void arrive_after_stores() const { ptx::barrier_arrive(full(stage_)); }

    // Waits until the stage is empty. Returns the barrier that its TMA loads must signal.
    TILETUNE_DEVICE uint32_t begin_fill(int bytes) const {
        wait_until_empty();
        ptx::barrier_expect(full(stage_), bytes);
        return full(stage_);
    }

    // Other blocks release stages by writing to this block's shared memory, so this block must not exit before the last
    // release arrives. A cluster barrier is not enough: it can complete while a release is still in flight.
    TILETUNE_DEVICE void await_all_releases() {
        if constexpr (Cluster::multicasts) {
#pragma unroll 1
            for (int stage = 0; stage < stages_; ++stage, advance()) wait_until_empty();
        }
    }

    TILETUNE_DEVICE bool is_full() const { return ptx::barrier_test(full(stage_), parity_); }
    TILETUNE_DEVICE void wait_until_full() const { ptx::barrier_wait(full(stage_), parity_); }

    TILETUNE_DEVICE void release(int stage) const {
        const int lane = threadIdx.x % 32;
        if (lane >= Cluster::plane_size) return;
        if constexpr (Cluster::multicasts)
            ptx::barrier_arrive(empty(stage), Cluster::in_my_plane(lane));
        else
            ptx::barrier_arrive(empty(stage));
    }

    // For a consumer warp that has no use for a work item's stages.
    TILETUNE_DEVICE void release_unread(int k_iters) {
#pragma unroll 1
        for (int k_iter = 0; k_iter < k_iters; ++k_iter, advance()) {
            wait_until_full();
            __syncwarp();
            release(stage_);
        }
    }

private:
    TILETUNE_DEVICE uint32_t full(int stage) const { return barriers_ + barrier_bytes_per_stage * stage; }
    TILETUNE_DEVICE uint32_t empty(int stage) const { return full(stage) + 8; }

    uint32_t barriers_;
    int stages_, stage_ = 0;
    uint32_t parity_ = 0;
};

}  // namespace tiletune::gemm::hopper
