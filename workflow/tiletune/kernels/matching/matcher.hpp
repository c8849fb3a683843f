// A table with the indices that its distance needs. Only the constructor allocates, and a match changes nothing.
#pragma once

#include <alloca.h>

#include <optional>

#include "matching/grid.hpp"
#include "matching/scan.hpp"

namespace tiletune::matching {

struct Options {
    std::optional<Distance> distance;  // stands in for that of every replaceable table
    uint64_t seed = 0;
};

// Sizes count by their ratios. Coordinates are whole numbers, so sums are exact and ties are true ties.
struct Logarithms {
    static float of(int64_t number) { return int32_t(log2(double(number)) * 65536 + 0.5); }

    template <class Gap>
    static Gap term(Gap gap) {
        return gap > -gap ? gap : -gap;
    }
};

class Matcher {
public:
    Matcher(const Table& table, const Options& options)
        : table_(table),
          distance_(table.replaceable ? options.distance.value_or(table.distance) : table.distance),
          seed_(options.seed),
          grid_(table, distance_ == Distance::GridBased_kdtree || distance_ == Distance::GridBased2024_kdtree) {
        if (distance_ == Distance::TileFit) {
            std::vector<float> points(table.size * table.length);
            std::transform(table.keys, table.keys + points.size(), points.begin(), Logarithms::of);
            logarithms_ = {table.length, points};
        }
        for (const Entry* entry = table.entries; entry < table.entries + table.size; ++entry) {
            outcomes_.push_back(entry->nested ? ~int(nested_.size()) : entry->value);
            if (entry->nested) nested_.emplace_back(*entry->nested, options);
        }
    }

    // The value of the innermost row that serves the query, among those whose value `accepts` takes.
    template <class Accepts>
    int match(const int64_t* query, const Accepts& accepts) const {
        auto* key = static_cast<int64_t*>(alloca(table_.length * sizeof(int64_t)));
        for (int axis = 0; axis < table_.length; ++axis) key[axis] = query[table_.properties[axis]];
        // Every rule ends on the last row that applied.
        int value = no_match;
        const auto applies = [&](int row) {
            const int outcome = outcomes_[row];
            const int found = outcome < 0        ? nested_[~outcome].match(query, accepts)
                              : accepts(outcome) ? outcome
                                                 : no_match;
            if (found != no_match) value = found;
            return found != no_match;
        };
        return table_.size > 0 && find(key, applies) != no_match ? value : no_match;
    }

private:
    template <class Applies>
    int find(int64_t* key, Applies& applies) const {
        switch (distance_) {
            case Distance::TileFit:
                return nearest_by_logarithms(key, applies);
            case Distance::Euclidean:
                return scan(table_, key, applies, euclidean);
            case Distance::Manhattan:
                return scan(table_, key, applies, manhattan);
            case Distance::Ratio:
                return scan(table_, key, applies, ratio);
            case Distance::JSD:
                return scan(table_, key, applies, jsd);
            case Distance::Random:
                return scan(table_, key, applies, Random{seed_});
            case Distance::GridBased:
                return grid_.current(key, applies);
            case Distance::GridBased_kdtree:
                return grid_.current_tree(key, applies);
            case Distance::GridBased2024:
                return grid_.of_2024(key, applies);
            case Distance::GridBased2024_kdtree:
                return grid_.tree_of_2024(key, applies);
            case Distance::Equality:
            case Distance::Range:
                break;
        }
        const int row = table_.holds_ranges ? containing_row(table_, key) : equal_row(table_, key);
        return row != no_match && applies(row) ? row : no_match;
    }

    // The nearest row nearly always applies, and asking costs more than searching.
    template <class Applies>
    int nearest_by_logarithms(Key key, Applies& applies) const {
        auto* point = static_cast<float*>(alloca(table_.length * sizeof(float)));
        std::transform(key, key + table_.length, point, Logarithms::of);
        const int nearest = logarithms_.nearest(point, [](int) { return true; });
        if (applies(nearest)) return nearest;
        return logarithms_.nearest(point, [&](int row) { return row != nearest && applies(row); });
    }

    const Table& table_;
    Distance distance_;
    uint64_t seed_;
    Grid grid_;
    KdTree<Logarithms> logarithms_;
    std::vector<Matcher> nested_;
    std::vector<int> outcomes_;  // each row's value, or the complement of its place in nested_
};

}  // namespace tiletune::matching
