"""Times calls in turns with PyTorch's graphs and timers, on copies of their operands that outgrow the cache."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

ROTATED_BYTES, SAMPLES = 256 << 20, 15
LEAST_SECONDS = 0.4  # under a heavy load, a card's clocks swing for about 0.3 s
LEAST_LAUNCHES = 6  # in a graph
Call = Callable[..., Any]


def rotated(make_operands: Callable[[], Sequence[Any]]) -> list[Sequence[Any]]:
    first = make_operands()
    return [first, *(make_operands() for _ in range(math.ceil(ROTATED_BYTES / sum(each.nbytes for each in first))))]


def _captured(call: Call, copies: list[Sequence[Any]]) -> tuple[Any, Any]:
    """A graph of one call on each copy, and what the last call returns."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        call(*copies[-1])
    with torch.cuda.graph(graph, stream=stream):
        returned = [call(*copy) for copy in copies]
    return graph, returned[-1]


class Apart(NamedTuple):
    """A graph in which each call follows a small unrelated kernel, and a graph of those kernels alone."""

    whole: Any
    unrelated: Any
    outputs: list[Any]  # each call has its own, so that none stays in the cache
    held: object  # a graph does not keep its operands alive

    def replayed_output(self) -> Any:
        """The last call's, which only this replay can have written."""
        self.outputs[-1].zero_()
        self.whole.replay()
        return self.outputs[-1]


def captured_apart(calls: Sequence[Call], device: str) -> Apart:
    counters, copies = torch.zeros(1024, device=device), [[call] for call in calls]
    outputs: list[Any] = []

    def after_unrelated(call: Call) -> None:
        counters.add_(1)
        outputs.append(call())

    for call in calls:  # a first call may compile or allocate
        call()
    whole, _ = _captured(after_unrelated, copies)
    unrelated, _ = _captured(lambda _: counters.add_(1), copies)
    return Apart(whole, unrelated, outputs[-len(calls) :], (calls, counters))


def captured_on(call: Call, copies: list[Sequence[Any]], device: str, least_launches: int = LEAST_LAUNCHES) -> Apart:
    """Whole passes over the copies of the call's operands."""
    passes = math.ceil(least_launches / len(copies))
    return captured_apart([partial(call, *copy) for copy in copies] * passes, device)


def times_apart_us(graphs: Sequence[Apart]) -> list[float]:
    """The time of one call in each graph, without that of the kernel before it."""
    samples: list[list[float]] = [[] for _ in graphs]
    start, middle, stop = (torch.cuda.Event(enable_timing=True) for _ in range(3))
    deadline = time.monotonic() + LEAST_SECONDS
    for turn in itertools.takewhile(lambda turn: turn < SAMPLES or time.monotonic() < deadline, itertools.count()):
        for place in range(len(graphs)):
            graph = graphs[index := (turn + place) % len(graphs)]
            graph.whole.replay()  # keeps the device busy while the timed replays are queued
            start.record()
            graph.whole.replay()
            middle.record()
            graph.unrelated.replay()
            stop.record()
            stop.synchronize()
            milliseconds = start.elapsed_time(middle) - middle.elapsed_time(stop)
            samples[index].append(1000 * milliseconds / len(graph.outputs))
    return [statistics.median(values) for values in samples]
