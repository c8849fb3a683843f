"""Reads the folder of a user's op. schemas/op.schema.yaml describes its op.yaml."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from tiletune.core.dtypes import Types
from tiletune.core.errors import InputError, about, nearest_name, sentence
from tiletune.core.problem import Problem
from tiletune.formats.documents import read_settings
from tiletune.formats.op_folder.arguments import read_arguments, scalar_type_notices, tuned_dtype, with_flags_as_numbers
from tiletune.formats.op_folder.checks import check_constraints, check_op
from tiletune.formats.op_folder.kernel_source import with_own_headers
from tiletune.formats.op_folder.launches import hip_launch, triton_launch
from tiletune.formats.op_folder.left_out import unprobed_notice, unserved_notice
from tiletune.formats.op_folder.python_source import own_modules
from tiletune.formats.op_folder.reference_file import read_reference
from tiletune.formats.op_folder.triton_ops import with_ragged_axes
from tiletune.formats.schemas import check, defaults, listed, load_schema
from tiletune.formats.spaces import Space, parse_space
from tiletune.formats.text import read_text
from tiletune.ops import BUILT_IN
from tiletune.ops.cases import Magnitude
from tiletune.ops.declared import FAMILY, DeclaredOp
from tiletune.ops.declared.definition import DeclaredAxis, Definition, Language
from tiletune.ops.registry import declared_op
from tiletune.ops.vocabulary import NAMES
from tiletune.system.records import Document
from tiletune.targets import Target

_AXIS_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]{0,39}(_[A-Za-z0-9]{1,20}){0,5}")


@dataclass(frozen=True)
class OpFolder:
    file: Path
    op: DeclaredOp
    space: Space
    problems: Counter[Problem]
    emulator_problems: Counter[Problem]

    def problems_for(self, target: Target) -> Counter[Problem]:
        return self.emulator_problems if target.emulated else self.problems


def read_op_folder(folder: Path) -> OpFolder:
    file = folder if folder.is_file() else folder / "op.yaml"
    stated = defaults(load_schema("op")) | check(with_flags_as_numbers(read_settings(file)), "op", file)
    with about(file):
        op = declared_op(_definition(stated, file.parent))
        check_op(op)
        problems = _problems(op, stated, "problems")
        small = _problems(op, stated, "emulator_problems") if "emulator_problems" in stated else problems
        for index, sizes in enumerate(op.definition.probes):
            _checked_problem(op, op.types[0], sizes, f"probes[{index}]")
    space = _space(op, stated, file)
    notices = [
        *scalar_type_notices(stated["arguments"]),
        unserved_notice(op, problems | small),
        unprobed_notice(op, space.families[FAMILY], problems | small),
    ]
    if any(notices):
        space = replace(space, notice="\n".join(f"{file}: {notice}" for notice in notices if notice))
    return OpFolder(file, op, space, problems, small)


def _space(op: DeclaredOp, stated: Document, file: Path) -> Space:
    axes = {axis.name: stated["axes"].get(axis.name, [False, True]) for axis in op.definition.axes}
    section = {"axes": axes, "constraints": stated.get("constraints", {})}
    try:
        space = parse_space({"families": {FAMILY: section}}, op, file)
    except InputError as error:  # an op.yaml has these keys at its top
        raise InputError(str(error).replace(f"families.{FAMILY}.", "")) from None
    with about(file):
        check_constraints(op, space.families[FAMILY].constraints)
    return space


def _definition(stated: Document, folder: Path) -> Definition:
    if (name := stated["name"]) in BUILT_IN:
        raise InputError(f"{name} is the name of a built-in op.")
    sizes, file = listed(stated["sizes"]), folder / stated["kernel"]
    taken = Counter([*sizes, *stated["axes"], *NAMES, "calls"])
    if twice := [each for each, count in taken.items() if count > 1]:
        raise InputError(f"{twice[0]!r} already has a meaning, so no size or axis can have that name.")
    if stated["fallback"].keys() != stated["axes"].keys():
        raise InputError(f"'fallback' must give a value to each axis and nothing else: {', '.join(stated['axes'])}.")
    is_triton = file.suffix.lower() == ".py"
    source = read_text(file) if is_triton else with_own_headers(file, file.name)
    launches, namesakes = [], {*stated["arguments"], *sizes, *stated["axes"]}
    for index, each in enumerate(listed(stated["launch"])):
        with about(f"launch[{index}]" if isinstance(stated["launch"], list) else "launch"):
            launches.append(triton_launch(each, name, file, source, namesakes) if is_triton else hip_launch(each))
    dtypes, macros = _mapping(stated["dtypes"]), _mapping(stated.get("macros", []))
    with about("dtypes"):
        tuned = list(dict.fromkeys(map(tuned_dtype, dtypes)))
    arguments = read_arguments(stated["arguments"], sizes)
    definition = Definition(
        name=name,
        dtypes=tuned,
        sizes=sizes,
        arguments=arguments,
        axes=[_axis(axis, values, stated["fallback"][axis]) for axis, values in stated["axes"].items()],
        supports=listed(stated["supports"]),
        launch=launches[0],
        further_launches=launches[1:],
        probes=[_sizes(probe, sizes, f"probes[{index}]") for index, probe in enumerate(stated["probes"])],
        flops=str(stated["flops"]),
        kernel=source,
        reference=read_reference(folder / stated["reference"], stated, arguments, sizes),
        macros={macro: macro if value is None else str(value) for macro, value in macros.items()},
        cpp_types={tuned_dtype(dtype): str(cpp_type) for dtype, cpp_type in dtypes.items() if cpp_type},
        skipped_magnitudes=[each for each in Magnitude if each not in listed(stated["magnitudes"])],
        language=Language.TRITON if is_triton else Language.HIP,
        kernel_file="" if file.name in (f"{name}.hip", f"{name}.py") else file.name,
        modules=own_modules(file, source) if is_triton else {},
    )
    return with_ragged_axes(definition) if is_triton else definition


def _mapping(stated: Document | list[str] | str) -> dict[str, object]:
    """A list stands for a mapping without values."""
    return stated if isinstance(stated, dict) else dict.fromkeys(listed(stated))


def _axis(name: str, stated: object, fallback: int | bool | str) -> DeclaredAxis:
    if not isinstance(fallback, str):
        return DeclaredAxis(name, fallback)
    values = [*listed(stated.get("values", []) if isinstance(stated, dict) else stated), fallback]
    if others := [each for each in values if not (isinstance(each, str) and _AXIS_NAME.fullmatch(each))]:
        raise InputError(f"axes.{name}: its values are names, but {others[0]!r} is no name of letters, digits and _.")
    return DeclaredAxis(name, fallback, sorted(set(values)))


def _sizes(entry: Document, sizes: list[str], place: str) -> list[int]:
    known = [*sizes, "dtype", "calls"]
    if unknown := [key for key in entry if key not in known]:
        raise InputError(f"{place} has the unknown key {unknown[0]!r}. {nearest_name(unknown[0], known)}")
    if lacking := [size for size in sizes if size not in entry]:
        raise InputError(f"{place} lacks the size {lacking[0]!r}.")
    return [entry[size] for size in sizes]


def _problems(op: DeclaredOp, stated: Document, key: str) -> Counter[Problem]:
    problems: Counter[Problem] = Counter()
    for index, entry in enumerate(stated[key]):
        sizes = _sizes(entry, op.definition.sizes, place := f"{key}[{index}]")
        with about(place):
            dtypes = [tuned_dtype(entry["dtype"])] if "dtype" in entry else op.dtypes
        for dtype in dtypes:
            if dtype not in op.dtypes:
                raise InputError(f"{place} is {dtype}, which is not in 'dtypes'.")
            problems[_checked_problem(op, Types.of(dtype), sizes, place)] += entry.get("calls", 1)
    return problems


def _checked_problem(op: DeclaredOp, types: Types, sizes: list[int], place: str) -> Problem:
    if flaw := op.flaw(problem := op.problem(types, sizes)):
        raise InputError(f"{place}: {sentence(flaw)}")
    return problem
