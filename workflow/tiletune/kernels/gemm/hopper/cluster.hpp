// A block's position in its thread block cluster.
#pragma once

#include "platform.hpp"

namespace tiletune::gemm::hopper {

// A cluster has a plane of M x N blocks for each of K slices of k. The blocks of a plane compute adjacent tiles. Those
// in one row share the left operand by multicast, and those in one column share the right operand.
template <int M, int N, int K>
struct Cluster {
    static constexpr int plane_size = M * N, planes = K, size = plane_size * planes;
    static constexpr bool multicasts = plane_size > 1;

    static TILETUNE_DEVICE int rank_m() { return blockIdx.x % M; }
    static TILETUNE_DEVICE int rank_n() { return blockIdx.x / M % N; }
    static TILETUNE_DEVICE int rank_k() { return blockIdx.x / plane_size % K; }

    // The rank of a block of this plane, and that of the block that has this block's tile in another plane.
    static TILETUNE_DEVICE int in_my_plane(int place) { return rank_k() * plane_size + place; }
    static TILETUNE_DEVICE int with_my_tile(int plane) { return plane * plane_size + blockIdx.x % plane_size; }

    // Multicast masks, with one bit for each rank.
    static TILETUNE_DEVICE uint16_t only_me() { return 1 << blockIdx.x % size; }
    static TILETUNE_DEVICE uint16_t blocks_in_my_row() {
        uint16_t mask = 0;
        for (int column = 0; column < N; ++column) mask |= 1 << in_my_plane(column * M + rank_m());
        return mask;
    }
    static TILETUNE_DEVICE uint16_t blocks_in_my_column() { return ((1 << M) - 1) << in_my_plane(rank_n() * M); }
};

}  // namespace tiletune::gemm::hopper
