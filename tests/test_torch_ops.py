"""A library's own calls on PyTorch tensors, in the emulator and on a GPU."""

import copy
import io
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import tiletune
from every_op import SPLIT_K, STREAM_K, K, N
from torch_support import F, assert_close, torch
from torch_support import fresh_compiler as fresh_compiler
from torch_support import on as on


def group_ends(like, rows):
    """One group is empty, and the last row is in none."""
    return torch.tensor([3, 3, rows - 1], dtype=torch.int32, device=like.device)


def grouped(a, b):
    return torch.cat([a[:3] @ b[0].T, a[3:-1] @ b[2].T])


def fused(a, b, bias, factor, addend):
    return (F.silu(F.gelu((a @ b.T).float() + bias, approximate="tanh") * factor) + addend).relu().to(a.dtype)


def gated(a, b, bias, step):
    gate, up = ((a @ b.T).float() + bias).unflatten(1, (-1, 2)).unbind(2)
    if step == "clamped_swiglu":
        # At a limit itself, the gradient of `clamp` depends on PyTorch's version. Ours passes.
        gate, up = gate.where(gate <= 7, 7), up.where(up.abs() <= 7, 7 * up.sign())
        return (gate * torch.sigmoid(1.702 * gate) * (up + 1)).to(a.dtype)
    return ((F.silu(gate) if step == "swiglu" else F.gelu(gate, approximate="tanh")) * up).to(a.dtype)


def gated_call(step):
    return (
        [(None, K), (N, K), (N,)],
        lambda library, a, b, bias: library.gemm_multi_d(a, b.T, [("bias", bias), step]),
        lambda a, b, bias: gated(a, b, bias, step),
    )


def reduced(x):
    x = x.float().flatten(1)
    return x.amax(1) + x.sum(1) + 2 * x.square().mean(1) + 3 * x.amin(1) + 4 * x.mean(1)


def our_reduced(library, x):
    largest, total, squares, least, mean = library.reduce(x, "max", "sum", "mean_square", "min", "mean", dims=2)
    return largest + total + 2 * squares + 3 * least + 4 * mean


# Each has the shapes of its inputs, where None is the number of rows, then our call and PyTorch's.
CALLS = {
    "gemm": ([(None, K), (N, K)], lambda library, a, b: library.gemm(a, b.T), lambda a, b: a @ b.T),
    "column-major a": ([(K, None), (K, N)], lambda library, a, b: library.gemm(a.T, b), lambda a, b: a.T @ b),
    "fp32 output": (
        [(None, K), (N, K)],
        lambda library, a, b: library.gemm(a, b.T, out_dtype=torch.float32),
        lambda a, b: a.float() @ b.T.float(),
    ),
    "out": (
        [(None, K), (N, K)],
        lambda library, a, b: library.gemm(a, b.T, a.new_empty(a.shape[0], N)),
        lambda a, b: a @ b.T,
    ),
    "linear": ([(2, None, K), (N, K), (N,)], lambda library, *given: library.linear(*given), F.linear),
    "batched": ([(3, None, K), (3, K, N)], lambda library, a, b: library.batched_gemm(a, b), torch.bmm),
    "grouped": (
        [(None, K), (3, N, K)],
        lambda library, a, b: library.grouped_gemm(a, b.mT, group_ends(a, a.shape[0]))[:-1],
        grouped,
    ),
    "preshuffled": (
        [(None, K), (K, N)],
        lambda library, a, b: library.gemm_preshuffle(a, library.preshuffle(b)),
        torch.mm,
    ),
    "epilogue": (
        [(None, K), (N, K), (N,), (None, N), (None, N)],
        lambda library, a, b, bias, factor, addend: library.gemm_multi_d(
            a, b.T, [("bias", bias), "gelu", ("multiply", factor), "silu", ("add", addend), "relu"]
        ),
        fused,
    ),
    "epilogue without tensors": (
        [(None, K), (N, K)],
        lambda library, a, b: library.gemm_multi_d(a, b.T, ["relu"]),
        lambda a, b: (a @ b.T).relu(),
    ),
    **{step: gated_call(step) for step in ("swiglu", "geglu", "clamped_swiglu")},
    "reduce": ([(None, 4, 16)], our_reduced, reduced),
}
each_call = pytest.mark.parametrize("name", CALLS)


