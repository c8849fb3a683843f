#pragma once

#include "dispatch/key.hpp"

namespace tiletune::dispatch {

// Divides whole numbers and rounds up, by multiplying, which is several times faster. Exact below 2^40.
struct Divisor {
    constexpr Divisor(int64_t value) : value(double(value)), reciprocal(1.0 / double(value)) {}

    double parts_of(double whole) const {
        constexpr double drops_fractions = 0x1.8p52;
        return (whole - 0.5) * reciprocal + 0.5 + drops_fractions - drops_fractions;
    }

    double value, reciprocal;
};

struct Sizes {
    explicit Sizes(const Key& key) : m(key[Key::m]), n(key[Key::n]), k(key[Key::k]), batch(key[Key::batch]) {}

    double m, n, k, batch;
};

// How a kernel cuts a problem up, and what the pieces cost. ops/tiling.py explains the fields.
struct Tiling {
    Divisor m, n, k, slices, slots;
    double step_us, piece_us, output_us, fixed_us;

    double cost(const Sizes& sizes) const {
        const double steps = k.parts_of(sizes.k), used = steps < slices.value ? steps : slices.value;
        const double pieces = m.parts_of(sizes.m) * n.parts_of(sizes.n) * sizes.batch * used;
        const double waves = slots.parts_of(pieces) * (slices.parts_of(steps) * step_us + piece_us);
        return fixed_us + waves + output_us * (sizes.m * sizes.n * sizes.batch) * used;
    }
};

}  // namespace tiletune::dispatch
