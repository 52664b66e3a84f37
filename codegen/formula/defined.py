"""The dtype that a defined value has in a kernel. The host works it out with Python's own numbers."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping

from kernspec.codegen.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType
from kernspec.codegen.syntax import Expr, makes_fractions

_BY_RANK = (INT64, UINT64, FLOAT32, FLOAT64)
_FLOAT_NAMES = frozenset({"inf", "nan", "log2", "rsqrt", "sqrt"})
_WHOLE_CALLS = frozenset({"all", "any", "ceil", "floor", "given", "round", "searchsorted"})


def dtypes_of_defines(defines: Mapping[str, Expr], operands: Mapping[str, DType]) -> dict[str, DType]:
    """Each follows from its operands, by the rules of a formula."""
    dtypes = dict.fromkeys(_FLOAT_NAMES, FLOAT32) | {name: _working(each) for name, each in operands.items()}
    for name, value in defines.items():
        dtypes[name] = _dtype(value.tree, dtypes)
    return {name: dtypes[name] for name in defines}


def narrowest(choices: Iterable[DType]) -> DType:
    """The one of `choices` that leaves a defined value the least room."""
    return min(choices, key=lambda each: _BY_RANK.index(_working(each)), default=INT64)


def _working(dtype: DType) -> DType:
    return dtype if dtype in _BY_RANK else FLOAT32 if dtype.is_float else INT64


def _dtype(node: ast.AST, dtypes: Mapping[str, DType]) -> DType:
    parts: Iterable[ast.AST] = ast.iter_child_nodes(node)
    least = INT64
    match node:
        case ast.Constant(value):
            return FLOAT32 if isinstance(value, float) else INT64
        case ast.Name(name):
            return dtypes.get(name, INT64)
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
            return INT64
        case ast.Call(ast.Name(name)) if name in _WHOLE_CALLS:
            return INT64
        case ast.BinOp() if makes_fractions(node):
            least = FLOAT32
        case ast.IfExp(_, a, b):
            parts = a, b
    return max([least, *(_dtype(part, dtypes) for part in parts)], key=_BY_RANK.index)
