// Chooses a kernel for a call. library/selection.py chooses alike.
#pragma once

#include <string.h>

#include "dispatch/exact.hpp"
#include "matching/matcher.hpp"

namespace tiletune::dispatch {

// A call, as one of the catalog's variants reads it.
struct Reading {
    int variant;
    Key key;
};

class Dispatcher {
public:
    Dispatcher(const Catalog& catalog, const matching::Options& options)
        : catalog_(catalog),
          weighs_rivals_(options.distance.value_or(catalog.distance) == matching::Distance::TileFit),
          exact_(catalog.kernels, count_rows(catalog)) {
        for (const Variant& variant : catalog.variants) {
            matchers_.emplace_back(*variant.table, options);
            for (int row = 0; row < variant.keys.size; ++row)
                exact_.set(variant.keys[row], catalog.kernels[variant.kernels[row]]);
        }
    }

    // `witness` is told the reading, the kind of match and the launcher. Either pointer may be null.
    template <class Witness>
    const tiletune_launcher* choose(const char* op, const tiletune_args& args, const ExactIndex* overrides,
                                    Witness witness) const {
        Reading readings[most_readings];
        const Span<Reading> calls = {readings, read(op, args, readings)};
        const auto chosen = [&](const Reading* call, const char* match, const Kernel* kernel) {
            const tiletune_launcher* launcher = kernel ? kernel->launcher : nullptr;
            witness(call, match, launcher);
            return launcher;
        };
        for (const ExactIndex* index : {overrides, &exact_})
            for (const Reading& call : calls)
                if (const Kernel* kernel = index ? index->find(call.variant, call.key) : nullptr)
                    if (supports(*kernel, args))
                        return chosen(&call, index == overrides ? "override" : "exact", kernel);
        for (const Reading& call : calls)
            if (const Kernel* kernel = nearest(call, args)) return chosen(&call, "nearest", kernel);
        for (const Reading& call : calls)
            if (const Kernel& kernel = catalog_.kernels[catalog_.variants[call.variant].general];
                supports(kernel, args))
                return chosen(&call, "general", &kernel);
        return chosen(calls.size ? readings : nullptr, "none", nullptr);
    }

private:
    // A single row or column is in both orders at once, so such a call can be read as up to four layouts.
    static constexpr int most_readings = 4;

    static size_t count_rows(const Catalog& catalog) {
        size_t rows = 0;
        for (const Variant& variant : catalog.variants) rows += variant.keys.size;
        return rows;
    }

    static bool supports(const Kernel& kernel, const tiletune_args& args) { return kernel.launcher->supports(&args); }

    // The best aligned reading comes first.
    int read(const char* op, const tiletune_args& args, Reading* readings) const {
        int count = 0;
        for (int place = 0; place < catalog_.variants.size && count < most_readings; ++place) {
            const Variant& variant = catalog_.variants[place];
            const Key& key = readings[count].key;
            if (!variant.read_key(args, readings[count].key) || strcmp(variant.op, op) != 0) continue;
            readings[count].variant = place;
            if (key[Key::m] > 1 && key[Key::n] > 1 && key[Key::k] > 1) return 1;
            if (key[Key::alignment] > readings[0].key[Key::alignment])
                std::rotate(readings, readings + count, readings + count + 1);
            ++count;
        }
        return count;
    }

    const Kernel* nearest(const Reading& call, const tiletune_args& args) const {
        const Variant& variant = catalog_.variants[call.variant];
        const int row = matchers_[call.variant].match(call.key.numbers, [&](int row) {
            __builtin_prefetch(&variant.keys[row]);  // for best_fit
            return supports(catalog_.kernels[variant.kernels[row]], args);
        });
        if (row == matching::no_match) return nullptr;
        return weighs_rivals_ ? best_fit(variant, row, Sizes(call.key), args) : &catalog_.kernels[variant.kernels[row]];
    }

    // The row's kernel won that row. If the cost says otherwise there, it flatters a rival by as much.
    const Kernel* best_fit(const Variant& variant, int row, const Sizes& asked, const tiletune_args& args) const {
        const Kernel &own = catalog_.kernels[variant.kernels[row]], *best = &own;
        double least = own.tiling.cost(asked), costs[most_rivals];
        for (int place = 0; place < variant.rivals.size; ++place)  // apart, so that no branch holds these sums up
            costs[place] = catalog_.kernels[variant.rivals[place]].tiling.cost(asked);
        for (int place = 0; place < variant.rivals.size; ++place) {
            if (costs[place] >= least) continue;
            const Kernel& rival = catalog_.kernels[variant.rivals[place]];
            const Sizes tuned(variant.keys[row]);
            const double cost = costs[place] * std::max(1.0, own.tiling.cost(tuned) / rival.tiling.cost(tuned));
            if (cost < least && supports(rival, args)) {
                best = &rival;
                least = cost;
            }
        }
        return best;
    }

    const Catalog& catalog_;
    bool weighs_rivals_;
    ExactIndex exact_;
    std::vector<matching::Matcher> matchers_;
};

}  // namespace tiletune::dispatch
