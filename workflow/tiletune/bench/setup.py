"""One trial on the device: its inputs in several copies, its reference result, and the verdict on an output."""

import ctypes as c
import itertools
import math
import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from tiletune import abi
from tiletune.bench.device import DATA_CODES, POISON, Buffer, Device, Scrutiny, TooLargeError, Verdict
from tiletune.errors import MachineError
from tiletune.ops.base import Case, Operand
from tiletune.problem import DTYPE_BYTES

_GUARD_ELEMENTS = 2048
_ANSWER_BYTES = (8, 4)  # of an expected value and of its tolerance
_MISMATCHES_SHOWN = 4


@dataclass(frozen=True)
class Trial:
    """A case, the numbers that it is run on, and how closely the result is checked."""

    case: Case
    seed: int
    data: str = "normal"
    launches: int = 1  # in one sample
    elements: int | None = None  # all
    bounds_check: bool = True


class Setup:
    """Each launch of a sample uses another copy of every operand, so none finds its data in the cache."""

    def __init__(self, device: Device, trial: Trial, copies: int) -> None:
        self._device, self.trial, self.copies = device, trial, copies
        self._allocations: list[int] = []

    def fill(self, reference: abi.Launcher) -> None:
        case, seeds = self.trial.case, random.Random(self.trial.seed)
        self._allocate()
        for buffer in self._inputs:
            self._device.call("fill", c.byref(buffer), DATA_CODES[self.trial.data], seeds.getrandbits(64))
        self._checksums = self._input_checksums()
        sizes, strides = (self._output.lines, self._output.length), (self._output.length, 1)
        answers = [
            abi.tensor(self._expected, "fp64", sizes, strides),
            abi.tensor(self._tolerance, "fp32", sizes, strides),
        ]
        self._device.call(
            "run", c.byref(reference), c.byref(abi.args([*self._tensors(0), *answers], case.scalars)), None
        )

    def args(self, copy: int = 0) -> abi.Args:
        tensors = self._tensors(copy)
        if (shared := self.trial.case.in_place) is not None:
            tensors[shared] = tensors[-1]
        return abi.args(tensors, self.trial.case.scalars)

    def reset_output(self) -> None:
        """So that no kernel passes on what another left there."""
        if (shared := self.trial.case.in_place) is not None and (source := self._buffers[shared]):
            self._device.call("copy", self._output.base, source.base, _copy_bytes(source))
        else:
            self._device.call("set", self._output.base, POISON, _copy_bytes(self._output))

    def judge(self) -> str | None:
        """What is wrong with the first copy of the operands, if anything."""
        verdict = self._verdict(0)
        if self.trial.bounds_check and verdict.stray:
            return f"{verdict.stray} elements around the output were overwritten"
        # The kernels that follow share these inputs, and would be blamed.
        if (self.trial.bounds_check or verdict.wrong) and self._input_checksums() != self._checksums:
            return "an input, or the memory around it, was overwritten"
        if not verdict.wrong:
            return None
        shown = "; ".join(itertools.islice(self._mismatches(verdict), _MISMATCHES_SHOWN))
        return f"{verdict.wrong} of {math.ceil(self._elements / self._step)} elements are wrong: {shown}"

    def free(self) -> None:
        while self._allocations:
            self._device.call("free", self._allocations.pop())

    def _allocate(self) -> None:
        self._buffers = [self._buffer(operand) if operand else None for operand in self.trial.case.operands]
        *self._inputs, self._output = buffers = list(filter(None, self._buffers))
        self._elements = self._output.lines * self._output.length
        self._step = _step(self._elements, self._output, self.trial.elements)
        sizes = [self.copies * _copy_bytes(buffer) for buffer in buffers]
        sizes += [self._elements * size for size in _ANSWER_BYTES]
        memory = self._device.card.memory_bytes
        too_large = TooLargeError(f"it needs {sum(sizes) / 2**30:,.1f} GiB of the device's {memory / 2**30:,.1f}")
        if sum(sizes) > memory:
            raise too_large
        try:
            self._allocations.extend(map(self._device.allocate, sizes))
        except MachineError:
            # With less than half, it is another process that holds the memory, and that may pass.
            if sum(sizes) > memory / 2:
                raise too_large from None
            raise
        *bases, self._expected, self._tolerance = self._allocations
        for buffer, base in zip(buffers, bases, strict=True):
            buffer.base = base

    def _buffer(self, operand: Operand) -> Buffer:
        start = _GUARD_ELEMENTS + operand.offset
        stride = math.ceil((start + operand.lines * operand.pitch) / _GUARD_ELEMENTS + 1) * _GUARD_ELEMENTS
        if stride >= 2**62:
            raise TooLargeError("no device has that much memory")
        code = abi.DTYPE_CODES[operand.dtype]
        return Buffer(0, code, self.copies, stride, start, operand.lines, operand.length, operand.pitch)

    def _tensors(self, copy: int) -> list[abi.Tensor]:
        def describe(operand: Operand, buffer: Buffer) -> abi.Tensor:
            address = buffer.base + (copy * buffer.copy_stride + buffer.start) * DTYPE_BYTES[operand.dtype]
            order = -1 if operand.transposed else 1
            return abi.tensor(
                address, operand.dtype, (operand.lines, operand.length)[::order], (operand.pitch, 1)[::order]
            )

        pairs = zip(self.trial.case.operands, self._buffers, strict=True)
        return [describe(operand, buffer) if operand and buffer else abi.Tensor() for operand, buffer in pairs]

    def _input_checksums(self) -> list[int]:
        return [self._device.checksum(buffer.base, _copy_bytes(buffer)) for buffer in self._inputs]

    def _verdict(self, first: int) -> Verdict:
        scrutiny, verdict = Scrutiny(self._expected, self._tolerance, first, self._step), Verdict()
        self._device.call("judge", c.byref(self._output), c.byref(scrutiny), c.byref(verdict))
        return verdict

    def _mismatches(self, verdict: Verdict) -> Iterator[str]:
        output, read, size = self._output, self._device.read, _element_bytes(self._output)
        while verdict.wrong:
            row, column = divmod(index := verdict.first_wrong, output.length)
            (expected,) = struct.unpack("d", read(self._expected + 8 * index, 8))
            (tolerance,) = struct.unpack("f", read(self._tolerance + 4 * index, 4))
            raw = read(output.base + (output.start + row * output.pitch + column) * size, size)
            found = _decode(raw, self.trial.case.problem.dtype)
            yield f"[{row}, {column}] is {found:g}, not {expected:g} ± {tolerance:.2g}"
            verdict = self._verdict(index + 1)


def _element_bytes(buffer: Buffer) -> int:
    return list(DTYPE_BYTES.values())[int(buffer.dtype)]


def _copy_bytes(buffer: Buffer) -> int:
    return int(buffer.copy_stride) * _element_bytes(buffer)


def _step(elements: int, output: Buffer, wanted: int | None) -> int:
    """It shares no factor with a row's length, or it would keep to the same few columns."""
    steps = range(max(1, elements // (wanted or elements)), 0, -1)
    return next(step for step in steps if math.gcd(step, 2 * output.length) == 1)


def _decode(raw: bytes, dtype: str) -> float:
    value: float = struct.unpack("e", raw)[0] if dtype == "fp16" else struct.unpack("f", b"\0\0" + raw)[0]
    return value
