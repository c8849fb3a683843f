// A consumer warp group's main loop: it multiplies the stages of the ring as they fill.
#pragma once

#include "gemm/hopper/wgmma.hpp"

namespace tiletune::gemm::hopper {

// The group has `Strips` strips of 64 rows and `Width` columns, from `first_row` on.
template <class T, class Left, class Right, int Strips, int Width, int Depth>
struct Multiplier {
    using Sums = float[Strips][Width / 2];

    // `issued` is called once the tensor cores have been given the last step.
    template <class Ring, class Issued>
    static TILETUNE_DEVICE void accumulate(Ring& ring, uint32_t stages, int steps, int first_row, Sums& sums,
                                           Issued issued) {
        const auto await_stage = [&] {
            const uint32_t stage = stages + ring.stage() * (Left::bytes + Right::bytes);
            const Operands operands = {describe_operand(stage) + Left::descriptor_offset(first_row, 0),
                                       describe_operand(stage + Left::bytes)};
            ring.wait_until_full();
            return operands;
        };
        if constexpr (sizeof(T) == 1)
            in_slabs(ring, steps, sums, await_stage, issued);
        else
            in_flight(ring, steps, sums, await_stage, issued);
    }

private:
    static constexpr int instruction_k = 32 / sizeof(T);

    struct Operands {
        uint64_t rows, columns;

        TILETUNE_DEVICE void multiply(float (&sums)[Width / 2], int strip, int k, bool keep) const {
            wgmma<T, Left::k_major, Right::k_major>(sums, rows + Left::descriptor_offset(strip * 64, k),
                                                    columns + Right::descriptor_offset(0, k), keep);
        }
    };

    // A step's products stay in flight while the stage before it goes back to the producer.
    template <class Ring, class Await, class Issued>
    static TILETUNE_DEVICE void in_flight(Ring& ring, int steps, Sums& sums, Await await_stage, Issued issued) {
        int previous = 0, step = 0;
#pragma unroll 1
        do {
            const Operands operands = await_stage();
            wgmma_begin();
#pragma unroll
            for (int k = 0; k < Depth; k += instruction_k)
#pragma unroll
                for (int strip = 0; strip < Strips; ++strip)
                    operands.multiply(sums[strip], strip, k, step > 0 || k > 0);
            wgmma_commit();
            wgmma_wait<1>();
            if (step > 0) ring.release(previous);
            previous = ring.stage();
            ring.advance();
        } while (++step < steps);
        issued();
        wgmma_wait<0>();
#pragma unroll
        for (auto& strip : sums) pin(strip);
        ring.release(previous);
    }

    // wgmma adds 8-bit products with only 14 bits, so each slab's sum moves on into true fp32. The other consumer
    // has the tensor cores meanwhile.
    template <class Ring, class Await, class Issued>
    static TILETUNE_DEVICE void in_slabs(Ring& ring, int steps, Sums& sums, Await await_stage, Issued issued) {
        float slab_sums[Width / 2];
#pragma unroll
        for (auto& strip : sums)
#pragma unroll
            for (float& sum : strip) sum = 0;
#pragma unroll 1
        for (int step = 0; step < steps; ++step, ring.advance()) {
            const Operands operands = await_stage();
#pragma unroll
            for (int first = 0; first < Depth; first += Left::slab)
#pragma unroll
                for (int strip = 0; strip < Strips; ++strip) {
                    pin(slab_sums);
                    wgmma_begin();
#pragma unroll
                    for (int k = 0; k < Left::slab; k += instruction_k)
                        operands.multiply(slab_sums, strip, first + k, k > 0);
                    wgmma_commit();
                    wgmma_wait<0>();
                    pin(slab_sums);
                    if (first + Left::slab == Depth && strip + 1 == Strips) ring.release(ring.stage());
#pragma unroll
                    for (int i = 0; i < Width / 2; ++i) sums[strip][i] += slab_sums[i];
                }
        }
        issued();
    }
};

}  // namespace tiletune::gemm::hopper
