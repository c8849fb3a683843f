// Copies an operand to shared memory, one k-iteration at a time.
#pragma once

#include "platform.hpp"

namespace tiletune::gemm::tiled {

// A copy is started by one call and completed by `finish`, with the MMAs of an earlier k-iteration in between. An
// `Async` copy goes directly to shared memory. Otherwise the data waits in registers until `finish`.
//
// Past the edge of m or n, the last row or column is read again, because those accumulators are never stored. Only the
// edge of k needs zeros, so only one k-iteration has a bounds check.
//
// `Vector` and the tile's offsets count `T`s, each of which may be a pair of 4-bit elements.
template <class T, class Tile, int Threads, int Vector, bool Async>
class TileCopy {
public:
    template <class Matrix>
    TILETUNE_DEVICE TileCopy(const Matrix& matrix, int64_t first, int64_t first_k)
        : k_iter_stride_(Tile::k_major ? depth : depth * matrix.pitch) {
        for_my_vectors([&](int turn, unsigned line, unsigned offset) {
            from_[turn] = Tile::k_major ? matrix.at(matrix.line_for(first + line), first_k + offset * elements_in<T>)
                                        : matrix.at(first_k + line, min(first + offset, matrix.length - Vector));
        });
    }

    // Starts copying the tile that is `k_iters` iterations ahead. Only its first `k_left` values of k exist.
    TILETUNE_DEVICE void start_ragged([[maybe_unused]] const Tile& tile, int k_iters, unsigned k_left,
                                      const T* valid_address) {
        for_my_vectors([&](int turn, unsigned line, unsigned offset) {
            const unsigned k = Tile::k_major ? offset * elements_in<T> : line;
            const bool inside = k < k_left;
            const T* from = inside ? from_[turn] + k_iters * k_iter_stride_ : valid_address;
            if constexpr (Async) {
                platform::async_copy<sizeof(Bytes)>(tile.in_line(line, offset), from, inside);
            } else {
                Bytes bytes = *reinterpret_cast<const Bytes*>(from);
                for (auto& word : bytes.at) word = inside ? word : 0;
                if constexpr (is_packed<T> && Vector == 1) bytes.at[0] &= k + 1 == k_left ? 0x0f : 0xff;
                registers_[turn] = bytes;
            }
        });
    }

    TILETUNE_DEVICE void start_next([[maybe_unused]] const Tile& tile) {
        for_my_vectors([&](int turn, [[maybe_unused]] unsigned line, [[maybe_unused]] unsigned offset) {
            if constexpr (Async)
                platform::async_copy<sizeof(Bytes)>(tile.in_line(line, offset), from_[turn], true);
            else
                registers_[turn] = load(from_[turn]);
            from_[turn] += k_iter_stride_;
        });
    }

    TILETUNE_DEVICE void finish([[maybe_unused]] const Tile& tile) const {
        if constexpr (!Async)
            for_my_vectors([&](int turn, unsigned line, unsigned offset) {
                *reinterpret_cast<Bytes*>(tile.in_line(line, offset)) = registers_[turn];
            });
    }

private:
    using Bytes = Raw<Vector * sizeof(T)>;
    static constexpr int depth = Tile::k_major ? Tile::length : Tile::lines;
    static constexpr int per_line = Tile::length / Vector, vectors = Tile::lines * per_line;
    static constexpr int turns = ceil_div(vectors, Threads);

    // Copied as a whole, the bytes may end up in scratch memory where only some threads load them.
    static TILETUNE_DEVICE Bytes load(const T* from) {
        const Bytes loaded = *reinterpret_cast<const Bytes*>(from);
        Bytes words;
#pragma unroll
        for (unsigned i = 0; i < sizeof words.at / sizeof words.at[0]; ++i) words.at[i] = loaded.at[i];
        return words;
    }

    template <class Visit>
    static TILETUNE_DEVICE void for_my_vectors(Visit visit) {
#pragma unroll
        for (int turn = 0; turn < turns; ++turn) {
            const unsigned vector = turn * Threads + threadIdx.x % Threads;
            if (vectors % Threads == 0 || vector < vectors) visit(turn, vector / per_line, vector % per_line * Vector);
        }
    }

    const int64_t k_iter_stride_;
    platform::GlobalPointer<T> from_[turns] = {};
    Bytes registers_[Async ? 1 : turns] = {};
};

}  // namespace tiletune::gemm::tiled
