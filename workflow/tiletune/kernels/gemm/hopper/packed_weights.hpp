// The main loop for 4-bit weights with 16-bit activations. The kernel is swapped, so that the weights are wgmma's left
// operand, which may be in registers. The consumers convert the weights on their way there.
#pragma once

#include "gemm/hopper/weight_scales.hpp"

namespace tiletune::gemm::hopper {

// A step is 64 values of k in one strip. Its MMAs run while the next step's weights are read and converted.
template <class K>
class PackedWeights {
public:
    static_assert(K::swap && !K::pingpong);

    // `first_row` is the warp's first row within the tile.
    TILETUNE_DEVICE PackedWeights(const Params<K>& params, typename K::Pipeline& pipeline, int first_row)
        : params_(params), pipeline_(pipeline), first_row_(first_row) {}

    TILETUNE_DEVICE void multiply(int k_iters, typename K::Accumulators& acc) {
        clear_accumulators(acc);
        begin_stage();
        int k_iter = 0;
#pragma unroll 1
        do {
            if (has_small_scales_)
                run_steps</*SmallScales=*/true>(k_iter, acc);
            else
                run_steps</*SmallScales=*/false>(k_iter, acc);
            previous_stage_ = pipeline_.stage();
            pipeline_.advance();
            if (k_iter + 1 < k_iters) begin_stage();
            wgmma_wait<1>();
        } while (++k_iter < k_iters);
        wgmma_wait<0>();
#pragma unroll
        for (auto& strip : acc) fence_accumulators(strip);
        pipeline_.release(previous_stage_);
    }

private:
    using Scales = WeightScaleStages<K>;
    static constexpr int steps = K::tile_k / 64 * K::strips, group_depth = K::tile_k / K::weight_groups;
    static_assert(steps % 2 == 0);

    TILETUNE_DEVICE void begin_stage() {
        pipeline_.wait_until_full();
        has_small_scales_ = Scales::are_small(pipeline_.stage(), first_row_ / 64 * 64);
        read(0);
    }

    // The caller waits for the MMAs before the last step's, once it has begun the next stage.
    template <bool SmallScales>
    TILETUNE_DEVICE void run_steps(int k_iter, typename K::Accumulators& acc) {
        const uint64_t activations = matrix_descriptor(K::stage_address(pipeline_.stage()) + K::Left::bytes);
#pragma unroll
        for (int step = 0; step < steps; ++step) {
            const int strip = step % K::strips, k = step / K::strips * 64;
            convert<SmallScales>(step);
            if (step + 1 < steps) read(step + 1);
            wgmma_fence();
#pragma unroll
            for (int mma = 0; mma < 4; ++mma)
                Wgmma<K::tile_n>::template from_registers<typename K::T>(
                    acc[strip], fragments_[step % 2][mma], activations + K::Right::descriptor_offset(0, k + 16 * mma));
            wgmma_commit();
            if (step + 1 < steps) wgmma_wait<1>();
            if (step == 0 && k_iter > 0) pipeline_.release(previous_stage_);
        }
    }

    TILETUNE_DEVICE void read(int step) {
        const int stage = pipeline_.stage(), strip = step % K::strips;
        const unsigned char* tile = platform::shared_memory() + stage * K::stage_bytes;
#pragma unroll
        for (int half = 0; half < 2; ++half)
#pragma unroll
            for (int lower = 0; lower < 2; ++lower) {
                const int row = first_row_ + strip * 64 + strip_row(2 * lower), k = step / K::strips * 64 + 32 * half;
                codes_[half][lower] = *reinterpret_cast<const Raw<16>*>(tile + K::Left::offset_of(row, k / 2));
                converters_[strip][half][lower] = k % group_depth == 0 ? Scales::converter(params_, stage, row, k)
                                                                       : converters_[strip][1 - half][lower];
            }
    }

    // Each of the four lanes that share a row takes one byte of each word, which is where wgmma wants its two weights.
    template <bool SmallScales>
    TILETUNE_DEVICE void convert(int step) {
#pragma unroll
        for (int half = 0; half < 2; ++half)
#pragma unroll
            for (int lower = 0; lower < 2; ++lower) {
                const auto& converter = converters_[step % K::strips][half][lower];
#pragma unroll
                for (int word = 0; word < 4; ++word)
                    fragments_[step % 2][2 * half + word / 2][word % 2 * 2 + lower] =
                        converter.template pair<SmallScales>(codes_[half][lower].at[word], threadIdx.x % 4);
            }
    }

    const Params<K>& params_;
    typename K::Pipeline& pipeline_;
    int first_row_, previous_stage_ = 0;
    bool has_small_scales_;

    // For each half of a step's k, and for the upper and the lower of the thread's two rows.
    Raw<16> codes_[2][2];
    typename Scales::Converter converters_[K::strips][2][2];

    uint32_t fragments_[2][4][4];  // the left operands of two steps' four MMAs
};

}  // namespace tiletune::gemm::hopper
