"""A mixture-of-experts layer goes from a shape file through `daily` to the library's calls."""

import json
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from launchers import prepared
from pipeline import Checkout, tiled_space
from quantised import (
    BF16,
    FP8,
    activations,
    as_tensor,
    assert_rounded,
    fp8_layer,
    mxfp4_layer,
    packed,
    spread,
    values,
)
from quantised import given as given
from quantised import rng as rng
from support import (
    build_candidates,
    dispatched,
    module_or_skip,
    random_cases,
    sample_of,
    supervisor_for,
    toolchain_or_skip,
    variant_of,
    verify_all,
)
from tiletune import Library
from tiletune.core import abi
from tiletune.core.dtypes import DType
from tiletune.formats.workloads import read_shapes
from tiletune.library.logic import read_library
from tiletune.ops import BUILT_IN

pytestmark = pytest.mark.thorough

ROUTED = BUILT_IN["routed_gemm"]
SHAPES = """op,m,n,k,batch,dtype,b_dtype,out_dtype,scales,epilogue,expert_load
routed_gemm,48,80,96,4,bf16,,,,swiglu,5 0 2 1
routed_gemm,48,136,160,4,fp8,,bf16,block,,even
routed_gemm,48,80,96,4,bf16,fp4,,mx,bias+clamped_swiglu,
"""
# Each has the waves of the one kernel in which FAULT is true, the header, its right text and the wrong text.
FAULTS = {
    "takes the slots to be listed choice by choice": (
        1,
        "gathered_matrix.hpp",
        "unsigned(max(slot_at(place), 0)) / top_k;",
        "FAULT ? max(slot_at(place), 0) % (slot_count / top_k) : max(slot_at(place), 0) / top_k;",
    ),
    "gives a slot the weight of the one before": (
        3,
        "destination.hpp",
        "weights[slot]",
        "weights[slot - (FAULT && slot % 2)]",
    ),
    "stores the row after the last": (6, "gathered_matrix.hpp", "slot < slot_count", "slot < slot_count + FAULT"),
}
TOKENS, TOP_K, EXPERTS, WIDTH, INNER = 45, 3, 7, 160, 96


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    checkout = Checkout(tmp_path_factory.mktemp("experts"))
    for waves, header, right, wrong in FAULTS.values():
        checkout.edit(f"gemm/routed/{header}", right, wrong.replace("FAULT", f"(blockDim.x == {64 * waves})"))
    space = json.loads(tiled_space(tile_n=96, warp_n=[1, 2, 3, 6], warp_tile_k=32))
    space["families"]["tiled"]["constraints"] = {"faults_only_in_bf16": "warp_n == 2 or b_dtype == 'bf16'"}
    checkout.write("config/spaces/routed_gemm.yaml", json.dumps(space))
    checkout.problems = list(read_shapes([checkout.write("shapes.csv", SHAPES)]))
    benchmark = {"skip_ratio": 0, "survey": 0, "data_seed": 0}
    config = {"shapes": "shapes.csv", "budget": "weekly", "rounds": 1, "benchmark": benchmark}
    checkout.write("config/config.yaml", json.dumps(config))
    checkout.run("daily", ops=None)
    return checkout


@pytest.fixture(scope="module")
def library(tuned):
    return Library.load(tuned.library)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_kernel_fails_verification_if_it(tuned, fault):
    failed = tuned.json("summary")["failed"]
    statuses = {each["parameters"]["warp_n"]: each["status"] for each in failed}
    assert (statuses[FAULTS[fault][0]], len(failed)) == ("wrong", len(FAULTS))


def test_each_problem_gets_a_row_that_the_dispatcher_finds_whatever_the_load(tuned, tmp_path):
    rows, log = read_library(tuned.library).rows, tmp_path / "calls.csv"
    assert rows.keys() == set(tuned.problems)
    unloaded = [problem.without_load for problem in rows]
    assert dispatched(tuned.library, unloaded, TILETUNE_LOG=log).kernels == [row.kernel.name for row in rows.values()]
    assert log.read_text().count(",exact,") == len(rows)
    assert read_shapes([log]) == Counter(unloaded)


