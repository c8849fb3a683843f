// Times launches. They are captured in a graph, so that the host plays no part in the time.
#pragma once

#include <time.h>

#include "harness/data.hpp"
#include "harness/device.hpp"

namespace tiletune::harness {

struct Launch {
    const tiletune_launcher* launcher;
    tiletune_args args;
};

struct Recording {
    struct Step {
        const tiletune_launcher* launcher;
        tiletune_plan plan;
    };
    Step* steps;
    int count;
    hipGraphExec_t graph;
};

// What comes before a sample. Reading `zeros` empties the cache. Without them, an untimed replay warms it.
struct Prelude {
    Raw<16>* zeros;
    int64_t count;
};

static const char* queue(const Prelude& prelude, const Recording& recording) {
    if (!prelude.zeros) {
        CHECK(hipGraphLaunch(recording.graph, stream));
    } else if (prelude.count &&
               !platform::launch(evict, item_grid(prelude.count, 4), stream, prelude.zeros, prelude.count)) {
        return wait(false);
    }
    return nullptr;
}

HARNESS harness_record(const Launch* launches, int count, void* workspace, Recording** handle) {
    Recording& recording = *(*handle = new Recording{new Recording::Step[count], count, nullptr});
    for (int i = 0; i < count; ++i) {
        Recording::Step& step = recording.steps[i];
        step.launcher = launches[i].launcher;
        if (step.launcher->prepare(&launches[i].args, workspace, &step.plan) != TILETUNE_OK) return wait(false);
    }

    bool launched = true;
    hipGraph_t graph;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
    for (int i = 0; i < count && launched; ++i)
        launched = recording.steps[i].launcher->launch(&recording.steps[i].plan, stream) == TILETUNE_OK;
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiateWithFlags(&recording.graph, graph, 0));
    CHECK(hipGraphDestroy(graph));
    return wait(launched);
}

HARNESS harness_replay(const Recording* recording) {
    CHECK(hipGraphLaunch(recording->graph, stream));
    return wait(true);
}

// The prelude also keeps the device busy while the host queues the graph. If the device gets there first, as when a
// compiler takes the host's core, the time may include a wait, so it is taken again behind a longer prelude.
HARNESS harness_time_on_device(const Recording* recording, const Prelude* prelude, float* milliseconds) {
    for (int passes = 1; passes <= 4; passes *= 4) {
        for (int pass = 0; pass < passes; ++pass)
            if (const char* error = queue(*prelude, *recording)) return error;
        CHECK(hipEventRecord(started, stream));
        CHECK(hipGraphLaunch(recording->graph, stream));
        CHECK(hipEventRecord(stopped, stream));
        const bool host_was_ahead = hipEventQuery(started) == hipErrorNotReady;
        CHECK(hipStreamSynchronize(stream));
        (void)hipGetLastError();  // "not ready" must not pass for a later launch's error
        if (host_was_ahead) break;
    }
    CHECK(hipEventElapsedTime(milliseconds, started, stopped));
    return nullptr;
}

HARNESS harness_time_on_host(const Recording* recording, const Prelude* prelude, float* milliseconds) {
    if (const char* error = queue(*prelude, *recording)) return error;
    CHECK(hipStreamSynchronize(stream));
    timespec start, stop;
    clock_gettime(CLOCK_MONOTONIC, &start);
    if (const char* error = harness_replay(recording)) return error;
    clock_gettime(CLOCK_MONOTONIC, &stop);
    *milliseconds = float((stop.tv_sec - start.tv_sec) * 1e3 + (stop.tv_nsec - start.tv_nsec) * 1e-6);
    return nullptr;
}

HARNESS harness_forget(Recording* recording) {
    CHECK(hipGraphExecDestroy(recording->graph));
    for (int i = 0; i < recording->count; ++i) recording->steps[i].launcher->destroy(&recording->steps[i].plan);
    delete[] recording->steps;
    delete recording;
    return nullptr;
}

}  // namespace tiletune::harness
