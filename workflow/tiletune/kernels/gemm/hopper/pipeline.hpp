// The ring of stages between the producer warp and the consumer warps.
#pragma once

#include "gemm/hopper/ptx.hpp"

namespace tiletune::gemm::hopper {

// A stage is full once its bytes have landed. It is empty once the consumer warps of all `Blocks` blocks that
// multicast to each other have released it. Each thread keeps its own position in the ring.
template <int Stages, int Blocks>
class Pipeline {
public:
    static constexpr int barrier_bytes = 16 * Stages;

    TILETUNE_DEVICE explicit Pipeline(uint32_t barriers) : barriers_(barriers) {}

    TILETUNE_DEVICE void initialise(int consumer_warps) const {
        for (int stage = threadIdx.x; stage < Stages; stage += blockDim.x) {
            ptx::barrier_init(full(stage), 1);
            ptx::barrier_init(empty(stage), consumer_warps * Blocks);
        }
        ptx::publish_barriers();
    }

    TILETUNE_DEVICE int stage() const { return stage_; }

    TILETUNE_DEVICE void advance() {
        if (++stage_ < Stages) return;
        stage_ = 0;
        parity_ ^= 1;
    }

    TILETUNE_DEVICE void skip(unsigned steps) {
        parity_ ^= (stage_ + steps) / Stages & 1;
        stage_ = (stage_ + steps) % Stages;
    }

    // Returns the barrier that the loads must report to.
    TILETUNE_DEVICE uint32_t begin_fill(int bytes) const {
        ptx::barrier_wait(empty(stage_), parity_ ^ 1);
        ptx::barrier_expect(full(stage_), bytes);
        return full(stage_);
    }

    // Releases from other blocks land in this block's shared memory, so it must not exit before the last has.
    // A cluster barrier would not do: it can overtake a release that is still on its way.
    TILETUNE_DEVICE void await_all_releases() {
        for (int stage = 0; Blocks > 1 && stage < Stages; ++stage, advance())
            ptx::barrier_wait(empty(stage_), parity_ ^ 1);
    }

    TILETUNE_DEVICE void wait_until_full() const { ptx::barrier_wait(full(stage_), parity_); }

    TILETUNE_DEVICE void release(int stage) const {
        const int lane = threadIdx.x % 32;
        if (lane >= Blocks) return;
        if constexpr (Blocks == 1)
            ptx::barrier_arrive(empty(stage));
        else
            ptx::barrier_arrive(empty(stage), lane);
    }

private:
    TILETUNE_DEVICE uint32_t full(int stage) const { return barriers_ + 16 * stage; }
    TILETUNE_DEVICE uint32_t empty(int stage) const { return full(stage) + 8; }

    uint32_t barriers_;
    int stage_ = 0;
    uint32_t parity_ = 0;
};

}  // namespace tiletune::gemm::hopper
