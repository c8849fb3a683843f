// The usual way to store a strip, for a D that is aligned to 16 bytes. The warp writes the strip to its buffer in
// boxes, and TMA copies them to D while the warp starts its next tile.
#pragma once

#include "gemm/hopper/ptx.hpp"
#include "gemm/hopper/strip.hpp"

namespace tiletune::gemm::hopper {

// How many of a strip's columns a box takes. If only short boxes would divide the strip, the last box overlaps the one
// before it instead.
constexpr int columns_of_box(int width, int fewest, int most) {
    if (width % fewest == 0) return power_of_two_in(width, most);
    while (most > width) most /= 2;
    return most;
}

// A `Transposed` strip's columns are rows of D, and its store applies only alpha. One warp's part of such a row is
// short, so `Warps` adjacent warps fill each box together, in all of their buffers.
template <class T, int Width, bool Transposed, int Warps, int BufferBytes>
class TmaStore {
    // A buffer holds at least two boxes: one is written while TMA reads another.
    static constexpr int columns_per_box = columns_of_box(Width, 64 / sizeof(T), BufferBytes / 2 / 16 / sizeof(T));

public:
    static_assert(sizeof(T) == 2 || sizeof(T) == 4);
    static constexpr int box_length = Transposed ? 16 * Warps : columns_per_box,
                         box_lines = Transposed ? columns_per_box : 16;

    TILETUNE_DEVICE TmaStore(unsigned char* own_buffer, int warp)
        : buffer_(platform::shared_address(own_buffer) - warp % Warps * BufferBytes), warp_(warp) {}

    // TMA clips a box at the last row of its map. If `EndsEarly`, the output may end before that, as a group does.
    template <bool EndsEarly, class Output>
    TILETUNE_DEVICE void store(const CUtensorMap& map, const Output& output, int batch, int top, int left,
                               float (&acc)[Width / 2]) {
#pragma unroll
        for (float& value : acc) value *= output.alpha;
        if constexpr (!Transposed) apply_epilogue(output, top, left, acc);
        const bool issues = threadIdx.x % (32 * Warps) == 0, is_cut = EndsEarly && top + box_lines > output.d.lines;
        if (is_cut) drain();  // the waits below count one store for each box
#pragma unroll
        for (int next = 0; next < Width; next += columns_per_box) {
            const int first = min(next, Width - columns_per_box);
            const uint32_t box = buffer_ + stored_++ % boxes * box_bytes;
            if (issues) ptx::tma_store_wait<boxes - 1>();
            sync_warps();
            write_box(box, acc + first / 2);
            ptx::fence_proxy_async();
            sync_warps();
            if (is_cut)
                copy_box(box, output.d, top, left + first);
            else if (issues)
                ptx::tma_store(map, {Transposed ? top : left + first, Transposed ? left + first : top, batch}, box);
        }
    }

    // Shared memory must outlive the stores that read it.
    TILETUNE_DEVICE void drain() const {
        if (threadIdx.x % 32 == 0) ptx::tma_store_wait<0>();
    }

private:
    static constexpr int line_bytes = box_length * sizeof(T), box_bytes = box_lines * line_bytes;
    static constexpr int boxes = Warps * BufferBytes / box_bytes;

    // Two adjacent elements of C or of an epilogue op's tensor. A lane loads two pairs for each group of eight columns,
    // and the loads in flight take at most 32 registers.
    using Pair = std::conditional_t<sizeof(T) == 2, uint32_t, float2>;
    static constexpr int groups_in_flight = (Width > 96 ? 32 : 16) * 4 / (2 * sizeof(Pair));

    static TILETUNE_DEVICE uint32_t swizzle(uint32_t offset) {
        return offset ^ (offset / 128 % (line_bytes / 16) * 16);
    }

