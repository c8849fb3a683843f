// D = alpha A B + beta C, read from an argument block: tensors A, B, C and D, and scalars alpha and beta.
// This file has no device code, so that the dispatcher can use it too.
#pragma once

#include "common/types.hpp"
#include "dispatch/key.hpp"

namespace tiletune::gemm {

// A matrix as lines of neighbouring elements. Dimension `Inner` of the tensor runs along a line.
template <class T, int Inner>
struct Matrix {
    T* data;
    int64_t lines, length, pitch;

    explicit Matrix(const tiletune_tensor& tensor)
        : data(static_cast<T*>(tensor.data)),
          lines(tensor.size[1 - Inner]),
          length(tensor.size[Inner]),
          // The stride of a lone line means nothing, so it must not spoil the alignment.
          pitch(lines == 1 ? round_up(length, 8) : tensor.stride[1 - Inner]) {}

    static bool fits(const tiletune_tensor& tensor, int64_t rows, int64_t columns) {
        const Matrix matrix(tensor);
        return tensor.dtype == T::dtype && tensor.rank == 2 && tensor.size[0] == rows && tensor.size[1] == columns &&
               rows > 0 && columns > 0 && (matrix.length == 1 || tensor.stride[Inner] == 1) &&
               matrix.pitch >= matrix.length && matrix.line_alignment() >= int(sizeof(T));
    }

    TILETUNE_ANYWHERE T* at(int64_t line, int64_t offset) const { return data + line * pitch + offset; }

    // In bytes, up to 16: what every line starts on, and what every line also ends on.
    int line_alignment() const { return power_of_two_in(uintptr_t(data) | pitch * sizeof(T), 16); }
    int alignment() const { return power_of_two_in(length * sizeof(T), line_alignment()); }
};

// An operand is k-major if its lines run along k: a row-major A, or a column-major B.
template <class Element, bool AKMajor, bool BKMajor>
struct Problem {
    using T = Element;
    using A = Matrix<T, AKMajor ? 1 : 0>;
    using B = Matrix<T, BKMajor ? 0 : 1>;
    using RowMajor = Matrix<T, 1>;
    static constexpr bool a_k_major = AKMajor, b_k_major = BKMajor;

    int64_t m, n, k;
    float alpha, beta;
    A a;
    B b;
    RowMajor c, d;

    // C is neither read nor checked when beta is zero.
    explicit Problem(const tiletune_args& args)
        : m(args.tensors[0].size[0]),
          n(args.tensors[1].size[1]),
          k(args.tensors[0].size[1]),
          alpha(float(args.scalars[0])),
          beta(float(args.scalars[1])),
          a(args.tensors[0]),
          b(args.tensors[1]),
          c(args.tensors[beta == 0 ? 3 : 2]),
          d(args.tensors[3]) {}

    static bool fits(const tiletune_args& args) {
        const Problem problem(args);
        const int64_t m = problem.m, n = problem.n, k = problem.k;
        return args.tensor_count == 4 && args.scalar_count == 2 && A::fits(args.tensors[0], m, k) &&
               B::fits(args.tensors[1], k, n) && RowMajor::fits(args.tensors[3], m, n) &&
               (problem.beta == 0 || RowMajor::fits(args.tensors[2], m, n));
    }

    static bool read_key(const tiletune_args& args, dispatch::Key& key) {
        if (args.tensors[0].dtype != T::dtype || !fits(args)) return false;
        const Problem problem(args);
        key = {{problem.m, problem.n, problem.k, 1, problem.alignment(), problem.beta == 0}};
        return true;
    }

    int alignment() const { return lesser(a.alignment(), b.alignment()); }
};

}  // namespace tiletune::gemm
