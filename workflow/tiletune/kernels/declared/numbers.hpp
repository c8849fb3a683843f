// The element types of a user's kernel, which compute as floats on every platform.
#pragma once

#include "platform.hpp"

namespace tiletune {

template <class Stored>
struct NarrowFloat {
    Stored stored;

    NarrowFloat() = default;
    TILETUNE_DEVICE NarrowFloat(float value) : stored(platform::from_float<Stored>(value)) {}
    TILETUNE_DEVICE operator float() const { return platform::to_float(stored); }

    TILETUNE_DEVICE NarrowFloat& operator+=(float other) { return *this = *this + other; }
    TILETUNE_DEVICE NarrowFloat& operator-=(float other) { return *this = *this - other; }
    TILETUNE_DEVICE NarrowFloat& operator*=(float other) { return *this = *this * other; }
    TILETUNE_DEVICE NarrowFloat& operator/=(float other) { return *this = *this / other; }
};

template <class Stored>
using Number = std::conditional_t<std::is_same_v<Stored, fp32>, float, NarrowFloat<Stored>>;

}  // namespace tiletune
