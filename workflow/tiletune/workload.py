"""Which problems a run tunes, and why it leaves out the others."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from tiletune.errors import InputError, nearest_name
from tiletune.files import Json
from tiletune.formats.limits import MOST_TUNED_PROBLEMS
from tiletune.formats.op_folder import OpFolder
from tiletune.formats.shapes import read_shapes
from tiletune.ops import OPS
from tiletune.paths import local_or_packaged
from tiletune.problem import Problem
from tiletune.space.enumeration import EmptySpaceError, enumerate_variant
from tiletune.targets import Target

_MAX_EMULATED_FLOPS = 2**31
_MAX_EMULATED_BYTES = 2**28


def default_files(target: Target) -> list[Path]:
    size = "small" if target.emulated else "suite"
    return [local_or_packaged(f"config/shapes/{kind}-{size}.csv") for kind in ("gemm", "ops")]


def wanted_problems(
    files: Sequence[Path], named_ops: Collection[str], folders: Mapping[str, OpFolder], target: Target
) -> Counter[Problem]:
    """The files' problems. An op that the config names and the files lack brings its default ones."""
    calls = read_shapes(files)
    lacking = {OPS[op].serves for op in named_ops} - {problem.op for problem in calls}
    defaults = read_shapes(default_files(target)) if lacking - folders.keys() else Counter()
    for folder in folders.values():
        defaults += folder.problems_for(target)
    return calls + Counter({problem: count for problem, count in defaults.items() if problem.op in lacking})


def split_problems(
    wanted: Counter[Problem], ops: Sequence[str], target: Target, origin: str
) -> tuple[dict[Problem, int], list[str]]:
    """Those to tune with their calls, and a line for each of the others."""
    tuned, skipped = {}, []
    for problem, calls in wanted.items():
        if reason := why_not_tuned(problem, ops, target):
            skipped.append(f"{problem}: {reason}")
        else:
            tuned[problem] = calls
    if not tuned:
        raise InputError(f"{origin}: no shape can be tuned. The first is {skipped[0].rstrip('.')}.")
    if len(tuned) > MOST_TUNED_PROBLEMS:
        raise InputError(f"{origin}: {len(tuned):,} problems, and the limit for one run is {MOST_TUNED_PROBLEMS:,}.")
    return tuned, skipped


def within_spaces(tuned: dict[Problem, int], spaces: Json, target: Target) -> tuple[dict[Problem, int], list[str]]:
    """A user's space need not suit every type of the default shapes. One that suits none stays an error."""
    causes = {}
    for variant in {problem.variant for problem in tuned if problem.op in spaces}:
        try:
            enumerate_variant(spaces[variant.op], variant, target)
        except EmptySpaceError as error:
            causes[variant] = error
    workable = {problem.op for problem in tuned if problem.variant not in causes}
    unfit = [problem for problem in tuned if problem.variant in causes and problem.op in workable]
    kept = {problem: calls for problem, calls in tuned.items() if problem not in unfit}
    return kept, [f"{problem}: {causes[problem.variant]}" for problem in unfit]


def why_not_tuned(problem: Problem, ops: Sequence[str], target: Target) -> str | None:
    if problem.op not in OPS:
        return f"it needs the op {problem.op}, which is not available. {nearest_name(problem.op, OPS)}"
    op = OPS[problem.op]
    if op.name not in (OPS[name].serves for name in ops):
        return f"it needs the op {op.name}, which is not selected"
    for value, offered in ((problem.dtype, op.dtypes), (problem.layout, op.layouts)):
        if value not in offered:
            return f"{op.name} has kernels for {', '.join(offered)} only"
    if problem.variant not in op.variants_on(target):
        return f"{target.architecture} has no matrix instructions for {problem.dtype}"
    if target.emulated and (op.flops(problem) > _MAX_EMULATED_FLOPS or op.least_bytes(problem) > _MAX_EMULATED_BYTES):
        return f"the emulator stops at {_MAX_EMULATED_FLOPS:,} operations and {_MAX_EMULATED_BYTES:,} bytes"
    return None
