"""What a Hopper kernel takes from L2. A GPC fetches a line only once for all of its blocks that ask for it together."""

from typing import Any

import numpy as np

from tiletune.ops.family import Points
from tiletune.ops.gemm.hopper import traits
from tiletune.ops.tiling import ceil_div

_BLOCKS_IN_GPC = 16


def fetched_shares(p: Points, height: Any, width: Any, blocks: Any) -> tuple[Any, Any]:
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

    left = distinct(rows * layers, 1 + ((size == 1) & ~is_by_rows)) * p.cluster_m
    right = distinct(columns * layers, 1 + ((size == 1) & is_by_rows)) * p.cluster_n
    return left * p.cluster_k / _BLOCKS_IN_GPC, right * p.cluster_k / _BLOCKS_IN_GPC
