"""One trial on the device: its inputs in several copies, its reference result, and the verdict on an output."""

import ctypes as c
import itertools
import math
import random
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tiletune.bench.device import POISON, CheckSpec, DeviceApi, TooLargeError, Verdict
from tiletune.bench.device_operand import DeviceOperand
from tiletune.core import abi
from tiletune.core.errors import MachineError
from tiletune.ops.base import Op
from tiletune.ops.cases import Answer, Array, Trial

WRONG_ELEMENTS = "elements are wrong"  # and the inputs are as they were

_ANSWER_BYTES = 8  # an expected value and its tolerance, as in kernels/harness/numbers.hpp
_MISMATCHES_SHOWN = 4


class Fault(NamedTuple):
    """What is wrong after a launch."""

    detail: str
    cause: str = ""  # without what differs from kernel to kernel


class Setup:
    """Each launch of a sample uses another copy of every operand, so none finds its data in the cache."""

    def __init__(self, device: DeviceApi, trial: Trial, copies: int) -> None:
        self._device, self.trial, self.copies = device, trial, copies
        self._allocations: list[int] = []
        self._args: dict[int, abi.Args] = {}  # by copy, since every launch of every graph needs one

    def fill(self, op: Op, reference: Callable[[], abi.Launcher]) -> None:
        case, seeds = self.trial.case, random.Random(self.trial.seed)
        self._allocate()
        values = op.input_values(case, self._device.target, self.trial.seed)
        for place, stored in enumerate(self._operands):
            if stored and place in values:
                stored.write(values[place])
            elif stored and (stored.operand.updated or not stored.operand.output):
                stored.fill(self.trial.data, seeds.getrandbits(64))
        self._checksums = self._input_checksums()
        for stored, initial in self._initial.items():
            self._device.call("copy", initial, stored.buffer.base, self.copies * stored.copy_bytes)
        answers = op.answers(case, self._device.target, self._read)
        if answers is None:
            # The answers are the reference's scratch, which follows a workspace's counters.
            block = abi.args(self._tensors(0), case.scalars)
            self._device.call("run", c.byref(reference()), c.byref(block), self._allocations[-1])
        self._host_answers = dict(zip(self._outputs, answers or (), strict=False))
        for output, answer in self._host_answers.items():
            self._device.write(self._answers[output], _as_stored(answer))

    def copy_for(self, turn: int) -> int:
        """The first copy is the one that is judged. If a launch updates its operands, only turn 0 may use that."""
        if self._initial and turn:
            return 1 + (turn - 1) % (self.copies - 1)
        return turn % self.copies

    def args(self, copy: int = 0) -> abi.Args:
        if copy not in self._args:
            tensors = self._tensors(copy)
            if (shared := self.trial.case.in_place) is not None:
                tensors[shared] = self._outputs[0].tensor(copy)
            self._args[copy] = abi.args(tensors, self.trial.case.scalars)
        return self._args[copy]

    def reset_outputs(self) -> None:
        """So that no kernel passes on what another left there."""
        for output in self._outputs:
            self._device.call("set", output.buffer.base, POISON, output.copy_bytes)
        self.undo_updates()
        if (shared := self.trial.case.in_place) is not None and (source := self._operands[shared]):
            self._device.call("copy", self._outputs[0].buffer.base, source.buffer.base, source.copy_bytes)

    def undo_updates(self) -> None:
        for stored, initial in self._initial.items():
            self._device.call("copy", stored.buffer.base, initial, self.copies * stored.copy_bytes)

    def judge(self) -> Fault | None:
        """What is wrong with the first copy of the operands, if anything."""
        verdicts = {output: self._verdict(output, 0) for output in self._outputs}
        if self.trial.bounds_check and (stray := sum(verdict.stray for verdict in verdicts.values())):
            return Fault(f"{stray} elements around the output were overwritten")
        output = next((output for output, verdict in verdicts.items() if verdict.wrong), None)
        # The kernels that follow share these inputs, and would be blamed.
        if (self.trial.bounds_check or output) and self._input_checksums() != self._checksums:
            return Fault("an input, or the memory around it, was overwritten")
        if output is None:
            return None
        shown = "; ".join(itertools.islice(self._mismatches(output, verdicts[output]), _MISMATCHES_SHOWN))
        which = f" in argument {self._operands.index(output)}" if len(self._outputs) > 1 else ""
        which = f" in {output.operand.name}" if output.operand.name else which
        checked = math.ceil(output.elements / self._step(output))
        advice = self._host_answers[output].advice(output.array()) if self._host_answers else ""
        detail = f"{verdicts[output].wrong} of {checked} elements are wrong{which}: {shown}"
        return Fault(f"{detail}. {advice}" if advice else detail, WRONG_ELEMENTS)

    def free(self) -> None:
        while self._allocations:
            self._device.call("free", self._allocations.pop())

    def _allocate(self) -> None:
        self._operands = [
            DeviceOperand(self._device, each, self.copies) if each else None for each in self.trial.case.operands
        ]
        present = list(filter(None, self._operands))
        self._inputs = [stored for stored in present if not stored.operand.output]
        self._outputs = [stored for stored in present if stored.operand.output]
        answer_bytes = (output.elements * _ANSWER_BYTES for output in self._outputs)
        *starts, end = itertools.accumulate(answer_bytes, initial=abi.COUNTER_BYTES)
        updated = [stored for stored in self._outputs if stored.operand.updated]
        *bases, answers = self._reserve([*(self.copies * stored.copy_bytes for stored in (*present, *updated)), end])
        self._initial = dict(zip(updated, bases[len(present) :], strict=True))  # what they hold before a launch
        self._answers = {output: answers + start for output, start in zip(self._outputs, starts, strict=True)}
        for stored, base in zip(present, bases, strict=False):
            stored.buffer.base = base

    def _reserve(self, sizes: list[int]) -> list[int]:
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
        return self._allocations

    def _tensors(self, copy: int) -> list[abi.Tensor]:
        return [stored.tensor(copy) if stored else abi.Tensor() for stored in self._operands]

    def _read(self, place: int) -> Array:
        stored = self._operands[place]
        assert stored is not None
        return stored.array()

    def _is_exact(self, output: DeviceOperand) -> bool:
        return output in self._host_answers and self._host_answers[output].tolerance is None

    def _input_checksums(self) -> list[int]:
        return [stored.checksum() for stored in self._inputs]

    def _step(self, output: DeviceOperand) -> int:
        """It shares no factor with a row's length, or it would keep to the same few columns."""
        steps = range(max(1, output.elements // (self.trial.elements or output.elements)), 0, -1)
        return next(step for step in steps if math.gcd(step, 2 * output.operand.length) == 1)

    def _verdict(self, output: DeviceOperand, first: int) -> Verdict:
        spec, verdict = CheckSpec(self._answers[output], first, self._step(output), self._is_exact(output)), Verdict()
        self._device.call("judge", c.byref(output.buffer), c.byref(spec), c.byref(verdict))
        return verdict

    def _mismatches(self, output: DeviceOperand, verdict: Verdict) -> Iterator[str]:
        while verdict.wrong:
            row, column = divmod(index := verdict.first_wrong, output.operand.length)
            answer = self._device.read(self._answers[output] + _ANSWER_BYTES * index, _ANSWER_BYTES)
            found, (expected, tolerance) = output.element(row, column), np.frombuffer(answer, np.float32)
            place = (
                list(map(int, np.unravel_index(index, output.operand.sizes))) if self._host_answers else [row, column]
            )
            if self._is_exact(output):
                yield f"{place} is {found:.0f}, not {np.frombuffer(answer, np.int64)[0]}"
            else:
                yield f"{place} is {found:g}, not {expected:g} ± {tolerance:.2g}"
            verdict = self._verdict(output, index + 1)


def _as_stored(answer: Answer) -> Array:
    """As kernels/harness/data.hpp reads it."""
    if answer.tolerance is None:
        return np.ascontiguousarray(answer.expected, np.int64)
    with np.errstate(over="ignore"):
        return np.stack([answer.expected, answer.tolerance], axis=-1, dtype=np.float32).ravel()
