#pragma once

#include <stdint.h>

namespace tiletune::dispatch {

// What tells the rows of one table apart.
struct Key {
    int64_t sizes[4];  // m, n, k and batch
    int alignment;
    bool beta_zero;
};

}  // namespace tiletune::dispatch
