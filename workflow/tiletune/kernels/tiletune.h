/* A tuned library. Every call is thread-safe. The first sets the tables up and reads the environment, and after it
 * neither tiletune_select nor tiletune_launch allocates.
 *
 *   TILETUNE_OVERRIDES  an override file
 *   TILETUNE_DISTANCE   the rule for a problem that has no row, and TILETUNE_SEED the seed of the rule Random
 *   TILETUNE_LOG        a file to which each tiletune_select adds its problem and choice */
#ifndef TILETUNE_H
#define TILETUNE_H

#include "tiletune_launcher.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The steps of "gemm_multi_d". The first three each take the next of its further tensors. */
typedef enum {
    TILETUNE_ADD = 1,
    TILETUNE_MULTIPLY = 2,
    TILETUNE_BIAS = 3,
    TILETUNE_RELU = 4,
    TILETUNE_GELU = 5,
    TILETUNE_SILU = 6
} tiletune_step;

/* The kernel for these arguments: an override's, else the exact row's, else the nearest row's that supports them,
 * else the general kernel. Null if the library cannot run them.
 *
 *   op               tensors                              scalars
 *   gemm_universal   A, B, C, D                           alpha, beta: D = alpha A B + beta C
 *   batched_gemm     the same, with the batch first       the same
 *   gemm_preshuffle  A, B from tiletune_preshuffle, C, D  the same
 *   gemm_multi_d     A, B, C, D, and up to four more      alpha, beta, and one to six steps
 *   grouped_gemm     A, a B for each group, C, D, ends    alpha, beta
 *   reduce           X, sum, mean, mean_square, min, max  none
 *
 * A reduction that is not wanted has a tensor of all zeros.
 * A GEMM in fp8 or bf8 may end with two more tensors: A's and B's scale factors. */
TILETUNE_EXPORT const tiletune_launcher* tiletune_select(const char* op, const tiletune_args* args);

/* Queues a selected kernel on `stream`. `kernel->workspace(args)` says how much workspace it needs. */
TILETUNE_EXPORT tiletune_status tiletune_launch(const tiletune_launcher* kernel, const tiletune_args* args,
                                                void* workspace, size_t workspace_bytes, void* stream);

/* Rearranges a k x n matrix for "gemm_preshuffle", on `stream`. It fills in the type, sizes and strides of `shuffled`,
 * which is contiguous and aligned to 16 bytes. While `shuffled->data` is null it does no more, so call it, allocate,
 * and call it again. The order is the same for all kernels of a target. */
TILETUNE_EXPORT tiletune_status tiletune_preshuffle(const tiletune_tensor* b, tiletune_tensor* shuffled, void* stream);

/* Replaces all overrides with those of a file, or with none if `path` is null. Each fault goes to `report`, or to
 * standard error if that is null. Bad rows give TILETUNE_BAD_INPUT, and the good ones still take effect. */
TILETUNE_EXPORT tiletune_status tiletune_set_overrides(const char* path, void (*report)(const char* message));

#ifdef __cplusplus
}
#endif

#endif
