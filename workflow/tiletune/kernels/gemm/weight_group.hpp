// What turns the codes of 4-bit weights into values, for a group of one column's weights that share a scale.
#pragma once

#include "gemm/problem.hpp"
#include "gemm/weight_pairs.hpp"

namespace tiletune::gemm {

template <class Problem>
struct WeightGroup {
    using T = typename Problem::In;
    using Scales = typename Problem::Scales;
    static constexpr bool is_int4 = std::is_same_v<typename Problem::Weight, packed_int4>;

    typename Scales::Scale scale;
    int stored_zero_point;
    bool has_zero_point;

    static TILETUNE_DEVICE WeightGroup load(const Scales& scales, int batch, uint64_t k, int64_t column) {
        const int64_t group = Scales::depth ? k / max(1, Scales::depth) : 0;
        return {*scales.scales.at(batch, group, column), is_int4 ? *scales.zero_points.at(batch, group, column) : 0,
                scales.has_zero_points};
    }

    // The weights from `first` on, among the eight of `codes`, rounded to the activations' type.
    template <int Count>
    TILETUNE_DEVICE Pack<T, Count> weights(uint32_t codes, int first) const {
        if constexpr (converts_pairs<T, typename Problem::Weight> && Count % 2 == 0) {
            const PairConverter<T, typename Problem::Weight> converter(scale, zero_point());
            Pack<uint32_t, Count / 2> pairs;
#pragma unroll
            for (int i = 0; i < Count / 2; ++i) pairs.at[i] = converter.pair(codes, first / 2 + i);
            return bit_cast<Pack<T, Count>>(pairs);
        } else {
            Pack<T, Count> values;
#pragma unroll
            for (int i = 0; i < Count; ++i)
                values.at[i] = platform::from_float<T>(value_of(codes >> 4 * (first + i) & 15));
            return values;
        }
    }

private:
    TILETUNE_DEVICE int zero_point() const { return has_zero_point ? stored_zero_point : 8; }

    TILETUNE_DEVICE float value_of(uint32_t code) const {
        if constexpr (is_int4) {
            return float(int(code) - zero_point()) * platform::to_float(scale);
        } else {
            // E2M1's bits at the low end of fp16's exponent give its value times 2^-14, also for its one subnormal.
            const fp16 tiny = {uint16_t((code & 8) << 12 | (code & 7) << 9)};
            return platform::to_float(tiny) * 0x1p14f * power_of_two(uint8_t(scale));
        }
    }

    // An E8M0 scale is an fp32's exponent, but 0 stands for 2^-127 and 255 for NaN.
    static TILETUNE_DEVICE float power_of_two(uint32_t exponent) {
        return bit_cast<float>(exponent << 23 | (exponent == 0 || exponent == 255 ? 1 << 22 : 0));
    }
};

}  // namespace tiletune::gemm
