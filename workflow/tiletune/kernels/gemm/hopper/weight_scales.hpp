// The scales and zero points of 4-bit weights, on their way through shared memory.
#pragma once

#include "gemm/hopper/params.hpp"
#include "gemm/weight_pairs.hpp"

namespace tiletune::gemm::hopper {

// A tile's part of a matrix that has a line for each group of k. Each `copy` takes the lines of the next k-iteration.
// Past the edges it writes zeros: there the activations are zero too, or nothing is stored.
template <class K, class T>
class GroupLines {
public:
    TILETUNE_DEVICE GroupLines(const Params<K>& params, const WorkItem& item, const ScaleMatrix<T>& matrix)
        : matrix_(matrix), columns_left_(params.left.extent - K::tile_top(item)) {
        const int first = item.first_k_iter * step;
        corner_ = matrix.at(item.batch, first, K::tile_top(item));
        lines_left_ = (depth ? params.last_k / max(1, depth) : 0) + 1 - first;
    }

    TILETUNE_DEVICE void copy(bool is_aligned, T* to) {
        if (is_aligned)
            copy_runs(to);
        else
            copy_elements(to);
        corner_ += step * matrix_.row_stride;
        lines_left_ -= step;
    }

private:
    static constexpr int depth = K::Problem::Scales::depth, lines = K::weight_groups, step = depth ? lines : 0;

    TILETUNE_DEVICE void copy_runs(T* to) const {
        constexpr int run = 16 / sizeof(T), runs_in_line = K::tile_m / run,
                      lines_at_once = min(32 / runs_in_line, lines);
        const int my_line = threadIdx.x % 32 / runs_in_line, column = threadIdx.x % 32 % runs_in_line * run;
        const T* from = corner_ + (my_line * matrix_.row_stride + column);
#pragma unroll
        for (int first = 0; first < lines; first += lines_at_once, from += lines_at_once * matrix_.row_stride) {
            const int line = first + my_line;
            if (my_line < min(lines_at_once, lines - first))
                platform::async_copy<16>(to + line * K::tile_m + column, from,
                                         line < lines_left_ && column < columns_left_);
        }
    }

    TILETUNE_DEVICE void copy_elements(T* to) const {
#pragma unroll 2
        for (int at = threadIdx.x % 32; at < lines * K::tile_m; at += 32) {
            const int line = at / K::tile_m, column = at % K::tile_m;
            const bool is_inside = line < lines_left_ && column < columns_left_;
            to[at] = is_inside ? corner_[line * matrix_.row_stride + column * matrix_.column_stride] : T{};
        }
    }

    const ScaleMatrix<T>& matrix_;
    const T* corner_;
    int columns_left_, lines_left_;
};

// A stage has a line of scales for each of its groups, and then a line of zero points for each.
template <class K>
class WeightScaleStages {
    using Scale = typename K::Problem::Scales::Scale;
    static constexpr int groups = K::weight_groups, group_depth = K::tile_k / groups;

public:
    using Converter = PairConverter<typename K::T, typename K::Problem::Weight>;

    // Copies one work item's scales, in a whole warp.
    class Loader {
    public:
        TILETUNE_DEVICE Loader(const Params<K>& params, const WorkItem& item)
            : params_(params),
              scales_(params, item, params.scales.scales),
              zero_points_(params, item, params.scales.zero_points) {}

        TILETUNE_DEVICE void fill(const typename K::Pipeline& pipeline) {
            const bool is_aligned = params_.scales.has_aligned_rows;
            scales_.copy(is_aligned, scales(pipeline.stage()));
            if (has_zero_points(params_)) zero_points_.copy(is_aligned, zero_points(pipeline.stage()));
            if (is_aligned)
                pipeline.arrive_after_copies();
            else
                pipeline.arrive_after_stores();
        }

    private:
        const Params<K>& params_;
        GroupLines<K, Scale> scales_;
        GroupLines<K, int8_t> zero_points_;
    };

    // For the weights of one row of the tile, from `k` of the stage to the end of their group.
    static TILETUNE_DEVICE Converter converter(const Params<K>& params, int stage, int row, int k) {
        const int at = k / group_depth * K::tile_m + row;
        return {scales(stage)[at], has_zero_points(params) ? zero_points(stage)[at] : 8};
    }

    // Whether all MX scales of a warp group's rows are below 2, as a model's nearly always are.
    // Each warp looks at all of them, since the four must take the same path.
    static TILETUNE_DEVICE bool are_small(int stage, int first_row) {
        if constexpr (K::Problem::scaling != Scaling::mx) return false;
        constexpr int runs_in_line = 64 * K::strips / 16, runs = groups * runs_in_line;
        uint32_t bits = 0;
#pragma unroll
        for (int first = 0; first < runs; first += 32) {
            const unsigned run = min<unsigned>(first + threadIdx.x % 32, runs - 1);
            const auto* from = scales(stage) + run / runs_in_line * K::tile_m + first_row + run % runs_in_line * 16;
            const auto words = *reinterpret_cast<const Raw<16>*>(from);
            bits |= words.at[0] | words.at[1] | words.at[2] | words.at[3];
        }
        return __all_sync(~0u, (bits & 0x80808080) == 0);
    }

private:
    static TILETUNE_DEVICE Scale* scales(int stage) { return reinterpret_cast<Scale*>(K::scales_of_stage(stage)); }
    static TILETUNE_DEVICE int8_t* zero_points(int stage) {
        return reinterpret_cast<int8_t*>(scales(stage) + groups * K::tile_m);
    }

    static TILETUNE_DEVICE bool has_zero_points(const Params<K>& params) {
        return K::Problem::scaling != Scaling::mx && params.scales.has_zero_points;
    }
};

}  // namespace tiletune::gemm::hopper
