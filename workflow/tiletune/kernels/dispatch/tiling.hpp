#pragma once

#include <math.h>

#include "dispatch/key.hpp"

namespace tiletune::dispatch {

// Integer division that rounds up. It multiplies by the reciprocal, which is several times faster than dividing, and is
// exact below 2^40.
struct Divisor {
    constexpr Divisor(int64_t value = 1) : value(double(value)), reciprocal(1.0 / double(value)) {}

    double ceil_quotient(double whole) const {
        constexpr double drops_fractions = 0x1.8p52;
        return (whole - 0.5) * reciprocal + 0.5 + drops_fractions - drops_fractions;
    }

    double value, reciprocal;
};

struct Sizes {
    explicit Sizes(const Key& key) : m(key[Key::m]), n(key[Key::n]), k(key[Key::k]), batch(key[Key::batch]) {}

    double m, n, k, batch;
};

// How a kernel divides a problem into work items, and what they cost. The Python class `Tiling` explains the fields.
struct Tiling {
    Divisor m, n, k, slices, slots;
    double k_iter_us, item_us, output_us, fixed_us;
    double fix_up_us, a_us, b_us, d_us, reread_share, staggered_share;
    bool is_fitted;

    double cost(const Sizes& sizes) const { return is_fitted ? fitted_cost(sizes) : unfitted_cost(sizes); }

    double fitted_cost(const Sizes& sizes) const {
        const double k_iters = k.ceil_quotient(sizes.k), used = k_iters < slices.value ? k_iters : slices.value;
        const double rows = m.ceil_quotient(sizes.m), columns = n.ceil_quotient(sizes.n);
        const double tiles = rows * columns * sizes.batch;
        const bool is_stream_k = fix_up_us > 0;
        const double waves = slots.ceil_quotient(is_stream_k ? tiles : tiles * used);
        double all_k_iters = waves * slices.ceil_quotient(k_iters), fix_ups = 0, staggered = 0;
        if (is_stream_k) {
            const double last_tiles = tiles - (waves - 1) * slots.value;
            const double sharers = last_tiles * used < slots.value ? last_tiles * used : slots.value;
            all_k_iters = (waves - 1) * k_iters + ceil(last_tiles * k_iters / sharers);
            if (sharers > last_tiles) fix_ups = ceil(sharers / last_tiles);
            if (fix_ups * last_tiles > sharers) staggered = last_tiles / tiles;
        }
        const double compute = all_k_iters * k_iter_us;
        const double memory =
            (sizes.m * sizes.k * a_us + sizes.n * sizes.k * b_us + sizes.m * sizes.n * d_us) * sizes.batch;
        const double main_loop =
            sqrt(sqrt(compute * compute * (compute * compute) + memory * memory * (memory * memory)));
        const double workspace = output_us * (sizes.m * sizes.n * sizes.batch) * used;
        const double rereads_us =
            sizes.k * (sizes.m * (columns - 1) * a_us + sizes.n * (rows - 1) * b_us) * sizes.batch;
        const double rereads = rereads_us * (reread_share + staggered * staggered_share);
        return main_loop + waves * item_us + fix_ups * fix_up_us + workspace + fixed_us + rereads;
    }

    double unfitted_cost(const Sizes& sizes) const {
        const double k_iters = k.ceil_quotient(sizes.k), used = k_iters < slices.value ? k_iters : slices.value;
        const double items = m.ceil_quotient(sizes.m) * n.ceil_quotient(sizes.n) * sizes.batch * used;
        const double waves = slots.ceil_quotient(items) * (slices.ceil_quotient(k_iters) * k_iter_us + item_us);
        return fixed_us + waves + output_us * (sizes.m * sizes.n * sizes.batch) * used;
    }
};

}  // namespace tiletune::dispatch
