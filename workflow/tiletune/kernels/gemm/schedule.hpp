// Numbers the pieces of a GEMM's work: each output tile, times each slice of k.
#pragma once

#include "common/types.hpp"

namespace tiletune::gemm {

struct Piece {
    int tile_row, tile_column;
    int slice, first_step, steps;
};

// Tiles go down bands of `GroupM` rows, so that workgroups that run together share operands in the cache.
template <int GroupM, int MaxSlices>
struct Schedule {
    int tile_rows, tile_columns, steps, slices;

    Schedule(int64_t tile_rows, int64_t tile_columns, int64_t steps)
        : tile_rows(int(tile_rows)),
          tile_columns(int(tile_columns)),
          steps(int(steps)),
          slices(int(lesser<int64_t>(MaxSlices, steps))) {}

    // Whether the arithmetic below stays within 32 bits.
    static bool can_count(int64_t tile_rows, int64_t tile_columns, int64_t steps) {
        constexpr double limit = 1 << 30;
        return double(round_up(tile_rows, GroupM)) * tile_columns * MaxSlices <= limit &&
               double(steps) * MaxSlices <= limit;
    }

    TILETUNE_ANYWHERE int pieces() const { return tile_rows * tile_columns * slices; }

    TILETUNE_DEVICE Piece piece(unsigned index) const {
        const unsigned tiles = tile_rows * tile_columns, band_tiles = GroupM * tile_columns;
        const unsigned slice = MaxSlices == 1 ? 0 : index / tiles, tile = index - slice * tiles;
        const unsigned band_top = tile / band_tiles * GroupM, within = tile % band_tiles;
        const unsigned height = lesser<unsigned>(GroupM, tile_rows - band_top);
        const int first = start_of(slice);
        return {int(band_top + within % height), int(within / height), int(slice), first, start_of(slice + 1) - first};
    }

private:
    TILETUNE_DEVICE int start_of(unsigned slice) const {
        return MaxSlices == 1 ? steps * slice : steps * slice / slices;
    }
};

}  // namespace tiletune::gemm