def choices(rng):
    """Expert 0 has more rows than a tile, and experts 2 and 6 have none."""
    shares = np.array([40, 6, 0, 3, 1, 1, 0])
    chosen = np.array([rng.choice(EXPERTS, TOP_K, replace=False, p=shares / shares.sum()) for _ in range(TOKENS)])
    return chosen, rng.uniform(0.1, 1, chosen.shape).astype(np.float32)


def by_experts(rows, weight, chosen):
    """Tokens x top_k x n, from rows for each token or for each choice, and the experts' n x k weights."""
    return np.einsum("tck,tcnk->tcn", values(rows).reshape(len(chosen), -1, rows.shape[-1]), weight[chosen])


def swiglu(x):
    return x[..., 0::2] / 2 * (1 + np.tanh(x[..., 0::2] / 2)) * x[..., 1::2]


def clamped_swiglu(x):
    gate, up = np.minimum(x[..., 0::2], 7), np.clip(x[..., 1::2], -7, 7)
    return gate / 2 * (1 + np.tanh(1.702 * gate / 2)) * (up + 1)


def bf16_layer(rng, n, k):
    weight = (rng.standard_normal((EXPERTS, n, k)) / 8).astype(BF16)
    return SimpleNamespace(weight=values(weight), array=weight)


LAYERS = {
    "bf16": (bf16_layer, swiglu, False),
    "block fp8": (lambda rng, n, k: fp8_layer(rng, n, k, (128, 128), (EXPERTS,)), swiglu, False),
    "mxfp4": (lambda rng, n, k: mxfp4_layer(rng, n, k, (EXPERTS,)), clamped_swiglu, True),
}


def block_quantised(x):
    """What a product with a block-fp8 weight makes of activations whose rows are one block."""
    x = values(x).astype(np.float32)
    scales = np.abs(x).max(-1, keepdims=True) / np.float32(224)
    return values((x / scales).astype(FP8)) * scales


@pytest.mark.parametrize("kind", LAYERS)
def test_a_layer_is_two_products(library, rng, given, kind):
    make, activation, has_bias = LAYERS[kind]
    layers, (chosen, weights) = (make(rng, 2 * INNER, WIDTH), make(rng, WIDTH, INNER)), choices(rng)
    up, down = (given(each.array).swapaxes(1, 2) if kind == "bf16" else packed(library, each, given) for each in layers)
    biases = [(has_bias * rng.standard_normal((EXPERTS, n))).astype(BF16) for n in (2 * INNER, WIDTH)]
    up_bias, down_bias = (given(bias) if has_bias else None for bias in biases)
    x = activations(rng, TOKENS, WIDTH, dtype=BF16) / BF16(16)

    routing = library.route(given(chosen), EXPERTS)
    hidden = library.routed_gemm(given(x), up, routing, bias=up_bias, activation=activation.__name__)
    y = library.routed_gemm(hidden, down, routing, bias=down_bias, weights=given(weights))

    exact = activation(by_experts(x, layers[0].weight, chosen) + values(biases[0])[chosen])
    assert_rounded(hidden, exact.reshape(-1, INNER))
    rows = block_quantised(hidden) if kind == "block fp8" else hidden
    exact = weights[..., None] * (by_experts(rows, layers[1].weight, chosen) + values(biases[1])[chosen])
    assert_rounded(y, exact.reshape(-1, WIDTH))


def test_each_token_s_block_scales_follow_it_to_its_slots(library, rng):
    (chosen, _), shapes = choices(rng), [(TOKENS, WIDTH), (EXPERTS, INNER, WIDTH)]
    a, b = (rng.standard_normal(shape).astype(FP8) for shape in shapes)
    of_a, of_b = (rng.uniform(0.5, 2, shape).astype(np.float32) for shape in [(TOKENS, 2), (EXPERTS, 1, 2)])
    routing, scales = library.route(chosen, EXPERTS), (of_a, of_b.swapaxes(1, 2))
    found = library.routed_gemm(a, b.swapaxes(1, 2), routing, scales=scales, out_dtype=BF16)
    rows, weight = values(a) * spread(of_a, a.shape, (1, 128)), values(b) * spread(of_b, b.shape, (128, 128))
    assert_rounded(found, by_experts(rows, weight, chosen).reshape(-1, INNER))


