// The portable GEMM family. A workgroup computes one tile of D, and each of its waves a block of that tile.
//
//   traits.hpp    the types and sizes that follow from the Config
//   mainloop.hpp  the pipeline over k, built from the *_copy.hpp and *multiply.hpp files
//   epilogue.hpp  the way from the accumulators to D
#pragma once

#include "gemm/stream_k.hpp"
#include "gemm/tiled/epilogue.hpp"
#include "gemm/tiled/mainloop.hpp"

namespace tiletune::gemm::tiled {

template <class Plan>
__global__ void __launch_bounds__(Plan::threads) kernel(const Plan plan) {
    plan.run();
}

template <class Config>
class Gemm : public Launcher {
    using K = Traits<Config>;
    using Problem = typename Config::Problem;
    using T = typename Problem::In;
    static constexpr Partition partition = {Config::tile_m,  Config::tile_n,  Config::tile_k,
                                            Config::group_m, Config::split_k, Config::peers};
    using Scheduler = SchedulerFor<Problem, partition>;
    using Fixup = StreamKFixup<K::threads, K::repeats_m * K::repeats_n, K::Instruction::results, 1, SumOf<T>>;

public:
    static constexpr int threads = K::threads, shared_bytes = K::shared_bytes;

    static bool supports(const tiletune_args& args) {
        const Problem p(args);
        return Problem::fits(args) && p.alignment() >= int(Config::vector * sizeof(T)) &&
               Scheduler::fits_32_bits(p, partition) &&
               (!Problem::shuffled || round_up(p.k, Config::tile_k) <= slabs_for<T>(p.k) * slab_depth<T>) &&
               workspace_within_limit<Gemm>(args);
    }

    static bool has_data(const tiletune_args& args) { return Problem(args).has_data(); }

    Gemm(const tiletune_args& args, Scratch& scratch) : Gemm(Problem(args), scratch) {}

    bool prepare() {
        const int max_workers =
            K::stream_k ? min(platform::compute_units(), Config::units) * Config::blocks_per_cu : INT32_MAX;
        blocks_ = max_workers > 0 ? scheduler_.plan_workers(partition, max_workers) : 0;
        if constexpr (Config::dies > 1) die_order_.plan(platform::compute_units());
        return blocks_ > 0 && platform::allow_shared_memory<kernel<Gemm>>(shared_bytes);
    }

    bool launch(hipStream_t stream) const {
        return platform::launch(kernel<Gemm>, {block_grid(blocks_), threads, shared_bytes}, stream, *this) &&
               destination_.finish(stream);
    }

    TILETUNE_DEVICE void run() const {
        platform::pdl_wait_and_trigger();
        const unsigned block =
            K::stream_k ? fixup_.number_by_start(blocks_) : die_order_.remap(block_number(), blocks_);
        auto items = scheduler_.items_of(block, blocks_);
        for (WorkItem item; items.next(item);) {
            typename K::Accumulators acc = {};
#pragma unroll
            for (auto& band : acc) K::keep_in_agprs(band);
            Mainloop<K>(item, a_, b_, scales_, k_).accumulate(acc);
            const auto part = [&](int i) -> auto& { return acc[i / K::repeats_n][i % K::repeats_n]; };
            if (!K::stream_k || fixup_.reduce(block, item, part, [] { __syncthreads(); }))
                Epilogue<K>::store(destination_, scales_, item, acc);
            if (!K::stream_k) return;
            __syncthreads();
        }
    }

private:
    Gemm(const Problem& p, Scratch& scratch)
        : a_(p.a),
          b_(p.b),
          k_(p.k),
          scales_(p.scales),
          scheduler_(p, partition),
          destination_(p, scheduler_.slices, scratch),
          fixup_({K::stream_k ? Config::units * Config::blocks_per_cu * Fixup::slot_bytes : 0, scratch}) {}

    typename Problem::A a_;
    typename Problem::B b_;
    int64_t k_;
    typename Problem::Scales scales_;
    Scheduler scheduler_;
    typename K::Destination destination_;
    Fixup fixup_;
    DieOrder<Config::dies, Config::units> die_order_;
    int blocks_ = 0;
};

}  // namespace tiletune::gemm::tiled
