// AMD's matrix instructions as traits. gemm/tiled/kernel.hpp says what a trait provides.
//
// Every trait passes B as the instruction's first operand. That transposes the result, so a lane ends up
// with neighbouring columns of one row, which it can store in one access.
#pragma once

#include "platform.hpp"

namespace tiletune::platform {

template <class T, int N>
struct NativeVector {
    typedef T type __attribute__((vector_size(sizeof(T) * N)));
};
template <class T, int N>
using Vector = typename NativeVector<T, N>::type;

// All of these instructions give a lane `PerLane` values of k for one row of A or one column of B.
// Which values does not matter as long as A and B agree, so a lane takes neighbouring ones.
template <class T, int Size, int Depth, int Wave, int PerLane>
struct SquareInstruction {
    static constexpr int m = Size, n = Size, k = Depth, wave_size = Wave;
    static constexpr int results = Size * Size / Wave;

    using A = Raw<PerLane * sizeof(T)>;
    using B = A;
    using Accumulator = Vector<float, results>;

    template <class Tile>
    static TILETUNE_DEVICE A load_a(const Tile& tile, int first, int first_k, int lane) {
        const int index = first + lane % Size;
        const int depth = first_k + lane / Size * PerLane % Depth;
        if constexpr (Tile::k_major) {
            constexpr int run = lesser(PerLane, 8);
            Pack<Raw<run * sizeof(T)>, PerLane / run> runs;
#pragma unroll
            for (int i = 0; i < PerLane / run; ++i)
                runs.at[i] = *reinterpret_cast<const Raw<run * sizeof(T)>*>(tile.at(index, depth + i * run));
            return bit_cast<A>(runs);
        } else {
            Vector<uint16_t, PerLane> values;
#pragma unroll
            for (int i = 0; i < PerLane; ++i) values[i] = tile.at(index, depth + i)->bits;
            return bit_cast<A>(values);
        }
    }

    template <class Tile>
    static TILETUNE_DEVICE B load_b(const Tile& tile, int first, int first_k, int lane) {
        return load_a(tile, first, first_k, lane);
    }

    static TILETUNE_DEVICE int row(int lane, int) { return lane % Size; }
};

#define TILETUNE_ISSUE(builtin, Lane, ...) \
    sum = builtin(bit_cast<Vector<Lane, sizeof(a) / 2>>(b), bit_cast<Vector<Lane, sizeof(a) / 2>>(a), sum __VA_ARGS__)

// CDNA. Before gfx950, 16x16x32 and 32x32x16 are two instructions each, which share one 16-byte LDS read.
template <class T, int M, int N, int K>
struct Mfma : SquareInstruction<T, M, K, 64, M * K / 64> {
    static constexpr int run = 4;
    static TILETUNE_DEVICE int column(int lane, int result) { return result / 4 * 8 + lane / M * 4 + result % 4; }

    template <class Operand, class Accumulator>
    static TILETUNE_DEVICE void multiply(const Operand& a, const Operand& b, Accumulator& sum) {
#define TILETUNE_MFMA(size, depth, half_name, brain_name, BrainLane)                \
    if constexpr (M == size && K == depth && is_fp16<T>)                            \
        TILETUNE_ISSUE(__builtin_amdgcn_mfma_f32_##half_name, _Float16, , 0, 0, 0); \
    else if constexpr (M == size && K == depth)                                     \
        TILETUNE_ISSUE(__builtin_amdgcn_mfma_f32_##brain_name, BrainLane, , 0, 0, 0);
        TILETUNE_MFMA(16, 16, 16x16x16f16, 16x16x16bf16_1k, short)
        TILETUNE_MFMA(32, 8, 32x32x8f16, 32x32x8bf16_1k, short)
#ifdef TILETUNE_TARGET_gfx950
        TILETUNE_MFMA(16, 32, 16x16x32_f16, 16x16x32_bf16, __bf16)
        TILETUNE_MFMA(32, 16, 32x32x16_f16, 32x32x16_bf16, __bf16)
#else
        if constexpr (M * K == 512) {
            const auto a_halves = bit_cast<Pack<Raw<8>, 2>>(a), b_halves = bit_cast<Pack<Raw<8>, 2>>(b);
            Mfma<T, M, N, K / 2>::multiply(a_halves.at[0], b_halves.at[0], sum);
            Mfma<T, M, N, K / 2>::multiply(a_halves.at[1], b_halves.at[1], sum);
        }
#endif
#undef TILETUNE_MFMA
    }
};

// RDNA 3: both halves of the wave hold all of A and B, and the results alternate between the halves.
template <class T, int M, int N, int K>
struct WmmaGfx11 : SquareInstruction<T, 16, 16, 32, 16> {
    static constexpr int run = 1;
    static TILETUNE_DEVICE int column(int lane, int result) { return result * 2 + lane / 16; }

    template <class Operand, class Accumulator>
    static TILETUNE_DEVICE void multiply(const Operand& a, const Operand& b, Accumulator& sum) {
        if constexpr (is_fp16<T>)
            TILETUNE_ISSUE(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32, _Float16, );
        else
            TILETUNE_ISSUE(__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32, short, );
    }
};

// RDNA 4.
template <class T, int M, int N, int K>
struct WmmaGfx12 : SquareInstruction<T, 16, 16, 32, 8> {
    static constexpr int run = 8;
    static TILETUNE_DEVICE int column(int lane, int result) { return lane / 16 * 8 + result; }

    template <class Operand, class Accumulator>
    static TILETUNE_DEVICE void multiply(const Operand& a, const Operand& b, Accumulator& sum) {
        if constexpr (is_fp16<T>)
            TILETUNE_ISSUE(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12, _Float16, );
        else
            TILETUNE_ISSUE(__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12, short, );
    }
};

#undef TILETUNE_ISSUE

}  // namespace tiletune::platform
