"""Converted 4-bit weights on a real GPU, bit for bit. A product with the identity matrix shows each of them."""

import contextlib

import pytest

from support import GEMM, gemm_problem, gpu_or_skip, library_with, variant_of
from tiletune import Library
from torch_support import torch

pytestmark = pytest.mark.gpu

K = 2048
FP4_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6], dtype=torch.float64)
INT4 = {name: variant_of(GEMM.name, name, "rcr", b_dtype="int4", scales="group64") for name in ("fp16", "bf16")}
MX = variant_of(GEMM.name, "bf16", "rcr", b_dtype="fp4", scales="mx")
# By the weight's n. With 392, the lines of scales are not aligned. With 128, the tiled family converts them.
TILES = {
    256: "64x16x512_consumers1_swap_clusterk2",
    384: "192x128x128_consumers3_swap",
    392: "128x256x128_swap",
    512: "256x32x256_swap",
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    target = gpu_or_skip().target
    winners = {}
    for variant in (*INT4.values(), MX):
        winners[gemm_problem(variant, K, 128, K)] = GEMM.fallback(variant, target)
        for n, tile in TILES.items() if target.wgmma else ():
            winners[gemm_problem(variant, K, n, K)] = GEMM.families["hopper"].named(variant, f"hopper_{tile}")
    with contextlib.chdir(tmp_path_factory.mktemp("weights")):
        return Library.load(library_with(target.name, winners))


def random_codes(n):
    """As the checkpoint has them, and one for each weight."""
    torch.manual_seed(n)
    stored = torch.randint(256, (n, K // 2), dtype=torch.uint8)
    return stored, torch.stack([stored & 15, stored >> 4], -1).flatten(1).long()


def converted(library, weight, dtype):
    return library.gemm(torch.eye(K, dtype=dtype, device="cuda"), weight).T.cpu()


@pytest.mark.parametrize("n", [128, *TILES])
def test_a_few_extreme_mx_scales_among_usual_ones(library, n):
    """The Hopper family chooses between two conversions for each warp group and each stage."""
    stored, codes = random_codes(n)
    exponents = torch.randint(110, 128, (n, K // 32), dtype=torch.uint8)
    for exponent in (3, 128, 129, 130, 140, 200, 251, 255) * 2:
        exponents[torch.randint(n, ()), torch.randint(K // 32, ())] = exponent
    weight = library.pack("mxfp4", blocks=stored.unflatten(1, (-1, 16)).cuda(), scales=exponents.cuda())
    expected = FP4_VALUES[codes] * torch.exp2(exponents.double() - 127).repeat_interleave(32, 1)
    expected[(exponents == 255).any(1)] = torch.nan
    found = converted(library, weight, torch.bfloat16)
    torch.testing.assert_close(found.double(), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("n", [128, *TILES])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_int4_is_rounded_once_for_any_zero_point(library, n, dtype):
    stored, codes = random_codes(n)
    scales = (torch.randn(n, K // 64) * torch.exp2(torch.randint(-12, 6, (n, K // 64)))).to(dtype)
    zero_points = torch.randint(-128, 128, (n, K // 64), dtype=torch.int8)
    tensors = {"weight_packed": stored.view(torch.int32), "weight_scale": scales, "weight_shape": torch.tensor([n, K])}
    weight = library.pack("compressed-tensors", **{name: tensor.cuda() for name, tensor in tensors.items()})
    weight = weight._replace(zero_points=zero_points.T.contiguous().cuda())
    expected = (codes - zero_points.repeat_interleave(64, 1)) * scales.float().repeat_interleave(64, 1)
    assert torch.equal(converted(library, weight, dtype), expected.to(dtype))
