"""The types and scales that GEMMs have kernels for, and the test data of each kind."""

from dataclasses import replace

from tiletune.core.dtypes import DType, Scales, Types
from tiletune.core.problem import Problem
from tiletune.ops.cases import Operand
from tiletune.ops.gemm.model import shape_of

_HALVES, _FLOAT8 = ("fp16", "bf16"), ("fp8", "bf8")
_BASIC = (
    *(Types.of(dtype) for dtype in (*_HALVES, *_FLOAT8, "fp32")),
    *(Types.of(dtype, out_dtype="bf16") for dtype in _FLOAT8),
    *(Types.of(dtype, out_dtype="fp32") for dtype in _HALVES),
)
_QUANTISED = (
    *(Types.of(a, b, out, "tensor") for a in _FLOAT8 for b in _FLOAT8 if a != b for out in _HALVES),
    *(Types.of(a, b, out, "row") for a in _FLOAT8 for b in _FLOAT8 for out in _HALVES),
    *(Types.of("fp8", out_dtype=out, scales="block") for out in _HALVES),
    *(Types.of("int8", out_dtype=out) for out in ("bf16", "int32")),
    *(Types.of("int8", out_dtype=out, scales=scales) for scales in ("tensor", "row") for out in _HALVES),
    *(Types.of(a, "int4", scales=scales) for a in _HALVES for scales in ("channel", "group32", "group64", "group128")),
    *(Types.of(a, "fp4", scales="mx") for a in _HALVES),
)
_MICROSCALED = tuple(
    Types.of(a, b, out, "mx") for a, b in [("fp4", "fp4"), ("fp8", "fp4"), ("fp8", "fp8")] for out in _HALVES
)
KINDS = (*_BASIC, *_QUANTISED, *_MICROSCALED)

# Integers fill their types, and scales bring their products back to about the size of other types' products.
BOUNDS = {DType.INT8: (-128.0, 127.0), DType.INT32: (-1000.0, 1000.0), DType.INT4: (0.0, 15.0), DType.FP4: (0.0, 15.0)}
_INT8_UNIT = 1 / 64
_INT4_SCALES, _EXPONENTS = (1 / 16, 1 / 4), (121.0, 128.0)
# A model's MX scales are nearly all below 2. The Hopper family has a slower path for the others.
_WEIGHT_EXPONENTS, _VARIED_WEIGHT_EXPONENTS = (120.0, 127.0), (121.0, 130.0)


def scale_operands(
    problem: Problem, a_stack: tuple[int, ...], b_stack: tuple[int, ...], *, varied: bool
) -> list[Operand | None]:
    """The last two tensors of a call. With `varied`, they have the less usual order and there are no zero points."""
    (m, n, k, _), types = shape_of(problem), problem.types
    unit = _INT8_UNIT if types.dtype is DType.INT8 else 1
    a_shape, b_shape = types.scales.shapes(m, n, k)
    # `Library.pack` stores a 4-bit weight's scales along n, so that is how they are timed.
    is_row_major = varied != (types.b_dtype.bits == 4 and not types.is_microscaled)

    def operand(dtype: DType, stack: tuple[int, ...], shape: tuple[int, int], bounds: tuple[float, float]) -> Operand:
        if is_row_major:
            return replace(Operand.of_shape(dtype, (*stack, *shape), padding=int(varied)), bounds=bounds)
        return replace(Operand.of_shape(dtype, (*stack, *shape[::-1]), padding=int(varied)).transposed(), bounds=bounds)

    if types.scales is Scales.NONE:
        return []
    if types.scales is Scales.TENSOR:
        return [Operand.holding(DType.FP32, [scale * unit]) for scale in (0.75, 0.375)]
    if types.is_microscaled:
        return [operand(DType.INT8, a_stack, a_shape, _EXPONENTS), operand(DType.INT8, b_stack, b_shape, _EXPONENTS)]
    if types.b_dtype is DType.FP4:
        return [operand(DType.INT8, b_stack, b_shape, _VARIED_WEIGHT_EXPONENTS if varied else _WEIGHT_EXPONENTS), None]
    if types.b_dtype is DType.INT4:
        zero_points = None if varied else operand(DType.INT8, b_stack, b_shape, BOUNDS[DType.INT4])
        return [operand(types.dtype, b_stack, b_shape, _INT4_SCALES), zero_points]
    bounds = (unit / 4, unit)
    return [operand(DType.FP32, a_stack, a_shape, bounds), operand(DType.FP32, b_stack, b_shape, bounds)]


def scale_bytes(problem: Problem, rows: int, products: int) -> int:
    """Of the scales that every call of this kind reads. Zero points are optional."""
    (_, n, k, _), types = shape_of(problem), problem.types
    if types.scales in (Scales.NONE, Scales.TENSOR):
        return 0
    (_, depth), (_, width) = types.scales.shapes(rows, n, k)
    if types.is_microscaled:
        return depth * (rows + products * width)
    if types.b_dtype.bits == 4:
        return products * depth * width * (1 if types.scales is Scales.MX else types.dtype.bytes)
    return 4 * depth * (rows + products * width)
