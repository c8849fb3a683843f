"""Calls the functions of a user's reference file."""

import inspect
import sys
import traceback
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np

from tiletune.core.display import counted
from tiletune.core.errors import InputError
from tiletune.ops.cases import Array, Operand
from tiletune.ops.declared.definition import Reference

REFERENCE = "reference"  # the function's name
_MODULE = "tiletune_reference"

Values = Mapping[str, object]
Read = TypeVar("Read")


def run_reference(
    reference: Reference, arguments: Values, spare: Collection[str], facts: Values, outputs: Sequence[Operand | None]
) -> list[Array]:
    """Returns float64 or int64 arrays, maybe masked.

    The function gets `arguments`, of which it need not take the `spare` ones, and the `facts` that it names.
    """
    return _call(reference, REFERENCE, arguments, facts, lambda returned: _results(returned, outputs), spare)


def run_generator(reference: Reference, facts: Values, inputs: Sequence[Operand]) -> dict[str, Array]:
    """Returns values for some of the inputs, by name."""
    if not reference.generator:
        return {}
    return _call(reference, reference.generator, {}, facts, lambda returned: _inputs(returned, inputs))


def _call(
    reference: Reference,
    name: str,
    arguments: Values,
    facts: Values,
    read: Callable[[Any], Read],
    spare: Collection[str] = (),
) -> Read:
    try:
        function = getattr(_module(reference.source, reference.file), name)
        named = inspect.signature(function).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in named.values())
        arguments = {
            **{key: value for key, value in facts.items() if key in named},
            **{key: value for key, value in arguments.items() if takes_any or key in named or key not in spare},
        }
        with np.errstate(all="ignore"):
            return read(function(**(_as_tensors(arguments) if reference.takes_torch else arguments)))
    except InputError as error:
        raise InputError(f"{reference.file}: {name} {error}") from None
    except (Exception, SystemExit) as error:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == reference.file]
        place = f"{reference.file}, line {lines[-1]}" if lines else reference.file
        failure = f"{place}: {name}({', '.join(arguments)}) failed with {error!r}"
        raise InputError(failure + _remedy(error, reference)) from None


def _remedy(error: BaseException, reference: Reference) -> str:
    if isinstance(error, ModuleNotFoundError):
        return ". It can import only installed packages, since a library stores this one file."
    if not reference.takes_torch and "numpy.ndarray" in str(error) and "torch" in reference.source:
        return ". To get PyTorch's tensors, state `arrays: torch` in op.yaml."
    return ""


def _results(returned: Any, outputs: Sequence[Operand | None]) -> list[Array]:
    """Without those of absent outputs, which may be anything."""
    if returned is None or isinstance(returned, Mapping):
        raise InputError(
            f"returns {'nothing' if returned is None else 'a dict'}. It must return the new value of each tensor "
            "that the op writes, in the order of 'arguments'."
        )
    is_several = isinstance(returned, tuple) or (isinstance(returned, list) and len(outputs) > 1)
    values = returned if is_several else (returned,)
    if len(values) != len(outputs):
        raise InputError(
            f"returns {counted(len(values), 'value')}, but the op writes {counted(len(outputs), 'tensor')}."
        )
    return [_shaped(value, output) for value, output in zip(values, outputs, strict=True) if output]


def _shaped(value: Any, operand: Operand) -> Array:
    """Dimensions of length 1 do not count, so that a number can stand for a tensor of one element."""
    if value is None:
        raise InputError(f"gives None for {operand.name}.")
    array = _as_array(value)
    if [each for each in array.shape if each != 1] != [each for each in operand.sizes if each != 1]:
        raise InputError(f"gives {operand.name} the shape {array.shape}, but it has {operand.sizes}.")
    return array.reshape(operand.sizes)


def _inputs(returned: Any, inputs: Sequence[Operand]) -> dict[str, Array]:
    operands = {operand.name: operand for operand in inputs}
    if not isinstance(returned, Mapping) or not returned.keys() <= operands.keys():
        raise InputError(f"must return a dict with some of these keys: {', '.join(operands)}.")
    values = {name: _shaped(each, operands[name]) for name, each in returned.items()}
    for name, array in values.items():
        if (dtype := operands[name].dtype).is_integer and (array != array.astype(dtype.value)).any():
            raise InputError(f"gives {name} numbers that {dtype} does not have.")
    return values


def _as_tensors(arguments: Values) -> Values:
    import torch

    return {name: torch.from_numpy(each) if isinstance(each, np.ndarray) else each for name, each in arguments.items()}


def _as_array(value: Any) -> Array:
    if hasattr(value, "detach"):  # a PyTorch tensor, whose type NumPy may lack
        value = (value.double() if value.is_floating_point() else value).detach().cpu()
    array = value if np.ma.isMaskedArray(value) else np.asarray(value)
    return array.astype(np.int64 if array.dtype.kind in "biu" else np.float64, copy=False)


@cache
def _module(source: str, file: str) -> types.ModuleType:
    module = sys.modules[_MODULE] = types.ModuleType(_MODULE)  # where a dataclass looks for its module
    module.__file__ = file
    exec(compile(source, file, "exec"), vars(module))
    return module
