"""Calls a tuned library from Python, through the same dispatcher that C programs use."""

import os
import threading
import warnings
from pathlib import Path
from typing import Any

from tiletune import abi
from tiletune.errors import InputError
from tiletune.library.arrays import NumPyArrays, arrays_for

_ALIGNMENT = 256


class Library:
    """A tuned library. `target` is the name of what it runs on."""

    def __init__(self, target: str, emulated: bool, dispatcher: abi.Dispatcher) -> None:
        self.target, self._emulated, self._dispatcher = target, emulated, dispatcher
        self._workspaces: dict[tuple[object, int, int], list[Any]] = {}
        self._in_graphs: list[Any] = []

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Library":
        # Imported here so that `import tiletune`, which every job and worker does, stays light.
        from tiletune.library.manifest import SHARED_OBJECT, read_manifest
        from tiletune.targets import find_target

        version = Path(folder).resolve()
        target = find_target(read_manifest(Path(folder))["target"])
        try:
            return cls(target.name, target.emulated, abi.Dispatcher(version / SHARED_OBJECT))
        except OSError as error:
            raise InputError(f"{folder}: the library for {target.name} does not load on this host: {error}") from None

    def gemm(self, a: Any, b: Any, out: Any = None) -> Any:
        """Returns a @ b, queued on the current stream. Each of a and b may be row- or column-major."""
        arrays = arrays_for(a, b, *([] if out is None else [out]))
        if arrays.on_gpu == self._emulated:
            raise ValueError(
                f"a library for {self.target} needs arrays {'in host memory' if self._emulated else 'on the GPU'}"
            )
        with arrays.selected():
            out, args = _gemm_args(arrays, a, b, out)
            if 0 in (*a.shape, *b.shape):
                out[...] = 0
                return out
            kernel = self._select(args)
            size, stream = kernel.workspace(args), arrays.stream()
            workspace = (
                self._workspace(arrays, (arrays.device_of(a), stream, threading.get_ident()), size) if size else None
            )
            address = None if workspace is None else _aligned(arrays.address(workspace))
            if status := self._dispatcher.launch(kernel, args, address, size, stream):
                raise RuntimeError(f"{kernel.name.decode()}: {abi.STATUS_NAMES[status]}. Is this GPU a {self.target}?")
        return out

    def kernel_for(self, a: Any, b: Any) -> str:
        """The name of the kernel that `gemm(a, b)` runs."""
        arrays = arrays_for(a, b)
        with arrays.selected():
            return str(self._select(_gemm_args(arrays, a, b, None)[1]).name.decode())

    def set_overrides(self, path: str | os.PathLike[str] | None) -> None:
        """Pins problems to kernels as an override file says, in place of earlier pins. None removes them all."""
        status, messages = self._dispatcher.set_overrides(path)
        if status:
            raise InputError("\n".join(messages))
        for message in messages:
            warnings.warn(message, stacklevel=2)

    def _select(self, args: abi.Args) -> abi.Launcher:
        kernel = self._dispatcher.select("gemm_universal", args)
        if kernel is None:
            raise ValueError(
                "a and b must each be row- or column-major, and out row-major. Only the longer stride may have gaps."
            )
        return kernel

    def _workspace(self, arrays: NumPyArrays, owner: tuple[object, int, int], size: int) -> Any:
        """Outgrown workspaces are kept, since a captured graph may still point into them."""
        kept = self._workspaces.setdefault(owner, [])
        if kept and len(kept[-1]) >= size + _ALIGNMENT:
            return kept[-1]
        workspace = arrays.empty(((1 << (size - 1).bit_length()) + _ALIGNMENT,))
        workspace[: abi.COUNTER_BYTES + _ALIGNMENT] = 0
        # During a capture the zeroing is only recorded, so no call outside that graph may rely on it.
        (self._in_graphs if arrays.capturing() else kept).append(workspace)
        return workspace


def _aligned(address: int) -> int:
    return address + -address % _ALIGNMENT


def _gemm_args(arrays: NumPyArrays, a: Any, b: Any, out: Any) -> tuple[Any, abi.Args]:
    inputs = [arrays.describe(a, "a"), arrays.describe(b, "b")]
    if a.dtype != b.dtype:
        raise TypeError(f"a is {a.dtype}, but b is {b.dtype}")
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"cannot multiply {tuple(a.shape)} by {tuple(b.shape)}")
    shape = (a.shape[0], b.shape[1])
    if out is None:
        out = arrays.empty(shape, like=a)
    elif tuple(out.shape) != shape or out.dtype != a.dtype:
        raise ValueError(f"out is {tuple(out.shape)} {out.dtype}, but must be {shape} {a.dtype}")
    elif arrays.is_read_only(out):
        raise ValueError("out is read-only")
    output = arrays.describe(out, "out")
    if any(_overlap(output, tensor) for tensor in inputs):
        raise ValueError("out must not overlap a or b")
    return out, abi.args([*inputs, abi.Tensor(), output], (1.0, 0.0))


def _overlap(one: abi.Tensor, other: abi.Tensor) -> bool:
    """Whether two matrices may share bytes. Different columns of one wider matrix do not."""
    if 0 in (*one.size[:2], *other.size[:2]):
        return False
    (start, pitch, length, end), (other_start, other_pitch, other_length, other_end) = _lines(one), _lines(other)
    if start >= other_end or other_start >= end:
        return False
    return not (pitch == other_pitch > 0 and length <= (other_start - start) % pitch <= pitch - other_length)


def _lines(matrix: abi.Tensor) -> tuple[int, int, int, int]:
    """In 16-bit elements: where a matrix starts, its lines' pitch and length, and where it ends."""
    (step, length), (pitch, lines) = sorted(zip(matrix.stride[:2], matrix.size[:2], strict=True))
    start, span = matrix.data // 2, (length - 1) * step + 1
    return start, pitch, span, start + (lines - 1) * pitch + span
