"""Times calls in turns with PyTorch's graphs and timers, on copies of their operands that outgrow the cache."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import torch

ROTATED_BYTES, SAMPLES = 256 << 20, 15
Call = Callable[..., Any]


def rotated(make_operands: Callable[[], Sequence[Any]]) -> list[Sequence[Any]]:
    first = make_operands()
    return [first, *(make_operands() for _ in range(math.ceil(ROTATED_BYTES / sum(each.nbytes for each in first))))]


def captured(call: Call, copies: list[Sequence[Any]]) -> tuple[Any, Any]:
    """A graph of one call on each copy, and what the last call returns."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        call(*copies[-1])
    with torch.cuda.graph(graph, stream=stream):
        returned = [call(*copy) for copy in copies]
    return graph, returned[-1]


def times_us(graphs: list[Any], launches: int) -> list[float]:
    samples: list[list[float]] = [[] for _ in graphs]
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    for turn in range(SAMPLES * len(graphs)):
        index = (turn + turn // len(graphs)) % len(graphs)
        graphs[index].replay()  # keeps the device busy while the timed replay is queued
        start.record()
        graphs[index].replay()
        stop.record()
        stop.synchronize()
        samples[index].append(1000 * start.elapsed_time(stop) / launches)
    return [statistics.median(values) for values in samples]
