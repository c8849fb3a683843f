"""One call of any of a library's GEMMs, and the checks of its shapes. torch.compile traces them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tiletune.core import abi
from tiletune.core.problem import PLAIN_OP, ROUTED_OP, EpilogueOp
from tiletune.runtime import checks
from tiletune.runtime.arrays import EXPONENT_TYPES, holds_fp4_pairs, type_name
from tiletune.runtime.checks import Array, Named, ScalePair, Step

OutDType = object  # a PyTorch, CuPy or NumPy dtype, a name such as "bf16" or "bfloat16", or None for the default

# Of the factors, unless both are 2.
_RANKS = {"batched_gemm": (3, 3), "grouped_gemm": (2, 3), "gemm_preshuffle": (2, 3), ROUTED_OP: (2, 3)}
_MOST_STEP_TENSORS = abi.MOST_TENSORS - 4  # after A to D


class Product(NamedTuple):
    op: str  # "linear" is a plain GEMM whose caller has other names for its factors
    a: Array
    b: Array
    out: Array = None
    scales: ScalePair = None
    out_dtype: OutDType = None
    ends: Array = None
    steps: Sequence[Step] = ()
    bias: Array = None  # of "linear" or of a routed GEMM
    # "int4" or "fp4" if each byte of b holds two values of k. `scales` then holds b's scales and its zero points.
    nibbles: str = ""
    routing: Array = None
    weights: Array = None  # of a routed GEMM's slots


def kernel_op(product: Product) -> str:
    return PLAIN_OP if product.op == "linear" else product.op


def step_codes(product: Product) -> list[int]:
    """The epilogue ops as the C ABI takes them."""
    return [abi.EPILOGUE_CODES[EpilogueOp(name)] for name, _ in product.steps]


def factor_names(op: str) -> tuple[str, str]:
    if op == "linear":
        return "x", "weight"
    return "a", "shuffled" if op == "gemm_preshuffle" else "b"


def named_arrays(product: Product) -> Named:
    a_name, b_name = factor_names(product.op)
    given = {a_name: product.a, b_name: product.b, "out": product.out, "bias": product.bias}
    if product.op == "grouped_gemm":
        given["ends"] = product.ends
    if product.op == ROUTED_OP:
        given.update(routing=product.routing, weights=product.weights)
    return {**given, **checks.named_scales(product.scales), **checks.step_tensors(product.steps)}


def check_ranks(product: Product) -> None:
    (a_name, b_name), (a_rank, b_rank) = factor_names(product.op), _RANKS.get(product.op, (2, 2))
    checks.check_rank(product.a, a_name, a_rank)
    checks.check_rank(product.b, b_name, b_rank)


def check_product(product: Product) -> None:
    """Of the factors and the steps. A packed weight's k was compared when it was unpacked."""
    a, b = product.a, product.b
    check_ranks(product)
    if is_microscaled(product):
        _check_microscaled(product)
    elif a.dtype != b.dtype and not product.nibbles and not (is_float8(a) and is_float8(b)):
        a_name, b_name = factor_names(product.op)
        raise TypeError(f"{a_name} is {a.dtype}, but {b_name} is {b.dtype}")
    if (has_plain_b(product) and a.shape[-1] != b.shape[-2]) or (a.ndim == 3 and a.shape[0] != b.shape[0]):
        raise ValueError(why_not_multiplied(product))
    if is_gated(product) and b.shape[-1] % 2:
        raise ValueError(
            f"b has {b.shape[-1]} columns, but {product.steps[-1][0]} needs an even number: "
            "a gate in each even column, and its value in the next one"
        )
    count, most = len(checks.step_tensors(product.steps)), _MOST_STEP_TENSORS - (2 if product.scales else 0)
    if count > most:
        beside = " beside the scales" if product.scales else ""
        raise ValueError(f"steps has {count} tensors, but may have up to {most}{beside}")
    if product.op == ROUTED_OP:
        _check_routing(product)


def _check_routing(product: Product) -> None:
    routing, weights, tokens, experts = product.routing, product.weights, product.a.shape[0], product.b.shape[0]
    if type_name(routing.dtype) != "int32" or routing.ndim != 1:
        raise checks.ArgumentError(
            f"routing is {tuple(routing.shape)} {type_name(routing.dtype)}, but must be the int32 vector that "
            "route(chosen, experts) returns"
        )
    slots = _rows(product)
    if slots < 0 or (slots % tokens if tokens else slots) != 0:
        raise ValueError(
            f"routing has {routing.shape[0]} elements, but needs one for each of b's {experts} experts, and then the "
            f"same number for each of a's {tokens} rows"
        )
    if weights is not None and (type_name(weights.dtype) != "float32" or math.prod(weights.shape) != slots):
        raise checks.ArgumentError(
            f"weights is {tuple(weights.shape)} {type_name(weights.dtype)}, but must hold one float32 for each of the "
            f"{slots} slots"
        )


def _check_microscaled(product: Product) -> None:
    a, b = product.a, product.b
    for name, factor in zip(factor_names(product.op), (a, b), strict=True):
        if not (is_float8(factor) or holds_fp4_pairs(factor)):
            raise TypeError(f"{name} is {type_name(factor.dtype)}, but with MX scales it must hold fp8 or pairs of fp4")
    of_b = b.shape[-2] * (2 if holds_fp4_pairs(b) else 1)
    if product.op != "gemm_preshuffle" and depth(product) != of_b:
        raise ValueError(f"a holds {depth(product)} values in each row, but b holds {of_b} in each column")


def is_microscaled(product: Product) -> bool:
    """Whether the caller gave MX scales. Only then may a factor hold pairs of fp4."""
    types = [type_name(scale.dtype) for scale in product.scales or () if scale is not None]
    return any(name in EXPONENT_TYPES for name in types)


def depth(product: Product) -> int:
    """Its k."""
    k: int = product.a.shape[-1]
    return 2 * k if is_microscaled(product) and holds_fp4_pairs(product.a) else k


def is_float8(array: Array) -> bool:
    return type_name(array.dtype).startswith("float8")


def has_plain_b(product: Product) -> bool:
    """Whether b's shape says what k is."""
    return product.op != "gemm_preshuffle" and not product.nibbles and not is_microscaled(product)


def is_gated(product: Product) -> bool:
    return len(product.steps) > 0 and product.steps[-1][0] in checks.GATED_STEPS


def why_not_multiplied(product: Product) -> str:
    a, b = product.a, product.b
    cause = f"a has {a.shape[0]} matrices, but b has {b.shape[0]}"
    if not has_plain_b(product):
        return cause
    if a.shape[-1] != b.shape[-2]:
        cause = f"a has {a.shape[-1]} columns, but b has {b.shape[-2]} rows"
    return f"cannot multiply {tuple(a.shape)} by {tuple(b.shape)}: {cause}"


def columns(product: Product) -> int:
    """Of b, and so of the tensors of the steps."""
    n: int = product.b.shape[1 if product.op == "gemm_preshuffle" else -1]
    return n


def result_shape(product: Product) -> tuple[int, ...]:
    return (*product.a.shape[:-2], _rows(product), columns(product) // 2 if is_gated(product) else columns(product))


def _rows(product: Product) -> int:
    """Of the result. A routed GEMM has one for each slot."""
    m: int = product.routing.shape[0] - product.b.shape[0] if product.op == ROUTED_OP else product.a.shape[-2]
    return m
