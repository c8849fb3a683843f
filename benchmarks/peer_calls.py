"""How tiletune and each of its peers are called on the same operands.

Each side first lays the operands out as it wants them, which is not timed. Every call allocates its own output.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from peer_operands import BLOCK, Operands, gelu_epilogue
from torch import Tensor

from tiletune import Library

os.environ.setdefault("CUBLASLT_WORKSPACE_SIZE", "32768")  # in KiB: what cuBLAS has on Hopper, and our baseline too

_MOST_SHAPES = 64


class Prepared(NamedTuple):
    call: Callable[[], Tensor]
    answer: Callable[[Tensor], Tensor] = lambda output: output  # turns the call's output into the product, untimed


def own_8_bits(library: Library, operands: Operands) -> Prepared:
    a, b, b_scales = operands.a, operands.weight.mT, operands.weight_scales.mT
    options = {"scales": (_along_m(operands.a_scales), b_scales), "out_dtype": torch.bfloat16}
    if not operands.ends:
        return Prepared(lambda: library.gemm(a, b, **options))
    ends = _ends(operands)
    return Prepared(lambda: library.grouped_gemm(a, b, ends, **options))


def own_int4(library: Library, operands: Operands) -> Prepared:
    words, shape = operands.weight.view(torch.int32), torch.tensor([len(operands.weight), operands.a.shape[1]])
    tensors = {"weight_packed": words, "weight_scale": operands.weight_scales, "weight_shape": shape.to(words.device)}
    weight = library.pack("compressed-tensors", **tensors)
    return Prepared(lambda: library.gemm(operands.a, weight))


def own_mxfp4(library: Library, operands: Operands) -> Prepared:
    weight = library.pack("mxfp4", blocks=operands.weight.unflatten(1, (-1, 16)), scales=operands.weight_scales)
    return Prepared(lambda: library.gemm(operands.a, weight))


def own_swiglu(library: Library, operands: Operands) -> Prepared:
    return Prepared(lambda: library.gemm_multi_d(operands.a, operands.weight.T, ["swiglu"]))


def own_gelu(library: Library, operands: Operands) -> Prepared:
    steps = [("bias", operands.bias), "gelu", *([] if operands.residual is None else [("add", operands.residual)])]
    return Prepared(lambda: library.gemm_multi_d(operands.a, operands.weight.T, steps))


def own_grouped(library: Library, operands: Operands) -> Prepared:
    return Prepared(functools.partial(library.grouped_gemm, operands.a, operands.weight.mT, _ends(operands)))


def grouped_mm(operands: Operands) -> Prepared:
    return Prepared(functools.partial(torch._grouped_mm, operands.a, operands.weight.mT, _ends(operands)))


def scaled_mm(operands: Operands) -> Prepared:
    a, b, b_scales = operands.a, operands.weight.T, operands.weight_scales.view(1, -1)
    return Prepared(lambda: torch._scaled_mm(a, b, operands.a_scales, b_scales, out_dtype=torch.bfloat16))


def int_mm(operands: Operands) -> Prepared:
    a, b = operands.a, operands.weight.T
    return Prepared(lambda: torch._int_mm(a, b), lambda sums: sums * operands.a_scales * operands.weight_scales.T)


def blas_then_swiglu(blas: str, operands: Operands) -> Prepared:
    """As in a server, all gates come before all values, so that the elementwise kernel reads whole vectors."""
    a, b = operands.a, torch.cat([operands.weight[0::2], operands.weight[1::2]]).T

    return Prepared(lambda: _compiled(_swiglu)(_mm(blas, a, b)))


def blas_then_gelu(blas: str, operands: Operands) -> Prepared:
    a, b = operands.a, operands.weight.T
    return Prepared(lambda: _compiled(gelu_epilogue)(_mm(blas, a, b), operands.bias, operands.residual))


def fused_gelu(operands: Operands) -> Prepared:
    """cuBLASLt can only add a matrix before the activation, so a residual takes a second kernel."""

    def call() -> Tensor:
        activated = torch._addmm_activation(operands.bias, operands.a, operands.weight.T, use_gelu=True)
        return activated if operands.residual is None else activated.add_(operands.residual)

    return Prepared(call)


def _mm(blas: str, a: Tensor, b: Tensor) -> Tensor:
    usual = torch.backends.cuda.preferred_blas_library()
    torch.backends.cuda.preferred_blas_library(blas if a.is_cuda else usual)
    product = torch.mm(a, b)
    torch.backends.cuda.preferred_blas_library(usual)
    return product


def _swiglu(product: Tensor) -> Tensor:
    gates, values = product.chunk(2, 1)
    return torch.nn.functional.silu(gates) * values


@functools.cache
def _compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """With fullgraph, too many shapes are an error, and not a silent return to several kernels."""
    compiled = torch.compile(function, fullgraph=True, dynamic=False)
    return torch._dynamo.config.patch(recompile_limit=_MOST_SHAPES)(compiled)


def humming_layer(operands: Operands) -> Prepared:
    from humming.layer import HummingLayer

    n, k, config = len(operands.weight), operands.a.shape[1], {"dtype": "int4", "group_size": BLOCK}
    layer = HummingLayer(shape_n=n, shape_k=k, weight_config=config, torch_dtype=torch.bfloat16).to(operands.a.device)
    layer.load_from_tensors({"weight": operands.weight.view(torch.int32), "weight_scale": operands.weight_scales})
    layer.transform()
    return Prepared(lambda: layer(operands.a))


def deep_gemm_dense(operands: Operands) -> Prepared:
    import deep_gemm

    return Prepared(_deep_gemm_call(deep_gemm.fp8_gemm_nt, operands))


def deep_gemm_contiguous(operands: Operands) -> Prepared:
    """Each group is padded to whole tiles. A vector gives each row's group, or -1 for the padding."""
    import deep_gemm

    tile, counts = deep_gemm.get_mk_alignment_for_contiguous_layout(), _counts(operands)
    listed = [group if row < count else -1 for group, count in enumerate(counts) for row in range(_up_to(tile, count))]
    groups = torch.tensor(listed, dtype=torch.int32, device=operands.a.device)
    is_used = groups >= 0
    call = _deep_gemm_call(deep_gemm.m_grouped_fp8_gemm_nt_contiguous, _padded(operands, is_used), groups)
    return Prepared(call, lambda output: output[is_used])


