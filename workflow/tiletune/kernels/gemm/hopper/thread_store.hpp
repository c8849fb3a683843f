// Stores a warp's strips with ordinary store instructions, in the cases that TMA cannot handle.
#pragma once

#include "gemm/hopper/strip.hpp"

namespace tiletune::gemm::hopper {

// For split-K's partial results. They are fp32, so stores directly from registers fill whole 32-byte sectors.
template <class Destination, int Strips, int Length>
TILETUNE_DEVICE void store_pairs(const Destination& destination, int slice, int top, int left,
                                 const float (&acc)[Strips][Length]) {
#pragma unroll
    for (int strip = 0; strip < Strips; ++strip)
#pragma unroll
        for (int index = 0; index < Length; index += 2)
            destination.store(slice, top + strip * strip_pitch + strip_row(index), left + strip_column(index),
                              Pack<float, 2>{{acc[strip][index], acc[strip][index + 1]}});
}

// Up to `Span` columns of a strip, in the warp's buffer.
template <int Span, bool Swapped>
struct StagedSpan {
    static constexpr int row_stride = Swapped ? 1 : Span + 8, column_stride = Swapped ? 16 + 4 : 1;

    // `acc` starts at the span's first column.
    template <int Columns>
    static TILETUNE_DEVICE void write(float* staged, const float* acc) {
#pragma unroll
        for (int index = 0; index < Columns / 2; ++index)
            staged[strip_row(index) * row_stride + strip_column(index) * column_stride] = acc[index];
    }

    template <class Destination>
    static TILETUNE_DEVICE void store(const float* staged, unsigned columns, const Destination& destination, int slice,
                                      int top, int left) {
        using Four = Pack<float, 4>;
        const unsigned lane = threadIdx.x % 32;
        if constexpr (Swapped) {
#pragma unroll 1
            for (int column = lane / 4, row = lane % 4 * 4; column < int(columns); column += 8) {
                const Four four = *reinterpret_cast<const Four*>(staged + column * column_stride + row);
                destination.store(slice, left + column, top + row, four);
            }
        } else if (destination.output.is_gated()) {  // each gate needs its neighbour
#pragma unroll 1
            for (unsigned at = lane * 4; at < 16 * columns; at += 32 * 4) {
                const int row = at / columns, column = at % columns;
                const Four four = *reinterpret_cast<const Four*>(staged + row * row_stride + column);
                destination.store(slice, top + row, left + column, four);
            }
        } else if (lane < columns) {
            destination.output.template store_column<16>(top, left + int(lane), staged + lane, row_stride);
        }
    }
};

// For any D. The strips pass through the warp's buffer in spans, so that the stores are coalesced.
template <bool Swapped, int BufferBytes, class Destination, int Strips, int Length>
TILETUNE_DEVICE void store_staged(unsigned char* buffer, const Destination& destination, int slice, int top, int left,
                                  const float (&acc)[Strips][Length]) {
    constexpr int width = 2 * Length, span = min(width > 16 ? 32 : 16, BufferBytes / 128);
    constexpr unsigned spans = (width + span - 1) / span, last_first = (spans - 1) * span;
    using Span = StagedSpan<span, Swapped>;
    float* staged = reinterpret_cast<float*>(buffer);
    // Unrolled, this loop would be a third of the kernel's code. Only the choice of registers must be.
#pragma unroll 1
    for (unsigned turn = 0; turn < Strips * spans; ++turn) {
        __syncwarp();
#pragma unroll
        for (int strip = 0; strip < Strips; ++strip) {
#pragma unroll
            for (int index = 0; index < int(spans) - 1; ++index)
                if (turn == strip * spans + index) Span::template write<span>(staged, acc[strip] + index * span / 2);
            if (turn == (strip + 1) * spans - 1)
                Span::template write<width - last_first>(staged, acc[strip] + last_first / 2);
        }
        __syncwarp();
        const unsigned first = turn % spans * span, columns = first == last_first ? width - last_first : span;
        Span::store(staged, columns, destination, slice, top + turn / spans * strip_pitch, left + first);
    }
}

}  // namespace tiletune::gemm::hopper
