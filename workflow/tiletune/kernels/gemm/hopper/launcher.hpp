// The host side of the Hopper family: tensor maps, the grid, and the passes before and after the kernel.
#pragma once

#include "gemm/hopper/kernel.hpp"
#include "gemm/repack.hpp"

namespace tiletune::gemm::hopper {

// Whether a tensor map can describe the matrix.
template <class Matrix>
bool is_mappable(const Matrix& matrix) {
    constexpr int64_t max_size = 1 << 30, max_stride = (int64_t(1) << 40) / sizeof(*matrix.data);
    return max(matrix.lines, matrix.length) < max_size && max(matrix.pitch, matrix.batch_stride) < max_stride;
}

// Whether the host knows how many work items there are.
template <class Scheduler>
constexpr bool has_item_count = false;
template <class Grid, bool Sliced, bool Batched>
constexpr bool has_item_count<TileScheduler<Grid, Sliced, Batched>> = true;

// What the driver has answered for one kernel.
struct KernelFacts {
    platform::PerDevice shared_bytes, resident_clusters;
};

// One call of any kernel that takes these parameters.
template <class Problem, class Params>
class Plan : public Launcher {
public:
    using Kernel = void (*)(Params);

    static bool fits(const tiletune_args& args, const Geometry& geometry) {
        const Problem p(args);
        return Problem::fits(args) && is_mappable(p.a) && is_mappable(addressable(p.b)) && is_mappable(p.d) &&
               ceil_div(p.k, geometry.partition.depth) >= geometry.cluster_k &&
               decltype(Params::scheduler)::fits_32_bits(p, geometry.partition);
    }

    static bool has_data(const tiletune_args& args) { return Problem(args).has_data(); }

    Plan(const Problem& p, Kernel kernel, const Geometry& geometry, Scratch& scratch)
        : params_(p, geometry, scratch),
          a_(p.a, scratch),
          b_(addressable(p.b), scratch),
          kernel_(kernel),
          geometry_(&geometry) {}

    bool prepare(KernelFacts& facts) {
        const void* address = reinterpret_cast<const void*>(kernel_);
        if (platform::request_shared_memory(address, facts.shared_bytes) < geometry_->shared_bytes) return false;
        const int resident = facts.resident_clusters.once([&] { return resident_clusters(address); });
        const int workers = min(resident, geometry_->max_blocks / geometry_->cluster_size);
        if (workers == 0) return false;
        auto& scheduler = params_.scheduler;
        const bool is_persistent = geometry_->cluster_k == 1;
        clusters_ = is_persistent ? scheduler.plan_workers(geometry_->partition, workers) : scheduler.tiles.count();
        if constexpr (has_item_count<decltype(params_.scheduler)>)
            if (clusters_ == scheduler.item_count) params_.stages = geometry_->stages_for_one_item;
        return params_.encode_tensor_maps(a_.aligned, b_.aligned, *geometry_);
    }

    bool launch(hipStream_t stream) const {
        return a_.launch(stream) && b_.launch(stream) && platform::launch(kernel_, shape(clusters_), stream, params_) &&
               params_.destination.finish(stream);
    }

private:
    LaunchShape shape(int clusters) const {
        const int cluster = geometry_->cluster_size;
        return {dim3(clusters * cluster), geometry_->threads, geometry_->shared_bytes, cluster};
    }

    // How many of the kernel's clusters the device holds at once, or zero if the driver fails.
    int resident_clusters(const void* kernel) const {
        int count = platform::compute_units() * geometry_->blocks_per_cu;
        if (geometry_->cluster_size == 1) return count;
        const platform::LaunchConfig config(shape(1), nullptr);
        return cudaOccupancyMaxActiveClusters(&count, kernel, &config) == cudaSuccess ? count : 0;
    }

    Params params_;
    Repacked<typename Problem::A> a_;
    Repacked<decltype(addressable(std::declval<typename Problem::B>()))> b_;
    Kernel kernel_;
    const Geometry* geometry_;
    int clusters_ = 0;
};

// All that is compiled for each instance on the host.
template <class Config>
class Gemm : public Plan<typename Config::Problem, Params<Traits<Config>>> {
    using Problem = typename Config::Problem;
    using K = Traits<Config>;
    using Base = Plan<Problem, Params<K>>;

public:
    static constexpr int threads = K::threads, shared_bytes = K::shared_bytes;

    static bool supports(const tiletune_args& args) {
        return Base::fits(args, geometry_of<K>) && workspace_within_limit<Gemm>(args);
    }

    Gemm(const tiletune_args& args, Scratch& scratch) : Base(Problem(args), kernel<K>, geometry_of<K>, scratch) {}

    bool prepare() {
        static thread_local KernelFacts facts;
        return Base::prepare(facts);
    }
};

}  // namespace tiletune::gemm::hopper
