// A consumer warp group's main loop, which issues the MMAs for each pipeline stage once it is full.
#pragma once

#include "gemm/hopper/wgmma.hpp"

namespace tiletune::gemm::hopper {

// Promotion without block scales.
struct PlainSum {
    TILETUNE_DEVICE PlainSum for_slab(int, int, int) const { return {}; }

    template <int Count>
    TILETUNE_DEVICE void promote(const float (&products)[Count], float (&acc)[Count]) const {
#pragma unroll
        for (int index = 0; index < Count; ++index) acc[index] += products[index];
    }
};

// The warp group computes `Strips` strips of 64 rows and `Width` columns, starting at `first_row` of the tile.
template <class Left, class Right, int Strips, int Width, int Depth>
struct Mainloop {
    using T = typename Left::Element;
    using Accumulators = float[Strips][Width / 2];

    // `issued` is called when the MMAs of the last k-iteration have been issued.
    template <class Pipeline, class Promotion, class Issued>
    static TILETUNE_DEVICE void run(Pipeline& pipeline, uint32_t stages, int k_iters, int first_row, Accumulators& acc,
                                    [[maybe_unused]] const Promotion& promotion, Issued issued) {
        // When registers are short, the compiler would otherwise work these out again in every k-iteration.
        int to_first_row = Left::descriptor_offset(first_row, 0);
        asm volatile("" : "+r"(to_first_row), "+r"(k_iters));
        const auto operands_of_stage = [&] {
            const uint32_t stage = stages + pipeline.stage() * (Left::bytes + Right::bytes);
            return Operands{matrix_descriptor(stage) + to_first_row, matrix_descriptor(stage + Left::bytes)};
        };
        // wgmma's own accumulators start at zero if they are not `acc`. Otherwise the compiler keeps their registers
        // from tile to tile, and the epilogue spills.
        if constexpr (is_8bit_float<T>) {
            run_with_promotion(pipeline, k_iters, acc, promotion, operands_of_stage, issued);
        } else if constexpr (is_int8<T>) {
            int32_t sums[Strips][Width / 2] = {};
            run_pipelined(pipeline, k_iters, sums, operands_of_stage, issued);
#pragma unroll
            for (int strip = 0; strip < Strips; ++strip)
#pragma unroll
                for (int index = 0; index < Width / 2; ++index) acc[strip][index] = float(sums[strip][index]);
        } else {
            if constexpr (needs_defined_accumulators) clear_accumulators(acc);
            run_pipelined(pipeline, k_iters, acc, operands_of_stage, issued);
        }
    }

private:
    static constexpr int instruction_k = 32 / sizeof(T);

    struct Operands {
        uint64_t rows, columns;

        // Stops the compiler from putting off their computation until they are used.
        TILETUNE_DEVICE void compute_here() { asm volatile("" : "+l"(rows), "+l"(columns)); }

        TILETUNE_DEVICE void multiply(SumOf<T> (&acc)[Width / 2], int strip, int k, bool accumulate) const {
            Wgmma<Width>::template from_shared<T, typename Right::Element, Left::k_major, Right::k_major>(
                acc, rows + Left::descriptor_offset(strip * 64, k), columns + Right::descriptor_offset(0, k),
                accumulate);
        }
    };

    // One k-iteration's MMAs stay in flight while the previous stage is released to the producer.
    template <class Pipeline, class Locate, class Issued>
    static TILETUNE_DEVICE void run_pipelined(Pipeline& pipeline, int k_iters, SumOf<T> (&acc)[Strips][Width / 2],
                                              Locate operands_of_stage, Issued issued) {
        int previous = 0, k_iter = 0;
#pragma unroll 1
        do {
            const Operands operands = operands_of_stage();
            pipeline.wait_until_full();
            wgmma_fence();
#pragma unroll
            for (int k = 0; k < Depth; k += instruction_k)
#pragma unroll
                for (int strip = 0; strip < Strips; ++strip)
                    operands.multiply(acc[strip], strip, k, k_iter > 0 || k > 0);
            wgmma_commit();
            wgmma_wait<1>();
            if (k_iter > 0) pipeline.release(previous);
            previous = pipeline.stage();
            pipeline.advance();
        } while (++k_iter < k_iters);
        issued();
        wgmma_wait<0>();
#pragma unroll
        for (auto& strip : acc) fence_accumulators(strip);
        pipeline.release(previous);
    }

    // wgmma accumulates 8-bit products with only 14 bits, so each slab's result is promoted: it is added to separate
    // fp32 accumulators. Meanwhile the other consumer uses the tensor cores. Only the promotion must wait for the
    // MMAs, so the scales and the next stage are fetched while they run.
    template <class Pipeline, class Promotion, class Locate, class Issued>
    static TILETUNE_DEVICE void run_with_promotion(Pipeline& pipeline, int k_iters, Accumulators& acc,
                                                   const Promotion& promotion, Locate operands_of_stage,
                                                   Issued issued) {
        float slab_acc[Width / 2] = {};
        clear_accumulators(acc);
        Operands operands = operands_of_stage();
        bool is_full = false;
#pragma unroll 1
        for (int k_iter = 0; k_iter < k_iters; ++k_iter) {
            const int stage = pipeline.stage();
            if (!is_full) pipeline.wait_until_full();
#pragma unroll
            for (int first = 0; first < Depth; first += Left::slab)
#pragma unroll
                for (int strip = 0; strip < Strips; ++strip) {
                    fence_accumulators(slab_acc);
                    wgmma_fence();
#pragma unroll
                    for (int k = 0; k < Left::slab; k += instruction_k)
                        operands.multiply(slab_acc, strip, first + k, k > 0);
                    wgmma_commit();
                    const auto of_slab = promotion.for_slab(stage, first / Left::slab, strip);
                    const bool is_last = first + Left::slab == Depth && strip + 1 == Strips;
                    if (is_last) {
                        pipeline.advance();
                        operands = operands_of_stage();
                        operands.compute_here();
                        is_full = pipeline.is_full();
                    }
                    wgmma_wait<0>();
                    fence_accumulators(slab_acc);
                    if (is_last) pipeline.release(stage);
                    of_slab.promote(slab_acc, acc[strip]);
                }
        }
        issued();
    }
};

}  // namespace tiletune::gemm::hopper
