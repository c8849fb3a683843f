// Kernels that make test data, judge an output and empty the cache. They know no op.
#pragma once

#include "platform.hpp"

namespace tiletune::harness {

// Copies of one matrix in an allocation. All else in the allocation is poison: every bit set, a NaN.
struct Buffer {
    void* base;
    int64_t dtype;
    int64_t copies, copy_stride;  // like the rest, in elements
    int64_t start, lines, length, pitch;
};

struct Verdict {
    unsigned long long wrong, first_wrong, stray;
};

TILETUNE_DEVICE uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

// Box-Muller. Normal data draws as much power as real data does, which zeros or small integers would not.
TILETUNE_DEVICE float normal(uint64_t seed, uint64_t index) {
    const uint64_t bits = mix(seed + index * 0x9e3779b97f4a7c15);
    const float radius = (float(bits >> 40) + 0.5f) * 0x1p-24f, turn = float(bits & 0xffffff) * 0x1p-24f;
    return sqrtf(-2 * logf(radius)) * cosf(6.2831853f * turn);
}

template <class T>
__global__ void fill_normal(const Buffer buffer, const uint64_t seed) {
    platform::join_stream();
    for_each_item(buffer.copies * buffer.lines * buffer.length, [&](int64_t item) {
        const int64_t line = item / buffer.length;
        const int64_t place =
            line / buffer.lines * buffer.copy_stride + line % buffer.lines * buffer.pitch + item % buffer.length;
        static_cast<T*>(buffer.base)[buffer.start + place] = platform::from_float<T>(normal(seed, item));
    });
}

// Judges the first copy: each element within its tolerance, and the poison around them untouched.
template <class T>
__global__ void judge(const Buffer buffer, const double* expected, const float* tolerance, Verdict* verdict) {
    platform::join_stream();
    Verdict mine = {0, ~0ull, 0};
    for_each_item(buffer.copy_stride, [&](int64_t place) {
        const T value = static_cast<const T*>(buffer.base)[place];
        const int64_t line = (place - buffer.start) / buffer.pitch, offset = place - buffer.start - line * buffer.pitch;
        const unsigned long long index = line * buffer.length + offset;
        if (place < buffer.start || line >= buffer.lines || offset >= buffer.length) {
            mine.stray += value.bits != 0xffff;
        } else if (!(fabs(platform::to_float(value) - expected[index]) <= tolerance[index])) {
            ++mine.wrong;
            mine.first_wrong = lesser(mine.first_wrong, index);
        }
    });
    if (mine.stray) atomicAdd(&verdict->stray, mine.stray);
    if (mine.wrong) {
        atomicAdd(&verdict->wrong, mine.wrong);
        atomicMin(&verdict->first_wrong, mine.first_wrong);
    }
}

// Reads zeros through the cache. Reading leaves no dirty lines for the timed kernel to write back.
__global__ void evict(Raw<16>* zeros, const int64_t count) {
    platform::join_stream();
    uint32_t seen = 0;
    for_each_item(count, [&](int64_t item) {
        const Raw<16> words = zeros[item];
        for (const uint32_t word : words.at) seen |= word;
    });
    if (seen) zeros->at[0] = seen;
}

}  // namespace tiletune::harness
