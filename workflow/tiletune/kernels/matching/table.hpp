// A table as generated code states it. The Python package's `matching` defines the look-ups, and these must agree.
#pragma once

#include <stdint.h>

namespace tiletune::matching {

enum class Distance {
    TileFit,
    Equality,
    Range,
    Euclidean,
    Manhattan,
    Ratio,
    JSD,
    Random,
    GridBased,
    GridBased_kdtree,
    GridBased2024,
    GridBased2024_kdtree,
};

constexpr const char* distance_names[] = {
    "TileFit", "Equality", "Range",     "Euclidean",        "Manhattan",     "Ratio",
    "JSD",     "Random",   "GridBased", "GridBased_kdtree", "GridBased2024", "GridBased2024_kdtree",
};

constexpr int no_match = -1;

using Key = const int64_t*;

struct Table;

struct Entry {
    int value;
    double speed;
    const Table* nested;
};

// Rows are sorted by key, and then the fastest comes first.
struct Table {
    Distance distance;
    bool replaceable;   // whether another distance may be chosen at run time
    bool holds_ranges;  // whether a key has a lowest and a highest number for each property
    int length;
    const int* properties;  // where a query has each of a key's numbers
    int size;
    const int64_t* keys;
    const Entry* entries;

    Key key(int row) const { return keys + int64_t(row) * length * (holds_ranges ? 2 : 1); }

    // The first row from `first` up to `last` whose key is not `before`.
    template <class Before>
    int bisect(int first, int last, Before before) const {
        while (first < last) {
            const int middle = (first + last) / 2;
            before(key(middle)) ? first = middle + 1 : last = middle;
        }
        return first;
    }
};

}  // namespace tiletune::matching