def deep_gemm_masked(operands: Operands) -> Prepared:
    """Each group has room for the largest one's rows. The call also takes the number of rows to expect in a group."""
    import deep_gemm

    device, usual_rows = operands.a.device, -(-len(operands.a) // len(operands.ends))
    counts = torch.tensor(_counts(operands), dtype=torch.int32, device=device)
    is_used = torch.arange(_up_to(BLOCK, max(_counts(operands))), device=device) < counts[:, None]
    call = _deep_gemm_call(deep_gemm.fp8_m_grouped_gemm_nt_masked, _padded(operands, is_used), counts, usual_rows)
    return Prepared(call, lambda output: output[is_used])


def _deep_gemm_call(function: Callable[..., None], operands: Operands, *grouping: Any) -> Callable[[], Tensor]:
    a, b = (operands.a, _along_m(operands.a_scales)), (operands.weight, operands.weight_scales)
    shape = (*operands.a.shape[:-1], operands.weight.shape[-2])

    def call() -> Tensor:
        output = torch.empty(shape, dtype=torch.bfloat16, device=operands.a.device)
        function(a, b, output, *grouping, compiled_dims="nk")
        return output

    return call


def _along_m(scales: Tensor) -> Tensor:
    """In columns that each start on 16 bytes. Given any other layout, DeepGEMM would transpose them in each call."""
    *stack, m, depth = scales.shape
    return scales.new_zeros(*stack, depth, _up_to(4, m)).mT[..., :m, :].copy_(scales)


def _padded(operands: Operands, is_used: Tensor) -> Operands:
    """With the rows of A in the places that are used, and zeros in the others."""

    def spread(matrix: Tensor) -> Tensor:
        stored = matrix.view(torch.uint8)  # PyTorch cannot index fp8 on every device
        padded = stored.new_zeros(*is_used.shape, stored.shape[1])
        padded[is_used] = stored
        return padded.view(matrix.dtype)

    return operands._replace(a=spread(operands.a), a_scales=spread(operands.a_scales))


def _ends(operands: Operands) -> Tensor:
    return torch.tensor(operands.ends, dtype=torch.int32, device=operands.a.device)


def _counts(operands: Operands) -> list[int]:
    return [rows.stop - rows.start for rows in operands.groups]


def _up_to(multiple: int, count: int) -> int:
    return count + -count % multiple
