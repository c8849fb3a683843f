"""Finds the mistakes of an op.yaml that only show once all of it has been read."""

import re
from collections.abc import Iterator, Mapping

from tiletune.core.errors import InputError, about, nearest_name
from tiletune.ops.declared import FAMILY, DeclaredOp
from tiletune.ops.declared.definition import NULL, Launch, Parameter
from tiletune.ops.declared.source import TYPE, InstanceSource
from tiletune.ops.declared.triton import OPTIONS, is_type
from tiletune.ops.expressions import holds, names_in, parsed, value_of
from tiletune.targets import DEFAULT_EMULATOR, TARGETS

_LONGEST_NAME = 230  # of an instance, since it names files


def check_op(op: DeclaredOp) -> None:
    definition, sizes = op.definition, dict.fromkeys(op.dimensions, 1)
    _check_dimensions(op)
    source = _fallback_source(op)
    for place, launch in _launches(op):
        with about(f"{place}.kernel"):
            _check_template_arguments(launch, op)
        for parameter in launch.parameters or ():
            with about(f"{place}.arguments, the value {str(parameter.value)[:80]!r}"):
                _check_parameter(parameter, source)
    for place, formula in _formulas(op):
        with about(f"{place}, the formula {formula[:80]!r}"):
            source.formula(formula)
            if formula in definition.supports:
                holds(formula, {**source.constants, **sizes, **op.signature.strides(sizes)}, op.text_values)
    with about("'macros'"):
        source.macros  # noqa: B018
    with about("'flops'"):
        if value_of(definition.flops, sizes, {}).dtype.kind not in "if":
            raise InputError("it must be a formula, such as 2 * m * n.")
    fallback = source.instance
    every_option = {axis.name: True for axis in op.families[FAMILY].axes if axis.default is False}
    if len(op.families[FAMILY].instance(fallback.variant, fallback.parameters | every_option).name) > _LONGEST_NAME:
        raise InputError(f"an instance's name would pass {_LONGEST_NAME} characters. Give the axes shorter names.")


def check_constraints(op: DeclaredOp, constraints: Mapping[str, str]) -> None:
    constants, sizes = _fallback_source(op).constants, dict.fromkeys(op.dimensions, 1)
    of_call = sizes | op.signature.strides(sizes)
    for name, text in constraints.items():
        with about(f"the constraint {name[:80]!r}"):
            holds(text, {**constants, **of_call}, op.text_values)
            if varying := sorted(names_in(parsed(text)) & of_call.keys() - constants.keys()):
                raise InputError(f"only a call tells {varying[0]}, so this condition belongs under 'supports'.")


def unmet_condition(op: DeclaredOp, sizes: Mapping[str, int]) -> str | None:
    """One on the sizes alone, which rules the problem out for every instance."""
    of_call, constants = {**sizes, **op.signature.strides(sizes)}, _fallback_source(op).constants
    for condition in op.definition.supports:
        if names_in(parsed(condition)).isdisjoint(constants) and not holds(condition, of_call, {}):
            return condition
    return None


def _fallback_source(op: DeclaredOp) -> InstanceSource:
    target = TARGETS[DEFAULT_EMULATOR]
    return op.source_of(op.fallback(op.variants[0], target), target)


def _launches(op: DeclaredOp) -> list[tuple[str, Launch]]:
    """Each with its place in the file."""
    launches = op.definition.launches
    return [(f"launch[{index}]" if len(launches) > 1 else "launch", each) for index, each in enumerate(launches)]


def _formulas(op: DeclaredOp) -> Iterator[tuple[str, str]]:
    """Each with its place in the file."""
    yield from (("supports", each) for each in op.definition.supports)
    for workspace in op.signature.workspaces:
        yield from ((f"arguments.{workspace.name}", str(each)) for each in workspace.shape)
    for place, launch in _launches(op):
        for key, formulas in (("grid", launch.grid), ("block", launch.block), ("shared_bytes", [launch.shared_bytes])):
            yield from ((f"{place}.{key}", each) for each in formulas)


def _check_template_arguments(launch: Launch, op: DeclaredOp) -> None:
    for word in re.findall(r"(?<![\w:])\w+(?![\w:<])", launch.kernel.partition("<")[2]):
        is_constant_too = re.search(rf"#\s*define\s+{word}\b|^\S[^\n(<]*\b{word}\s*=", op.definition.kernel, re.M)
        if word in op.dimensions and word != TYPE and word not in op.definition.macros and not is_constant_too:
            raise InputError(
                f"a template argument cannot be the size {word}, which only a call tells. "
                "Make it an axis, and say under 'supports' which sizes each of its values serves."
            )


def _check_dimensions(op: DeclaredOp) -> None:
    for tensor in op.signature.tensors:
        for length in map(str, tensor.shape):
            place = f"arguments.{tensor.name}"
            if length.isidentifier() and length not in op.dimensions:
                raise InputError(f"{place}: {length!r} is not in 'sizes'. {nearest_name(length, op.dimensions)}")
            with about(f"{place}, the formula {length[:80]!r}"):
                op.signature_source.formula(length)
    op.signature.readings  # noqa: B018


def _check_parameter(parameter: Parameter, source: InstanceSource) -> None:
    if isinstance(value := parameter.value, float) or value == NULL or (parameter.name and is_type(parameter, source)):
        return
    known = [*source.arguments, *source.signature.sizes, *source.constants, "true", "false"]
    if value.isidentifier() and value not in known:
        quoting = f" Write text as \"'{value}'\"." if parameter.is_constant else ""
        raise InputError(f"it is no argument, size or axis.{quoting} {nearest_name(value, known)}")
    if not parameter.is_constant:
        source.parameter(parameter)
        return
    sizes = dict.fromkeys(source.signature.sizes, 1)
    of_call = {**sizes, **source.signature.strides(sizes), **dict.fromkeys(source.arguments, 1)}
    value_of(value, {**source.constants, **of_call}, source.texts)
    if varying := sorted(names_in(parsed(value)) & of_call.keys()):
        kind = "an option of the compiler" if parameter.name in OPTIONS else "a constexpr"
        raise InputError(
            f"{parameter.name} is {kind}, so it cannot depend on {varying[0]}, which only a call tells. "
            "Make it an axis, and say under 'supports' which sizes each of its values serves."
        )
