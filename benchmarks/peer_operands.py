"""Random operands of each kind, and their product in fp32, which shares no code with tiletune's kernels."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from tiletune.core.dtypes import DType, Scales
from tiletune.core.problem import EpilogueOp, Problem
from tiletune.ops.grouped_gemm import ends_of

BLOCK, MX_BLOCK = 128, 32
_TYPES = {DType.BF16: torch.bfloat16, DType.FP8: torch.float8_e4m3fn}
_FP4_MAGNITUDES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


class Operands(NamedTuple):
    """Each tensor is contiguous, and has k as its last dimension."""

    a: Tensor
    weight: Tensor  # n x k, or a stack of such. In 4 bits, a byte holds an even k in its low half, and the next one.
    a_scales: Tensor | None = None
    weight_scales: Tensor | None = None
    ends: tuple[int, ...] = ()  # of the groups
    bias: Tensor | None = None
    residual: Tensor | None = None

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self if isinstance(each, Tensor))

    @property
    def groups(self) -> list[slice]:
        return [slice(*rows) for rows in pairwise((0, *self.ends))]

    def cloned(self) -> "Operands":
        return Operands(*(each.clone() if isinstance(each, Tensor) else each for each in self))


def random_operands(problem: Problem, device: str) -> Operands:
    m, n, k, groups = problem.sizes.padded
    types, ends = problem.types, ends_of(problem) if problem.op == "grouped_gemm" else ()
    stack = (groups,) if ends else ()

    def matrix(dtype: DType, *shape: int) -> Tensor:
        if dtype.bits == 4:
            return torch.randint(256, (*shape[:-1], k // 2), dtype=torch.uint8, device=device)
        if dtype is DType.INT8:
            return torch.randint(-127, 128, shape, dtype=torch.int8, device=device)
        return torch.randn(shape, dtype=torch.bfloat16, device=device).to(_TYPES[dtype])

    def scales(*shape: int) -> Tensor:
        return 0.25 + torch.rand(shape, device=device)

    a, weight = matrix(types.dtype, m, k), matrix(types.b_dtype, *stack, n, k)
    match types.scales:
        case Scales.ROW:
            return Operands(a, weight, scales(m, 1), scales(n, 1))
        case Scales.BLOCK:
            return Operands(a, weight, scales(m, k // BLOCK), scales(*stack, n // BLOCK, k // BLOCK), ends)
        case Scales.GROUP128:
            return Operands(a, weight, None, scales(n, k // BLOCK).bfloat16())
        case Scales.MX:
            return Operands(a, weight, None, torch.randint(122, 127, (n, k // MX_BLOCK), device=device).byte())
    return Operands(
        a,
        weight / k**0.5,  # so that an activation sees the curved part of its function
        ends=ends,
        bias=matrix(types.dtype, n) if EpilogueOp.BIAS in problem.epilogue else None,
        residual=matrix(types.dtype, m, n) if EpilogueOp.ADD in problem.epilogue else None,
    )


def exact_product(problem: Problem, operands: Operands) -> Tensor:
    a, weight = _scaled(operands.a.float(), operands.a_scales), operands.weight
    scales, b_dtype = operands.weight_scales, problem.types.b_dtype
    if operands.ends:
        groups = zip(operands.groups, weight, [None] * len(weight) if scales is None else scales, strict=True)
        return torch.cat([a[rows] @ _scaled(matrix.float(), its_scales).T for rows, matrix, its_scales in groups])
    if b_dtype.bits == 4:
        codes = torch.stack([weight & 15, weight >> 4], -1).flatten(1).int()
        if b_dtype is DType.INT4:
            weight = codes - 8
        else:
            magnitudes = torch.tensor(_FP4_MAGNITUDES, device=a.device)
            weight, scales = torch.cat([magnitudes, -magnitudes])[codes], torch.exp2(scales.float() - 127)
    product = a @ _scaled(weight.float(), scales).T
    if EpilogueOp.SWIGLU in problem.epilogue:
        return torch.nn.functional.silu(product[:, 0::2]) * product[:, 1::2]
    return product if operands.bias is None else gelu_epilogue(product, operands.bias, operands.residual)


def gelu_epilogue(product: Tensor, bias: Tensor, residual: Tensor | None) -> Tensor:
    activated = torch.nn.functional.gelu(product + bias, approximate="tanh")
    return activated if residual is None else activated + residual


def _scaled(matrix: Tensor, scales: Tensor | None) -> Tensor:
    """Each scale covers a block, and the blocks divide the matrix evenly."""
    if scales is None:
        return matrix
    rows, columns = scales.shape
    blocks = matrix.view(rows, len(matrix) // rows, columns, -1)
    return (blocks * scales.float()[:, None, :, None]).view_as(matrix)
