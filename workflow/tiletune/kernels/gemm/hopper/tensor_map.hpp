// Describes a matrix to the copy engine, and loads an operand's tiles through that description.
#pragma once

#include "gemm/hopper/ptx.hpp"
#include "gemm/hopper/wgmma.hpp"

namespace tiletune::gemm::hopper {

// Asking the runtime for the driver's function spares the library a link to libcuda.
inline auto tensor_map_encoder() {
    static const auto encoder = [] {
        void* function = nullptr;
        cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
        return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
    }();
    return encoder;
}

// A box is 16, 32 or 64 elements long, and is swizzled over that length.
template <class Matrix>
bool encode(CUtensorMap& map, const Matrix& matrix, int box_length, int box_lines) {
    const cuuint64_t sizes[] = {cuuint64_t(matrix.length), cuuint64_t(matrix.lines)};
    const cuuint64_t pitch_bytes[] = {cuuint64_t(matrix.pitch) * 2};
    const cuuint32_t box[] = {cuuint32_t(box_length), cuuint32_t(box_lines)}, dense[] = {1, 1};
    const auto swizzle = box_length == 64   ? CU_TENSOR_MAP_SWIZZLE_128B
                         : box_length == 32 ? CU_TENSOR_MAP_SWIZZLE_64B
                                            : CU_TENSOR_MAP_SWIZZLE_32B;
    const auto encoder = tensor_map_encoder();
    return encoder && encoder(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, matrix.data, sizes, pitch_bytes, box, dense,
                              CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                              CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

// A tile is a row of slabs, each 64 deep in k and made of 128-byte lines. `Sharers` blocks of a cluster need
// the same tile, so each loads a share of the lines for all of them.
template <int Extent, int Depth, bool KMajor, int Sharers>
struct OperandLoader {
    static constexpr bool k_major = KMajor;
    static constexpr int slab_bytes = Extent * 128, bytes = Depth / 64 * slab_bytes;

    CUtensorMap map;
    int loaded_bytes;

    // Lines past the operand's last only feed sums that are dropped, so a short operand gets a short box.
    template <class Matrix>
    bool prepare(const Matrix& matrix) {
        const int lines = KMajor && Sharers == 1 ? int(lesser<int64_t>(box_lines, matrix.lines)) : box_lines;
        loaded_bytes = bytes / box_lines * lines;
        return encode(map, matrix, 64, lines);
    }

    TILETUNE_DEVICE void load(uint32_t tile, int first, int first_k, int share, uint16_t sharers, uint32_t barrier,
                              bool read_once) const {
        const int skipped = share * box_lines;
#pragma unroll
        for (int k = 0; k < Depth; k += 64)
#pragma unroll
            for (int index = 0; index < Extent; index += KMajor ? Extent : 64) {
                const uint32_t box = tile + k / 64 * slab_bytes + (index + skipped) * 128;
                const int offset = KMajor ? first_k + k : first + index,
                          line = (KMajor ? first : first_k + k) + skipped;
                if constexpr (Sharers > 1)
                    ptx::multicast_box(box, map, offset, line, barrier, sharers);
                else if (read_once)
                    ptx::stream_box(box, map, offset, line, barrier);
                else
                    ptx::load_box(box, map, offset, line, barrier);
            }
    }

    // What to add to a tile's wgmma descriptor to reach `index`, a multiple of 64, and `k`.
    static TILETUNE_DEVICE constexpr int descriptor_offset(int index, int k) {
        return (k / 64 * slab_bytes + index * 128 + k % 64 * (KMajor ? 2 : 128)) >> 4;
    }

private:
    static constexpr int box_lines = (KMajor ? Extent : 64) / Sharers;
};

}  // namespace tiletune::gemm::hopper
