// Tile schedulers, which assign a GEMM's work items to workers. A worker is a workgroup or a cluster.
// A scheduler is constructed on the host, and provides:
//   fits_32_bits(problem)      whether its index arithmetic cannot overflow
//   plan_workers(max_workers)  how many workers to launch
//   items_of(worker, workers)  on the device, an iterator whose next(item) gives that worker's work items
#pragma once

#include "common/types.hpp"

namespace tiletune::gemm {

// A range of k-iterations of one output tile.
struct WorkItem {
    int tile_row, tile_column;
    int slice, first_k_iter, k_iters;
    int batch, first_row, end_row;             // the rows of the item's group, in a grouped GEMM
    int contributors;                          // Stream-K: how many other workers run the tile's later k-iterations
    bool single_tile_row, single_tile_column;  // whether the matrix has only one row or column of tiles
    bool side_by_side;                         // whether its two halves lie in this column of tiles and in the next
};

// Division by a number that the host knows, for dividends below 2^31. A block's first load waits for its divisions,
// and a plain one takes a few hundred cycles.
class Divisor {
public:
    explicit Divisor(unsigned divisor) {
        while ((uint64_t(1) << shift_) < divisor) ++shift_;
        multiplier_ = unsigned((((uint64_t(1) << shift_) - divisor) << 32) / max(divisor, 1u) + 1);
    }

    friend TILETUNE_HOST_DEVICE unsigned operator/(unsigned dividend, const Divisor& divisor) {
        return (unsigned(uint64_t(dividend) * divisor.multiplier_ >> 32) + dividend) >> divisor.shift_;
    }

private:
    unsigned multiplier_, shift_ = 0;
};

// Numbers a grid's tiles column by column within bands of `GroupM` rows, so that concurrent workgroups share operands
// in the cache. It does not depend on the tiles' size, so the kernels of one compiler call share its code.
template <int GroupM>
struct TileOrder {
    int rows, columns, k_iters;
    Divisor by_band_tiles, by_last_height;

    TileOrder(int rows, int columns, int k_iters)
        : rows(rows),
          columns(columns),
          k_iters(k_iters),
          by_band_tiles(GroupM * unsigned(columns)),
          by_last_height(rows % GroupM) {}

    TILETUNE_HOST_DEVICE int count() const { return rows * columns; }

    // If `rows` or `columns` has been `Resized` on the device, the host's divisors no longer hold.
    template <bool Resized = false>
    TILETUNE_DEVICE WorkItem whole(unsigned tile) const {
        const unsigned band_tiles = GroupM * columns, band = Resized ? tile / band_tiles : tile / by_band_tiles;
        const unsigned within = tile - band * band_tiles, height = min<unsigned>(GroupM, rows - band * GroupM);
        const unsigned column = Resized            ? within / height
                                : height == GroupM ? within / GroupM
                                                   : within / by_last_height;
        WorkItem item = {};
        item.tile_row = int(band * GroupM + within - column * height);
        item.tile_column = int(column);
        item.k_iters = k_iters;
        item.single_tile_row = rows == 1;
        item.single_tile_column = columns == 1;
        return item;
    }
};

// The grid of output tiles. If `Swapped`, Height runs along n and Width along m.
template <int Height, int Width, int Depth, int GroupM, bool Swapped = false>
struct TileGrid : TileOrder<GroupM> {
    static constexpr int along_m = Swapped ? Width : Height;
    static constexpr bool swapped = Swapped;

    template <class Problem>
    explicit TileGrid(const Problem& p)
        : TileOrder<GroupM>(int(ceil_div(Swapped ? p.n : p.m, Height)), int(ceil_div(Swapped ? p.m : p.n, Width)),
                            int(ceil_div(p.k, Depth))) {}

    template <class Problem>
    static bool fits_32_bits(const Problem& p, int per_tile, int per_k_iter) {
        constexpr double limit = 1 << 30;
        const double rows = double(ceil_div(Swapped ? p.n : p.m, Height) + GroupM);
        return rows * double(ceil_div(Swapped ? p.m : p.n, Width)) * double(p.batch) * per_tile <= limit &&
               double(ceil_div(p.k, Depth)) * per_k_iter <= limit;
    }
};

// A GPU with several dies assigns workgroups to them round-robin. This renumbers the workgroups so that each die gets
// consecutive tiles, which share operands in that die's cache. The whole GPU has `Dies` dies and `Units` compute units.
template <int Dies, int Units>
class DieOrder {
public:
    // A partition has only some of the dies.
    void plan(int units) { dies_ = unsigned(min<int64_t>(Dies, ceil_div(max(units, 1) * Dies, Units))); }

