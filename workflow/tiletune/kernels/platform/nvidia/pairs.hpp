// Arithmetic on the two 16-bit floats in a word, and the bit operations that build such a word.
#pragma once

#include "common/types.hpp"

namespace tiletune::platform {

constexpr bool has_pair_arithmetic = true;

template <class T>
struct Pairs {
    static TILETUNE_DEVICE uint32_t of(float low, float high) {
        uint32_t pair;
        if constexpr (is_fp16<T>)
            asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
        else
            asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
        return pair;
    }

    static TILETUNE_DEVICE uint32_t twice(T value) {
        uint32_t pair;
        asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(value.bits));
        return pair;
    }

    static TILETUNE_DEVICE uint32_t fma(uint32_t a, uint32_t b, uint32_t c) {
        if constexpr (is_fp16<T>)
            asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
        else
            asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
        return a;
    }

    static TILETUNE_DEVICE uint32_t multiply(uint32_t a, uint32_t b) { return fma(a, b, /*minus zeros*/ 0x80008000); }

    // A word with four copies of one byte of `word`.
    static TILETUNE_DEVICE uint32_t repeat_byte(uint32_t word, int byte) {
        asm("prmt.b32 %0, %0, 0, %1;" : "+r"(word) : "r"(0x1111 * byte));
        return word;
    }

    // The compiler would take two instructions if both `mask` and `bits` are constants.
    static TILETUNE_DEVICE uint32_t and_or(uint32_t word, uint32_t mask, uint32_t bits) {
        asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "r"(mask), "r"(bits));
        return word;
    }
};

}  // namespace tiletune::platform