def test_a_choice_that_names_no_expert_leaves_its_row_as_it_was(library, rng, given):
    (chosen, _), layer, x = choices(rng), bf16_layer(rng, 21, 33), activations(rng, TOKENS, 33, dtype=BF16)
    is_local = rng.random(chosen.shape) < 0.6
    routing = library.route(given(np.where(is_local, chosen, rng.choice([-1, EXPERTS, 2**32], chosen.shape))), EXPERTS)
    out = given(np.full((TOKENS * TOP_K, 21), 5, BF16))
    library.routed_gemm(given(x), given(layer.array.swapaxes(1, 2).copy()), routing, out, activation="relu")
    exact = np.where(is_local[..., None], np.maximum(by_experts(x, layer.weight, chosen), 0), 5)
    assert_rounded(out, exact.reshape(-1, 21))


def test_a_damaged_routing_stays_within_the_arrays(library):
    """The ends are clamped to 0, 4, 4 and 8. Expert 1 then has slot 2, and expert 3 has slots 0 and 5."""
    routing = np.int32([-5, 4, 1, 2**31 - 1, *(-1, 2, 8, 2**31 - 1), *(-(2**31), 5, 0, 9)])
    a, b = np.ones((4, 8), BF16), np.arange(1, 5).astype(BF16)[:, None, None] * np.ones((4, 8, 8), BF16)
    around = np.zeros((12, 8), BF16)
    library.routed_gemm(a, b, routing, around[2:10], weights=np.ones(8, np.float32))
    assert values(around[:, 0]).tolist() == [0, 0, 32, 0, 16, 0, 0, 32, 0, 0, 0, 0]


def test_a_step_without_tokens(library, given):
    routing = library.route(given(np.zeros((0, 2), np.int64)), 4)
    found = library.routed_gemm(given(np.zeros((0, 8), BF16)), given(np.zeros((4, 8, 6), BF16)), routing)
    assert (routing.tolist(), tuple(found.shape)) == ([0] * 4, (0, 6))


def test_a_wrong_call_says_what_is_wrong(library, given):
    def ones(*shape, dtype=BF16):
        return given(np.ones(shape, dtype))

    a, b, chosen = ones(3, 8), ones(4, 8, 6), ones(3, 2, dtype=np.int64)
    good = {"a": a, "b": b, "routing": library.route(chosen, 4)}
    for change, error, message in [
        ({"routing": None}, ValueError, "routing is None, but must be an array"),
        ({"routing": chosen}, TypeError, r"routing is \(3, 2\) int64, but must be the int32 vector that route"),
        ({"routing": library.route(chosen, 5)}, ValueError, "routing has 11 elements, but needs one for each of b's 4"),
        ({"routing": ones(20, dtype=np.int32)[::2]}, ValueError, "routing must be contiguous"),
        ({"weights": ones(3, 2)}, TypeError, r"weights is \(3, 2\) bfloat16, but must hold one float32 for each"),
        ({"weights": ones(3, dtype=np.float32)}, ValueError, "for each of the 6 slots"),
        ({"weights": ones(2, 3, dtype=np.float32).T}, ValueError, "weights must be contiguous"),
        ({"bias": ones(6)}, ValueError, "bias has 1 dimensions, but must have 2"),
        ({"bias": ones(4, 3), "activation": "swiglu"}, ValueError, r"bias is \(4, 3\) .*, but must be \(4, 6\)"),
        ({"activation": "swigul"}, ValueError, "Did you mean 'swiglu'"),
        ({"activation": ["swiglu"]}, TypeError, "activation is of type list"),
        ({"b": ones(4, 8, 5), "activation": "geglu"}, ValueError, "b has 5 columns, but geglu needs an even number"),
        ({"b": ones(8, 6)}, ValueError, "b has 2 dimensions, but must have 3"),
        ({"out": ones(3, 6)}, ValueError, r"out is \(3, 6\) .*, but must be \(6, 6\)"),
        ({"a": ones(8, 3).T}, ValueError, "a must be row-major"),
        ({"a": ones(3, 8, dtype=np.float16), "b": ones(4, 8, 6, dtype=np.float16)}, ValueError, "only for bf16"),
    ]:
        with pytest.raises(error, match=message):
            library.routed_gemm(**good | change)
    for arguments, error, message in [
        ((a, 4), TypeError, "chosen is bfloat16, but must hold integers"),
        (([0, 1], 4), TypeError, "chosen is of type list"),
        ((chosen, 0), ValueError, "experts is 0"),
        ((chosen, 4.0), TypeError, "experts is of type float"),
    ]:
        with pytest.raises(error, match=message):
            library.route(*arguments)


