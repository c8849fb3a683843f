"""Weights that other packages wrote must give what those packages' own decompression gives."""

import pytest

from quantised import BF16, activations, as_tensor, assert_rounded, mxfp4_layer, packed, values
from quantised import library as library
from quantised import rng as rng
from support import module_or_skip

pytestmark = pytest.mark.thorough

torch = module_or_skip("torch")
compressors = module_or_skip("compressed_tensors.compressors")
quantization = module_or_skip("compressed_tensors.quantization")

INT4, FP8, INT8 = {"num_bits": 4, "type": "int"}, {"num_bits": 8, "type": "float"}, {"num_bits": 8, "type": "int"}
MXFP4 = {"num_bits": 4, "type": "float", "scale_dtype": torch.uint8, "zp_dtype": torch.uint8}
# Each has its format, its k, and the weights' settings.
SCHEMES = {
    "int4 by 32": ("pack-quantized", 96, INT4 | {"strategy": "group", "group_size": 32}),
    "int4 by 128, asymmetric": (
        "pack-quantized",
        256,
        INT4 | {"strategy": "group", "group_size": 128, "symmetric": False},
    ),
    "int4 by channel, asymmetric": ("pack-quantized", 75, INT4 | {"strategy": "channel", "symmetric": False}),
    "int4 by tensor": ("pack-quantized", 96, INT4 | {"strategy": "tensor"}),
    "mxfp4": ("mxfp4-pack-quantized", 96, MXFP4 | {"strategy": "group", "group_size": 32}),
    "fp8 by tensor": ("float-quantized", 100, FP8 | {"strategy": "tensor"}),
    "fp8 by channel": ("float-quantized", 100, FP8 | {"strategy": "channel"}),
    "fp8 by block": ("float-quantized", 300, FP8 | {"strategy": "block", "block_structure": [128, 128]}),
    "int8 by tensor": ("int-quantized", 100, INT8 | {"strategy": "tensor"}),
    "int8 by channel": ("int-quantized", 100, INT8 | {"strategy": "channel"}),
}
N = 141  # which fills neither a word of zero points nor a block


def compressed(format, weight, settings):
    """Returns the checkpoint's tensors, and the weight that the package makes of them."""
    arguments = quantization.QuantizationArgs(**settings)
    scheme = quantization.QuantizationScheme(targets=["Linear"], weights=arguments)
    n, k = weight.shape
    rows, columns = {"tensor": (n, k), "channel": (1, k), "group": (1, arguments.group_size), "block": (128, 128)}[
        settings["strategy"]
    ]
    blocks = torch.nn.functional.pad(weight, (0, -k % columns, 0, -n % rows))
    blocks = blocks.unflatten(1, (-1, columns)).unflatten(0, (-1, rows))
    least, most = blocks.amin((1, 3)), blocks.amax((1, 3))
    if settings["strategy"] == "tensor":
        least, most = least[0], most[0]
    scale, zero_point = quantization.utils.calculate_qparams(least, most, arguments)
    compressor = compressors.BaseCompressor.get_value_from_registry(format)
    tensors = compressor.compress({"weight": weight, "weight_scale": scale, "weight_zero_point": zero_point}, scheme)
    return tensors, compressor.decompress(tensors, scheme)["weight"]


def random_weight(rng, k, dtype):
    return torch.from_numpy(rng.normal(0.3, 1, (N, k)) * rng.uniform(0.1, 1, (N, 1))).to(dtype)


@pytest.mark.parametrize("name", SCHEMES)
def test_a_weight_gives_what_compressed_tensors_decompresses(library, rng, name):
    """The kernels round a 4-bit weight to bf16, as the package does, and apply 8-bit weights' scales in fp32."""
    format, k, settings = SCHEMES[name]
    weight = random_weight(rng, k, torch.bfloat16 if settings["num_bits"] == 4 else torch.float32)
    tensors, decompressed = compressed(format, weight, settings)
    x = activations(rng, 6, k, dtype="float16" if format == "float-quantized" else BF16)
    if format == "int-quantized":
        x = rng.integers(-127, 128, (6, k)).astype(BF16)
        x[:, 0] = 127
    found = library.linear(as_tensor(x), library.pack("compressed-tensors", **tensors))
    assert_rounded(found, values(x) @ values(decompressed).T)


@pytest.mark.parametrize(
    ("format", "settings", "message"),
    [
        ("pack-quantized", {"num_bits": 8, "group_size": 32}, "weight_packed holds 8-bit numbers"),
        ("pack-quantized", {"num_bits": 3, "group_size": 32}, "weight_packed holds 3-bit numbers"),
        ("pack-quantized", {"num_bits": 4, "group_size": 48}, "the group size is 48"),
        ("float-quantized", FP8 | {"group_size": 32}, "Groups .* are not supported for 8-bit weights"),
    ],
)
def test_the_package_s_other_schemes_are_refused(library, rng, format, settings, message):
    tensors, _ = compressed(format, random_weight(rng, 96, torch.bfloat16), settings | {"strategy": "group"})
    with pytest.raises(ValueError, match=message):
        library.pack("compressed-tensors", **tensors)


def test_gpt_oss_s_experts_give_what_transformers_decompresses(library, rng):
    convert = module_or_skip("transformers.integrations.mxfp4").convert_moe_packed_tensors
    layer, x = mxfp4_layer(rng, 24, 64, (2,)), activations(rng, 5, 64, dtype=BF16)
    first, second = values(convert(*map(as_tensor, layer.tensors.values())))
    found = library.grouped_gemm(as_tensor(x), packed(library, layer, as_tensor), torch.tensor([2, 5]).int())
    assert_rounded(found[:2], values(x[:2]) @ first)
    assert_rounded(found[2:], values(x[2:]) @ second)
