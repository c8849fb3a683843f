// Converts both 4-bit weights of a byte at once, with arithmetic on pairs of 16-bit floats. Only the last step rounds.
#pragma once

#include "platform.hpp"

namespace tiletune::gemm {

// fp16 cannot hold every MX scale.
template <class T, class Weight>
constexpr bool converts_pairs = platform::has_pair_arithmetic && (std::is_same_v<Weight, packed_int4> || is_bf16<T>);

// Each half of a word gets a copy of the byte. The lower half keeps the low code q, and the upper half the high one,
// among the bits of a float that is linear in q:
//          lower       upper
//   fp16   1024 + q    64 + q
//   bf16   128 + q     q 2^-129, since the code reaches into the exponent
// bf16 has no factor above 2^127, so its upper half becomes a quarter of q. Its offset and its scale allow for that,
// which needs a scale below 2^126.
template <class T>
class Int4Pairs {
public:
    Int4Pairs() = default;
    TILETUNE_DEVICE Int4Pairs(T scale, int zero_point)
        : scales_(Pairs::multiply(Pairs::twice(scale), one_and<-shortfall>)),
          offsets_(Pairs::fma(Pairs::of(zero_point, zero_point), one_and<shortfall> | signs, bases | signs)) {}

    template <bool /*SmallScale*/ = false>
    TILETUNE_DEVICE uint32_t pair(uint32_t codes, int byte) const {
        const uint32_t linear = Pairs::and_or(Pairs::repeat_byte(codes, byte), 0x00f0000f, bases);
        return Pairs::multiply(Pairs::fma(linear, one_and<upper_factor>, offsets_), scales_);
    }

private:
    using Pairs = platform::Pairs<T>;
    static constexpr uint32_t bases = is_fp16<T> ? 0x54006400 : 0x00004300, signs = 0x80008000;
    static constexpr int upper_factor = is_fp16<T> ? 0 : 127, shortfall = is_fp16<T> ? 0 : -2;  // as powers of two

    // The pair of 1 and 2^Power.
    template <int Power>
    static constexpr uint32_t one_and = is_fp16<T> ? (15 + Power) << 26 | 15 << 10 : (127 + Power) << 23 | 127 << 7;

    uint32_t scales_, offsets_;
};

// E2M1's bits at the low end of bf16's exponent give its value times 2^-126.
template <class T>
class Fp4Pairs {
public:
    Fp4Pairs() = default;
    TILETUNE_DEVICE Fp4Pairs(int8_t scale, int /*zero_point*/) : exponent_(uint8_t(scale)) {}

    // A `SmallScale` is below 2, so its product with 2^126 is finite. An E8M0 scale is a bf16's exponent, but 0 stands
    // for 2^-127, and 255 for NaN, which is infinity times zero.
    template <bool SmallScale = false>
    TILETUNE_DEVICE uint32_t pair(uint32_t codes, int byte) const {
        if constexpr (SmallScale) return Pairs::multiply(tiny(codes, byte), with_exponent(exponent_ + 126));
        const uint32_t scales = max(with_exponent(exponent_), 0x00400040u);
        const uint32_t values = Pairs::multiply(tiny(codes, byte), with_exponent(127 + 126));
        return Pairs::multiply(values, Pairs::fma(scales, 0, scales));
    }

private:
    using Pairs = platform::Pairs<T>;

    static TILETUNE_DEVICE uint32_t with_exponent(uint32_t biased) { return biased * 0x00800080; }

    // One product moves the low code's magnitude to bit 6 and its sign to 15, and the high code's to 22 and 31. The
    // other copies that it makes, and their carries, stay clear of those bits.
    static TILETUNE_DEVICE uint32_t tiny(uint32_t codes, int byte) {
        const uint32_t fields = Pairs::repeat_byte(codes, byte) & 0x0070800f;
        return fields * (1 << 2 | 1 << 6 | 1 << 12 | 1 << 16) & 0x81c081c0;
    }

    uint32_t exponent_;
};

template <class T, class Weight>
using PairConverter = std::conditional_t<std::is_same_v<Weight, packed_int4>, Int4Pairs<T>, Fp4Pairs<T>>;

}  // namespace tiletune::gemm
