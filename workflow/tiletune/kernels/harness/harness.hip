// The benchmark worker's hands on the device, which bench/device.py calls. This file has those that verify.
#include "harness/data.hpp"
#include "harness/device.hpp"
#include "harness/timing.hpp"

namespace tiletune::harness {

template <class Visit>
static const char* with_output_type(int64_t dtype, Visit visit) {
    if (dtype == TILETUNE_FP32) return wait(visit(fp32()));
    if (dtype == TILETUNE_FP16) return wait(visit(fp16()));
    if (dtype == TILETUNE_BF16) return wait(visit(bf16()));
    return "the harness has no such type";
}

template <class Visit>
static const char* with_type(int64_t dtype, Visit visit) {
    if (dtype == TILETUNE_FP8) return wait(visit(fp8()));
    if (dtype == TILETUNE_BF8) return wait(visit(bf8()));
    return with_output_type(dtype, visit);
}

HARNESS harness_fill(const Buffer* buffer, Data data, uint64_t seed) {
    const LaunchShape shape = item_grid(buffer->copies * buffer->lines * buffer->length, 16);
    return with_type(buffer->dtype, [&](auto type) {
        return platform::launch(fill<decltype(type)>, shape, stream, *buffer, data, seed);
    });
}

HARNESS harness_judge(const Buffer* buffer, const Scrutiny* scrutiny, Verdict* verdict) {
    *verdict = {0, ~0ull, 0};
    CHECK(hipMemcpyAsync(findings, verdict, sizeof(Verdict), hipMemcpyDefault, stream));
    const LaunchShape shape = item_grid(buffer->copy_stride, 16);
    const char* error = with_output_type(buffer->dtype, [&](auto type) {
        return platform::launch(judge<decltype(type)>, shape, stream, *buffer, *scrutiny,
                                static_cast<Verdict*>(findings));
    });
    return error ? error : harness_copy(verdict, findings, sizeof(Verdict));
}

HARNESS harness_checksum(const Raw<16>* memory, int64_t bytes, unsigned long long* sum) {
    constexpr int64_t most_threads = 1 << 17;  // each ends with an atomic on one address
    const int64_t count = bytes / 16;
    const LaunchShape shape = item_grid(count, 16 + int(count / most_threads));
    CHECK(hipMemsetAsync(findings, 0, sizeof *sum, stream));
    if (!platform::launch(add_up, shape, stream, memory, count, static_cast<unsigned long long*>(findings)))
        return wait(false);
    return harness_copy(sum, findings, sizeof *sum);
}

HARNESS harness_run(const tiletune_launcher* launcher, const tiletune_args* args, void* workspace) {
    tiletune_plan plan;
    if (launcher->prepare(args, workspace, &plan) != TILETUNE_OK) return wait(false);
    const char* error = wait(launcher->launch(&plan, stream) == TILETUNE_OK);
    launcher->destroy(&plan);
    return error;
}

}  // namespace tiletune::harness
