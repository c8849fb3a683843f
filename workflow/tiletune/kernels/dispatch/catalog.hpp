// A library's kernels and rows, as the generated catalog.hip states them.
#pragma once

#include "dispatch/tiling.hpp"
#include "matching/table.hpp"
#include "tiletune_launcher.h"

namespace tiletune::dispatch {

template <class Item>
struct Span {
    const Item* items;
    int size;

    const Item& operator[](int place) const { return items[place]; }
    const Item* begin() const { return items; }
    const Item* end() const { return items + size; }
};

struct Kernel {
    const tiletune_launcher* launcher;
    int64_t solution_index;  // what an override file calls it
    int variant;
    Tiling tiling;
};

constexpr int most_rivals = 12;

// One op, type and layout.
struct Variant {
    const char *op, *dtype, *layout;
    bool (*read_key)(const tiletune_args&, Key&);  // false if the arguments are not of this variant
    int general;
    const matching::Table* table;  // its values are rows
    Span<Key> keys;                // of each row
    const uint16_t* kernels;       // likewise
    Span<uint16_t> rivals;         // the kernels that TileFit weighs against the nearest row's
};

struct Catalog {
    const char* build;
    matching::Distance distance;
    Span<Kernel> kernels;
    Span<Variant> variants;
};

const Catalog& catalog();

}  // namespace tiletune::dispatch
