/* The C ABI behind which every candidate sits: our kernels, the vendor library and the reference. */
#ifndef TILETUNE_LAUNCHER_H
#define TILETUNE_LAUNCHER_H

#include <stddef.h>
#include <stdint.h>

#define TILETUNE_ABI_VERSION 1
#define TILETUNE_MAX_RANK 4
#define TILETUNE_MAX_TENSORS 8
#define TILETUNE_MAX_SCALARS 8

/* The caller owns the workspace, one per stream, aligned to 256 bytes, and zeroes it once. Its head is
 * reserved for counters, which a launch leaves zero. The rest is scratch and may hold anything. */
#define TILETUNE_COUNTER_BYTES 65536

#define TILETUNE_EXPORT __attribute__((visibility("default")))

typedef enum {
    TILETUNE_OK = 0,
    TILETUNE_UNSUPPORTED = 1,
    TILETUNE_WORKSPACE_TOO_SMALL = 2,
    TILETUNE_DEVICE_ERROR = 3,
    TILETUNE_BAD_INPUT = 4
} tiletune_status;

typedef enum {
    TILETUNE_FP16 = 0,
    TILETUNE_BF16 = 1,
    TILETUNE_FP32 = 2,
    TILETUNE_FP64 = 3,
    TILETUNE_FP8 = 4, /* E4M3, and below E5M2: FNUZ on gfx942, and OCP elsewhere */
    TILETUNE_BF8 = 5,
    TILETUNE_INT8 = 6,
    TILETUNE_INT32 = 7
} tiletune_dtype;

typedef struct {
    void* data;
    int32_t dtype; /* a tiletune_dtype */
    int32_t rank;
    int64_t size[TILETUNE_MAX_RANK];
    int64_t stride[TILETUNE_MAX_RANK]; /* in elements */
} tiletune_tensor;

/* Each op says what its tensors and scalars mean. */
typedef struct {
    int32_t version; /* TILETUNE_ABI_VERSION */
    int32_t tensor_count;
    int32_t scalar_count;
    tiletune_tensor tensors[TILETUNE_MAX_TENSORS];
    double scalars[TILETUNE_MAX_SCALARS];
} tiletune_args;

/* Room, owned by the caller, for what `prepare` works out on the host. */
typedef struct {
    uint64_t opaque[256];
} tiletune_plan;

typedef struct {
    const char* name;
    /* Non-zero if the launcher can run these arguments. The other calls require it. */
    int (*supports)(const tiletune_args* args);
    /* The bytes of workspace that these arguments need, counters included, or zero for none. */
    size_t (*workspace)(const tiletune_args* args);
    tiletune_status (*prepare)(const tiletune_args* args, void* workspace, tiletune_plan* plan);
    /* Queues all of the work on `stream`. It can be repeated, and captured in a graph. */
    tiletune_status (*launch)(const tiletune_plan* plan, void* stream);
    void (*destroy)(tiletune_plan* plan);
} tiletune_launcher;

#endif
