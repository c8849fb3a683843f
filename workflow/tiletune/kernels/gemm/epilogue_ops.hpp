// The elementwise epilogue ops of a fused GEMM. They are run-time arguments, so one kernel serves every sequence.
#pragma once

#include "common/matrix_view.hpp"
#include "gemm/activations.hpp"

namespace tiletune::gemm {

struct NoEpilogueOps {
    explicit NoEpilogueOps(const tiletune_args&) {}
    static int64_t code() { return 0; }
    static int alignment() { return 16; }
    static bool has_data() { return true; }
    static bool is_gated() { return false; }
    static int tensor_count() { return 0; }
    static bool fits(const tiletune_args& args, int64_t, int64_t) { return args.scalar_count == 2; }
};

template <class T>
struct EpilogueOps {
    static constexpr int first_tensor = 4, first_scalar = 2, max_ops = TILETUNE_MAX_SCALARS - first_scalar;

    // A bias is a matrix whose pitch is zero.
    struct Op {
        int kind;
        float factor;  // of a tensor that is added
        const T* data;
        int64_t pitch;

        TILETUNE_HOST_DEVICE bool reads_tensor() const { return kind <= TILETUNE_BIAS; }
        TILETUNE_DEVICE const T* at(int64_t row, int64_t column) const { return data + row * pitch + column; }
    };

    int count = 0, gate = 0;   // a gated op follows the others, and is not among them
    Op ops[1 + max_ops] = {};  // with room for C

    // Parsing stops at the first scalar that is not a valid op, or whose tensor is missing.
    explicit EpilogueOps(const tiletune_args& args) {
        for (int tensor_index = first_tensor; count < max_ops && first_scalar + count < args.scalar_count; ++count) {
            const double kind = args.scalars[first_scalar + count];
            if (!(kind >= TILETUNE_ADD && kind <= TILETUNE_CLAMPED_SWIGLU) || kind != int(kind)) break;
            if (kind >= TILETUNE_SWIGLU) {
                gate = int(kind);
                break;
            }
            Op& op = ops[count] = {int(kind), 1, nullptr, 0};
            if (!op.reads_tensor()) continue;
            if (tensor_index == TILETUNE_MAX_TENSORS) break;
            const Matrix<T, 1> operand(args.tensors[tensor_index++]);
            op = {op.kind, 1, operand.data, op.kind == TILETUNE_BIAS ? 0 : operand.pitch};
        }
    }

    // Adding beta C is then the first op, so a kernel needs no other code for it.
    void begin_with(float beta, const Matrix<T, 1>& c) {
        for (int index = count++; index > 0; --index) ops[index] = ops[index - 1];
        ops[0] = {TILETUNE_ADD, beta, c.data, c.pitch};
    }

    TILETUNE_HOST_DEVICE bool is_gated() const { return gate != 0; }

    int tensor_count() const {
        int tensors = 0;
        for (int index = 0; index < count; ++index) tensors += ops[index].reads_tensor();
        return tensors;
    }

    bool fits(const tiletune_args& args, int64_t m, int64_t n) const {
        for (int index = 0, tensor_index = first_tensor; index < count; ++index) {
            if (!ops[index].reads_tensor()) continue;
            const tiletune_tensor& tensor = args.tensors[tensor_index++];
            const bool is_bias = ops[index].kind == TILETUNE_BIAS;
            if (!Matrix<T, 1>::fits(is_bias ? as_one_row(tensor) : tensor, is_bias ? 1 : m, n)) return false;
        }
        if (is_gated() && (n % 2 != 0 || args.scalars[1] != 0)) return false;
        return count + is_gated() > 0 && args.scalar_count == first_scalar + count + is_gated();
    }

    // The sequence as a number for the dispatch key, with one hexadecimal digit for each op.
    int64_t code() const {
        int64_t digits = 0;
        for (int index = 0; index < count; ++index) digits = digits * 16 + ops[index].kind;
        return is_gated() ? digits * 16 + gate : digits;
    }

    int alignment() const {
        uint64_t bits = 0;
        for (const Op& op : ops) bits |= uintptr_t(op.data) | op.pitch * sizeof(T);
        return power_of_two_in(bits, 16);
    }

    bool has_data() const {
        for (int index = 0; index < count; ++index)
            if (ops[index].reads_tensor() && !ops[index].data) return false;
        return true;
    }

    // `read(op, take)` must call `take(i, element)` with the element of the op's tensor that belongs to `values[i]`.
    template <int N, class Read>
    TILETUNE_DEVICE void apply(float (&values)[N], Read read) const {
#pragma unroll 1
        for (int index = 0; index < count; ++index) {
            const Op op = ops[index];
            if (op.reads_tensor()) {
                const bool multiply = op.kind == TILETUNE_MULTIPLY;
                read(op, [&](int i, float element) {
                    values[i] = multiply ? values[i] * element : values[i] + op.factor * element;
                });
            } else {
                activate(op.kind, values);
            }
        }
    }

    TILETUNE_DEVICE float apply_gate(float g, float u) const { return gated(gate, g, u); }

private:
    static tiletune_tensor as_one_row(const tiletune_tensor& vector) {
        return {vector.data, vector.dtype, vector.rank + 1, {1, vector.size[0]}, {0, vector.stride[0]}};
    }
};

}  // namespace tiletune::gemm