    TILETUNE_DEVICE unsigned remap(unsigned block, unsigned blocks) const {
        if (Dies == 1 || block >= blocks) return block;
        return block % dies_ * (blocks / dies_) + min(block % dies_, blocks % dies_) + block / dies_;
    }

private:
    unsigned dies_ = Dies;
};

// One work item for each tile and each split-K slice, or for each tile and each matrix of a batch.
template <class Grid, int MaxSlices, bool Batched>
struct TileScheduler {
    static_assert(MaxSlices == 1 || !Batched);

    Grid tiles;
    int slices, item_count;

    template <class Problem>
    explicit TileScheduler(const Problem& p)
        : tiles(p), slices(min(MaxSlices, tiles.k_iters)), item_count(tiles.count() * slices * int(p.batch)) {}

    template <class Problem>
    static bool fits_32_bits(const Problem& p) {
        return Grid::fits_32_bits(p, MaxSlices, MaxSlices);
    }

    int plan_workers(int max_workers) const { return min(item_count, max_workers); }

    struct Iterator {
        const TileScheduler& scheduler;
        unsigned index, stride;

        TILETUNE_DEVICE bool next(WorkItem& item) {
            if (index >= unsigned(scheduler.item_count)) return false;
            item = scheduler.item_at(index);
            index += stride;
            return true;
        }
    };

    TILETUNE_DEVICE Iterator items_of(unsigned worker, unsigned workers) const { return {*this, worker, workers}; }

    TILETUNE_DEVICE WorkItem item_at(unsigned index) const {
        const unsigned layer = MaxSlices == 1 && !Batched ? 0 : index / tiles.count();
        WorkItem item = tiles.whole(index - layer * tiles.count());
        if constexpr (Batched) item.batch = layer;
        if constexpr (MaxSlices > 1) {
            item.slice = layer;
            item.first_k_iter = tiles.k_iters * layer / slices;
            item.k_iters = tiles.k_iters * (layer + 1) / slices - item.first_k_iter;
        }
        return item;
    }
};

// Numbers the tiles group by group. The group sizes are in device memory, so each worker scans them itself.
//
// With `TurnsHalves`, a tile has an upper and a lower half. If a group's last rows need only the upper one, the halves
// go side by side there, and so cover two columns at once.
template <class Grid, bool TurnsHalves = false>
struct GroupedScheduler {
    static_assert(!TurnsHalves || !Grid::swapped);
    static constexpr int slices = 1;

    Grid tiles;
    const int32_t* ends;
    int groups, rows;

    template <class Problem>
    explicit GroupedScheduler(const Problem& p) : tiles(p), ends(p.ends), groups(int(p.batch)), rows(int(p.m)) {}

    template <class Problem>
    static bool fits_32_bits(const Problem& p) {
        Problem at_worst = p;
        at_worst.m += p.batch * Grid::along_m;
        at_worst.batch = 1;
        return p.batch <= 1 << 20 && Grid::fits_32_bits(at_worst, 1, 1);
    }

    int plan_workers(int max_workers) const {
        return min(tiles.count() + (min(groups, rows) - 1) * (Grid::swapped ? tiles.rows : tiles.columns), max_workers);
    }

    struct Iterator {
        const GroupedScheduler& scheduler;
        int index, stride;  // the index counts from the current group's first tile
        Grid tiles;
        int group = -1, first_row = 0, end_row = 0;

        TILETUNE_DEVICE int& along_m() { return Grid::swapped ? tiles.columns : tiles.rows; }

        TILETUNE_DEVICE bool next(WorkItem& item) {
            while (index >= tiles.count() + turned_items()) {
                if (++group >= scheduler.groups) return false;
                index -= tiles.count() + turned_items();
                first_row = end_row;
                // Clamped, so that decreasing or too large ends cannot cause an out-of-bounds access.
                end_row = min(max(scheduler.ends[group], first_row), scheduler.rows);
                constexpr int turned_rows = TurnsHalves ? Grid::along_m / 2 : 0;
                along_m() = unsigned(end_row - first_row - turned_rows + Grid::along_m - 1) / Grid::along_m;
            }
            item = TurnsHalves && index >= tiles.count() ? turned_item() : tiles.template whole<true>(index);
            item.batch = group;
            item.first_row = first_row;
            item.end_row = end_row;
            index += stride;
            return true;
        }

        // They follow the group's whole tiles.
        TILETUNE_DEVICE int turned_items() const {
            return TurnsHalves && end_row - first_row > tiles.rows * Grid::along_m ? (tiles.columns + 1) / 2 : 0;
        }

        TILETUNE_DEVICE WorkItem turned_item() const {
            WorkItem item = {tiles.rows, 2 * (index - tiles.count())};
            item.k_iters = tiles.k_iters;
            item.side_by_side = true;
            return item;
        }
    };

    TILETUNE_DEVICE Iterator items_of(int worker, int workers) const {
        Iterator iterator = {*this, worker, workers, tiles};
        iterator.along_m() = 0;
        return iterator;
    }
};

}  // namespace tiletune::gemm
