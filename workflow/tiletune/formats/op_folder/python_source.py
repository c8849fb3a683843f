"""Looks into a user's Python file without running it."""

import ast
from collections.abc import Iterator
from pathlib import Path

from tiletune.core.errors import InputError, sentence
from tiletune.formats.text import read_text


def functions_in(file: Path, source: str) -> dict[str, ast.FunctionDef]:
    return {each.name: each for each in _parsed(file, source).body if isinstance(each, ast.FunctionDef)}


def binds(file: Path, source: str, name: str) -> bool:
    """Whether the file defines, assigns or imports something of this name."""
    for node in ast.walk(_parsed(file, source)):
        match node:
            case ast.FunctionDef(name=bound) | ast.Name(id=bound, ctx=ast.Store()) if bound == name:
                return True
            case ast.alias() if name == (node.asname or node.name):
                return True
    return False


def own_modules(file: Path, source: str) -> dict[str, str]:
    """The source of each file beside it that it imports, directly or not."""
    modules: dict[str, str] = {}
    waiting = [(file, source)]
    while waiting:
        for name in _imported_names(_parsed(*waiting.pop())):
            if name not in modules and (neighbour := file.with_name(f"{name}.py")).is_file():
                modules[name] = read_text(neighbour)
                waiting.append((neighbour, modules[name]))
    return modules


def _imported_names(module: ast.Module) -> Iterator[str]:
    for node in ast.walk(module):
        if isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from (alias.name for alias in node.names)


def _parsed(file: Path, source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError) as error:
        line = f", line {number}," if (number := getattr(error, "lineno", None)) else ""
        raise InputError(sentence(f"{file}{line} is no Python: {getattr(error, 'msg', error)}")) from None
