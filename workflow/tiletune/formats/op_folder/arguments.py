"""Reads the key `arguments` of an op.yaml."""

from tiletune.core.abi import MOST_SCALARS, MOST_TENSORS
from tiletune.core.dtypes import DType
from tiletune.core.errors import InputError, about, nearest_name
from tiletune.formats.type_names import parse_dtype
from tiletune.ops.declared.definition import Argument, InPlace, Input, Output, Scalar, Workspace
from tiletune.ops.declared.source import TYPE
from tiletune.system.records import Document

_TUNED_TYPES = ("fp16", "bf16", "fp32", "fp8", "bf8", "int8", "int32")
_TENSOR_TYPES = (*_TUNED_TYPES, "uint8", "int64")
_SCALAR_TYPES = (*_TENSOR_TYPES, "fp64")
_TENSORS: dict[str, type[Input | Output | InPlace | Workspace]] = {
    "input": Input,
    "output": Output,
    "in_place": InPlace,
    "workspace": Workspace,
}
# As PyTorch, Triton and C++ call types that no shape file has, or has under other names.
_FURTHER_NAMES = {"int": DType.INT32, "long": DType.INT64, "i64": DType.INT64, "u8": DType.UINT8}
# The roles that each further key is for.
_ROLES_OF = {
    "optional": ("input", "output", "in_place"),
    "zeroed": ("output", "workspace"),
    "tolerance": ("output", "in_place"),
}


def tuned_dtype(text: str) -> DType:
    return _dtype_among(text, _TUNED_TYPES, "an op can be tuned for")


def with_flags_as_numbers(document: object) -> object:
    """A scalar that is true or false is the integer 1 or 0, which is how a call passes it."""
    match document:
        case {"arguments": dict(arguments)}:
            for entry in arguments.values():
                if isinstance(entry, dict) and isinstance(entry.get("scalar"), bool):
                    entry.update(scalar=int(entry["scalar"]), dtype="int32")
    return document


def read_arguments(stated: Document, sizes: list[str]) -> list[Argument]:
    arguments = []
    for name, entry in stated.items():
        with about(f"arguments.{name}"):
            arguments.append(_argument(name, entry, sizes))
    tensors = [each for each in arguments if isinstance(each, Input | Output | InPlace)]
    if all(isinstance(tensor, Input) for tensor in tensors):
        raise InputError("'arguments' has no output.")
    scalars, workspaces = (sum(isinstance(each, kind) for each in arguments) for kind in (Scalar, Workspace))
    if max(len(tensors), workspaces) > MOST_TENSORS or scalars > MOST_SCALARS:
        raise InputError(
            f"'arguments' can have up to {MOST_TENSORS} tensors and {MOST_SCALARS} scalars, "
            f"and up to {MOST_TENSORS} workspaces."
        )
    if tensors[0].optional:
        raise InputError(f"arguments.{tensors[0].name}: the first tensor cannot be optional. Move it behind another.")
    return arguments


def scalar_type_notices(stated: Document) -> list[str]:
    """An unknown type is no error, because release 1 takes any text as a scalar's type."""
    return [
        f"arguments.{name}: {entry['dtype']!r} is no type of a scalar, so it is passed as fp32. "
        "An integer needs int32 or int64."
        for name, entry in stated.items()
        if "scalar" in entry and _scalar_dtype(entry) not in _SCALAR_TYPES
    ]


def _argument(name: str, entry: Document, sizes: list[str]) -> Argument:
    if len(roles := entry.keys() & {*_TENSORS, "scalar"}) != 1:
        raise InputError("it must be one of input, output, in_place, workspace and scalar.")
    role = roles.pop()
    for key, roles_of_key in _ROLES_OF.items():
        if key in entry and role not in roles_of_key:
            raise InputError(f"{key!r} is only for {' or '.join(roles_of_key)}.")
    if role == "scalar":
        return _scalar(name, entry, sizes)
    has_own_type = entry.get("dtype", TYPE) != TYPE
    dtype = _dtype_among(entry["dtype"], _TENSOR_TYPES, "an op's tensors can be") if has_own_type else None
    return _TENSORS[role](name, entry[role], dtype, **{key: entry[key] for key in _ROLES_OF if key in entry})


def _scalar(name: str, entry: Document, sizes: list[str]) -> Scalar:
    if isinstance(value := entry["scalar"], str) and value not in sizes:
        raise InputError(f"{value!r} is neither a number nor in 'sizes'. {nearest_name(value, sizes)}")
    dtype = _scalar_dtype(entry)
    return Scalar(name, value, dtype if dtype in (DType.INT32, DType.INT64) else DType.FP32)


def _scalar_dtype(entry: Document) -> DType | None:
    stated = entry.get("dtype", "fp32")
    return DType.INT32 if stated == "bool" else _named_dtype(stated)


def _named_dtype(text: str) -> DType | None:
    name = text.lower().removeprefix("torch.").removeprefix("tl.").removesuffix("_t")
    try:
        return _FURTHER_NAMES.get(name) or (DType(name) if name in _TENSOR_TYPES else parse_dtype(name))
    except InputError:
        return None


def _dtype_among(text: str, allowed: tuple[str, ...], lead: str) -> DType:
    dtype = _named_dtype(text)
    if dtype is None or dtype not in allowed:
        raise InputError(f"{lead} {', '.join(allowed)}, but not {dtype or repr(text)}.")
    return dtype
