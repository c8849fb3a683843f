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

// How many of a kernel's clusters the device holds at once, or zero if the driver fails. `shape` is that of one
// cluster.
inline int resident_clusters(const void* kernel, const LaunchShape& shape, int blocks_per_cu,
                             platform::PerDevice& known) {
    return known.once([&] {
        int count = platform::compute_units() * blocks_per_cu;
        const platform::LaunchConfig config(shape, nullptr);
        return shape.cluster == 1 || cudaOccupancyMaxActiveClusters(&count, kernel, &config) == cudaSuccess ? count : 0;
    });
}

template <class Config>
class Gemm : public Launcher {
    using Problem = typename Config::Problem;
    using K = Traits<Config>;

public:
    static constexpr int threads = K::threads, shared_bytes = K::shared_bytes;

    static bool supports(const tiletune_args& args) {
        const Problem p(args);
        return Problem::fits(args) && is_mappable(p.a) && is_mappable(addressable(p.b)) && is_mappable(p.d) &&
               ceil_div(p.k, K::tile_k) >= Config::cluster_k && K::Scheduler::fits_32_bits(p) &&
               workspace_within_limit<Gemm>(args);
    }

    static bool has_data(const tiletune_args& args) { return Problem(args).has_data(); }

    Gemm(const tiletune_args& args, Scratch& scratch) : Gemm(Problem(args), scratch) {}

    bool prepare() {
        if (!platform::allow_shared_memory<kernel<K>>(K::shared_bytes)) return false;
        static thread_local platform::PerDevice known;
        const void* address = reinterpret_cast<const void*>(kernel<K>);
        const int resident =
            min(resident_clusters(address, shape(1), K::blocks_per_cu, known), K::max_blocks / K::Cluster::size);
        if (resident == 0) return false;
        clusters_ = K::cluster_split_k ? params_.scheduler.tiles.count() : params_.scheduler.plan_workers(resident);
        return params_.encode_tensor_maps(a_.aligned, b_.aligned);
    }

    bool launch(hipStream_t stream) const {
        return a_.launch(stream) && b_.launch(stream) &&
               platform::launch(kernel<K>, shape(clusters_), stream, params_) && params_.destination.finish(stream);
    }

private:
    static LaunchShape shape(int clusters) {
        return {dim3(clusters * K::Cluster::size), K::threads, K::shared_bytes, K::Cluster::size};
    }

    Gemm(const Problem& p, Scratch& scratch) : params_(p, scratch), a_(p.a, scratch), b_(addressable(p.b), scratch) {}

    Params<K> params_;
    Repacked<typename Problem::A> a_;
    Repacked<typename K::B> b_;
    int clusters_ = 0;
};

}  // namespace tiletune::gemm::hopper
