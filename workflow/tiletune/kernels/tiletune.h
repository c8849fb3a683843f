/* A tuned library. Both calls are thread-safe and allocate nothing. */
#ifndef TILETUNE_H
#define TILETUNE_H

#include "tiletune_launcher.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The kernel for these arguments: the exact row's, else the nearest row's that supports them, else the
 * general kernel. Null if the library cannot run them.
 *
 * For "gemm_universal", D = alpha A B + beta C: the tensors are A, B, C and D, and the scalars alpha and beta. */
TILETUNE_EXPORT const tiletune_launcher* tiletune_select(const char* op, const tiletune_args* args);

/* Queues a selected kernel on `stream`. `kernel->workspace(args)` says how much workspace it needs. */
TILETUNE_EXPORT tiletune_status tiletune_launch(const tiletune_launcher* kernel, const tiletune_args* args,
                                                void* workspace, size_t workspace_bytes, void* stream);

#ifdef __cplusplus
}
#endif

#endif
