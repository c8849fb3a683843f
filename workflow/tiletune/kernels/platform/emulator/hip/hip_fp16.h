// Half precision in software, since host compilers differ in whether they have it.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

// Kernels use these two only as the lanes of the built-ins' vectors, never for arithmetic.
#define _Float16 uint16_t
#define __bf16 uint16_t

namespace emulator {
inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
}  // namespace emulator

struct __half {
    uint16_t bits;
};

inline __half __ushort_as_half(uint16_t bits) { return {bits}; }
inline uint16_t __half_as_ushort(__half value) { return value.bits; }

inline float __half2float(__half value) {
    const uint32_t magnitude = value.bits & 0x7fff, sign = uint32_t(value.bits & 0x8000) << 16;
    if (magnitude >= 0x7c00) return emulator::float_from_bits(sign | 0x7f800000 | magnitude << 13);
    return emulator::float_from_bits(sign | magnitude << 13) * 0x1p112f;
}

inline __half __float2half(float value) {
    const int sign = signbit(value) ? 0x8000 : 0;
    const float magnitude = fabsf(value);
    if (isnan(value)) return {0x7fff};
    if (magnitude >= 65520.f) return {uint16_t(sign | 0x7c00)};
    const int exponent = magnitude < 0x1p-14f ? -14 : ilogbf(magnitude);
    const int significand = int(nearbyintf(ldexpf(magnitude, 10 - exponent)));
    return {uint16_t(sign | (((exponent + 14) << 10) + significand))};
}
