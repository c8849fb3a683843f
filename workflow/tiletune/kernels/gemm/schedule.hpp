// Hands out the pieces of a GEMM's work. A schedule is made on the host, and has:
//   can_count(problem)   whether its arithmetic stays within 32 bits
//   spread(most)         how many workers to start, of at most so many
//   walk(worker, workers)  on the device, an object whose next(piece) gives that worker's pieces
#pragma once

#include "common/types.hpp"

namespace tiletune::gemm {

// Some steps of k for one tile.
struct Piece {
    int tile_row, tile_column;
    int slice, first_step, steps;
    int batch, first_row, end_row;  // the rows are its group's
    int followers;                  // under Stream-K, the workers that take the tile's later steps
    bool lone_row, lone_column;     // whether its matrix has only one row or column of tiles
};

// A tile's size, counted after a swap of m and n. Tiles go down bands of `GroupM` rows, so that workgroups that run
// together share operands in the cache.
template <int Height, int Width, int Depth, int GroupM, bool Swapped = false>
struct Tiles {
    static constexpr int along_m = Swapped ? Width : Height;
    static constexpr bool swapped = Swapped;

    int rows, columns, steps;

    template <class Problem>
    explicit Tiles(const Problem& p)
        : rows(int(ceil_div(Swapped ? p.n : p.m, Height))),
          columns(int(ceil_div(Swapped ? p.m : p.n, Width))),
          steps(int(ceil_div(p.k, Depth))) {}

    template <class Problem>
    static bool can_count(const Problem& p, int per_tile, int per_step) {
        constexpr double limit = 1 << 30;
        const double rows = double(ceil_div(Swapped ? p.n : p.m, Height) + GroupM);
        return rows * double(ceil_div(Swapped ? p.m : p.n, Width)) * double(p.batch) * per_tile <= limit &&
               double(ceil_div(p.k, Depth)) * per_step <= limit;
    }

    TILETUNE_ANYWHERE int count() const { return rows * columns; }

    TILETUNE_DEVICE Piece whole(unsigned tile) const {
        const unsigned band_tiles = GroupM * columns, band_top = tile / band_tiles * GroupM, within = tile % band_tiles;
        const unsigned height = lesser<unsigned>(GroupM, rows - band_top);
        return {
            int(band_top + within % height), int(within / height), 0, 0, steps, 0, 0, 0, 0, rows == 1, columns == 1};
    }
};

// A GPU of several dies deals workgroups out to them in turn. This gives each die a run of neighbouring tiles instead,
// which share operands in its own cache.
template <int Dies>
TILETUNE_DEVICE unsigned place_by_die(unsigned block, unsigned blocks) {
    if (Dies == 1 || block >= blocks) return block;
    return block % Dies * (blocks / Dies) + lesser(block % Dies, blocks % Dies) + block / Dies;
}

// Each tile, times each slice of k or each matrix of a batch.
template <class Cut, int MaxSlices, bool Batched>
struct Schedule {
    static_assert(MaxSlices == 1 || !Batched);

    Cut tiles;
    int slices, pieces;

    template <class Problem>
    explicit Schedule(const Problem& p)
        : tiles(p), slices(lesser(MaxSlices, tiles.steps)), pieces(tiles.count() * slices * int(p.batch)) {}

    template <class Problem>
    static bool can_count(const Problem& p) {
        return Cut::can_count(p, MaxSlices, MaxSlices);
    }

    int spread(int most) const { return lesser(pieces, most); }

    struct Walk {
        const Schedule& schedule;
        unsigned index, stride;

        TILETUNE_DEVICE bool next(Piece& piece) {
            if (index >= unsigned(schedule.pieces)) return false;
            piece = schedule.piece(index);
            index += stride;
            return true;
        }
    };

    TILETUNE_DEVICE Walk walk(unsigned worker, unsigned workers) const { return {*this, worker, workers}; }

    TILETUNE_DEVICE Piece piece(unsigned index) const {
        const unsigned layer = MaxSlices == 1 && !Batched ? 0 : index / tiles.count();
        Piece piece = tiles.whole(index - layer * tiles.count());
        if constexpr (Batched) piece.batch = layer;
        if constexpr (MaxSlices > 1) {
            piece.slice = layer;
            piece.first_step = tiles.steps * layer / slices;
            piece.steps = tiles.steps * (layer + 1) / slices - piece.first_step;
        }
        return piece;
    }
};

// The tiles of one group after another's. Only the device knows the groups' sizes, so each worker counts them off.
template <class Cut>
struct GroupedSchedule {
    static constexpr int slices = 1;

    Cut tiles;
    const int32_t* ends;
    int groups, rows;

    template <class Problem>
    explicit GroupedSchedule(const Problem& p) : tiles(p), ends(p.ends), groups(int(p.batch)), rows(int(p.m)) {}

    template <class Problem>
    static bool can_count(const Problem& p) {
        Problem at_worst = p;
        at_worst.m += p.batch * Cut::along_m;
        at_worst.batch = 1;
        return p.batch <= 1 << 20 && Cut::can_count(at_worst, 1, 1);
    }

    int spread(int most) const {
        return lesser(tiles.count() + (lesser(groups, rows) - 1) * (Cut::swapped ? tiles.rows : tiles.columns), most);
    }

    struct Walk {
        const GroupedSchedule& schedule;
        int index, stride;  // the index counts from the current group's first tile
        Cut tiles;
        int group = -1, first_row = 0, end_row = 0;

        TILETUNE_DEVICE int& along_m() { return Cut::swapped ? tiles.columns : tiles.rows; }

        TILETUNE_DEVICE bool next(Piece& piece) {
            while (index >= tiles.count()) {
                if (++group >= schedule.groups) return false;
                index -= tiles.count();
                first_row = end_row;
                // Ends that fall, or that pass the last row, must not lead outside the matrices.
                end_row = lesser(greater(schedule.ends[group], first_row), schedule.rows);
                along_m() = unsigned(end_row - first_row + Cut::along_m - 1) / Cut::along_m;
            }
            piece = tiles.whole(index);
            piece.batch = group;
            piece.first_row = first_row;
            piece.end_row = end_row;
            index += stride;
            return true;
        }
    };

    TILETUNE_DEVICE Walk walk(int worker, int workers) const {
        Walk walk = {*this, worker, workers, tiles};
        walk.along_m() = 0;
        return walk;
    }
};

}  // namespace tiletune::gemm
