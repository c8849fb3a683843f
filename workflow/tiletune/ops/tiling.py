"""The cost model that a library carries for each of its kernels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tiletune.core.problem import Problem

LAUNCH_SECONDS = 1.5e-6


def ceil_div(a: Any, b: Any) -> Any:
    return -(-a // b)


def soft_maximum(*times: Any) -> Any:
    """Limits that are about equal do not overlap fully."""
    return np.sqrt(np.sqrt(sum(time * time * (time * time) for time in times)))


class CostFactors(NamedTuple):
    """What a fit to a kernel's measured times multiplies each of `Tiling.terms` by."""

    iterations: float = 1
    memory: float = 1
    pieces: float = 1
    fix_ups: float = 1
    workspace: float = 1
    fixed: float = 1
    rereads: float = 1
    staggered_rereads: float = 1

    @staticmethod
    def rounded(factors: Iterable[float]) -> "CostFactors":
        return CostFactors(*(float(f"{factor:.4g}") for factor in np.clip(list(factors), 1e-9, 1e9)))


@dataclass(frozen=True)
class Tiling:
    """How a kernel cuts a problem up, and what the pieces cost. kernels/dispatch/tiling.hpp has the same sum.

    It ranks a library's kernels on a shape that was not tuned, and is never reported. For many points, its fields
    are arrays.
    """

    m: int
    n: int
    k: int
    slices: int  # of k, which run at the same time
    slots: int  # pieces in one wave
    iteration_us: float  # for each k-iteration
    piece_us: float
    output_us: float  # for each element of each slice
    fixed_us: float
    # Only a fitted tiling uses the rest, since their weight differs too much between devices to be guessed.
    fix_up_us: float = 0  # for each Stream-K block that shares a tile. It is zero for other kernels.
    a_us: float = 0  # to move one element through main memory
    b_us: float = 0
    d_us: float = 0
    reread_share: float = 1 / 15  # of that, for each further tile that reads an element of A or B
    staggered_share: float = 1 / 6  # on top, if the cache may have dropped the element by then
    is_fitted: bool = False

    def fitted(self, factors: CostFactors) -> "Tiling":
        return replace(
            self,
            iteration_us=self.iteration_us * factors.iterations,
            piece_us=self.piece_us * factors.pieces,
            output_us=self.output_us * factors.workspace,
            fixed_us=self.fixed_us * factors.fixed,
            fix_up_us=self.fix_up_us * factors.fix_ups,
            a_us=self.a_us * factors.memory,
            b_us=self.b_us * factors.memory,
            d_us=self.d_us * factors.memory,
            reread_share=self.reread_share * factors.rereads / factors.memory,
            staggered_share=self.staggered_share * factors.staggered_rereads / factors.memory,
            is_fitted=True,
        )

    def cost(self, problem: Problem) -> float:
        return float(self.cost_of(*map(float, problem.sizes.padded[:4])))

    def cost_of(self, m: Any, n: Any, k: Any, batch: Any) -> Any:
        if not self.is_fitted:
            return self.unfitted_cost(m, n, k, batch)
        iterations, memory, *others = self.terms(m, n, k, batch)
        return soft_maximum(iterations, memory) + sum(others)

    def terms(self, m: Any, n: Any, k: Any, batch: Any) -> tuple[Any, ...]:
        """The parts of a fitted cost. Stream-K runs whole waves of tiles, and shares out the tiles that are left.

        Unless each of those gets as many blocks, the blocks are staggered: they read the same lines at different times.
        """
        rows, columns = ceil_div(m, self.m), ceil_div(n, self.n)
        depth, tiles = ceil_div(k, self.k), rows * columns * batch
        slices, is_stream_k = np.minimum(self.slices, depth), self.fix_up_us > 0
        waves = ceil_div(tiles * np.where(is_stream_k, 1, slices), self.slots)
        last_tiles = np.where(is_stream_k, tiles - (waves - 1) * self.slots, 1)
        sharers = np.minimum(self.slots, last_tiles * slices)
        in_stream = (waves - 1) * depth + ceil_div(last_tiles * depth, sharers)
        fix_ups = np.where(sharers > last_tiles, ceil_div(sharers, last_tiles), 0)
        rereads_us = k * (m * (columns - 1) * self.a_us + n * (rows - 1) * self.b_us) * batch
        staggered = np.where(fix_ups * last_tiles > sharers, last_tiles / tiles, 0)
        return (
            np.where(is_stream_k, in_stream, waves * ceil_div(depth, slices)) * self.iteration_us,
            (m * k * self.a_us + n * k * self.b_us + m * n * self.d_us) * batch,
            waves * self.piece_us,
            fix_ups * self.fix_up_us,
            self.output_us * (m * n * batch) * slices,
            self.fixed_us,
            rereads_us * self.reread_share,
            rereads_us * staggered * self.staggered_share,
        )

    def unfitted_cost(self, m: Any, n: Any, k: Any, batch: Any) -> Any:
        iterations = ceil_div(k, self.k)
        slices = np.minimum(self.slices, iterations)
        pieces = ceil_div(m, self.m) * ceil_div(n, self.n) * batch * slices
        waves = ceil_div(pieces, self.slots) * (ceil_div(iterations, slices) * self.iteration_us + self.piece_us)
        return self.fixed_us + waves + self.output_us * (m * n * batch) * slices

    def tile_fill(self, problem: Problem) -> Any:
        """The share of its tiles' elements that lie inside the output."""
        m, n, _, batch, *_ = problem.sizes.padded
        return float(m * n * batch) / self._tiles(problem) / (self.m * self.n)

    def wave_fill(self, problem: Problem) -> Any:
        return self._waves(problem) / np.ceil(self._waves(problem))

    def busy_share(self, problem: Problem) -> Any:
        """The share of the compute units that get any work."""
        return np.minimum(self._waves(problem), 1)

    def _tiles(self, problem: Problem) -> Any:
        m, n, _, batch, *_ = problem.sizes.padded
        return ceil_div(m, self.m) * ceil_div(n, self.n) * batch

    def _waves(self, problem: Problem) -> Any:
        k = problem.sizes.padded[2]
        return self._tiles(problem) / self.slots * np.minimum(self.slices, ceil_div(k, self.k))


# Kernels that all have it cost the same, so the nearest tuned problem alone chooses among them.
NEUTRAL = Tiling(m=1, n=1, k=1, slices=1, slots=1, iteration_us=0, piece_us=0, output_us=0, fixed_us=1)
