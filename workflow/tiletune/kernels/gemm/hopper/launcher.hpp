// The host side of the Hopper family: tensor maps, the grid, and the passes before and after the kernel.
#pragma once

#include "gemm/hopper/kernel.hpp"
#include "gemm/repack.hpp"

namespace tiletune::gemm::hopper {

template <class Config>
class Gemm : public Launcher {
    using Problem = typename Config::Problem;
    using K = Kernel<Config>;

public:
    static bool supports(const tiletune_args& args) {
        constexpr int64_t max_coordinate = (int64_t(1) << 31) - 4096, max_pitch = int64_t(1) << 39;
        const Problem p(args);
        return Problem::fits(args) && p.m < max_coordinate && p.n < max_coordinate && p.k < max_coordinate &&
               p.a.pitch < max_pitch && p.b.pitch < max_pitch && p.d.pitch < max_pitch &&
               steps(p) >= Config::cluster_k && K::Work::can_count(tile_rows(p), tile_columns(p), steps(p)) &&
               workspace_is_modest<Gemm>(args);
    }

    Gemm(const tiletune_args& args, Scratch& scratch) : Gemm(Problem(args), scratch) {}

    bool prepare() {
        if (!platform::allow_shared_memory<kernel<Config>>(K::shared_bytes)) return false;
        const auto& work = parameters_.work;
        clusters_ =
            Config::cluster_k > 1 ? work.tile_rows * work.tile_columns : lesser(work.pieces(), resident_clusters());
        const bool operands = Config::swap
                                  ? parameters_.left.prepare(b_.aligned) && parameters_.right.prepare(a_.aligned)
                                  : parameters_.left.prepare(a_.aligned) && parameters_.right.prepare(b_.aligned);
        return operands && clusters_ > 0 &&
               (!parameters_.bulk_store ||
                encode(parameters_.d_map, parameters_.destination.output.d, K::Bulk::box_length, 16));
    }

    bool launch(hipStream_t stream) const {
        return a_.launch(stream) && b_.launch(stream) &&
               platform::launch(kernel<Config>, shape(clusters_), stream, parameters_) &&
               parameters_.destination.finish(stream);
    }

private:
    static int64_t tile_rows(const Problem& p) { return ceil_div(Config::swap ? p.n : p.m, K::tile_m * K::cluster_m); }
    static int64_t tile_columns(const Problem& p) {
        return ceil_div(Config::swap ? p.m : p.n, K::tile_n * K::cluster_n);
    }
    static int64_t steps(const Problem& p) { return ceil_div(p.k, K::tile_k); }

    static LaunchShape shape(int clusters) {
        return {dim3(clusters * K::cluster), K::threads, K::shared_bytes, K::cluster};
    }

    static int resident_clusters() {
        return platform::once_per_device([] {
            int count = 0, device = 0;
            if constexpr (K::cluster > 1) {
                const platform::LaunchConfig config(shape(1), nullptr);
                cudaOccupancyMaxActiveClusters(&count, kernel<Config>, &config);
                return count;
            } else {
                cudaGetDevice(&device);
                cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
                return count * Config::blocks_per_cu;
            }
        });
    }

    static K describe(const Problem& p, Scratch& scratch) {
        const typename K::Work work(tile_rows(p), tile_columns(p), steps(p));
        const bool bulk_store = K::may_bulk_store && p.c.alignment() == 16 && p.d.alignment() == 16;
        return {{}, {}, {}, work, {p, work.slices, scratch}, bulk_store};
    }

    Gemm(const Problem& p, Scratch& scratch) : parameters_(describe(p, scratch)), a_(p.a, scratch), b_(p.b, scratch) {}

    K parameters_;
    Repacked<typename Problem::A> a_;
    Repacked<typename Problem::B> b_;
    int clusters_ = 0;
};

}  // namespace tiletune::gemm::hopper
