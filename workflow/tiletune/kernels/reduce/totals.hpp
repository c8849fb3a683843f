// All that one pass over some elements learns. Memory bounds the pass, so it is not worth leaving any out.
#pragma once

#include <math.h>

#include "platform.hpp"
#include "reduce/problem.hpp"

namespace tiletune::reduce {

struct alignas(16) Totals {
    float sum, squares, least, most;

    static TILETUNE_DEVICE Totals none() { return {0, 0, INFINITY, -INFINITY}; }
    static TILETUNE_DEVICE Totals of(float value) { return {value, value * value, value, value}; }

    TILETUNE_DEVICE void add(const Totals& other) {
        sum += other.sum;
        squares += other.squares;
        least = fminf(least, other.least);
        most = fmaxf(most, other.most);
    }

    // Every lane of each run of `Lanes` ends with the totals of that run.
    template <int Lanes>
    TILETUNE_DEVICE void add_across() {
#pragma unroll
        for (int mask = 1; mask < Lanes; mask *= 2)
            add({__shfl_xor(sum, mask), __shfl_xor(squares, mask), __shfl_xor(least, mask), __shfl_xor(most, mask)});
    }

    // fminf and fmaxf pass over a NaN, which the squares keep.
    template <class Problem>
    TILETUNE_DEVICE void store(const Problem& p, int64_t row) const {
        const bool has_nan = squares != squares;
        const float values[] = {sum, sum / p.n, squares / p.n, has_nan ? squares : least, has_nan ? squares : most};
#pragma unroll
        for (int result = 0; result < results; ++result)
            if (p.outputs[result]) p.outputs[result][row] = values[result];
    }
};

}  // namespace tiletune::reduce
