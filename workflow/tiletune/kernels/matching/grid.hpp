// Tensile's GridBased rules. A key of four numbers is m, n, batch and k. Of any other key, the last number is k.
#pragma once

#include <math.h>
#include <stdlib.h>

#include "matching/kd_tree.hpp"

namespace tiletune::matching {

class Grid {
public:
    Grid(const Table& table, bool with_tree) : table_(table) {
        std::vector<float> pairs;
        for (int row = 0; with_tree && table.length > 2 && row < table.size; ++row) {
            const Key key = table.key(row);
            const bool seen = !pairs.empty() && std::equal(key, key + 2, table.key(first_rows_.back()));
            if (batch(key) != 1 || seen) continue;
            first_rows_.push_back(row);
            for (const int axis : {0, 1})
                pairs.push_back(key[axis]), highest_[axis] = std::max(highest_[axis], key[axis]);
        }
        pairs_ = {2, pairs};
    }

    // Each of these may fold the query's batch, in place.
    template <class Applies>
    int current(int64_t* query, Applies& applies) const {
        const auto choose = [&](Rows rows) {
            int best = no_match;
            for (int row = rows.first; row < rows.last; ++row)
                if ((best == no_match || k_gap(row, query) <= k_gap(best, query)) && applies(row)) best = row;
            return best;
        };
        int start = 0;
        if (batch(query) != 1) {
            const Cell first = cell(0, query, table_.length - 1);
            const int row = choose(first.rows);
            // Else the table has no batches here, and the folded query starts afresh.
            if (batch(table_.key(std::max(row, 0))) != 1) {
                if (row != no_match) return row;
                start = first.following;
            }
        }
        return walk(start, fold(query), table_.length - 1, choose, applies);
    }

    template <class Applies>
    int of_2024(int64_t* query, Applies& applies) const {
        const auto choose = [&](Rows rows) {
            int best = no_match;
            double least = INFINITY;
            for (int row = rows.first; row < rows.last; ++row) {
                const double batches = batch(table_.key(row));
                const double distance =
                    k_gap(row, query) / (k(table_.key(row)) + 8.0 * k(query)) + fabs(batches - 1) / (batches + 8);
                if (distance < least && applies(row)) best = row, least = distance;
            }
            return best;
        };
        return walk(0, fold(query), std::min(2, table_.length - 1), choose, applies);
    }

    template <class Applies>
    int current_tree(int64_t* query, Applies& applies) const {
        const int row = batch(query) == 1 ? by_pairs(query, true) : no_match;
        return row != no_match && applies(row) ? row : current(query, applies);
    }

    template <class Applies>
    int tree_of_2024(int64_t* query, Applies& applies) const {
        if (table_.length <= 2) return of_2024(query, applies);
        const int row = by_pairs(fold(query), false);
        return row != no_match && applies(row) ? row : no_match;
    }

private:
    struct Rows {
        int first, last;
    };

    struct Cell {
        Rows rows;
        int following;  // where the next pair of m and n starts
    };

    struct Squares {
        template <class Gap>
        static Gap term(Gap gap) {
            return gap * gap;
        }
    };

    int64_t batch(Key key) const { return table_.length == 4 ? key[2] : 1; }
    int64_t k(Key key) const { return key[table_.length - 1]; }
    int64_t k_gap(int row, Key query) const { return llabs(k(table_.key(row)) - k(query)); }

    Key fold(int64_t* query) const {
        if (table_.length == 4) query[query[0] > query[1] ? 0 : 1] *= query[2], query[2] = 1;
        return query;
    }

    // Each axis keeps the rows with the smallest value that is at least the query's, or else with the largest.
    Cell cell(int start, Key query, int axes) const {
        Cell found = {{start, table_.size}, table_.size};
        auto& rows = found.rows;
        for (int axis = 0; axis < axes; ++axis) {
            const int64_t wanted = std::min(query[axis], table_.key(rows.last - 1)[axis]);
            rows.first = table_.bisect(rows.first, rows.last, [&](Key key) { return key[axis] < wanted; });
            const int64_t value = table_.key(rows.first)[axis];
            rows.last = table_.bisect(rows.first, rows.last, [&](Key key) { return key[axis] <= value; });
            if (axis < 2) found.following = rows.last;
        }
        return found;
    }

    // Moves on to larger cells while none serves, and at last takes any earlier row.
    template <class Choose, class Applies>
    int walk(int start, Key query, int axes, Choose choose, Applies& applies) const {
        Cell visited = {{start, start}, start};
        while (visited.following < table_.size) {
            visited = cell(visited.following, query, axes);
            if (const int row = choose(visited.rows); row != no_match) return row;
        }
        for (int row = visited.rows.first - 1; row >= 0; --row)
            if (applies(row)) return row;
        return no_match;
    }

    // Only rows without a batch take part.
    int by_pairs(Key query, bool retry) const {
        if (first_rows_.empty()) return no_match;
        const auto reaches = [&](int pair, int axis) { return table_.key(first_rows_[pair])[axis] >= query[axis]; };
        const auto covers = [&](int pair, int axis) { return reaches(pair, axis) || query[axis] > highest_[axis]; };
        const float point[] = {float(query[0]), float(query[1])};
        int pair = pairs_.nearest(point, [&](int pair) { return covers(pair, 0) && covers(pair, 1); });
        if (retry && pair == no_match) pair = pairs_.nearest(point, [&](int pair) { return reaches(pair, 0); });
        if (pair == no_match) return no_match;

        int best = first_rows_[pair];
        const Key first = table_.key(best);
        for (int row = best; row < table_.size && std::equal(first, first + 2, table_.key(row)); ++row)
            if (batch(table_.key(row)) == 1 && k_gap(row, query) < k_gap(best, query)) best = row;
        return best;
    }

    const Table& table_;
    KdTree<Squares> pairs_;
    int64_t highest_[2] = {};
    std::vector<int> first_rows_;  // of each pair
};

}  // namespace tiletune::matching
