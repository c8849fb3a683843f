// Copies an operand whose lines do not start on 16 bytes into the workspace, where they do.
#pragma once

#include "common/launcher.hpp"
#include "gemm/problem.hpp"
#include "platform.hpp"

namespace tiletune::gemm {

template <class T, int Inner>
__global__ void copy_aligned(const Matrix<T, Inner> from, const Matrix<T, Inner> to) {
    platform::join_stream();
    const int64_t per_line = ceil_div(from.length, 8);
    for_each_item(from.lines * per_line, [&](int64_t item) {
        const int64_t line = item / per_line, offset = item % per_line * 8;
        Pack<T, 8> values = {};
#pragma unroll
        for (int i = 0; i < 8; ++i)
            if (offset + i < from.length) values.at[i] = *from.at(line, offset + i);
        *reinterpret_cast<Raw<16>*>(to.at(line, offset)) = bit_cast<Raw<16>>(values);
    });
}

template <class Operand>
struct Repacked {
    Operand given, aligned;

    Repacked(const Operand& operand, Scratch& scratch) : given(operand), aligned(operand) {
        if (!needed()) return;
        aligned.pitch = round_up(given.length, 64);
        aligned.data = scratch.take<std::remove_pointer_t<decltype(given.data)>>(aligned.lines * aligned.pitch);
    }

    bool needed() const { return given.line_alignment() < 16; }

    bool launch(hipStream_t stream) const {
        void (*copy)(Operand, Operand) = copy_aligned;
        return !needed() ||
               platform::launch(copy, item_grid(given.lines * ceil_div(given.length, 8)), stream, given, aligned);
    }
};

}  // namespace tiletune::gemm
