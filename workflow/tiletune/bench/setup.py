"""One case on the device: its random inputs in several copies, and its reference result."""

import ctypes as c
import math
import secrets
import struct

from tiletune import abi
from tiletune.bench.device import Buffer, Device, Verdict
from tiletune.ops.base import Case, Operand
from tiletune.problem import DTYPE_BYTES

_POISON = 0xFF
_GUARD_ELEMENTS = 2048


class Setup:
    """Launch i of a timing uses copy i of every operand, so none finds its data in the cache."""

    def __init__(self, device: Device, case: Case) -> None:
        self._device, self.case = device, case
        self._allocations: list[int] = []

    def fill(self, reference: abi.Launcher, copies: int) -> None:
        self.copies = copies
        self._buffers = [self._poisoned_buffer(operand) if operand else None for operand in self.case.operands]
        *inputs, output = self._buffers
        assert output is not None
        self._output = output
        for buffer in filter(None, inputs):
            self._device.call("fill_normal", c.byref(buffer), secrets.randbits(64))

        sizes, strides = (output.lines, output.length), (output.length, 1)
        self._expected, self._tolerance = (self._allocate(math.prod(sizes) * size) for size in (8, 4))
        answers = [
            abi.tensor(self._expected, "fp64", sizes, strides),
            abi.tensor(self._tolerance, "fp32", sizes, strides),
        ]
        self._device.call(
            "run", c.byref(reference), c.byref(abi.args([*self._tensors(0), *answers], self.case.scalars)), None
        )

    def args(self, launch: int = 0) -> abi.Args:
        return abi.args(self._tensors(launch % self.copies), self.case.scalars)

    def poison_output(self) -> None:
        self._device.call("set", self._output.base, _POISON, self._output.copy_stride * self._output_bytes)

    def judge(self) -> str | None:
        """What is wrong with the first copy of the output, if anything."""
        output, verdict = self._output, Verdict()
        self._device.call("judge", c.byref(output), self._expected, self._tolerance, c.byref(verdict))
        if verdict.stray:
            return f"{verdict.stray} elements around the output were overwritten"
        if not verdict.wrong:
            return None
        row, column = divmod(verdict.first_wrong, output.length)
        (expected,) = struct.unpack("d", self._device.read(self._expected + 8 * verdict.first_wrong, 8))
        (tolerance,) = struct.unpack("f", self._device.read(self._tolerance + 4 * verdict.first_wrong, 4))
        raw = self._device.read(
            output.base + (output.start + row * output.pitch + column) * self._output_bytes, self._output_bytes
        )
        found = _decode(raw, self.case.problem.dtype)
        return (
            f"{verdict.wrong} of {output.lines * output.length} elements are wrong; "
            f"[{row}, {column}] is {found:g}, not {expected:g} ± {tolerance:.2g}"
        )

    def free(self) -> None:
        while self._allocations:
            self._device.call("free", self._allocations.pop())

    @property
    def _output_bytes(self) -> int:
        return list(DTYPE_BYTES.values())[int(self._output.dtype)]

    def _allocate(self, size: int) -> int:
        self._allocations.append(self._device.allocate(size))
        return self._allocations[-1]

    def _poisoned_buffer(self, operand: Operand) -> Buffer:
        start = _GUARD_ELEMENTS + operand.offset
        stride = math.ceil((start + operand.lines * operand.pitch) / _GUARD_ELEMENTS + 1) * _GUARD_ELEMENTS
        size = self.copies * stride * DTYPE_BYTES[operand.dtype]
        base = self._allocate(size)
        self._device.call("set", base, _POISON, size)
        return Buffer(
            base,
            abi.DTYPE_CODES[operand.dtype],
            self.copies,
            stride,
            start,
            operand.lines,
            operand.length,
            operand.pitch,
        )

    def _tensors(self, copy: int) -> list[abi.Tensor]:
        def describe(operand: Operand, buffer: Buffer) -> abi.Tensor:
            address = buffer.base + (copy * buffer.copy_stride + buffer.start) * DTYPE_BYTES[operand.dtype]
            order = -1 if operand.transposed else 1
            return abi.tensor(
                address, operand.dtype, (operand.lines, operand.length)[::order], (operand.pitch, 1)[::order]
            )

        pairs = zip(self.case.operands, self._buffers, strict=True)
        return [describe(operand, buffer) if operand and buffer else abi.Tensor() for operand, buffer in pairs]


def _decode(raw: bytes, dtype: str) -> float:
    value: float = struct.unpack("e", raw)[0] if dtype == "fp16" else struct.unpack("f", b"\0\0" + raw)[0]
    return value
