"""Runs a library's kernels on tensors that have memory. Autograd, autocast and tracing have been dealt with."""

import functools
import os
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tiletune.core import abi
from tiletune.core.dtypes import DType
from tiletune.core.errors import InputError
from tiletune.core.problem import ROUTED_OP, EpilogueOp
from tiletune.runtime.array_calls import ArrayCalls, calls_of
from tiletune.runtime.checks import check_reduction
from tiletune.runtime.manifest import Signature
from tiletune.runtime.product import Product, kernel_op, step_codes
from tiletune.runtime.pytorch.binding import load_binding


def bind(arrays: ArrayCalls) -> Any:
    """The binding's own object for a library."""
    arrays.require_gpu()
    path, target = os.fsencode(arrays.dispatcher.path), arrays.target
    return load_binding().Library(path, not target.emulated, target.fnuz, set(arrays.contents.kernels_without_counters))


def steps_of(epilogue: str, tensors: Sequence[Tensor]) -> list[tuple[EpilogueOp, Any]]:
    """Pairs each op of an epilogue such as bias+gelu with its tensor, or with None."""
    remaining, ops = iter(tensors), map(EpilogueOp, filter(None, epilogue.split("+")))
    return [(op, next(remaining) if op.takes_tensor else None) for op in ops]


class Executor:
    """A call that the binding cannot run goes through ctypes, which either runs it or says what is wrong with it."""

    def __init__(self, arrays: ArrayCalls) -> None:
        self._arrays = arrays
        arrays.require_gpu()
        try:
            self.binding = bind(arrays)
        except InputError as error:
            warnings.warn(f"tiletune's calls take several times more host time, because {error}", stacklevel=1)
            self.binding = None

    def product(self, product: Product) -> Tensor:
        """Its `out_dtype` is one of PyTorch's types, and its b is no packed weight."""
        if self.binding and product.op != ROUTED_OP and (product.bias is None or product.bias.ndim == 1):
            result = self.binding.multiply(
                kernel_op(product),
                product.a,
                product.b,
                abi.DTYPE_CODES[DType(product.nibbles)] if product.nibbles else None,
                product.bias,
                product.ends,
                *(product.scales or (None, None)),
                step_codes(product),
                [tensor for _, tensor in product.steps if tensor is not None],
                product.out_dtype,
                product.out,
            )
            if result is not None:
                return result
        return self._arrays.product(product)

    def preshuffle(self, b: Tensor) -> Tensor:
        return self._arrays.preshuffle(b)

    def reduce(self, x: Tensor, results: str, dims: int) -> list[Tensor]:
        names = results.split()
        check_reduction(x, dims)
        outputs = {name: x.new_empty(x.shape[:-dims], dtype=torch.float32) for name in names}
        if self._launch("reduce", [x, *map(outputs.get, abi.REDUCTIONS)], []):
            return list(outputs.values())
        return self._arrays.reduce(x, names, dims)

    def call(self, op: str, tensors: Sequence[Tensor | None], scalars: Sequence[float]) -> None:
        if not self._launch(op, tensors, scalars):
            self._arrays.call(op, tensors, scalars)

    def _launch(self, op: str, tensors: Sequence[Tensor | None], scalars: Sequence[float]) -> bool:
        outputs = self._arrays.contents.signatures.get(op, Signature()).outputs
        return bool(self.binding and self.binding.launch(op, tensors, scalars, outputs))


@functools.cache
def executor_of(library: str) -> Executor:
    return Executor(calls_of(library))
