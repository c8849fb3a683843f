"""The tile schedulers' index arithmetic."""

import ctypes

import numpy as np
import pytest

from support import FIXTURES, toolchain_or_skip
from tiletune.compilers.modules import build_module

LARGEST = 2**31 - 1


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    source, module = (FIXTURES / "scheduler.hip").read_text(), tmp_path_factory.mktemp("scheduler") / "scheduler.so"
    return ctypes.CDLL(build_module(toolchain_or_skip("emu-gfx942"), source, module))


@pytest.mark.parametrize(("units", "dies"), [(304, 8), (228, 6), (152, 4), (38, 1)])
@pytest.mark.parametrize("blocks", [1, 7, 100])
def test_each_die_of_a_gpu_or_a_partition_gets_consecutive_tiles(scheduler, units, dies, blocks):
    tiles = [scheduler.remap(units, block, blocks) for die in range(dies) for block in range(die, blocks, dies)]
    assert tiles == list(range(blocks))


def test_a_quotient_is_exact_for_all_dividends_below_two_to_the_31(scheduler):
    divide, rng = scheduler.divide, np.random.default_rng(0)
    near_powers = [2**power + step for power in range(1, 31) for step in (-1, 0, 1)]
    for divisor in [*near_powers, LARGEST, *map(int, 2 ** rng.uniform(0, 31, 500))]:
        multiples = [divisor, LARGEST // divisor * divisor, int(rng.integers(LARGEST)) // divisor * divisor]
        dividends = [0, LARGEST, *multiples, *(max(multiple - 1, 0) for multiple in multiples)]
        assert [divide(each, divisor) for each in dividends] == [each // divisor for each in dividends], divisor


@pytest.mark.parametrize("seed", range(20))
def test_halves_that_turn_cover_each_group_once_and_waste_at_most_one(scheduler, seed):
    rng = np.random.default_rng(seed)
    heights, (n, workers) = rng.integers(0, 12, 9), map(int, rng.integers(1, 9, 2))
    ends, counts = np.cumsum(heights, dtype=np.int32), np.zeros((heights.sum(), n), np.int32)
    items = scheduler.cover(ends.ctypes, len(ends), n, workers, counts.ctypes)
    assert (counts == 1).all()
    assert items == (-(-heights * n // 2)).sum()


def tiles_in_order(scheduler, rows, columns, height, width):
    places = np.zeros((rows * columns, 2), np.int32)
    scheduler.order(rows, columns, height, width, places.ctypes)
    return places


@pytest.mark.parametrize("seed", range(20))
def test_a_paired_grid_has_each_tile_once(scheduler, seed):
    rng = np.random.default_rng(seed)
    (rows, columns), (height, width) = map(int, 2 ** rng.uniform(0, 8, 2)), map(int, rng.integers(16, 257, 2))
    places = tiles_in_order(scheduler, rows, columns, height, width)
    assert sorted(map(tuple, places)) == list(np.ndindex(rows, columns))


@pytest.mark.parametrize(("rows", "columns", "shared"), [(32, 4, "row"), (4, 32, "column"), (64, 64, "column")])
def test_consecutive_blocks_share_the_operand_of_which_a_wave_reads_more(scheduler, rows, columns, shared):
    places = tiles_in_order(scheduler, rows, columns, 128, 128)[:, ["row", "column"].index(shared)]
    assert (places[::2] == places[1::2]).all()
