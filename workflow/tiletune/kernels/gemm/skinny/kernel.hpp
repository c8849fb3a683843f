// The GEMM family for decoding, where A has at most 16 rows and the time goes into reading the weights once.
// A workgroup computes a few columns of D. Its waves divide k, and load their operands straight into registers.
//
//   traits.hpp    the types and sizes that follow from the Config
//   mainloop.hpp  the pipeline over k, built from steps.hpp and operands.hpp
//   epilogue.hpp  the way from the accumulators to D, which finishes split-K in the same launch
#pragma once

#include "gemm/skinny/epilogue.hpp"
#include "gemm/skinny/mainloop.hpp"

namespace tiletune::gemm::skinny {

template <class Plan>
__global__ void __launch_bounds__(Plan::threads, platform::least_occupancy) kernel(const Plan plan) {
    plan.run();
}

template <class Config>
class Gemm : public Launcher {
    using K = Traits<Config>;
    using Problem = typename Config::Problem;
    static constexpr Partition partition = {K::tile_m, K::tile_n, K::tile_k, /*group_m=*/1, K::split_k};
    using Scheduler = TileScheduler<TileGrid<partition.group_m>, (K::split_k > 1), /*Batched=*/false>;

public:
    static constexpr int threads = K::threads, shared_bytes = K::shared_bytes;

    static bool supports(const tiletune_args& args) {
        constexpr int counters = TILETUNE_COUNTER_BYTES / sizeof(unsigned);
        const Problem p(args);
        return Problem::fits(args) && p.m <= K::tile_m && has_whole_vectors(p.a) && has_whole_vectors(p.b) &&
               Scheduler::fits_32_bits(p, partition) && (K::split_k == 1 || ceil_div(p.n, K::tile_n) <= counters) &&
               workspace_within_limit<Gemm>(args);
    }

    static bool has_data(const tiletune_args& args) { return Problem(args).has_data(); }

    Gemm(const tiletune_args& args, Scratch& scratch) : Gemm(Problem(args), scratch) {}

    bool prepare() { return platform::allow_shared_memory<kernel<Gemm>>(shared_bytes); }

    bool launch(hipStream_t stream) const {
        const LaunchShape shape = {block_grid(scheduler_.item_count), threads, shared_bytes};
        return platform::launch(kernel<Gemm>, shape, stream, *this);
    }

    TILETUNE_DEVICE void run() const {
        platform::pdl_wait_and_trigger();
        if (block_number() >= scheduler_.item_count) return;
        const WorkItem item = scheduler_.item_at(block_number());
        typename K::Accumulators acc = {};
        accumulate(LaneLines<K>(a_, b_, scales_, K::left(item)), item, acc);
        epilogue_.store(scales_, item, acc);
    }

private:
    Gemm(const Problem& p, Scratch& scratch)
        : a_(p.a), b_(p.b), scales_(p.scales), scheduler_(p, partition), epilogue_(p, scheduler_.slices, scratch) {}

    // Whether each line is made of aligned vectors of 16 bytes.
    template <class Element, int Inner>
    static bool has_whole_vectors(const Matrix<Element, Inner>& matrix) {
        constexpr int length = 16 / sizeof(Element) * elements_in<Element>;
        return uintptr_t(matrix.data) % 16 == 0 && matrix.length % length == 0 && matrix.pitch % length == 0;
    }

    typename Problem::A a_;
    typename Problem::B b_;
    typename Problem::Scales scales_;
    Scheduler scheduler_;
    Epilogue<K> epilogue_;
};

}  // namespace tiletune::gemm::skinny
