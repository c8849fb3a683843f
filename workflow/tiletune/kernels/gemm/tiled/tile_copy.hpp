// Copies an operand to shared memory, one k-step after another.
#pragma once

#include "platform.hpp"

namespace tiletune::gemm::tiled {

// A copy takes two calls, with the matrix instructions of an earlier step between them. An `Async` copy is
// under way once started. Any other waits in registers until `finish`.
//
// Past the edge of m or n, the last row or column is read again, since those sums are dropped. Only the edge of k
// needs zeros, so only one step has a bounds check.
template <class T, class Tile, int Threads, int Vector, bool Async>
class TileCopy {
public:
    template <class Matrix>
    TILETUNE_DEVICE TileCopy(const Matrix& matrix, int64_t first, int64_t first_k)
        : step_(Tile::k_major ? depth : depth * matrix.pitch) {
        for_my_vectors([&](int turn, unsigned line, unsigned offset) {
            from_[turn] = Tile::k_major ? matrix.at(lesser(first + line, matrix.lines - 1), first_k + offset)
                                        : matrix.at(first_k + line, lesser(first + offset, matrix.length - Vector));
        });
    }

    // Starts on the step that lies `steps` ahead, of which only the first `k_left` values of k exist.
    TILETUNE_DEVICE void start_ragged([[maybe_unused]] const Tile& tile, int steps, unsigned k_left,
                                      const T* anywhere) {
        for_my_vectors([&](int turn, unsigned line, unsigned offset) {
            const bool inside = (Tile::k_major ? offset : line) < k_left;
            const T* from = inside ? from_[turn] + steps * step_ : anywhere;
            if constexpr (Async) {
                platform::async_copy<sizeof(Bytes)>(tile.in_line(line, offset), from, inside);
            } else {
                Bytes bytes = *reinterpret_cast<const Bytes*>(from);
                for (auto& word : bytes.at) word = inside ? word : 0;
                held_[turn] = bytes;
            }
        });
    }

    TILETUNE_DEVICE void start_next([[maybe_unused]] const Tile& tile) {
        for_my_vectors([&](int turn, [[maybe_unused]] unsigned line, [[maybe_unused]] unsigned offset) {
            if constexpr (Async)
                platform::async_copy<sizeof(Bytes)>(tile.in_line(line, offset), from_[turn], true);
            else
                held_[turn] = *reinterpret_cast<const Bytes*>(from_[turn]);
            from_[turn] += step_;
        });
    }

    TILETUNE_DEVICE void finish([[maybe_unused]] const Tile& tile) const {
        if constexpr (!Async)
            for_my_vectors([&](int turn, unsigned line, unsigned offset) {
                *reinterpret_cast<Bytes*>(tile.in_line(line, offset)) = held_[turn];
            });
    }

private:
    using Bytes = Raw<Vector * sizeof(T)>;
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

    const int64_t step_;
    const T* from_[turns] = {};
    Bytes held_[Async ? 1 : turns] = {};
};

}  // namespace tiletune::gemm::tiled
