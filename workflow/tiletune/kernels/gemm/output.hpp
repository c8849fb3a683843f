// Applies alpha, beta and the epilogue ops to finished sums, and stores them to D.
#pragma once

#include "gemm/problem.hpp"
#include "platform.hpp"

namespace tiletune::gemm {

// Only a kernel that sets `MayGate` carries the code of the gated epilogue ops.
template <class T, class Epilogue, bool MayGate = false>
struct Output {
    using Sum = float;
    static constexpr bool is_fused = !std::is_same_v<Epilogue, NoEpilogueOps>;

    Matrix<T, 1> c, d;
    float alpha, beta;
    Epilogue epilogue;
    int alignment;

    template <class Problem>
    explicit Output(const Problem& problem)
        : c(problem.c),
          d(problem.d),
          alpha(problem.alpha),
          beta(problem.beta),
          epilogue(problem.epilogue),
          alignment(min(min(c.alignment(), d.alignment()), epilogue.alignment())) {
        if constexpr (is_fused)
            if (beta != 0) epilogue.begin_with(beta, c);
    }

    TILETUNE_HOST_DEVICE bool is_gated() const {
        if constexpr (MayGate) return epilogue.is_gated();
        return false;
    }

    // Of the product, before a gated op halves them.
    TILETUNE_HOST_DEVICE int64_t columns() const { return is_gated() ? 2 * d.length : d.length; }

    // Applies the epilogue to N consecutive elements of a row, and stores those inside D. `column` is a multiple of N.
    template <int N>
    TILETUNE_DEVICE void store(int64_t row, int64_t column, const Pack<float, N>& acc) const {
        if (row >= d.lines || column >= columns()) return;
        if (!is_gated() && alignment >= int(N * sizeof(T))) return store_inside(row, column, acc);
        if constexpr (MayGate) {
            store_singly(row, column, acc);
        } else {
#pragma unroll
            for (int i = 0; i < N; ++i)
                if (column + i < d.length) store_inside(row, column + i, Pack<float, 1>{{acc.at[i]}});
        }
    }

    // The same for N consecutive elements of a column, without a gated op. Their accumulators are `stride` apart.
    template <int N>
    TILETUNE_DEVICE void store_column(int64_t row, int64_t column, const float* acc, int stride) const {
        if (column >= d.length) return;
        const int rows = int(min<int64_t>(d.lines - row, N));
        if (!is_fused && beta == 0 && rows == N) {
            T* to = d.at(row, column);
#pragma unroll 8
            for (int i = 0; i < N; ++i, to += d.pitch) *to = platform::from_float<T>(alpha * acc[i * stride]);
        } else {
#pragma unroll 1
            for (int i = 0; i < rows; ++i) store_inside(row + i, column, Pack<float, 1>{{acc[i * stride]}});
        }
    }

    // Adds beta C to values that hold alpha A B, and applies the epilogue ops. `read` is as in EpilogueOps::apply.
    template <int N, class Read>
    TILETUNE_DEVICE void apply_epilogue(float (&values)[N], Read read) const {
        if constexpr (is_fused)
            epilogue.apply(values, read);
        else if (beta != 0)
            read(c, [&](int i, float element) { values[i] += beta * element; });
    }

private:
    template <int N>
    TILETUNE_DEVICE void store_inside(int64_t row, int64_t column, const Pack<float, N>& acc) const {
        using Bytes = Raw<N * sizeof(T)>;
        const auto read = [&](const auto& matrix, auto take) {
            const auto elements = bit_cast<Pack<T, N>>(*reinterpret_cast<const Bytes*>(matrix.at(row, column)));
#pragma unroll
            for (int i = 0; i < N; ++i) take(i, platform::to_float(elements.at[i]));
        };
        float values[N];
        finish(acc, values, read);
        Pack<T, N> rounded;
#pragma unroll
        for (int i = 0; i < N; ++i) rounded.at[i] = platform::from_float<T>(values[i]);
        *reinterpret_cast<Bytes*>(d.at(row, column)) = bit_cast<Bytes>(rounded);
    }

    // For a gated op, or any alignment. The kernel gets one copy of the epilogue ops' code for all N elements. Those
    // past the end of the row read its last element, and are not stored.
    template <int N>
    TILETUNE_DEVICE void store_singly(int64_t row, int64_t column, const Pack<float, N>& acc) const {
        static_assert(N % 2 == 0);
        const unsigned last = unsigned(min<int64_t>(columns() - column, N)) - 1;
        const auto read = [&](const auto& matrix, auto take) {
            const T* elements = matrix.at(row, column);
#pragma unroll
            for (unsigned i = 0; i < N; ++i) take(i, platform::to_float(elements[min(i, last)]));
        };
        float values[N];
        finish(acc, values, read);
        if (is_gated()) {
            T* to = d.at(row, column / 2);
#pragma unroll
            for (unsigned i = 0; i < N; i += 2)
                if (i <= last) to[i / 2] = platform::from_float<T>(epilogue.apply_gate(values[i], values[i + 1]));
        } else {
            T* to = d.at(row, column);
#pragma unroll
            for (unsigned i = 0; i < N; ++i)
                if (i <= last) to[i] = platform::from_float<T>(values[i]);
        }
    }

    template <int N, class Read>
    TILETUNE_DEVICE void finish(const Pack<float, N>& acc, float (&values)[N], Read read) const {
#pragma unroll
        for (int i = 0; i < N; ++i) values[i] = alpha * acc.at[i];
        apply_epilogue(values, read);
    }
};

// An int32 result is exact, and wraps round as the matrix instructions do.
struct IntegerOutput {
    using Sum = uint32_t;

    Matrix<int32_t, 1> c, d;
    uint32_t alpha, beta;
    int alignment;

    template <class Problem>
    explicit IntegerOutput(const Problem& problem)
        : c(problem.c), d(problem.d), alpha(int(problem.alpha)), beta(int(problem.beta)), alignment(d.alignment()) {}

    TILETUNE_HOST_DEVICE int64_t columns() const { return d.length; }

    TILETUNE_DEVICE void store(int64_t row, int64_t column, Pack<Sum, 4> acc) const {
        if (row >= d.lines || column >= d.length) return;
#pragma unroll
        for (int i = 0; i < 4; ++i)
            acc.at[i] = alpha * acc.at[i] + (beta != 0 && column + i < d.length ? beta * *c.at(row, column + i) : 0);
        if (alignment == 16) {
            *reinterpret_cast<Pack<Sum, 4>*>(d.at(row, column)) = acc;
            return;
        }
#pragma unroll
        for (int i = 0; i < 4; ++i)
            if (column + i < d.length) *d.at(row, column + i) = int32_t(acc.at[i]);
    }
};

template <class Output>
TILETUNE_DEVICE void apply_row_scales(const MatrixScales<Scaling::row>& scales, const Output& output, int batch,
                                      int64_t row, int64_t column, Pack<float, 4>& values) {
    if (row >= output.d.lines) return;
    const float of_row = *scales.a.at(batch, row, 0);
#pragma unroll
    for (int i = 0; i < 4; ++i) values.at[i] *= of_row * *scales.b.at(batch, 0, min(column + i, output.columns() - 1));
}

template <class Problem, bool MayGate = false>
using OutputOf = std::conditional_t<is_int32<typename Problem::Out>, IntegerOutput,
                                    Output<typename Problem::Out, typename Problem::Epilogue, MayGate>>;

}  // namespace tiletune::gemm
