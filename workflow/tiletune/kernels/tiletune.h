/* The C API of a tuned library. Every function is thread-safe. The first call builds the lookup tables and reads the
 * environment variables below. After that, tiletune_select and tiletune_launch allocate no memory.
 *
 *   TILETUNE_OVERRIDES  the path of an override file
 *   TILETUNE_DISTANCE   how to find the nearest tuned problem for a problem that was not tuned
 *   TILETUNE_SEED       the seed for TILETUNE_DISTANCE=Random
 *   TILETUNE_LOG        a file to which tiletune_select appends each problem and the kernel that it chose */
#ifndef TILETUNE_H
#define TILETUNE_H

#include "tiletune_launcher.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The epilogue ops of "gemm_multi_d". Pass them as scalars after alpha and beta, in the order in which they apply.
 * ADD, MULTIPLY and BIAS each read one tensor. Pass those tensors after D, in the same order.
 *
 * The last three are gated. They make one column of D from two of the product: the gate g in an even column, and u in
 * the next one. D thus has half of B's columns. A gated op must come last, and beta must be zero. */
typedef enum {
    TILETUNE_ADD = 1,
    TILETUNE_MULTIPLY = 2,
    TILETUNE_BIAS = 3,
    TILETUNE_RELU = 4,
    TILETUNE_GELU = 5,
    TILETUNE_SILU = 6,
    TILETUNE_SWIGLU = 7,        /* silu(g) u */
    TILETUNE_GEGLU = 8,         /* gelu(g) u */
    TILETUNE_CLAMPED_SWIGLU = 9 /* gpt-oss's: g sigmoid(1.702 g) (u + 1), with g at most 7, and u from -7 to 7 */
} tiletune_step;

/* Returns the kernel for these arguments, or null if the library cannot run them. It takes the first of these that
 * supports the arguments: an override, the vendor's solution or the kernel tuned for exactly this problem, the kernel
 * for this part of a tuned range of m, the kernel of the nearest tuned problem, and the fallback kernel.
 *
 *   op               tensors                              scalars
 *   gemm_universal   A, B, C, D                           alpha, beta: D = alpha A B + beta C
 *   batched_gemm     the same, with the batch first       the same
 *   gemm_preshuffle  A, B from tiletune_preshuffle, C, D  the same
 *   gemm_multi_d     A, B, C, D, and up to four more      alpha, beta, and one to six epilogue ops
 *   grouped_gemm     A, a B for each group, C, D, ends    alpha, beta
 *   routed_gemm      A, a B for each expert, bias, D,     none, or one activation
 *                    routing, weights
 *   reduce           X, sum, mean, mean_square, min, max  none
 *
 * In a GEMM, C and D have one type, which selects the output type. The shapes of the scales select their kind.
 *
 *   A            B            C and D          scales
 *   fp16, bf16   as A         as A, or fp32    none
 *   fp32         fp32         fp32             none
 *   fp8, bf8     fp8, bf8     fp16 or bf16     tensor or row, and block if A and B are both fp8
 *   int8         int8         fp16 or bf16     tensor or row
 *   int8         int8         bf16 or int32    none. With int32, alpha and beta must be whole numbers.
 *   fp16, bf16   int4         as A             channel, group32, group64 or group128
 *   fp16, bf16   fp4          as A             mx
 *   fp4, fp8     fp4, or as A fp16 or bf16     mx on both, which only gfx950 has
 *
 * With int8, with two different types, or with any scales but "tensor", A must be row-major and B column-major.
 *
 * C's row stride may be zero. C is then one row that is added to every row, which with beta = 1 is a bias.
 *
 * "routed_gemm" is one product of a mixture of experts. Each row of D is a slot. D has top_k times as many rows as A,
 * for some whole number top_k. If `routing` gives slot s to expert e, then
 *
 *   D[s] = weights[s] activation(A[s / top_k] B[e] + bias[e])
 *
 * `routing` is an int32 vector. It holds each expert's end, and then a list of slots: expert e has the entries from the
 * previous expert's end up to its own. An entry that is no row of D is skipped, and a slot that is not listed is not
 * written. No slot may be listed twice. `bias` is experts x n in D's type, and `weights` has one fp32 value for each
 * slot. Either may be absent. The activation is a tiletune_step from TILETUNE_RELU on. D is never int32.
 *
 * To omit one of the results of "reduce", pass a zero-initialised tiletune_tensor in its place.
 *
 * A GEMM with scales takes two more tensors, after all others. They lie in device memory, and may have any strides that
 * are not negative, so a stride of zero repeats a scale. If A or B is a stack of matrices, its scales are a stack too.
 * Each division below rounds up.
 *
 *   scales   first tensor                          second tensor
 *   tensor   A's scale, one fp32 value             B's scale, one fp32 value
 *   row      A's scales, m x 1 in fp32             B's scales, 1 x n in fp32
 *   block    A's scales, m x k/128 in fp32         B's scales, k/128 x n/128 in fp32
 *   channel  B's scales, 1 x n in A's type         B's zero points, of the same shape in int8
 *   groupG   B's scales, k/G x n in A's type       B's zero points, of the same shape in int8
 *   mx       B's scales, k/32 x n in int8          absent
 *   mx, both A's scales, m x k/32 in int8          B's scales, k/32 x n in int8
 *
 * An absent tensor is a zero-initialised tiletune_tensor. An absent "tensor" scale is 1, and absent zero points are 8.
 * A GEMM in fp8 or bf8 with "tensor" scales may also leave both tensors out.
 *
 * Two 4-bit elements share a byte, with the even k in its low half. Strides still count elements, and each row of A and
 * column of B must start on a byte. An int4 element q, from 0 to 15, stands for (q - zero point) * scale. An fp4
 * element is an E2M1 number. An mx scale is 2^(e - 127), where e is its byte read as unsigned. If A has 16 bits, each
 * weight is scaled and rounded to A's type before it is multiplied. */
TILETUNE_EXPORT const tiletune_launcher* tiletune_select(const char* op, const tiletune_args* args);

/* Like tiletune_select, but returns a kernel only if an override names it, or if measurements on the current kind of
 * GPU show that it is faster than the vendor library on this call. On null, call the vendor library. */
TILETUNE_EXPORT const tiletune_launcher* tiletune_select_faster(const char* op, const tiletune_args* args);

/* Queues a selected kernel on `stream`. `kernel->workspace(args)` says how much workspace it needs. */
TILETUNE_EXPORT tiletune_status tiletune_launch(const tiletune_launcher* kernel, const tiletune_args* args,
                                                void* workspace, size_t workspace_bytes, void* stream);

/* Rearranges the k x n matrix `b` for "gemm_preshuffle". All kernels of a target use the same arrangement.
 * In fp4, `b` must be column-major.
 *
 * Call it twice. First pass a null `shuffled->data`: the call then only fills in the type, sizes and strides of
 * `shuffled`, which is contiguous. Allocate that much device memory, aligned to 16 bytes, and set `shuffled->data`.
 * The second call queues the copy on `stream`. */
TILETUNE_EXPORT tiletune_status tiletune_preshuffle(const tiletune_tensor* b, tiletune_tensor* shuffled, void* stream);

/* Replaces all overrides with those in the file `path`. A null `path` removes all overrides.
 *
 * Each error message is passed to `report`, or printed to standard error if `report` is null. If some rows are invalid,
 * the function returns TILETUNE_BAD_INPUT, but the valid rows still take effect. */
TILETUNE_EXPORT tiletune_status tiletune_set_overrides(const char* path, void (*report)(const char* message));

#ifdef __cplusplus
}
#endif

#endif
