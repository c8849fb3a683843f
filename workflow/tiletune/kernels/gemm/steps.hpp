// The elementwise steps that follow a fused GEMM. They are arguments, so one kernel serves every sequence.
#pragma once

#include "common/matrix_view.hpp"
#include "tiletune.h"

namespace tiletune::gemm {

struct NoSteps {
    explicit NoSteps(const tiletune_args&) {}
    static int64_t code() { return 0; }
    static int alignment() { return 16; }

    template <int N, class Read>
    TILETUNE_DEVICE void apply(float (&)[N], Read) const {}
};

template <class T>
struct Steps {
    static constexpr int first_tensor = 4, first_scalar = 2, most = TILETUNE_MAX_SCALARS - first_scalar;

    // A bias is a matrix whose pitch is zero.
    struct Step {
        int kind;
        const T* data;
        int64_t pitch;

        TILETUNE_ANYWHERE bool reads() const { return kind <= TILETUNE_BIAS; }
        TILETUNE_DEVICE const T* at(int64_t row, int64_t column) const { return data + row * pitch + column; }
    };

    int count = 0;
    Step steps[most] = {};

    // It stops at the first scalar that is no step, or that has no tensor left.
    explicit Steps(const tiletune_args& args) {
        for (int place = first_tensor; count < most && first_scalar + count < args.scalar_count; ++count) {
            const double kind = args.scalars[first_scalar + count];
            if (!(kind >= TILETUNE_ADD && kind <= TILETUNE_SILU) || kind != int(kind)) break;
            Step& step = steps[count] = {int(kind), nullptr, 0};
            if (!step.reads()) continue;
            if (place == TILETUNE_MAX_TENSORS) break;
            const Matrix<T, 1> operand(args.tensors[place++]);
            step = {step.kind, operand.data, step.kind == TILETUNE_BIAS ? 0 : operand.pitch};
        }
    }

    static bool fits(const tiletune_args& args, int64_t m, int64_t n) {
        const Steps all(args);
        int place = first_tensor;
        for (int index = 0; index < all.count; ++index) {
            if (!all.steps[index].reads()) continue;
            const tiletune_tensor& tensor = args.tensors[place++];
            const tiletune_tensor as_row = {
                tensor.data, tensor.dtype, tensor.rank + 1, {1, tensor.size[0]}, {0, tensor.stride[0]}};
            const bool is_bias = all.steps[index].kind == TILETUNE_BIAS;
            if (!Matrix<T, 1>::fits(is_bias ? as_row : tensor, is_bias ? 1 : m, n)) return false;
        }
        return all.count > 0 && args.scalar_count == first_scalar + all.count && args.tensor_count == place;
    }

    // An octal digit for each step, as in a library's keys.
    int64_t code() const {
        int64_t digits = 0;
        for (int index = 0; index < count; ++index) digits = digits * 8 + steps[index].kind;
        return digits;
    }

    int alignment() const {
        uint64_t bits = 0;
        for (const Step& step : steps) bits |= uintptr_t(step.data) | step.pitch * sizeof(T);
        return power_of_two_in(bits, 16);
    }

    // `read(step, take)` calls `take(i, element)` with the element of the step's tensor that goes with each value.
    template <int N, class Read>
    TILETUNE_DEVICE void apply(float (&values)[N], Read read) const {
#pragma unroll 1
        for (int index = 0; index < count; ++index) {
            const Step step = steps[index];
            if (step.reads()) {
                const bool multiply = step.kind == TILETUNE_MULTIPLY;
                read(step,
                     [&](int i, float element) { values[i] = multiply ? values[i] * element : values[i] + element; });
            } else if (step.kind == TILETUNE_RELU) {
#pragma unroll
                for (int i = 0; i < N; ++i) values[i] = values[i] < 0 ? 0 : values[i];
            } else {
                // GELU, in its tanh form, and SiLU both gate x by the logistic function of an odd polynomial.
                const bool gelu = step.kind == TILETUNE_GELU;
                const float linear = gelu ? -1.5957691216f : -1, cubic = gelu ? -0.0713548163f : 0;
#pragma unroll
                for (int i = 0; i < N; ++i) {
                    const float x = values[i], square = fminf(x * x, 0x1p100f);  // SiLU's zero times infinity is NaN
                    values[i] = __fdividef(x, 1 + __expf(x * (linear + cubic * square)));
                }
            }
        }
    }
};

}  // namespace tiletune::gemm
