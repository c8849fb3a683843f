// Copies an operand whose lines run along m or n into a tile whose lines run along k.
#pragma once

#include "platform.hpp"

namespace tiletune::gemm::tiled {

// An MMA takes consecutive values of k from each lane. Without a transposing read from shared memory, that would need
// one read for each element. So each thread transposes small blocks in its registers: it loads 16 bytes from each of a
// few rows, and stores 8 bytes to each column.
template <class T>
struct TransposedBlock {
    static constexpr int bits = 8 * sizeof(T), per_word = 32 / bits, rows = 2 * per_word, columns = 4 * per_word;

    template <class Tile>
    static TILETUNE_DEVICE void store(const Raw<16> (&registers)[rows], const Tile& tile, unsigned index, unsigned k) {
#pragma unroll
        for (int column = 0; column < columns; ++column) {
            Raw<8> run = {};
#pragma unroll
            for (int row = 0; row < rows; ++row) {
                const Word<sizeof(T)> element = registers[row].at[column / per_word] >> column % per_word * bits;
                run.at[row / per_word] |= uint32_t(element) << row % per_word * bits;
            }
            *reinterpret_cast<Raw<8>*>(tile.at(index + column, k)) = run;
        }
    }
};

// It has the interface of TileCopy.
template <class T, class Tile, int Threads>
class TransposingCopy {
public:
    template <class Matrix>
    TILETUNE_DEVICE TransposingCopy(const Matrix& matrix, int64_t first, int64_t first_k) : pitch_(matrix.pitch) {
        for_my_blocks([&](int turn, unsigned index, unsigned k) {
            from_[turn] = matrix.at(first_k + k, min(first + index, matrix.length - columns));
        });
    }

    TILETUNE_DEVICE void start_ragged(const Tile&, int k_iters, unsigned k_left, const T* valid_address) {
        for_my_blocks([&](int turn, unsigned, unsigned k) {
#pragma unroll
            for (int row = 0; row < rows; ++row) {
                const bool inside = k + row < k_left;
                const T* from = inside ? from_[turn] + (int64_t(k_iters) * Tile::length + row) * pitch_ : valid_address;
                registers_[turn][row] = *reinterpret_cast<const Raw<16>*>(from);
                for (auto& word : registers_[turn][row].at) word = inside ? word : 0;
            }
        });
    }

    TILETUNE_DEVICE void start_next(const Tile&) {
        for_my_blocks([&](int turn, unsigned, unsigned) {
#pragma unroll
            for (int row = 0; row < rows; ++row)
                registers_[turn][row] = *reinterpret_cast<const Raw<16>*>(from_[turn] + row * pitch_);
            from_[turn] += Tile::length * pitch_;
        });
    }

    TILETUNE_DEVICE void finish(const Tile& tile) const {
        for_my_blocks([&](int turn, unsigned index, unsigned k) { Block::store(registers_[turn], tile, index, k); });
    }

private:
    using Block = TransposedBlock<T>;
    static constexpr int rows = Block::rows, columns = Block::columns;
    static constexpr int along_k = Tile::length / rows, blocks = along_k * Tile::lines / columns;
    static constexpr int turns = ceil_div(blocks, Threads);

    // Neighbouring lanes go along k, so that their stores fill a line.
    template <class Visit>
    static TILETUNE_DEVICE void for_my_blocks(Visit visit) {
#pragma unroll
        for (int turn = 0; turn < turns; ++turn) {
            const unsigned block = turn * Threads + threadIdx.x % Threads;
            if (blocks % Threads == 0 || block < blocks) visit(turn, block / along_k * columns, block % along_k * rows);
        }
    }

    const int64_t pitch_;
    platform::GlobalPointer<T> from_[turns] = {};
    Raw<16> registers_[turns][rows] = {};
};

}  // namespace tiletune::gemm::tiled
