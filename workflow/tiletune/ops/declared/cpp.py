"""The C++ of a user's op: its formulas on 64-bit integers, and its kernel as the emulator compiles it."""

import ast
import re
from collections.abc import Mapping

from tiletune.core.errors import InputError
from tiletune.ops.expressions import Names, TextValues, names_in, parsed, value_of

_FORMS: dict[type[ast.AST], str] = {
    ast.Add: "({} + {})",
    ast.Sub: "({} - {})",
    ast.Mult: "({} * {})",
    ast.FloorDiv: "floor_div({}, {})",
    ast.Mod: "floor_mod({}, {})",
    ast.USub: "(-{})",
    ast.Not: "(!{})",
    ast.Lt: "({} < {})",
    ast.LtE: "({} <= {})",
    ast.Gt: "({} > {})",
    ast.GtE: "({} >= {})",
    ast.Eq: "({} == {})",
    ast.NotEq: "({} != {})",
}
_FUNCTIONS = {
    "min": "tiletune::min<int64_t>({}, {})",
    "max": "tiletune::max<int64_t>({}, {})",
    "ceil_div": "(-floor_div(-{}, {}))",
}

_DYNAMIC_SHARED = re.compile(
    r"extern\s+__shared__\s+(?:(?:__align__|alignas|__attribute__)\s*\([^;]*\)\s*)?([^;]+?)\s*\b(\w+)\s*\[\s*\]\s*;"
)


def for_the_emulator(source: str) -> str:
    """No macro can turn an extern array into the launch's shared memory, and the C++ library uses __noinline__ too."""
    pointer = r"static thread_local \1* const \2 = reinterpret_cast<\1*>(tiletune::platform::shared_memory());"
    return re.sub(r"(?<![(:])\b__noinline__\b", "", _DYNAMIC_SHARED.sub(pointer, source))


def to_cpp(text: str, variables: Mapping[str, str], constants: Names, texts: TextValues) -> str:
    """`variables` has the C++ of each name that only a call can tell.

    What depends on none of them is worked out here, so text and fractions never reach the compiler.
    """

    def translate(node: ast.AST) -> str:
        if not names_in(node) & variables.keys():
            return _literal(ast.unparse(node), constants, texts)
        if (name := ast.unparse(node)) in variables:
            return variables[name]
        match node:
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _FORMS:
                return _FORMS[type(sign)].format(translate(operand))
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _FORMS:
                return _FORMS[type(sign)].format(translate(left), translate(right))
            case ast.BoolOp(op=word, values=parts):
                return f"({(' && ' if isinstance(word, ast.And) else ' || ').join(map(translate, parts))})"
            case ast.Compare(left=left, ops=signs, comparators=rights):
                return f"({' && '.join(map(compare, [left, *rights], signs, rights))})"
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return f"({translate(test)} ? {translate(body)} : {translate(otherwise)})"
            case ast.Call(func=ast.Name(id=name), args=[first, *others]) if name in _FUNCTIONS:
                result = translate(first)
                for other in others:
                    result = _FUNCTIONS[name].format(result, translate(other))
                return result
        raise InputError(f"{ast.unparse(node)!r} is no arithmetic on whole numbers. Divide with // or ceil_div.")

    def compare(left: ast.AST, sign: ast.cmpop, right: ast.AST) -> str:
        if not isinstance(right, ast.List | ast.Tuple | ast.Set):
            return _FORMS[type(sign)].format(translate(left), translate(right))
        among = " || ".join(["false", *(compare(left, ast.Eq(), item) for item in right.elts)])
        return f"!({among})" if isinstance(sign, ast.NotIn) else f"({among})"

    value_of(text, {**constants, **dict.fromkeys(variables, 1)}, texts)  # which refuses all that is no formula
    return translate(parsed(text))


def _literal(text: str, constants: Names, texts: TextValues) -> str:
    value = value_of(text, constants, texts)
    if value.dtype.kind not in "bif" or not abs(float(value)) < 2**53 or value % 1:
        raise InputError(f"{text!r} comes to {value}, which is no whole number.")
    return f"int64_t({int(value)})"
