"""A GEMM whose result passes through a list of elementwise epilogue ops before it is stored."""

from dataclasses import replace

from tiletune.core.abi import EPILOGUE_CODES, MOST_SCALARS, MOST_TENSORS
from tiletune.core.dtypes import DType, Scales, Types
from tiletune.core.problem import EpilogueOp, Problem
from tiletune.ops.cases import Case, Operand
from tiletune.ops.gemm import Gemm, skinny
from tiletune.ops.gemm.model import is_gated
from tiletune.ops.gemm.probes import Call
from tiletune.targets import Target

_MOST_OPS = MOST_SCALARS - 2  # after alpha and beta
_PROBED = (
    ("bias", "silu", "multiply", "add"),
    ("add", "gelu", "bias"),
    ("relu",),
    ("multiply", "bias", "relu", "add", "gelu", "add"),
    ("bias", "gelu", "add"),
    ("silu",),
    ("bias",),
)
# Each has the sizes of the probe with the same place. A small alpha keeps most values inside the clamps.
_PROBED_GATES = (("bias", "clamped_swiglu"), ("add", "geglu"), ("swiglu",))
_GATED_ALPHA = 0.25


class GemmMultiD(Gemm):
    name = "gemm_multi_d"
    compile_cost = 1.8
    form = "fused"
    types = tuple(types for types in Gemm.types if types.out_dtype is not DType.INT32)

    def __init__(self) -> None:
        super().__init__()
        self.families = {**self.families, "skinny": skinny.family(self)}

    def flaw(self, problem: Problem) -> str | None:
        if not problem.epilogue:
            return f"{self.name} needs an epilogue, such as bias+gelu"
        most_operands = _most_operands(problem.types)
        if len(problem.epilogue) > _MOST_OPS or sum(op.takes_tensor for op in problem.epilogue) > most_operands:
            return f"an epilogue has up to {_MOST_OPS} ops, and up to {most_operands} that read a tensor"
        if any(op.is_gated for op in problem.epilogue[:-1]):
            return "a gated op must be the last of an epilogue"
        if is_gated(problem) and (problem.sizes["n"] % 2 or not problem.beta_zero):
            return f"{problem.epilogue[-1]} joins pairs of columns, so n must be even and beta zero"
        return super().flaw(replace(problem, epilogue=()))

    def baseline_is_usual_call(self, problem: Problem) -> bool:
        return problem.epilogue == (EpilogueOp.BIAS,) and problem.beta_zero

    def probes_of(self, calls: list[Call], target: Target) -> list[Case]:
        gated = (_gated(*each) for each in zip(calls, _PROBED_GATES, strict=False))
        return [*super().probes_of(calls, target), *(self.case_of(call, target) for call in gated)]

    def varied(self, problem: Problem, turn: int) -> Problem:
        epilogue = [EpilogueOp(name) for name in _PROBED[turn]]
        while sum(op.takes_tensor for op in epilogue) > _most_operands(problem.types):
            epilogue.pop()
        return replace(problem, epilogue=tuple(epilogue))

    def case_of(self, call: Call, target: Target) -> Case:
        case = super().case_of(call, target)
        return replace(case, scalars=(*case.scalars, *(EPILOGUE_CODES[op] for op in call.problem.epilogue)))

    def further_inputs(self, call: Call) -> list[Operand]:
        return _operands(call.problem, call.padding)

    def least_bytes(self, problem: Problem) -> float:
        epilogue = sum(each.dtype.bytes_for(each.lines * each.length) for each in _operands(problem, padding=0))
        return super().least_bytes(problem) + epilogue


def _most_operands(types: Types) -> int:
    """What the argument block holds beside A, B, C, D and the scales."""
    return MOST_TENSORS - (4 if types.scales is Scales.NONE else 6)


def _gated(call: Call, epilogue: tuple[str, ...]) -> Call:
    sizes = call.problem.sizes
    even = sizes.changed(n=sizes["n"] - sizes["n"] % 2)
    problem = replace(call.problem, sizes=even, beta_zero=True, epilogue=tuple(map(EpilogueOp, epilogue)))
    return replace(call, problem=problem, alpha=_GATED_ALPHA, beta=0.0)


def _operands(problem: Problem, padding: int) -> list[Operand]:
    m, n = problem.sizes["m"], problem.sizes["n"]
    shapes = [(n,) if op is EpilogueOp.BIAS else (m, n) for op in problem.epilogue if op.takes_tensor]
    return [Operand.of_shape(problem.types.out_dtype, shape, padding) for shape in shapes]
