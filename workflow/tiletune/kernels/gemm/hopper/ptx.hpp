// PTX for Hopper's mbarriers, clusters and TMA. All shared-memory addresses are 32-bit offsets.
#pragma once

#include <cuda.h>

#include "platform.hpp"

namespace tiletune::gemm::hopper {

// The last two have one barrier for each consumer warp group, from this number on.
struct NamedBarrier {
    static constexpr int set_up = 1, consumers = 2, tensor_cores = 3, store_buffer = 5;
};

}  // namespace tiletune::gemm::hopper

namespace tiletune::gemm::hopper::ptx {

TILETUNE_DEVICE void barrier_init(uint32_t barrier, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

TILETUNE_DEVICE void fence_barrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

TILETUNE_DEVICE void barrier_wait(uint32_t barrier, uint32_t parity) {
    asm volatile(
        "{ .reg .pred done;\n"
        "retry: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra retry; }" ::"r"(barrier),
        "r"(parity)
        : "memory");
}

// Whether `barrier_wait` would return at once. If so, this call takes its place.
TILETUNE_DEVICE bool barrier_test(uint32_t barrier, uint32_t parity) {
    uint32_t done;
    asm volatile(
        "{ .reg .pred done;\n"
        "mbarrier.test_wait.parity.shared::cta.b64 done, [%1], %2;\n"
        "selp.u32 %0, 1, 0, done; }"
        : "=r"(done)
        : "r"(barrier), "r"(parity)
        : "memory");
    return done;
}

TILETUNE_DEVICE void barrier_expect(uint32_t barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

TILETUNE_DEVICE void barrier_arrive(uint32_t barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

TILETUNE_DEVICE void barrier_arrive_after_copies(uint32_t barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// The same address in the shared memory of block `rank` of this cluster.
TILETUNE_DEVICE uint32_t map_to_block(uint32_t address, int rank) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

TILETUNE_DEVICE void barrier_arrive(uint32_t barrier, int rank) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(map_to_block(barrier, rank)) : "memory");
}

// Writes four values to another block's shared memory, and counts their bytes on that block's barrier.
TILETUNE_DEVICE void send(uint32_t to, const float* four, uint32_t barrier) {
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(to),
                 "f"(four[0]), "f"(four[1]), "f"(four[2]), "f"(four[3]), "r"(barrier)
                 : "memory");
}

// Waits for a barrier's first phase, and makes visible what other blocks have sent.
TILETUNE_DEVICE void barrier_wait_for_cluster(uint32_t barrier) {
    asm volatile(
        "{ .reg .pred done;\n"
        "retry: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [%0], 0;\n"
        "@!done bra retry; }" ::"r"(barrier)
        : "memory");
}

// This pair does not make a block's writes visible to the cluster, which would cost far more.
TILETUNE_DEVICE void cluster_arrive_relaxed() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
TILETUNE_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

template <int Threads>
TILETUNE_DEVICE void named_barrier_sync(int id) {
    asm volatile("bar.sync %0, %1;" ::"r"(id), "n"(Threads) : "memory");
}

template <int Threads>
TILETUNE_DEVICE void named_barrier_arrive(int id) {
    asm volatile("bar.arrive %0, %1;" ::"r"(id), "n"(Threads) : "memory");
}

template <int Registers>
TILETUNE_DEVICE void setmaxnreg_dec() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
TILETUNE_DEVICE void setmaxnreg_inc() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

// True in one lane of the warp. The compiler knows this, and so issues TMA instructions without a loop over lanes.
TILETUNE_DEVICE bool elect_one() {
    uint32_t elected;
    asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.u32 %0, 1, 0, one; }" : "=r"(elected));
    return elected;
}

TILETUNE_DEVICE void prefetch_tensor_map(const CUtensorMap& map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

TILETUNE_DEVICE void prefetch_l2(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// Where a box starts in a batch of matrices.
struct Coordinates {
    int offset, line, batch;
};

#define TILETUNE_TMA_LOAD(options, more, ...)                                                          \
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes" options \
                 " [%0], [%1, {%2, %3, %4}], [%5]" more ";" ::"r"(to),                                 \
                 "l"(&map), "r"(from.offset), "r"(from.line), "r"(from.batch), "r"(barrier)__VA_ARGS__ \
                 : "memory")

TILETUNE_DEVICE void tma_load(uint32_t to, const CUtensorMap& map, Coordinates from, uint32_t barrier) {
    TILETUNE_TMA_LOAD("", "", );
}

// For data that is read once, and so should be evicted from L2 first. Other loads must have no cache hint: even
// evict_normal slows down lines that many blocks read.
TILETUNE_DEVICE void tma_load_evict_first(uint32_t to, const CUtensorMap& map, Coordinates from, uint32_t barrier) {
    uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    TILETUNE_TMA_LOAD(".L2::cache_hint", ", %6", , "l"(policy));
}

TILETUNE_DEVICE void tma_load_multicast(uint32_t to, const CUtensorMap& map, Coordinates from, uint32_t barrier,
                                        uint16_t blocks) {
    TILETUNE_TMA_LOAD(".multicast::cluster", ", %6", , "h"(blocks));
}

#undef TILETUNE_TMA_LOAD

TILETUNE_DEVICE void tma_store(const CUtensorMap& map, Coordinates to, uint32_t from) {
    asm volatile(
        "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];\n"
        "cp.async.bulk.commit_group;" ::"l"(&map),
        "r"(to.offset), "r"(to.line), "r"(to.batch), "r"(from)
        : "memory");
}

// Waits until all but this thread's latest `Pending` stores have read their shared memory.
template <int Pending>
TILETUNE_DEVICE void tma_store_wait() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

// Orders this thread's writes to shared memory before TMA's reads.
TILETUNE_DEVICE void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

TILETUNE_DEVICE uint4 load_shared(uint32_t from) {
    uint4 words;
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "r"(from)
                 : "memory");
    return words;
}

TILETUNE_DEVICE void store_shared(uint32_t to, float first, float second) {
    asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(to), "f"(first), "f"(second) : "memory");
}

#define TILETUNE_TO_FLOATS(type)                                                                                 \
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32." type " %0, low; cvt.f32." type " %1, high; }" \
        : "=f"(two.x), "=f"(two.y)                                                                               \
        : "r"(pair))

// Two adjacent elements of type `T`, as one load gave them. In C++, this compiles more slowly.
template <class T, class Pair>
TILETUNE_DEVICE float2 to_floats(Pair pair) {
    float2 two;
    if constexpr (is_fp16<T>)
        TILETUNE_TO_FLOATS("f16");
    else if constexpr (is_bf16<T>)
        TILETUNE_TO_FLOATS("bf16");
    else
        two = pair;
    return two;
}

#undef TILETUNE_TO_FLOATS

#define TILETUNE_STMATRIX(options)                                                                        \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" options ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(to), \
                 "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])                               \
                 : "memory")

template <bool Transposed>
TILETUNE_DEVICE void stmatrix(uint32_t to, const uint32_t (&pairs)[4]) {
    if constexpr (Transposed)
        TILETUNE_STMATRIX(".trans");
    else
        TILETUNE_STMATRIX("");
}

#undef TILETUNE_STMATRIX

}  // namespace tiletune::gemm::hopper::ptx
