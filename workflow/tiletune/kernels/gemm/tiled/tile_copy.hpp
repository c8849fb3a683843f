// Copies an operand to shared memory, one k-step after another, with zeros beyond its edges.
#pragma once

#include "platform.hpp"

namespace tiletune::gemm::tiled {

// A copy takes two calls, with the matrix instructions of an earlier step between them. An `Async` copy is
// under way after `start`. Any other waits in registers until `finish`.
template <class T, class Tile, int Threads, int Vector, bool Async>
class TileCopy {
public:
    template <class Matrix>
    TILETUNE_DEVICE TileCopy(const Matrix& matrix, int64_t first, int64_t first_k)
        : origin_(Tile::k_major ? matrix.at(first, first_k) : matrix.at(first_k, first)),
          pitch_(matrix.pitch),
          k_left_((Tile::k_major ? matrix.length : matrix.lines) - first_k),
          extent_(int(lesser<int64_t>((Tile::k_major ? matrix.lines : matrix.length) - first, extent))) {}

    TILETUNE_DEVICE void start([[maybe_unused]] const Tile& tile) {
        const unsigned depth_inside = unsigned(lesser<int64_t>(k_left_, depth));
        const unsigned lines = Tile::k_major ? extent_ : depth_inside, length = Tile::k_major ? depth_inside : extent_;
        for_my_vectors([&]([[maybe_unused]] int turn, unsigned line, unsigned offset) {
            const bool inside = line < lines && offset < length;
            // Reading the origin instead of branching lets all of a thread's loads be in flight together.
            const T* from = inside ? origin_ + line * pitch_ + offset : origin_;
            if constexpr (Async) {
                platform::async_copy<sizeof(Bytes)>(tile.in_line(line, offset), from, inside);
            } else {
                held_[turn] = *reinterpret_cast<const Bytes*>(from);
            }
        });
        lines_held_ = lines;
        length_held_ = length;
        origin_ += Tile::k_major ? depth : depth * pitch_;
        k_left_ -= depth;
    }

    TILETUNE_DEVICE void finish([[maybe_unused]] const Tile& tile) const {
        if constexpr (!Async)
            for_my_vectors([&](int turn, unsigned line, unsigned offset) {
                Bytes bytes = held_[turn];
                const bool inside = line < lines_held_ && offset < length_held_;
                for (auto& word : bytes.at) word = inside ? word : 0;
                *reinterpret_cast<Bytes*>(tile.in_line(line, offset)) = bytes;
            });
    }

private:
    using Bytes = Raw<Vector * sizeof(T)>;
    static constexpr int extent = Tile::k_major ? Tile::lines : Tile::length;
    static constexpr int depth = Tile::k_major ? Tile::length : Tile::lines;
    static constexpr int per_line = Tile::length / Vector, vectors = Tile::lines * per_line;
    static constexpr int turns = ceil_div(vectors, Threads);

    template <class Visit>
    static TILETUNE_DEVICE void for_my_vectors(Visit visit) {
#pragma unroll
        for (int turn = 0; turn < turns; ++turn) {
            const unsigned vector = turn * Threads + threadIdx.x % Threads;
            if (vectors % Threads == 0 || vector < vectors) visit(turn, vector / per_line, vector % per_line * Vector);
        }
    }

    const T* origin_;
    int64_t pitch_, k_left_;
    unsigned extent_, lines_held_ = 0, length_held_ = 0;
    Bytes held_[Async ? 1 : turns];
};

}  // namespace tiletune::gemm::tiled
