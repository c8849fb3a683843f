// Encodes TMA tensor maps, and loads an operand's tiles through them.
#pragma once

#include "common/matrix_view.hpp"
#include "driver.hpp"
#include "gemm/hopper/ptx.hpp"
#include "gemm/hopper/wgmma.hpp"

namespace tiletune::gemm::hopper {

// A box is 32, 64 or 128 bytes long, and is swizzled over that length. A miss in L2 fetches `promotion`'s bytes.
template <class T, int Inner>
bool encode(CUtensorMap& map, const Matrix<T, Inner>& matrix, int box_length, int box_lines,
            CUtensorMapL2promotion promotion = CU_TENSOR_MAP_L2_PROMOTION_L2_128B) {
    const int64_t batch_stride = matrix.batches == 1 ? matrix.pitch : matrix.batch_stride;
    const cuuint64_t sizes[] = {cuuint64_t(matrix.length), cuuint64_t(matrix.lines), cuuint64_t(matrix.batches)};
    const cuuint64_t stride_bytes[] = {matrix.pitch * sizeof(T), batch_stride * sizeof(T)};
    const cuuint32_t box[] = {cuuint32_t(box_length), cuuint32_t(box_lines), 1}, dense[] = {1, 1, 1};
    const auto type = sizeof(T) == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                      : sizeof(T) == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                       : CU_TENSOR_MAP_DATA_TYPE_UINT32;
    const auto swizzle = box_length * sizeof(T) == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                         : box_length * sizeof(T) == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                        : CU_TENSOR_MAP_SWIZZLE_32B;
    static const auto encoder = TILETUNE_DRIVER_FUNCTION(cuTensorMapEncodeTiled);
    return encoder &&
           encoder(&map, type, 3, matrix.data, sizes, stride_bytes, box, dense, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                   promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

// TMA is four times slower on a line outside the matrix than on one inside. Such lines only affect accumulators that
// are never stored. So the map for the edge has a shorter box, and boxes beyond it are skipped.
struct OperandMaps {
    CUtensorMap whole, edge;
};

// What one TMA load copies of an operand.
struct OperandBox {
    int length, lines;
    bool k_major;
    bool is_whole_depth;  // of a plain k-major tile
};

// Where an operand ends, along m or n and in its batch.
struct OperandBounds {
    int extent, whole_lines, edge_lines, last_batch;

    // Memory is faster with longer reads. So an operand that only one or two tiles read is fetched a k-iteration ahead,
    // if its tile is only one box deep.
    template <class Matrix>
    bool prepare(OperandMaps& maps, const Matrix& matrix, const OperandBox& box, int readers) {
        extent = int(box.k_major ? matrix.lines : matrix.length);
        whole_lines = box.k_major ? min(box.lines, extent) : box.lines;
        edge_lines = box.k_major ? extent % whole_lines : 0;
        last_batch = int(matrix.batches - 1);
        const bool fetches_ahead = readers <= 2 && box.is_whole_depth && matrix.pitch * sizeof(*matrix.data) % 256 == 0;
        const auto promotion = fetches_ahead ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
        return encode(maps.whole, matrix, box.length, whole_lines, promotion) &&
               (!edge_lines || encode(maps.edge, matrix, box.length, edge_lines, promotion));
    }

    // The batch index to load from. It is 0 if the whole batch shares one matrix.
    TILETUNE_DEVICE int batch_for(int batch) const { return min<unsigned>(batch, last_batch); }
};

// A tile is a sequence of slabs. A slab is 128 bytes deep in k, and consists of 128-byte lines. Only a tile of 4-bit
// weights may be shallower, and then has one slab of 64-byte lines. A `Shuffled` operand is stored in the same slabs.
// `Multicast` blocks of a cluster need the same tile, so each loads a share of the lines and multicasts it.
template <class T, int Extent, int TileK, bool KMajor, int Multicast, bool Shuffled>
struct OperandLoader {
    static_assert(KMajor || sizeof(T) == 2, "wgmma transposes only 16-bit operands");
    using Element = T;
    static constexpr bool k_major = KMajor, can_prefetch = KMajor && !Shuffled;
    static constexpr int depth = TileK / elements_in<T>, line_bytes = min<int>(128, depth * sizeof(T));
    static constexpr int slab = line_bytes / sizeof(T), slab_bytes = Extent * line_bytes,
                         bytes = depth / slab * slab_bytes;

    static constexpr int box_lines = (KMajor ? Extent : 64) / Multicast;
    static constexpr OperandBox box_shape = {slab, box_lines, KMajor, can_prefetch&& depth == slab};

    // What one block loads of the tiles that start at line `first`.
    struct Share {
        const CUtensorMap* map;
        int first, skipped, inside;
        int bytes;  // that each block receives, including other blocks' multicasts
    };

    static TILETUNE_DEVICE Share share(const OperandBounds& bounds, const OperandMaps& maps, int first, int rank) {
        const int inside = bounds.extent - first, skipped = rank * box_lines;
        int lines = KMajor ? 0 : min(Extent, (max(inside, 0) + 63) / 64 * 64);
#pragma unroll
        for (int line = 0; KMajor && line < Extent; line += box_lines)
            lines += inside <= line ? 0 : inside - line <= bounds.edge_lines ? bounds.edge_lines : bounds.whole_lines;
        const bool at_edge = KMajor && inside - skipped <= bounds.edge_lines;
        return {at_edge ? &maps.edge : &maps.whole, first, skipped, inside, bytes / Extent * lines};
    }

    // Only in a cluster can a block's whole share lie outside.
    template <bool Clustered>
    TILETUNE_DEVICE static void load(const Share& share, uint32_t tile, int batch, int first_k, uint16_t multicast_mask,
                                     uint32_t barrier, bool read_once) {
        const int first = share.first, skipped = share.skipped;
        first_k = unsigned(first_k) / elements_in<T>;
#pragma unroll
        for (int index = 0; index < Extent; index += KMajor ? Extent : 64) {
            if ((Clustered || index > 0) && (KMajor ? skipped : index) >= share.inside) break;
#pragma unroll
            for (int k = 0; k < depth; k += slab) {
                const uint32_t box = tile + k / slab * slab_bytes + (index + skipped) * line_bytes;
                const ptx::Coordinates from = Shuffled ? ptx::Coordinates{0, first + skipped, (first_k + k) / slab}
                                              : KMajor ? ptx::Coordinates{first_k + k, first + skipped, batch}
                                                       : ptx::Coordinates{first + index, first_k + k + skipped, batch};
                if constexpr (Multicast > 1)
                    ptx::tma_load_multicast(box, *share.map, from, barrier, multicast_mask);
                else if (read_once)
                    ptx::tma_load_evict_first(box, *share.map, from, barrier);
                else
                    ptx::tma_load(box, *share.map, from, barrier);
            }
        }
    }

    // What to add to a tile's wgmma descriptor to reach `index`, a multiple of 64, and `k`.
    static TILETUNE_DEVICE constexpr int descriptor_offset(int index, int k) {
        return (k / slab * slab_bytes + index * 128 + k % slab * (KMajor ? int(sizeof(T)) : 128)) >> 4;
    }

    // Where TMA's swizzle has put the 16 bytes that start at `byte` of a k-major line.
    static TILETUNE_DEVICE uint32_t offset_of(uint32_t line, int byte) {
        const uint32_t swizzle = line * line_bytes / 128 % (line_bytes / 16) * 16;
        return byte / line_bytes * slab_bytes + line * line_bytes + (byte % line_bytes ^ swizzle);
    }
};

}  // namespace tiletune::gemm::hopper
