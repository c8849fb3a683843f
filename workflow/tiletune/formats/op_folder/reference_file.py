"""Reads the file with an op's reference, and checks its functions' parameters without running it."""

import ast
from collections.abc import Collection, Sequence
from pathlib import Path

from tiletune.core.errors import InputError, about, nearest_name
from tiletune.formats.op_folder.python_source import binds, functions_in
from tiletune.formats.text import read_text
from tiletune.ops.declared.definition import Argument, InPlace, Input, Reference, Scalar
from tiletune.ops.declared.reference import REFERENCE
from tiletune.ops.declared.verification import FACTS
from tiletune.system.records import Document


def read_reference(path: Path, stated: Document, arguments: Sequence[Argument], sizes: list[str]) -> Reference:
    source, generator = read_text(path), stated.get("inputs", "")
    given = [each for each in arguments if isinstance(each, Input | InPlace | Scalar)]
    needed = [each.name for each in given if not (isinstance(each, Scalar) and isinstance(each.value, str))]
    _check_function(path, source, REFERENCE, [*(each.name for each in given), *sizes, *FACTS], needed)
    if generator:
        _check_function(path, source, generator, [*sizes, *FACTS, "rng"], [])
    return Reference(path.name, source, stated["tolerance"], stated["arrays"] == "torch", generator)


def _check_function(path: Path, source: str, name: str, offered: Collection[str], needed: Collection[str]) -> None:
    if not binds(path, source, name):
        raise InputError(f"{path} defines no function {name!r}.")
    function = functions_in(path, source).get(name)
    if function and not function.decorator_list:  # which could change its parameters
        with about(f"{path}, line {function.lineno}"):
            _check_parameters(function, offered, needed)


def _check_parameters(function: ast.FunctionDef, offered: Collection[str], needed: Collection[str]) -> None:
    declared = function.args
    required = [
        *declared.args[: max(0, len(declared.args) - len(declared.defaults))],
        *(each for each, default in zip(declared.kwonlyargs, declared.kw_defaults, strict=True) if not default),
    ]
    if unknown := [each.arg for each in required if each.arg not in offered]:
        raise InputError(
            f"{function.name} has the parameter {unknown[0]!r}, but is given nothing of that name. "
            f"{nearest_name(unknown[0], offered)}"
        )
    named = {each.arg for each in (*declared.args, *declared.kwonlyargs)}
    if not declared.kwarg and (lacking := [name for name in needed if name not in named]):
        raise InputError(f"{function.name} must take the op's argument {lacking[0]!r}, which is passed by name.")
