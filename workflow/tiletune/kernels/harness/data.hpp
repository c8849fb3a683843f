// Kernels that make test data, judge an output and empty the cache. They know no op.
#pragma once

#include "harness/numbers.hpp"

namespace tiletune::harness {

// Copies of one matrix in an allocation. All else in the allocation is poison: every bit set, a NaN.
struct Buffer {
    void* base;
    int64_t dtype;
    int64_t copies, copy_stride;  // like the rest, in elements
    int64_t start, lines, length, pitch;
};

enum class Data : int64_t { normal, uniform, integers, sine, zeros, ones };

// Every `step`th element from `first` on is held against the reference.
struct Scrutiny {
    const Answer* answers;
    int64_t first, step;
};

struct Verdict {
    unsigned long long wrong, first_wrong, stray;
};

TILETUNE_DEVICE uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

TILETUNE_DEVICE float datum(Data data, uint64_t seed, uint64_t index) {
    const uint64_t bits = mix(seed + index * 0x9e3779b97f4a7c15);
    const float share = (float(bits >> 40) + 0.5f) * 0x1p-24f, turn = float(bits & 0xffffff) * 0x1p-24f;
    switch (data) {
        case Data::normal:
            return sqrtf(-2 * logf(share)) * cosf(6.2831853f * turn);
        case Data::uniform:
            return 2 * share - 1;
        case Data::integers:
            return int(7 * turn) - 3;
        case Data::sine:
            return sinf(float(index & 0xffff));
        default:
            return data == Data::ones;
    }
}

template <class T>
__global__ void fill(const Buffer buffer, const Data data, const uint64_t seed) {
    platform::join_stream();
    for_each_item(buffer.copies * buffer.lines * buffer.length, [&](int64_t item) {
        const int64_t line = item / buffer.length;
        const int64_t place =
            line / buffer.lines * buffer.copy_stride + line % buffer.lines * buffer.pitch + item % buffer.length;
        static_cast<T*>(buffer.base)[buffer.start + place] = narrow<T>(datum(data, seed, item));
    });
}

// An exact result beyond the type's range is right as the infinity that it rounds to.
template <class T>
TILETUNE_DEVICE bool is_right(T value, Answer answer) {
    return fabs(double(widen(value)) - answer.expected) <= answer.tolerance ||
           widen(value) == widen(narrow<T>(answer.expected));
}

// Judges the first copy: each element within its tolerance, and the poison around them untouched.
template <class T>
__global__ void judge(const Buffer buffer, const Scrutiny scrutiny, Verdict* verdict) {
    platform::join_stream();
    Verdict mine = {0, ~0ull, 0};
    for_each_item(buffer.copy_stride, [&](int64_t place) {
        const T value = static_cast<const T*>(buffer.base)[place];
        const int64_t line = (place - buffer.start) / buffer.pitch, offset = place - buffer.start - line * buffer.pitch;
        const int64_t index = line * buffer.length + offset;
        if (place < buffer.start || line >= buffer.lines || offset >= buffer.length) {
            mine.stray += bit_cast<Word<sizeof(T)>>(value) != Word<sizeof(T)>(~0u);
        } else if (index >= scrutiny.first && (scrutiny.step == 1 || index % scrutiny.step == 0) &&
                   !is_right(value, scrutiny.answers[index])) {
            ++mine.wrong;
            mine.first_wrong = lesser<unsigned long long>(mine.first_wrong, index);
        }
    });
    if (mine.stray) atomicAdd(&verdict->stray, mine.stray);
    if (mine.wrong) {
        atomicAdd(&verdict->wrong, mine.wrong);
        atomicMin(&verdict->first_wrong, mine.first_wrong);
    }
}

// Each word has an odd weight of its own, so a change to any one changes the sum.
__global__ void add_up(const Raw<16>* memory, const int64_t count, unsigned long long* sum) {
    platform::join_stream();
    unsigned long long mine = 0;
    for_each_item(count, [&](int64_t item) {
        const Raw<16> words = memory[item];
        for (int i = 0; i < 4; ++i) mine += words.at[i] * uint64_t(8 * item + 2 * i + 1);
    });
    if (mine) atomicAdd(sum, mine);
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
