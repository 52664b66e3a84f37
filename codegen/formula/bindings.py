"""What a spec's own names stand for in one variant: constants, values from the host, tensors and dtypes."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any, TypeAlias

from kernspec.codegen import partial, shapes
from kernspec.codegen.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType
from kernspec.codegen.formula import memory
from kernspec.codegen.formula.casts import convert
from kernspec.codegen.formula.graph import Node, Op, constant, make
from kernspec.codegen.formula.memory import Tensor
from kernspec.codegen.formula.operators import BINARY
from kernspec.codegen.model import Argument, Data, Number, Spec
from kernspec.codegen.partial import Gap
from kernspec.codegen.program import Value
from kernspec.codegen.syntax import Expr
from kernspec.codegen.variant import WIDE_DIM, Variant

Meaning: TypeAlias = Node | Tensor | DType

MAX_SIZE = 2**62
_FLOAT_NAMES = frozenset({"inf", "nan", "log2", "rsqrt", "sqrt"})
_WHOLE_CALLS = frozenset({"all", "any", "ceil", "floor", "given", "round", "searchsorted"})


def from_host(expr: Expr, bounds: tuple[int, int] = (0, MAX_SIZE), multiple: int = 1) -> Node:
    """An integer that the host works out at each call."""
    is_narrow = INT32.limits[0] <= bounds[0] and bounds[1] <= INT32.limits[1]
    param = Value(expr, INT32 if is_narrow else INT64)
    return make(Op.HOST, INT64, data=param, bounds=bounds, multiple=multiple)


class Bindings:
    def __init__(self, spec: Spec, variant: Variant) -> None:
        self.spec = spec
        self.variant = variant
        self.present = shapes.known_names(spec, variant.given)
        facts = partial.presence(spec, variant.given) | dict(variant.dtypes) | dict(variant.statics)
        self.facts = partial.derive(spec, facts)
        self._meanings: dict[str, Meaning] = {}
        self._float_widths: dict[str, int] = {}
        for name, argument in spec.arguments.items():
            dtype = variant.dtypes.get(argument.dtype) if isinstance(argument.dtype, str) else argument.dtype
            self._float_widths[name] = dtype.size if dtype and dtype.is_float else 0
        for name, value in spec.defines.items():
            self._float_widths[name] = self._float_width(value.tree)
            if name in self.present:
                self.meaning(name)  # in order, so that a long chain needs no deep recursion

    def __contains__(self, name: str) -> bool:
        return name in self.facts

    def meaning(self, name: str) -> Meaning:
        """The meaning of a name that is `present`."""
        if name not in self._meanings:
            self._meanings[name] = self._work_out(name)
        return self._meanings[name]

    def size(self, expr: Expr) -> Node:
        """An axis or an extent, with the very value that the host has for it."""
        return self._integer(expr, (-MAX_SIZE, MAX_SIZE))

    def are_aliased(self, first: str, second: str) -> bool:
        return not self.variant.aliased.isdisjoint({(first, second), (second, first)})

    def settled(self, expr: Expr) -> Expr | bool:
        """A condition's value when the variant decides it, else a form that the host can evaluate."""
        tree = _Settle(self).visit(ast.parse(expr.text, mode="eval"))
        result = Expr(ast.unparse(tree), expr.where)
        decided = partial.decide(result.tree, self.facts)
        return result if decided is None else decided

    def _work_out(self, name: str) -> Meaning:
        known = self.facts[name]
        if name in self.spec.types:
            return self.variant.dtypes[name]
        if argument := self.spec.arguments.get(name):
            return self._argument(argument)
        if not isinstance(known, Gap):
            dtype = FLOAT32 if isinstance(known, float) else BOOL if isinstance(known, bool) else INT64
            return constant(known, dtype)
        if name in self.spec.dims:
            return from_host(Expr(name), (0, MAX_SIZE if self.variant.wide else WIDE_DIM - 1))
        if width := self._float_widths[name]:
            dtype = FLOAT64 if width == 8 else FLOAT32
            return make(Op.HOST, dtype, data=Value(Expr(name), dtype))
        return self._exact(self.spec.defines[name].tree) or from_host(Expr(name), INT64.limits)

    def _argument(self, argument: Argument) -> Meaning:
        name, dtype = argument.name, self.variant.dtype_of(argument)
        if argument.shape is None:
            if argument.static:
                return memory.number(self.facts[name], dtype)
            return make(Op.HOST, dtype, data=Value(Expr(name), dtype))
        shape = tuple(self._integer(axis, (0, MAX_SIZE)) for axis in argument.shape)
        if argument.static:
            return Tensor.static(name, dtype, shape, list(flat_entries(self.facts[name])))
        is_written = argument.is_written or any(name in pair for pair in self.variant.aliased)
        return Tensor(name, dtype, shape, self.variant.layout_of(name), is_written)

    def _integer(self, expr: Expr, bounds: tuple[int, int]) -> Node:
        return self._exact(expr.tree) or from_host(expr, bounds)

    def _exact(self, tree: ast.expr) -> Node | None:
        """A host expression as a graph that the simplifier can see into, where the two are sure to agree."""
        known = partial.value_of(tree, self.facts)
        if isinstance(known, int):
            return constant(known) if abs(known) <= MAX_SIZE else None
        result: Meaning | None = None
        match tree:
            case ast.Name(name) if name in self.present:
                result = self.meaning(name)
                if isinstance(result, Node) and not result.dtype.is_float and result.fits(INT64):
                    result = convert(result, INT64)
            case ast.IfExp(test, a, b) if (truth := partial.decide(test, self.facts)) is not None:
                result = self._exact(a if truth else b)
            case ast.BinOp(
                left, ast.Add() | ast.Sub() | ast.Mult() | ast.FloorDiv() | ast.Mod() as op, right
            ):
                if (first := self._exact(left)) and (second := self._exact(right)):
                    result = BINARY[type(op)](first, second)
        is_exact = isinstance(result, Node) and result.dtype is INT64 and not result.wraps
        return result if isinstance(result, Node) and is_exact else None

    def _float_width(self, node: ast.AST) -> int:
        """The size of the widest float that a host expression's value comes from, or 0 for an integer."""
        match node:
            case ast.Constant(value):
                return 4 * isinstance(value, float)
            case ast.Name(name):
                return self._float_widths.get(name, 4 * (name in _FLOAT_NAMES and name not in self))
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return 0
            case ast.Call(ast.Name(name)) if name in _WHOLE_CALLS:
                return 0
            case ast.Div():
                return 4
            case ast.IfExp(_, a, b):
                return max(self._float_width(a), self._float_width(b))
        return max(map(self._float_width, ast.iter_child_nodes(node)), default=0)


def flat_entries(data: Data) -> Iterator[Number]:
    if isinstance(data, tuple):
        for part in data:
            yield from flat_entries(part)
    else:
        yield data


class _Settle(ast.NodeTransformer):
    def __init__(self, bindings: Bindings) -> None:
        self.bindings = bindings

    def visit_Call(self, node: ast.Call) -> Any:
        if isinstance(node.func, ast.Name) and node.func.id == "aliased":
            return ast.Constant(self.bindings.are_aliased(*map(ast.unparse, node.args)))
        return self.generic_visit(node)
