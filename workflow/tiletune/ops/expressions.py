"""A user's conditions and formulas. They look like Python, but are only interpreted here, so they can run no code."""

import ast
import functools
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tiletune.core.errors import InputError, nearest_name, sentence

_LONGEST = 1000

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": lambda *numbers: functools.reduce(np.minimum, numbers),
    "max": lambda *numbers: functools.reduce(np.maximum, numbers),
    "abs": np.abs,
    "ceil_div": lambda dividend, divisor: -(-dividend // divisor),
}
_ARGUMENT_COUNTS = {"abs": 1, "ceil_div": 2}  # the others take two or more
_TRUTHS = {"true": True, "false": False}


Names = Mapping[str, object]  # a number, a text or an array for each
TextValues = Mapping[str, tuple[str, ...]]  # the valid values of the names that are text


def holds(text: str, names: Names, texts: TextValues) -> Any:
    """Where a condition is true, over arrays that broadcast."""
    truth = value_of(text, names, texts)
    if truth.dtype != bool:
        raise InputError("it must be a condition, such as tile_m <= tile_n.")
    return truth


def value_of(text: str, names: Names, texts: TextValues) -> Any:
    if len(text) > _LONGEST:
        raise InputError(f"it has {len(text)} characters, and the limit is {_LONGEST}.")
    try:
        with np.errstate(all="ignore"):
            return np.asarray(_Evaluation({**_TRUTHS, **names}, texts).of(parsed(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError) as error:
        cause = sentence(f"it is no expression: {getattr(error, 'msg', error)}")
        raise InputError(cause + _remedy(text)) from None


def _remedy(text: str) -> str:
    if text.count("(") != text.count(")"):
        return " Inside YAML's brackets or braces, put a formula in quotes if it has a comma."
    return " Write and, or and not for &&, || and !." if re.search(r"&&|\|\||!(?!=)", text) else ""


def parsed(text: str) -> ast.expr:
    return ast.parse(f"(\n{text}\n)", mode="eval").body


def names_in(node: ast.AST) -> set[str]:
    return {ast.unparse(part) for part in ast.walk(node) if isinstance(part, ast.Name | ast.Call)}


def equated(condition: ast.expr) -> Iterator[set[str]]:
    """Each group of terms that are equal wherever the condition holds."""
    match condition:
        case ast.BoolOp(op=ast.And(), values=parts):
            for part in parts:
                yield from equated(part)
        case ast.Compare(left=left, ops=signs, comparators=rights) if all(isinstance(it, ast.Eq) for it in signs):
            yield set(map(ast.unparse, [left, *rights]))


class _Evaluation:
    def __init__(self, names: Names, texts: TextValues) -> None:
        self._names, self._texts = names, texts

    def of(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value=int() | float() | str() as value):
                return value
            case ast.Name() | ast.Call(func=ast.Attribute(attr="stride")):  # `x.stride(0)` counts as a name
                if (name := ast.unparse(node)) not in self._names:
                    raise InputError(f"unknown name {name!r}. {nearest_name(name, self._names)}")
                return self._names[name]
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self._number(operand) == 0
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._number(operand))
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._number(left), self._number(right))
            case ast.BoolOp(op=word, values=parts):
                join = operator.and_ if isinstance(word, ast.And) else operator.or_
                return functools.reduce(join, (self._number(part) != 0 for part in parts))
            case ast.Compare(left=left, ops=signs, comparators=rights):
                return functools.reduce(operator.and_, map(self._compare, [left, *rights], signs, rights))
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return np.where(self._number(test) != 0, self.of(body), self.of(otherwise))
            case ast.Call(func=ast.Name(id=name), args=[first, *others], keywords=[]) if name in _FUNCTIONS:
                if 1 + len(others) == _ARGUMENT_COUNTS.get(name, max(2, 1 + len(others))):
                    return _FUNCTIONS[name](*map(self._number, [first, *others]))
            case ast.Call(func=ast.Attribute(attr="size" | "numel")) | ast.Subscript(value=ast.Attribute(attr="shape")):
                raise InputError(f"{ast.unparse(node)!r} is not allowed. Write it with the names of the op's sizes.")
        raise InputError(
            f"{ast.unparse(node)!r} is not allowed. Use arithmetic, comparisons, and, or, not, "
            "min, max, abs and ceil_div."
        )

    def _number(self, node: ast.AST) -> Any:
        """In floating point, where nothing overflows or takes long."""
        value = np.asarray(self.of(node))
        if value.dtype.kind == "U":
            raise InputError(f"{ast.unparse(node)} is text, which can only be compared with ==, != or in.")
        return value.astype(float)

    def _compare(self, left: ast.AST, sign: ast.cmpop, right: ast.AST) -> Any:
        if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](self._number(left), self._number(right))
        if isinstance(sign, ast.Eq | ast.NotEq):
            equal = self._equal(left, right)
        elif isinstance(sign, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple | ast.Set):
            equal = functools.reduce(operator.or_, (self._equal(left, item) for item in right.elts), np.False_)
        else:
            raise InputError(f"{ast.unparse(right)!r} must follow a comparison, or be a list after `in`.")
        return ~equal if isinstance(sign, ast.NotEq | ast.NotIn) else equal

    def _equal(self, left: ast.AST, right: ast.AST) -> Any:
        """A misspelt word would quietly be unequal everywhere."""
        for name, other in ((left, right), (right, left)):
            if isinstance(name, ast.Name) and name.id in self._texts:
                word, valid = self.of(other), self._texts[name.id]
                if not isinstance(word, str) or word not in valid:
                    raise InputError(f"{name.id} is never {ast.unparse(other)}. {nearest_name(word, valid)}")
                return np.asarray(self._names[name.id]) == word
        return self._number(left) == self._number(right)