def inputs_of(name, on, rows=16, gradient=False):
    return [on.numbers(*(size or rows for size in shape), gradient=gradient) for shape in CALLS[name][0]]


def assert_same_gradients(found, expected, inputs):
    weights = torch.arange(expected.numel(), device=expected.device).remainder(3).view_as(expected).to(expected.dtype)
    assert_close(torch.autograd.grad(found, inputs, weights), torch.autograd.grad(expected, inputs, weights))


@each_call
def test_a_call_and_its_gradients_agree_with_pytorch(on, name):
    _, ours, theirs = CALLS[name]
    inputs = inputs_of(name, on, gradient=True)
    for mode in (torch.inference_mode, torch.no_grad):
        with mode():
            assert_close(ours(on.library, *inputs), theirs(*inputs))
    assert_close(found := ours(on.library, *inputs), expected := theirs(*inputs))
    assert_same_gradients(found, expected, inputs)


@each_call
def test_a_call_compiles_into_one_graph_for_all_sizes(on, name):
    _, ours, theirs = CALLS[name]
    compiled = torch.compile(lambda *given: ours(on.library, *given), fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(recompile_limit=1, fail_on_recompile_limit_hit=True):
        for rows in (10, 21):
            inputs = inputs_of(name, on, rows, gradient=True)
            assert_close(found := compiled(*inputs), expected := theirs(*inputs))
            assert_same_gradients(found, expected, inputs)


class Calls(torch.utils._python_dispatch.TorchDispatchMode):
    def __enter__(self):
        self.ours = []
        return super().__enter__()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "tiletune":
            self.ours.append((op, args))
        return op(*args, **(kwargs or {}))


def as_leaves(args, gradient):
    def leaf(tensor):
        return tensor.detach().clone().requires_grad_(gradient and tensor.is_floating_point())

    return torch.utils._pytree.tree_map_only(torch.Tensor, leaf, args)


@each_call
def test_opcheck(on, name):
    with Calls() as calls:
        CALLS[name][1](on.library, *inputs_of(name, on))
    assert calls.ours
    for op, args in calls.ours:
        if name == "grouped":  # so that every row is written
            args[5][-1] += 1
        torch.library.opcheck(op, as_leaves(args, gradient=True))


class Block(torch.nn.Module):
    def __init__(self, on):
        super().__init__()
        self.library = on.library
        self.weight, self.bias, self.gain = map(torch.nn.Parameter, (on.numbers(N, K), on.numbers(N), on.numbers(K)))

    def forward(self, x):
        normalised = torch.empty_like(x)
        self.library.call("rmsnorm", x, self.gain, normalised, 1e-5)
        return self.library.linear(normalised, self.weight, self.bias) * 2

    def expected(self, x):
        return F.linear((F.rms_norm(x.float(), (K,), self.gain.float(), 1e-5)).to(x.dtype), self.weight, self.bias) * 2


@pytest.mark.thorough
def test_a_model_with_a_user_s_op_compiles_with_inductor(on):
    block = Block(on)
    compiled = torch.compile(block, fullgraph=True, dynamic=True)
    with torch.no_grad():
        for rows in (5, 16):
            x = on.numbers(rows, K)
            assert_close(compiled(x), block.expected(x))


def test_opcheck_of_a_user_s_op(on):
    with Calls() as calls, torch.no_grad():
        Block(on)(on.numbers(5, K))
    torch.library.opcheck(calls.ours[0][0], as_leaves(calls.ours[0][1], gradient=False))


@pytest.mark.thorough
@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_model_runs_in_another_process(on, strict, tmp_path):
    block, x = Block(on).requires_grad_(False), on.numbers(7, K)
    rows = {0: torch.export.Dim("rows")}
    exported = torch.export.export(block, (on.numbers(5, K),), dynamic_shapes=(rows,), strict=strict)
    assert_close(exported.module()(x), block.expected(x))
    if strict:
        torch.export.save(exported, tmp_path / "block.pt2")
        torch.save(x, tmp_path / "x.pt")
        program = "import tiletune.torch, torch; block = torch.export.load('block.pt2').module()\n"
        program += "torch.save(block(torch.load('x.pt')), 'y.pt')"
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
        assert_close(torch.load(tmp_path / "y.pt"), block.expected(x))


def test_a_model_can_be_copied_pickled_and_saved(on):
    block, x, saved = Block(on), on.numbers(5, K), io.BytesIO()
    torch.save(block, saved)
    saved.seek(0)
    for again in (copy.deepcopy(block), pickle.loads(pickle.dumps(block)), torch.load(saved, weights_only=False)):
        assert torch.equal(again(x), block(x))


@pytest.mark.parametrize(
    "compile_it", [lambda model: model, lambda model: torch.compile(model, fullgraph=True, backend="aot_eager")]
)
def test_a_gradient_that_cannot_be_given_raises(on, compile_it):
    result = compile_it(Block(on))(on.numbers(5, K))
    with pytest.raises(NotImplementedError, match="no gradient for rmsnorm"):
        result.sum().backward()
    a, scale = on.numbers(16, K).to(on.fp8), torch.ones(1, device=on.device, requires_grad=True)
    result = compile_it(lambda scale: on.library.gemm(a, a.T, scales=(scale, None)))(scale)
    with pytest.raises(NotImplementedError, match="no gradient for 8-bit products"):
        result.sum().backward()


def test_a_forward_mode_gradient_is_not_dropped(on):
    a = on.numbers(8, K)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        on.library.gemm(torch.autograd.forward_ad.make_dual(a, a), a.T)


def test_autograd_notices_that_a_saved_tensor_was_overwritten(on):
    a, saved = on.numbers(8, 8), on.numbers(8, 8)
    result = on.numbers(8, 8, gradient=True) * saved
    on.library.gemm(a, a, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_autocast_chooses_the_type_and_gradients_keep_theirs(on):
    inputs = [on.numbers(*shape, dtype=torch.float32, gradient=True) for shape in [(5, K), (N, K), (N,)]]
    with torch.autocast(on.device, torch.bfloat16):
        assert_close(found := on.library.linear(*inputs), expected := F.linear(*inputs))
        with torch.no_grad():
            assert on.library.gemm(inputs[0], inputs[1].T).dtype == torch.bfloat16
    assert_same_gradients(found, expected, inputs)


def test_autocast_to_a_type_without_kernels_leaves_the_inputs_alone(on):
    a, b = on.numbers(3, 5, K), on.numbers(3, K, N)
    with torch.autocast(on.device, torch.float16):
        found = on.library.batched_gemm(a, b)
    assert_close(found, a @ b)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_a_bias_needs_no_row_and_is_added_before_rounding(on, dtype):
    """The product is 2049, which fp16 cannot hold."""
    x, weight = torch.ones(3, 2049, device=on.device, dtype=dtype), torch.ones(9, 2049, device=on.device, dtype=dtype)
    bias = torch.full((9,), -2048, device=on.device, dtype=dtype)
    assert on.library.linear(x, weight, bias).unique().tolist() == [1]
    with tiletune.torch.enable(on.folder, "always") as routing:
        assert F.linear(x, weight, bias).unique().tolist() == [1]
    assert (routing.served, routing.passed) == (1, 0)


def test_mistakes_are_explained(on):
    a = on.numbers(8, 8)
    for call, error, message in [
        (lambda: on.library.gemm(a, a[:4]), ValueError, r"\(8, 8\) by \(4, 8\)"),
        (lambda: on.library.gemm(a, a.half()), TypeError, "a is torch.bfloat16, but b is torch.float16"),
        (lambda: on.library.gemm(a, a.tolist()), TypeError, "must all be PyTorch tensors"),
        (lambda: on.library.gemm(a[0], a), ValueError, "1 dimensions"),
        (lambda: on.library.gemm(a[::2, ::2], a[:4]), ValueError, "row- or column-major"),
        (lambda: on.library.gemm(a, a, a), ValueError, "overlap"),
        (lambda: on.library.gemm(a, a, a[:4].clone()), ValueError, "out is"),
        (lambda: on.library.gemm(a, a, out_dtype="bflaot16"), TypeError, "out_dtype is bflaot16"),
        (lambda: on.library.linear(a, a[:, :4]), ValueError, r"must be \(..., k\) and \(n, k\)"),
        (lambda: on.library.linear(a, a, a), ValueError, "bias has 2 dimensions"),
        (lambda: on.library.gemm_multi_d(a, a, ["gleu"]), ValueError, "Did you mean 'gelu'"),
        (lambda: on.library.call("rmsnorm", a, a, a, 1.0), ValueError, "overlap"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_empty_lazy_and_meta_tensors(on):
    a = on.numbers(8, 8)
    assert on.library.gemm(a[:0], a).shape == (0, 8)
    assert torch.equal(on.library.linear(a[:, :0], a[:, :0], a[0]), a[0].expand(8, 8))
    assert torch.equal(on.library.gemm(a._neg_view(), a), -(a @ a))
    assert on.library.gemm(a.to("meta"), a.to("meta")).is_meta
    sharing = torch._lazy_clone(a)
    on.library.gemm(torch.ones_like(a), torch.ones_like(a), out=sharing)
    assert (sharing.unique().tolist(), a.max().item()) == ([8], 1)


@pytest.mark.parametrize(("rows", "kernel"), [(16, SPLIT_K), (32, STREAM_K)])
def test_a_workspace_may_be_borrowed_dirty_and_by_many_threads(on, rows, kernel):
    b = on.numbers(N, K).T
    many = [on.numbers(rows, K) for _ in range(12)]
    assert on.library.kernel_for(many[0], b) == kernel.name
    torch.use_deterministic_algorithms(True, warn_only=True)  # which fills new memory with 0xff
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda a: on.library.gemm(a, b), many))
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(result, a @ b) for result, a in zip(found, many, strict=True))


def test_a_cached_plan_serves_only_its_own_call(on):
    a, b, out = on.numbers(16, K), on.numbers(N, K), on.numbers(16, N)
    for rows, depth in [(16, K), (8, K), (8, K // 2), (16, K)]:
        out.zero_()
        on.library.gemm(a[:rows, :depth], b[:, :depth].T, out[:rows])
        assert torch.equal(out, F.pad(a[:rows, :depth] @ b[:, :depth].T, (0, 0, 0, 16 - rows)))


def test_calls_work_without_a_compiler_for_the_binding(on, tmp_path):
    program = f"""if True:
        import torch, tiletune
        a = torch.ones(16, {K}, device="{on.device}", dtype=torch.bfloat16, requires_grad=True)
        tiletune.Library.load("{on.folder}").linear(a, a.detach(), a.detach()[:, 0].clone()).sum().backward()
        print(a.grad.unique().item(), flush=True)
        tiletune.torch.enable("{on.folder}")
    """
    environment = {"PATH": "", "XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": ":".join(sys.path)}
    environment["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.stdout == "16.0\n", done.stderr
    assert "calls take several times more host time" in done.stderr
    assert "InputError: the binding for PyTorch" in done.stderr
