"""What a Hopper kernel takes from L2. A GPC fetches a line only once for all of its blocks that ask for it together."""

import math
from typing import Any

import numpy as np

from tiletune.ops.cases import Operand
from tiletune.ops.family import Points
from tiletune.ops.gemm import limits
from tiletune.ops.gemm.hopper import traits
from tiletune.ops.gemm.model import CACHE_LINE_BYTES
from tiletune.ops.tiling import ceil_div

_BLOCKS_IN_GPC = 16


def fetched_shares(p: Points, a: Operand, b: Operand, height: Any, width: Any, blocks: Any) -> tuple[Any, Any]:
    """The shares of the blocks' left and right tiles that come from L2. `blocks` run at once, on a D of that size.

    Clusters, or else pairs of consecutive blocks, land on the GPCs as if at random.
    """
    size = traits.cluster_blocks(p)
    all_rows, all_columns = ceil_div(height, p.tile_m * p.cluster_m), ceil_div(width, p.tile_n * p.cluster_n)
    pieces = np.clip(blocks / size, 1, 1.0 * all_rows * all_columns)
    columns = np.clip(pieces / np.minimum(all_rows, p.group_m), 1, all_columns)
    rows, layers = pieces / columns, np.maximum(1, blocks / size / pieces)  # slices of k, or matrices of a batch
    is_by_rows = (all_rows == 1) | ((all_columns > 1) & (columns * p.tile_n < rows * p.tile_m))  # as in TileGrid
    draws = _BLOCKS_IN_GPC / np.maximum(size, 2)

    def distinct(among: Any, in_each_draw: Any) -> Any:
        return among * (1 - np.maximum(0, 1 - in_each_draw / among) ** draws)

    def share(tiles_in_gpc: Any, straddling: Any, multicast: Any) -> Any:
        return (1 - straddling) * tiles_in_gpc * p.cluster_k / _BLOCKS_IN_GPC + straddling / multicast

    left = distinct(rows * layers, 1 + ((size == 1) & ~is_by_rows)) * p.cluster_m
    right = distinct(columns * layers, 1 + ((size == 1) & is_by_rows)) * p.cluster_n
    of_a, of_b = _straddling_share(a), _straddling_share(b)
    return (
        share(left, np.where(p.swap, of_b, of_a), p.cluster_n),
        share(right, np.where(p.swap, of_a, of_b), p.cluster_m),
    )


def _straddling_share(operand: Operand) -> float:
    """The share of its lines that start within a cache line. Blocks share those only by multicast."""
    if limits.repacked_bytes(operand):
        return 0
    return 1 - math.gcd(operand.dtype.bytes_for(operand.pitch), CACHE_LINE_BYTES) / CACHE_LINE_BYTES