    TILETUNE_DEVICE void sync_warps() const {
        if constexpr (Warps == 1)
            __syncwarp();
        else
            ptx::named_barrier_sync<32 * Warps>(NamedBarrier::store_buffer + warp_ / Warps);
    }

    // `acc` starts at the box's first column.
    TILETUNE_DEVICE void write_box(uint32_t box, const float* acc) const {
        if constexpr (sizeof(T) == 2) {
            const int lane = threadIdx.x % 32;
#pragma unroll
            for (int column = 0; column < columns_per_box; column += 16) {
                const float* eight = acc + column / 2;
                uint32_t pairs[4];
#pragma unroll
                for (int i = 0; i < 4; ++i) pairs[i] = platform::Pairs<T>::of(eight[2 * i], eight[2 * i + 1]);
                const int left = column + lane / 16 * 8;
                const int top = warp_ % Warps * 16 + lane / 8 % 2 * 8;
                const int place =
                    Transposed ? (left + lane % 8) * box_length + top : (top + lane % 8) * box_length + left;
                ptx::stmatrix<Transposed>(box + swizzle(place * 2), pairs);
            }
        } else {  // stmatrix moves only 16-bit elements
            static_assert(!Transposed);
#pragma unroll
            for (int index = 0; index < box_length / 2; index += 2) {
                const uint32_t offset = strip_row(index) * line_bytes + strip_column(index) * sizeof(T);
                ptx::store_shared(box + swizzle(offset), acc[index], acc[index + 1]);
            }
        }
    }

    static TILETUNE_DEVICE void copy_box(uint32_t box, const Matrix<T, 1>& d, int top, int left) {
#pragma unroll 2
        for (int offset = threadIdx.x % 32 * 16; offset < box_bytes; offset += 32 * 16) {
            const int row = top + offset / line_bytes, column = left + offset % line_bytes / sizeof(T);
            if (row < d.lines && column < d.length)
                *reinterpret_cast<uint4*>(d.at(row, column)) = ptx::load_shared(box + swizzle(offset));
        }
    }

    template <class Output>
    static TILETUNE_DEVICE void apply_epilogue(const Output& output, int top, int left, float (&acc)[Width / 2]) {
        // Accumulators outside D are never stored, so they may read any element, or none. D's rows are multiples of
        // 16 bytes. So a group of eight 16-bit columns is inside D for all lanes or for none, but fp32 columns may not
        // be.
        const int last_row = int(output.d.lines) - 1;
        const int columns = int(output.d.length) - left - (sizeof(T) == 2 ? 0 : strip_column(0));
        const auto read = [&](const auto& matrix, auto take) {
            const T* rows[] = {matrix.at(min(top + strip_row(0), last_row), left + strip_column(0)),
                               matrix.at(min(top + strip_row(2), last_row), left + strip_column(0))};
#pragma unroll
            for (int first = 0; first < Width; first += 8 * groups_in_flight) {
                Pair pairs[groups_in_flight][2] = {};
#pragma unroll
                for (int group = 0; group < groups_in_flight; ++group) {
                    const int column = first + 8 * group;
                    if (column >= Width || column >= columns) continue;
                    pairs[group][0] = *reinterpret_cast<const Pair*>(rows[0] + column);
                    pairs[group][1] = *reinterpret_cast<const Pair*>(rows[1] + column);
                }
#pragma unroll
                for (int pair = 0; pair < 2 * groups_in_flight; ++pair) {
                    const int index = first / 2 + 2 * pair;
                    if (index >= Width / 2) continue;
                    const float2 two = ptx::to_floats<T>(pairs[pair / 2][pair % 2]);
                    take(index, two.x);
                    take(index + 1, two.y);
                }
                __syncwarp();  // stops the compiler from hoisting the next loads, which needs more registers
            }
        };
        output.apply_epilogue(acc, read);
    }

    uint32_t buffer_;
    int warp_;
    unsigned stored_ = 0;
};

}  // namespace tiletune::gemm::hopper
