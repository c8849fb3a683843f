// The benchmark worker's hands on the device; bench/harness.py calls these. Each returns null, or what went wrong.
#include <string.h>

#include "harness/data.hpp"

using namespace tiletune;
using namespace tiletune::harness;

#define HARNESS extern "C" TILETUNE_EXPORT const char*
#define CHECK(call) \
    if (const hipError_t error = (call); error != hipSuccess) return hipGetErrorString(error)

namespace {

hipStream_t stream;
hipEvent_t started, stopped;
Verdict* device_verdict;

const char* wait(bool launched) {
    CHECK(hipStreamSynchronize(stream));
    if (launched) return nullptr;
    CHECK(hipGetLastError());
    return "the launcher reported an error";
}

template <class Visit>
const char* with_type(int64_t dtype, Visit visit) {
    if (dtype == TILETUNE_FP16) return wait(visit(fp16()));
    if (dtype == TILETUNE_BF16) return wait(visit(bf16()));
    return "the harness has no such type";
}

// One launch for each argument block, captured in a graph so that the host plays no part in the time.
struct Recording {
    const tiletune_launcher* launcher;
    tiletune_plan* plans;
    int launches;
    hipGraphExec_t graph;
};

}  // namespace

HARNESS harness_open(char* name, char* architecture, size_t size, int* driver) {
    int index;
    hipDeviceProp_t device;
    CHECK(hipGetDevice(&index));
    CHECK(hipGetDeviceProperties(&device, index));
    CHECK(hipDriverGetVersion(driver));
    snprintf(name, size, "%s", device.name);
    platform::architecture(device, architecture, size);
    CHECK(hipStreamCreate(&stream));
    CHECK(hipEventCreate(&started));
    CHECK(hipEventCreate(&stopped));
    CHECK(hipMalloc(reinterpret_cast<void**>(&device_verdict), sizeof(Verdict)));
    return nullptr;
}

// Leaves the pointer null if the device is full.
HARNESS harness_allocate(void** pointer, size_t bytes) {
    const hipError_t status = hipMalloc(pointer, bytes);
    if (status != hipErrorOutOfMemory) {
        CHECK(status);
        return nullptr;
    }
    (void)hipGetLastError();
    *pointer = nullptr;
    return nullptr;
}

HARNESS harness_free(void* pointer) {
    CHECK(hipFree(pointer));
    return nullptr;
}

HARNESS harness_set(void* pointer, int byte, size_t bytes) {
    CHECK(hipMemsetAsync(pointer, byte, bytes, stream));
    return nullptr;
}

HARNESS harness_copy(void* to, const void* from, size_t bytes) {
    CHECK(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, stream));
    return wait(true);
}

HARNESS harness_fill_normal(const Buffer* buffer, uint64_t seed) {
    const LaunchShape shape = item_grid(buffer->copies * buffer->lines * buffer->length, 16);
    return with_type(buffer->dtype, [&](auto type) {
        return platform::launch(fill_normal<decltype(type)>, shape, stream, *buffer, seed);
    });
}

HARNESS harness_judge(const Buffer* buffer, const double* expected, const float* tolerance, Verdict* verdict) {
    *verdict = {0, ~0ull, 0};
    CHECK(hipMemcpyAsync(device_verdict, verdict, sizeof(Verdict), hipMemcpyDefault, stream));
    const LaunchShape shape = item_grid(buffer->copy_stride, 16);
    const char* error = with_type(buffer->dtype, [&](auto type) {
        return platform::launch(judge<decltype(type)>, shape, stream, *buffer, expected, tolerance, device_verdict);
    });
    return error ? error : harness_copy(verdict, device_verdict, sizeof(Verdict));
}

HARNESS harness_run(const tiletune_launcher* launcher, const tiletune_args* args, void* workspace) {
    tiletune_plan plan;
    if (launcher->prepare(args, workspace, &plan) != TILETUNE_OK) return wait(false);
    const char* error = wait(launcher->launch(&plan, stream) == TILETUNE_OK);
    launcher->destroy(&plan);
    return error;
}

HARNESS harness_record(const tiletune_launcher* launcher, const tiletune_args* args, int launches, void* workspace,
                       void** handle) {
    Recording* recording = new Recording{launcher, new tiletune_plan[launches], launches, nullptr};
    *handle = recording;
    for (int i = 0; i < launches; ++i)
        if (launcher->prepare(args + i, workspace, recording->plans + i) != TILETUNE_OK) return wait(false);

    bool launched = true;
    hipGraph_t graph;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
    for (int i = 0; i < launches && launched; ++i)
        launched = launcher->launch(recording->plans + i, stream) == TILETUNE_OK;
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiateWithFlags(&recording->graph, graph, 0));
    CHECK(hipGraphDestroy(graph));
    return wait(launched);
}

// Emptying the cache also keeps the device busy while the host queues the graph.
HARNESS harness_replay(void* handle, void* zeros, size_t zero_bytes, float* milliseconds) {
    const int64_t count = zero_bytes / 16;
    if (count && !platform::launch(evict, item_grid(count, 4), stream, static_cast<Raw<16>*>(zeros), count))
        return wait(false);
    CHECK(hipEventRecord(started, stream));
    CHECK(hipGraphLaunch(static_cast<Recording*>(handle)->graph, stream));
    CHECK(hipEventRecord(stopped, stream));
    CHECK(hipStreamSynchronize(stream));
    CHECK(hipEventElapsedTime(milliseconds, started, stopped));
    return nullptr;
}

HARNESS harness_forget(void* handle) {
    Recording* recording = static_cast<Recording*>(handle);
    CHECK(hipGraphExecDestroy(recording->graph));
    for (int i = 0; i < recording->launches; ++i) recording->launcher->destroy(recording->plans + i);
    delete[] recording->plans;
    delete recording;
    return nullptr;
}
