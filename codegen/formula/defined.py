"""The dtype that a defined value has in a kernel. The host works it out with Python's own numbers."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping

from kernspec.codegen.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType
from kernspec.codegen.model import Spec
from kernspec.codegen.variant import Variant

_BY_RANK = (INT64, UINT64, FLOAT32, FLOAT64)
_FLOAT_NAMES = frozenset({"inf", "nan", "log2", "rsqrt", "sqrt"})
_WHOLE_CALLS = frozenset({"all", "any", "ceil", "floor", "given", "round", "searchsorted"})


def dtypes_of_defines(spec: Spec, variant: Variant) -> dict[str, DType]:
    """Each follows from its operands, by the rules of a formula."""
    dtypes = dict.fromkeys(_FLOAT_NAMES, FLOAT32) | dict.fromkeys((*spec.dims, *spec.types), INT64)
    for name, argument in spec.arguments.items():
        dtype = variant.dtypes.get(argument.dtype) if isinstance(argument.dtype, str) else argument.dtype
        dtypes[name] = dtype if dtype in _BY_RANK else FLOAT32 if dtype and dtype.is_float else INT64
    for name, value in spec.defines.items():
        dtypes[name] = _dtype(value.tree, dtypes)
    return {name: dtypes[name] for name in spec.defines}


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
        case ast.BinOp(_, ast.Div()) | ast.BinOp(_, ast.Pow(), ast.UnaryOp(ast.USub())):
            least = FLOAT32
        case ast.IfExp(_, a, b):
            parts = a, b
    return max([least, *(_dtype(part, dtypes) for part in parts)], key=_BY_RANK.index)
