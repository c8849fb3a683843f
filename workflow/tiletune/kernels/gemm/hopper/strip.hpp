// The layout of wgmma's accumulators. A warp holds a strip of 16 rows and `Width` columns. A lane's accumulator
// 4j + 2h + e is in row lane / 4 + 8h and column 8j + 2 (lane % 4) + e.
#pragma once

#include "platform.hpp"

namespace tiletune::gemm::hopper {

constexpr int strip_pitch = 64;  // rows from one of a warp's strips to its next

TILETUNE_DEVICE int strip_row(int index) { return threadIdx.x % 32 / 4 + index / 2 % 2 * 8; }
TILETUNE_DEVICE int strip_column(int index) { return index / 4 * 8 + threadIdx.x % 4 * 2 + index % 2; }

}  // namespace tiletune::gemm::hopper
