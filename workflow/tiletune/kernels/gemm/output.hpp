// Where sums go: scaled into D, or, under split-K, into the workspace for a second kernel to add up.
#pragma once

#include "common/launcher.hpp"
#include "gemm/problem.hpp"
#include "gemm/schedule.hpp"
#include "platform.hpp"

namespace tiletune::gemm {

// A kernel that would need more than this for a problem leaves the problem to other kernels.
constexpr size_t max_workspace_bytes = size_t(256) << 20;

// Every dispatch asks this. Flattened, all of the plan but its sizes is optimised away.
template <class Plan>
__attribute__((flatten)) bool workspace_is_modest(const tiletune_args& args) {
    Scratch scratch;
    Plan(args, scratch);
    return scratch.workspace_bytes() <= max_workspace_bytes;
}

// The product of an 8-bit GEMM's scale factors, which lie on the device.
struct Scales {
    const float *a, *b;

    TILETUNE_DEVICE float read() const { return (a ? *a : 1) * (b ? *b : 1); }
};

template <class T, class Epilogue>
struct Output {
    Matrix<T, 1> c, d;
    float alpha, beta;
    Epilogue steps;
    int alignment;

    template <class Problem>
    explicit Output(const Problem& problem)
        : c(problem.c),
          d(problem.d),
          alpha(problem.alpha),
          beta(problem.beta),
          steps(problem.steps),
          alignment(lesser(lesser(c.alignment(), d.alignment()), steps.alignment())) {}

    // Finishes N neighbours in a row, of which any may lie outside D. `column` is a multiple of N.
    template <int N>
    TILETUNE_DEVICE void store(int64_t row, int64_t column, const Pack<float, N>& sums) const {
        if (row >= d.lines || column >= d.length) return;
        if (alignment >= int(N * sizeof(T))) return store_inside(row, column, sums);
#pragma unroll
        for (int i = 0; i < N; ++i)
            if (column + i < d.length) store_inside(row, column + i, Pack<float, 1>{{sums.at[i]}});
    }

    // Finishes N elements down a column, whose sums lie `step` apart.
    template <int N>
    TILETUNE_DEVICE void store_column(int64_t row, int64_t column, const float* sums, int step) const {
        if (std::is_same_v<Epilogue, NoSteps> && beta == 0 && row + N <= d.lines && column < d.length) {
            T* to = d.at(row, column);
#pragma unroll 8
            for (int i = 0; i < N; ++i, to += d.pitch) *to = platform::from_float<T>(alpha * sums[i * step]);
        } else {
#pragma unroll 1
            for (int i = 0; i < N; ++i) store(row + i, column, Pack<float, 1>{{sums[i * step]}});
        }
    }

private:
    template <int N>
    TILETUNE_DEVICE void store_inside(int64_t row, int64_t column, const Pack<float, N>& sums) const {
        using Bytes = Raw<N * sizeof(T)>;
        const auto read = [&](const auto& matrix, auto take) {
            const auto elements = bit_cast<Pack<T, N>>(*reinterpret_cast<const Bytes*>(matrix.at(row, column)));
#pragma unroll
            for (int i = 0; i < N; ++i) take(i, platform::to_float(elements.at[i]));
        };
        float values[N];
#pragma unroll
        for (int i = 0; i < N; ++i) values[i] = alpha * sums.at[i];
        if (beta != 0) read(c, [&](int i, float element) { values[i] += beta * element; });
        steps.apply(values, read);
        Pack<T, N> rounded;
#pragma unroll
        for (int i = 0; i < N; ++i) rounded.at[i] = platform::from_float<T>(values[i]);
        *reinterpret_cast<Bytes*>(d.at(row, column)) = bit_cast<Bytes>(rounded);
    }
};

template <class Problem>
using OutputOf = Output<typename Problem::Out, typename Problem::Epilogue>;

// Partial sums in fp32, a matrix for each slice of k. Adding them in a fixed order keeps results repeatable.
template <class Output>
struct Partials {
    Output output;
    int slices;
    int64_t pitch;
    float* sums;

    TILETUNE_DEVICE float* at(int slice, int64_t row, int64_t column) const {
        return sums + (slice * output.d.lines + row) * pitch + column;
    }
};

template <class Output>
__global__ void add_slices(const Partials<Output> partials) {
    platform::join_stream();
    const int64_t per_row = ceil_div(partials.output.d.length, 4);
    for_each_item(partials.output.d.lines * per_row, [&](int64_t item) {
        const int64_t row = item / per_row, column = item % per_row * 4;
        Pack<float, 4> total = {};
#pragma unroll 16
        for (int slice = 0; slice < partials.slices; ++slice) {
            const auto part = *reinterpret_cast<const Pack<float, 4>*>(partials.at(slice, row, column));
            for (int i = 0; i < 4; ++i) total.at[i] += part.at[i];
        }
        partials.output.store(row, column, total);
    });
}

// What a main kernel stores to, with or without split-K.
template <class Problem, bool Split>
struct Destination : Partials<OutputOf<Problem>> {
    static_assert(!Split || !(Problem::batched || Problem::grouped));
    using Base = Partials<OutputOf<Problem>>;

    Destination(const Problem& problem, int slices, Scratch& scratch)
        : Base{OutputOf<Problem>(problem), slices, round_up(problem.n, 8), nullptr} {
        if (Split) this->sums = scratch.take<float>(slices * problem.m * this->pitch);
    }

    // Narrowed to the piece's matrix of a batch, or to the rows up to its group's last.
    TILETUNE_DEVICE decltype(auto) of(const Piece& piece) const {
        if constexpr (Problem::batched || Problem::grouped) {
            Destination part = *this;
            auto& output = part.output;
            if (Problem::grouped) output.d.lines = piece.end_row;
            if (Problem::batched) output.c = output.c.of_batch(piece.batch), output.d = output.d.of_batch(piece.batch);
            return Destination(part);
        } else {
            return *this;
        }
    }

    template <int N>
    TILETUNE_DEVICE void store(int slice, int64_t row, int64_t column, const Pack<float, N>& values) const {
        if constexpr (!Split)
            this->output.store(row, column, values);
        else if (row < this->output.d.lines && column < this->pitch)
            *reinterpret_cast<Pack<float, N>*>(this->at(slice, row, column)) = values;
    }

    bool finish([[maybe_unused]] hipStream_t stream) const {
        if constexpr (Split) {
            const Base& partials = *this;
            const int64_t items = partials.output.d.lines * partials.pitch / 4;
            return platform::launch(add_slices<OutputOf<Problem>>, item_grid(items), stream, partials);
        } else {
            return true;
        }
    }
};

}  // namespace tiletune::gemm
