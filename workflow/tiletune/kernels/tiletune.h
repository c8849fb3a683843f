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

/* The kernel for these arguments: an override's, else the exact row's, else the nearest row's that supports them,
 * else the general kernel. Null if the library cannot run them.
 *
 * For "gemm_universal", D = alpha A B + beta C: the tensors are A, B, C and D, and the scalars alpha and beta. */
TILETUNE_EXPORT const tiletune_launcher* tiletune_select(const char* op, const tiletune_args* args);

/* Queues a selected kernel on `stream`. `kernel->workspace(args)` says how much workspace it needs. */
TILETUNE_EXPORT tiletune_status tiletune_launch(const tiletune_launcher* kernel, const tiletune_args* args,
                                                void* workspace, size_t workspace_bytes, void* stream);

/* Replaces all overrides with those of a file, or with none if `path` is null. Each fault goes to `report`, or to
 * standard error if that is null. Bad rows give TILETUNE_BAD_INPUT, and the good ones still take effect. */
TILETUNE_EXPORT tiletune_status tiletune_set_overrides(const char* path, void (*report)(const char* message));

#ifdef __cplusplus
}
#endif

#endif
