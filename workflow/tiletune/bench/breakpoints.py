"""Chooses the values of m to measure between two tuned points of a range, and the kernels to time there."""

from collections.abc import Mapping

import numpy as np

from tiletune.core.problem import Instance, Problem
from tiletune.core.ranges import m_of, with_m
from tiletune.ops.tiling import NEUTRAL, Tiling

_MOST_EDGES = 64  # of one tiling
_LEAST_GAIN = 0.005  # in the mean over the span
_KERNEL_OVER_BOUND = 8  # how much more a slower kernel counts than a looser bound
_MOST_KERNELS, _MOST_EXCESS = 5, 1.3  # that are timed for their cost, and how far that may lie above the lowest


def wave_edges(problem: Problem, least_m: int, tilings: Mapping[Instance, Tiling], most: int) -> list[Problem]:
    """Problems with an m from `least_m` to just below the problem's own.

    A call gets the kernel of the next measured m above it, and takes at most that time. As m grows, the best time rises
    in steps, wherever another wave of tiles begins. Each edge is placed just before a step, where it gives the most
    calls a better kernel or a lower bound.
    """
    most_m, known = m_of(problem), [tiling for tiling in tilings.values() if tiling != NEUTRAL]
    if not known:
        return []
    edges = np.array(sorted({most_m}.union(*(_tile_edges(tiling, least_m, most_m) for tiling in known))))
    costs = np.log([tiling.cost_of(edges, *map(float, problem.sizes.padded[1:4])) for tiling in known]).round(6)
    lowest, places = costs.min(axis=0), np.arange(len(edges))
    # What the calls up to each edge lose if they are served by the kernel of each other edge.
    losses = _KERNEL_OVER_BOUND * (costs[costs.argmin(axis=0)] - lowest) + (lowest[:, None] - lowest)
    widths = np.diff(np.log([least_m - 0.5, *edges + 0.5]))
    serving, chosen = np.full(len(edges), places[-1]), list[int]()
    while len(chosen) < most:
        takes_over = (places <= places[:, None]) & (places[:, None] < serving)
        gains = (takes_over * (losses[serving, places] - losses)) @ widths / widths.sum()
        best = int(gains.round(6).argmax())  # ties must break alike on every host
        if gains[best] < _LEAST_GAIN:
            break
        serving[takes_over[best]] = best
        chosen.append(int(edges[best]))
    return [with_m(problem, m) for m in sorted(chosen)]


def likeliest(problem: Problem, tilings: Mapping[Instance, Tiling]) -> list[Instance]:
    costs = {kernel: tiling.cost(problem) for kernel, tiling in tilings.items() if tiling != NEUTRAL}
    ranked = sorted(costs, key=lambda kernel: (costs[kernel], kernel))[:_MOST_KERNELS]
    return [kernel for kernel in ranked if costs[kernel] <= _MOST_EXCESS * costs[ranked[0]]]


def _tile_edges(tiling: Tiling, least_m: int, most_m: int) -> range:
    """A wave can only end with a row of tiles."""
    step = tiling.m * max(1, (most_m - least_m) // (tiling.m * _MOST_EDGES))
    return range(least_m + -least_m % step, most_m, step)
