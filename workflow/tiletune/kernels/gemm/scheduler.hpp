// Tile schedulers, which assign a GEMM's work items to workers. A worker is a workgroup or a cluster.
// A scheduler is constructed on the host, from a problem and a partition, and provides:
//   fits_32_bits(problem, partition)      whether its index arithmetic cannot overflow
//   plan_workers(partition, max_workers)  how many workers to launch
//   items_of(worker, workers)             on the device, an iterator whose next(item) gives that worker's work items
//
// Its type holds only what the device needs of the partition, so the kernels of one compiler call share its code.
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

// How a kernel divides a problem into work items.
struct Partition {
    int height, width, depth;  // of a worker's tile. If `swapped`, its height runs along n and its width along m.
    int group_m;
    int max_slices = 1;  // of k, with split-K
    int peers = 0;       // with Stream-K, about the most workers that share a tile
    bool swapped = false;

    constexpr int along_m() const { return swapped ? width : height; }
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

// The grid of output tiles. It numbers them column by column within bands of `GroupM` rows, so that concurrent
// workgroups share operands in the cache.
//
// With `Paired`, the GPU merges the loads of each two consecutive workgroups, so these should share the operand of
// which a wave reads more. A grid with few columns is then numbered row by row.
template <int GroupM, bool Paired = false>
struct TileGrid {
    int rows, columns, k_iters;
    bool is_by_rows;
    Divisor by_band_tiles, by_last_height;

    template <class Problem>
    TileGrid(const Problem& p, const Partition& partition)
        : rows(int(rows_of(p, partition))),
          columns(int(columns_of(p, partition))),
          k_iters(int(ceil_div(p.k, partition.depth))),
          is_by_rows(Paired && is_narrow(partition)),
          by_band_tiles((is_by_rows ? 1 : GroupM) * unsigned(columns)),
          by_last_height(rows % GroupM) {}

    template <class Problem>
    static bool fits_32_bits(const Problem& p, const Partition& partition, int per_tile, int per_k_iter) {
        constexpr double limit = 1 << 30;
        const double tiles = double(rows_of(p, partition) + GroupM) * double(columns_of(p, partition));
        return tiles * double(p.batch) * per_tile <= limit &&
               double(ceil_div(p.k, partition.depth)) * per_k_iter <= limit;
    }

    TILETUNE_HOST_DEVICE int count() const { return rows * columns; }

    // If `rows` or `columns` has been `Resized` on the device, the host's divisors no longer hold.
    template <bool Resized = false>
    TILETUNE_DEVICE WorkItem whole(unsigned tile) const {
        static_assert(!(Paired && Resized));
        const unsigned band_tiles = GroupM * columns, band = Resized ? tile / band_tiles : tile / by_band_tiles;
        const unsigned within = tile - band * band_tiles, height = min<unsigned>(GroupM, rows - band * GroupM);
        const unsigned column = Resized            ? within / height
                                : height == GroupM ? within / GroupM
                                                   : within / by_last_height;
        WorkItem item = {};
        item.tile_row = int(band * GroupM + within - column * height);
        item.tile_column = int(column);
        if (Paired && is_by_rows) {
            item.tile_row = int(band);
            item.tile_column = int(tile - band * columns);
        }
        item.k_iters = k_iters;
        item.single_tile_row = rows == 1;
        item.single_tile_column = columns == 1;
        return item;
    }

private:
    bool is_narrow(const Partition& partition) const {
        constexpr int tiles_in_wave = 128;  // about
        const int rows_in_wave = min(rows, tiles_in_wave / max(columns, 1));
        return int64_t(columns) * partition.width < int64_t(rows_in_wave) * partition.height;
    }

    template <class Problem>
    static int64_t rows_of(const Problem& p, const Partition& partition) {
        return ceil_div(partition.swapped ? p.n : p.m, partition.height);
    }

    template <class Problem>
    static int64_t columns_of(const Problem& p, const Partition& partition) {
        return ceil_div(partition.swapped ? p.m : p.n, partition.width);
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
template <class Grid, bool Sliced, bool Batched>
struct TileScheduler {
    static_assert(!(Sliced && Batched));

    Grid tiles;
    int slices, item_count;

    template <class Problem>
    TileScheduler(const Problem& p, const Partition& partition)
        : tiles(p, partition),
          slices(min(partition.max_slices, tiles.k_iters)),
          item_count(tiles.count() * slices * int(p.batch)) {}

    template <class Problem>
    static bool fits_32_bits(const Problem& p, const Partition& partition) {
        return Grid::fits_32_bits(p, partition, partition.max_slices, partition.max_slices);
    }

    int plan_workers(const Partition&, int max_workers) const { return min(item_count, max_workers); }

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
        const unsigned layer = Sliced || Batched ? index / tiles.count() : 0;
        WorkItem item = tiles.whole(index - layer * tiles.count());
        if constexpr (Batched) item.batch = layer;
        if constexpr (Sliced) {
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
template <class Grid, int AlongM, bool Swapped, bool TurnsHalves>
struct GroupedScheduler {
    static_assert(!TurnsHalves || !Swapped);
    static constexpr int slices = 1;

    Grid tiles;
    const int32_t* ends;
    int groups, rows;

    template <class Problem>
    GroupedScheduler(const Problem& p, const Partition& partition)
        : tiles(p, partition), ends(p.ends), groups(int(p.batch)), rows(int(p.m)) {}

    template <class Problem>
    static bool fits_32_bits(const Problem& p, const Partition& partition) {
        Problem at_worst = p;
        at_worst.m += p.batch * AlongM;
        at_worst.batch = 1;
        return p.batch <= 1 << 20 && Grid::fits_32_bits(at_worst, partition, 1, 1);
    }

    int plan_workers(const Partition&, int max_workers) const {
        return min(tiles.count() + (min(groups, rows) - 1) * (Swapped ? tiles.rows : tiles.columns), max_workers);
    }

    struct Iterator {
        const GroupedScheduler& scheduler;
        int index, stride;  // the index counts from the current group's first tile
        Grid tiles;
        int group = -1, first_row = 0, end_row = 0;

        TILETUNE_DEVICE int& along_m() { return Swapped ? tiles.columns : tiles.rows; }

        TILETUNE_DEVICE bool next(WorkItem& item) {
            while (index >= tiles.count() + turned_items()) {
                if (++group >= scheduler.groups) return false;
                index -= tiles.count() + turned_items();
                first_row = end_row;
                // Clamped, so that decreasing or too large ends cannot cause an out-of-bounds access.
                end_row = min(max(scheduler.ends[group], first_row), scheduler.rows);
                constexpr int turned_rows = TurnsHalves ? AlongM / 2 : 0;
                along_m() = unsigned(end_row - first_row - turned_rows + AlongM - 1) / AlongM;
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
            return TurnsHalves && end_row - first_row > tiles.rows * AlongM ? (tiles.columns + 1) / 2 : 0;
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