def test_the_c_interface_takes_only_a_whole_call(tuned):
    dispatcher = abi.Dispatcher(tuned.library / "libtiletune.so")

    def tensor(dtype, *sizes):
        return abi.tensor(256, dtype, sizes, [int(np.prod(sizes[place + 1 :])) for place in range(len(sizes))])

    shapes = {"a": (3, 8), "b": (4, 8, 16), "bias": (4, 16), "d": (6, 8)}
    good = {name: tensor(DType.BF16, *shape) for name, shape in shapes.items()}
    good |= {"routing": tensor(DType.INT32, 4 + 9), "weights": tensor(DType.FP32, 3, 2)}

    def call(scalars=(7,), **changes):
        return abi.args(list((good | changes).values()), scalars)

    kernel = dispatcher.select("routed_gemm", call())
    assert kernel.supports(call(bias=abi.Tensor(), weights=abi.Tensor()))
    wrong = [
        *(call(scalars) for scalars in [(), (3,), (7.5,), (10,), (7, 7)]),
        call(a=tensor(DType.BF16, 4, 8)),
        call(a=abi.Tensor()),
        call(bias=tensor(DType.BF16, 16)),
        call(routing=tensor(DType.INT32, 4)),
        call(routing=tensor(DType.FP32, 10)),
        call(weights=tensor(DType.FP32, 3)),
        call(further=abi.Tensor()),
    ]
    assert [dispatcher.select("routed_gemm", each) for each in wrong] == [None] * len(wrong)
    for place in range(len(good)):
        args = call()
        args.tensors[place].data = None
        assert prepared(kernel, args, None) == "bad input"


def test_a_layer_compiles_into_one_graph_and_refuses_a_gradient(library, rng):
    torch, (chosen, weights) = module_or_skip("torch"), choices(rng)
    up, down = (packed(library, mxfp4_layer(rng, n, 32, (EXPERTS,)), as_tensor) for n in (64, 32))
    chosen[0, 0] = -1

    def layer(x, chosen, weights):
        routing, out = library.route(chosen, EXPERTS), x.new_zeros(chosen.numel(), 32)
        hidden = library.routed_gemm(x, up, routing, activation="swiglu")
        return library.routed_gemm(hidden, down, routing, out, weights=weights)

    inputs = [as_tensor(each) for each in (activations(rng, TOKENS, 32, dtype=BF16), chosen, weights)]
    found = torch.compile(layer, fullgraph=True, backend="aot_eager")(*inputs)
    assert torch.equal(found, layer(*inputs))
    assert (found[0].any(), found[1].any()) == (False, True)
    inputs[2].requires_grad_()
    with pytest.raises(NotImplementedError, match="no gradient for routed_gemm"):
        layer(*inputs).sum().backward()


def test_other_types_are_right_with_32_lanes(tmp_path):
    """The tests above have 64 lanes, and test_quantised_kernels.py has the other main loops."""
    toolchain, rng = toolchain_or_skip("emu-gfx1201"), np.random.default_rng(0)
    kinds = [("fp16", "rrr", {"out_dtype": "fp32"}), ("fp32", "rcr", {}), ("bf8", "rcr", {"scales": "row"})]
    variants = [variant_of(ROUTED.name, dtype, layout, **types) for dtype, layout, types in kinds]
    candidates = build_candidates(toolchain, sample_of(ROUTED, toolchain.target, 3, variants=variants), tmp_path)
    with supervisor_for(toolchain, tmp_path) as supervisor:
        assert verify_all(supervisor, candidates, lambda each: random_cases(each, toolchain.target, rng)) == ([], [])


@pytest.mark.parametrize("target", ["gfx942", "sm_90"])
def test_it_compiles(target, tmp_path):
    toolchain = toolchain_or_skip(target)
    kinds = [("fp8", {"scales": "block"}), ("bf16", {"b_dtype": "fp4", "scales": "mx"})]
    variants = [variant_of(ROUTED.name, dtype, "rcr", **types) for dtype, types in kinds]
    instances = [ROUTED.fallback(variant, toolchain.target) for variant in variants]
    assert build_candidates(toolchain, instances, tmp_path).keys() == set(instances)
