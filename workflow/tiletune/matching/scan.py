"""The distances that Tensile scans a sorted table with, and our default's."""

import bisect
import functools
import math
from collections.abc import Callable, Sequence

Key = tuple[int, ...]
Applies = Callable[[int], bool]

_LOG_STEPS = 65536
_MASK = 2**64 - 1


def _in_order(terms: Sequence[float]) -> float:
    """`sum` compensates for rounding, which would break ties another way than C++."""
    return functools.reduce(float.__add__, terms, 0.0)


def euclidean(query: Key, key: Key) -> tuple[float, float]:
    terms = [float(q - e) * float(q - e) for q, e in zip(query, key, strict=True)]
    return _in_order(terms), terms[0]


def manhattan(query: Key, key: Key) -> tuple[float, float]:
    terms = [float(abs(q - e)) for q, e in zip(query, key, strict=True)]
    return _in_order(terms), terms[0]


def ratio(query: Key, key: Key) -> tuple[float, float]:
    return _in_order([1.0, *(abs(math.log(q / e)) for q, e in zip(query, key, strict=True))]), -math.inf


def jsd(query: Key, key: Key) -> tuple[float, float]:
    query_sum, key_sum = sum(query), sum(key)
    shares = [(q / query_sum, e / key_sum) for q, e in zip(query, key, strict=True)]
    left = [p * math.log(p / (0.5 * (p + q))) for p, q in shares]
    right = [q * math.log(q / (0.5 * (p + q))) for p, q in shares]
    return 0.5 * _in_order(left) + 0.5 * _in_order(right), 0.5 * left[0] + 0.5 * right[0]


def random(seed: int, query: Key, key: Key) -> tuple[float, float]:
    """A hash, so that the same seed and query always give the same row."""
    state = seed
    for number in (*query, *key):
        state = (state + number + 0x9E3779B97F4A7C15) * 0xBF58476D1CE4E5B9 & _MASK
        state ^= state >> 29
    return float(state >> 11), -math.inf


def scan(
    keys: Sequence[Key],
    speeds: Sequence[float],
    query: Key,
    applies: Applies,
    measure: Callable[[Key, Key], tuple[float, float]],
) -> int | None:
    """`measure` gives a distance and a bound. Leaving at the bound can miss a nearer row, exactly as Tensile does."""
    start = bisect.bisect_left(keys, query)
    best, least = None, math.inf
    for direction in (range(start, len(keys)), reversed(range(start))):
        for row in direction:
            distance, bound = measure(query, keys[row])
            if bound >= least and keys[row] != query:
                break
            if (best is None or distance < least or (distance == least and speeds[row] > speeds[best])) and applies(
                row
            ):
                best, least = row, distance
    return best


def logarithms(key: Key) -> Key:
    """In fixed point, so that sums and ties do not depend on the order of adding."""
    return tuple(int(math.log2(number) * _LOG_STEPS + 0.5) for number in key)


def nearest_by_logarithms(points: Sequence[Key], query: Key, applies: Applies) -> int | None:
    origin = logarithms(query)
    distances = [sum(abs(q - e) for q, e in zip(origin, point, strict=True)) for point in points]
    return next(filter(applies, sorted(range(len(points)), key=distances.__getitem__)), None)
