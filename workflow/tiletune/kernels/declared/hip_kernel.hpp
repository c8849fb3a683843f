// One `__global__` function of a user's op. It chooses its own types for pointers, scalars and sizes.
#pragma once

#include <math.h>

#include "declared/launcher.hpp"
#include "kernel_language.hpp"
#include "platform.hpp"

namespace tiletune::declared {

// With this, the generated code tells a launch that does not fit its kernel in op.yaml's terms.
template <class... Each>
struct ParameterList {
    static constexpr int count = sizeof...(Each);

    static constexpr bool takes(int place, bool pointer) {
        const bool is_pointer[] = {std::is_pointer_v<Each>..., false};
        const bool is_number[] = {(std::is_arithmetic_v<Each> && !std::is_same_v<Each, bool>)..., false};
        return place >= count || !(pointer ? is_number[place] : is_pointer[place]);
    }
};

template <class... Each>
ParameterList<Each...> parameters_of(void (*)(Each...));

// `Holder::function` is the function. g++ 12 would not instantiate a template that is only a template argument.
template <class Holder>
struct HipKernel {
    template <class... Given>
    static bool accepts(int64_t longest_span, Given... given) {
        return accepts(Holder::function, longest_span, given...);
    }

    static bool prepare(const Geometry& geometry) {
        return platform::allow_shared_memory<Holder::function>(int(geometry.shared_bytes));
    }

    template <class... Given>
    static bool launch(const Geometry& geometry, hipStream_t stream, Given... given) {
        return launch(Holder::function, geometry.shape(), stream, given...);
    }

private:
    template <class Parameter>
    static constexpr bool is_narrow =
        std::is_integral_v<Parameter> && sizeof(Parameter) < 8 && !std::is_same_v<Parameter, bool>;

    template <class Parameter, class Given>
    static bool fits(Given given) {
        if constexpr (is_narrow<Parameter> && std::is_integral_v<Given>) return Given(Parameter(given)) == given;
        return true;
    }

    // A kernel that takes 32-bit integers is assumed to use 32-bit element indices too.
    template <class... Parameters, class... Given>
    static bool accepts(void (*)(Parameters...), int64_t longest_span, Given... given) {
        static_assert(sizeof...(Parameters) == sizeof...(Given),
                      "the kernel must take its launch's arguments, by default the op's arguments and then its sizes");
        return (fits<Parameters>(given) && ...) && (longest_span <= INT32_MAX || !(is_narrow<Parameters> || ...));
    }

    template <class... Parameters, class... Given>
    static bool launch(void (*function)(Parameters...), const LaunchShape& shape, hipStream_t stream, Given... given) {
        return platform::launch<Parameters...>(function, shape, stream, static_cast<Parameters>(given)...);
    }
};

}  // namespace tiletune::declared
