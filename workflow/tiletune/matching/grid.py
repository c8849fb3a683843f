"""Tensile's GridBased rules. A key of four numbers is m, n, batch and k. Of any other key, the last number is k."""

import bisect
from collections.abc import Callable, Sequence

import numpy as np

from tiletune.matching.scan import Applies, Key


def _batch(key: Key) -> int:
    return key[2] if len(key) == 4 else 1


def _folded(query: Key) -> Key:
    if len(query) != 4:
        return query
    m, n, batch, k = query
    return (m * batch, n, 1, k) if m > n else (m, n * batch, 1, k)


def _narrowed(keys: Sequence[Key], rows: range, axis: int, wanted: int) -> range:
    """The rows with the smallest value that is at least `wanted`, or else with the largest."""

    def value(key: Key) -> int:
        return key[axis]

    first = bisect.bisect_left(keys, min(wanted, keys[rows[-1]][axis]), rows.start, rows.stop, key=value)
    return range(first, bisect.bisect_right(keys, keys[first][axis], first, rows.stop, key=value))


def _cell(keys: Sequence[Key], start: int, query: Key, axes: int) -> tuple[range, int]:
    """The rows from `start` on that the first axes lead to, and where the next pair of m and n starts."""
    rows = pair = range(start, len(keys))
    for axis in range(axes):
        rows = _narrowed(keys, rows, axis, query[axis])
        pair = rows if axis < 2 else pair
    return rows, pair.stop


def _walk(
    keys: Sequence[Key], start: int, query: Key, axes: int, choose: Callable[[range], int | None], applies: Applies
) -> int | None:
    """Moves on to larger cells while none serves, and at last takes any earlier row."""
    rows = range(start, start)
    while start < len(keys):
        rows, start = _cell(keys, start, query, axes)
        if (row := choose(rows)) is not None:
            return row
    return next(filter(applies, reversed(range(rows.start))), None)


def current(keys: Sequence[Key], query: Key, applies: Applies) -> int | None:
    def choose(rows: range) -> int | None:
        return min(filter(applies, reversed(rows)), key=lambda row: abs(keys[row][-1] - query[-1]), default=None)

    start, axes = 0, len(query) - 1
    if _batch(query) != 1:
        rows, following = _cell(keys, 0, query, axes)
        row = choose(rows)
        if _batch(keys[row or 0]) != 1:  # else the table has no batches here, and the folded query starts afresh
            if row is not None:
                return row
            start = following
    return _walk(keys, start, _folded(query), axes, choose, applies)


def of_2024(keys: Sequence[Key], query: Key, applies: Applies) -> int | None:
    def distance(row: int) -> float:
        k, batch = keys[row][-1], _batch(keys[row])
        return abs(k - query[-1]) / (k + 8 * query[-1]) + abs(batch - 1) / (batch + 8)

    def choose(rows: range) -> int | None:
        return min(filter(applies, rows), key=distance, default=None)

    return _walk(keys, 0, _folded(query), min(2, len(query) - 1), choose, applies)


def _by_pairs(keys: Sequence[Key], query: Key, retry: bool) -> int | None:
    """What a k-d tree over the pairs of m and n finds. Only rows without a batch take part."""
    rows = [row for row, key in enumerate(keys) if _batch(key) == 1]
    if not rows:
        return None
    pairs = np.array([keys[row][:2] for row in rows])
    gaps = pairs - query[:2]
    covers = ((gaps >= 0) | (gaps.max(axis=0) < 0)).all(axis=1)
    if retry and not covers.any():
        covers = gaps[:, 0] >= 0
    if not covers.any():
        return None
    distances = np.square(pairs.astype(np.float32) - np.array(query[:2], np.float32)).sum(axis=1)
    pair = keys[rows[np.where(covers, distances, np.inf).argmin()]][:2]
    return min((row for row in rows if keys[row][:2] == pair), key=lambda row: (abs(keys[row][-1] - query[-1]), row))


def current_tree(keys: Sequence[Key], query: Key, applies: Applies) -> int | None:
    row = _by_pairs(keys, query, retry=True) if len(query) > 2 and _batch(query) == 1 else None
    return row if row is not None and applies(row) else current(keys, query, applies)


def tree_of_2024(keys: Sequence[Key], query: Key, applies: Applies) -> int | None:
    if len(query) <= 2:
        return of_2024(keys, query, applies)
    row = _by_pairs(keys, _folded(query), retry=False)
    return row if row is not None and applies(row) else None
