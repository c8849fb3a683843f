"""Writes the winners of a Triton op as the files that vLLM's fused MoE reads from VLLM_TUNED_CONFIG_FOLDER."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable

from tiletune.core.dtypes import DType
from tiletune.core.errors import InputError
from tiletune.formats.exports.triton_configs import Winner, options_of
from tiletune.ops.declared.definition import Input
from tiletune.ops.declared.triton import TritonOp
from tiletune.ops.expressions import names_in, parsed
from tiletune.targets import Target

_NEEDED_AXES = ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "GROUP_SIZE_M")
_TOKENS, _EXPERTS, _WIDTH = (
    ("M", "tokens"),
    ("E", "experts"),
    ("N", "intermediate"),
)  # the names that each size may have
_BY_ACTIVATION_TYPE = {DType.FP32: "float32", DType.FP8: "fp8_w8a8", DType.INT8: "int8_w8a8"}
_BY_WEIGHT_TYPE = {DType.FP8: "fp8_w8a16", DType.INT8: "int8_w8a16", DType.UINT8: "int4_w4a16"}


def moe_files(op: TritonOp, target: Target, winners: Iterable[Winner]) -> dict[str, str]:
    """The text of each file, by its name."""
    if lacking := [name for name in _NEEDED_AXES if name not in (axis.name for axis in op.definition.axes)]:
        raise InputError(f"vLLM's file needs the axes {', '.join(_NEEDED_AXES)}, but {op.name} has no {lacking[0]}.")
    tokens, files = _size_named(op, _TOKENS), defaultdict[str, dict[int, Winner]](dict)
    for winner in winners:
        name, count = _file_name(op, winner), winner.problem.sizes[tokens]
        if (other := files[name].setdefault(count, winner)) is not winner:
            raise InputError(
                f"{other.problem} and {winner.problem} would both be the entry {count} of {name}. "
                "Tune each model into a library of its own."
            )
    return {name: _text(op, target, by_tokens) for name, by_tokens in files.items()}


def _text(op: TritonOp, target: Target, by_tokens: dict[int, Winner]) -> str:
    entries = {count: _entry(op, target, winner) for count, winner in sorted(by_tokens.items())}
    return f"{json.dumps(entries, indent=4)}\n"


def _entry(op: TritonOp, target: Target, winner: Winner) -> dict[str, object]:
    """With the options that the product was compiled with, which its launch may have fixed for itself."""
    launches = op.launches_of(winner.kernel, target)
    products = (it for it in launches if any(each.value == "BLOCK_SIZE_K" for each in it.launch.parameters or ()))
    return {
        **{axis: winner.kernel.parameters[axis] for axis in _NEEDED_AXES},
        **options_of(next(products, launches[0])),
    }


def _file_name(op: TritonOp, winner: Winner) -> str:
    experts, width = (winner.problem.sizes[_size_named(op, names)] for names in (_EXPERTS, _WIDTH))
    model = winner.card.partition(" (")[0]  # without what we add to an AMD card's name
    device = "NVIDIA_H200" if "H200" in model.split() else re.sub(r"[\s/\0]", "_", model)
    dtype = _dtype_name(op, winner.problem.dtype)
    return f"E={experts},N={width},device_name={device}{f',dtype={dtype}' if dtype else ''}.json"


def _dtype_name(op: TritonOp, tuned: DType) -> str | None:
    """The tuned type may be the output's. The activations are the inputs that have a row for each token."""
    tokens = _size_named(op, _TOKENS)
    inputs = [each for each in op.signature.tensors if isinstance(each, Input) and each.dtype in _BY_WEIGHT_TYPE]
    activations = (each.dtype for each in inputs if tokens in names_in(parsed(str(each.shape[0]))))
    names = [
        *(_BY_ACTIVATION_TYPE.get(dtype) for dtype in (*activations, tuned) if dtype),
        *(_BY_WEIGHT_TYPE[each.dtype] for each in inputs if each.dtype),
    ]
    return next(filter(None, names), None)


def _size_named(op: TritonOp, names: tuple[str, str]) -> str:
    if not (found := [size for size in op.dimensions if size in (*names, names[0].lower())]):
        raise InputError(f"vLLM's file needs a size named {' or '.join(names)}, and {op.name} has none.")
    return found[0]
