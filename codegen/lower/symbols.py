"""What a spec's own names stand for in one variant: constants, values from the host, tensors and dtypes."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

from kernspec.codegen import program
from kernspec.codegen.host import partial, solve_dims
from kernspec.codegen.host.partial import Gap
from kernspec.codegen.host.typecheck import HostScope
from kernspec.codegen.host.types import DIM, DTYPE, of_argument
from kernspec.codegen.ir import mixed, tensors
from kernspec.codegen.ir.casts import convert
from kernspec.codegen.ir.exact import Exact
from kernspec.codegen.ir.host_values import MAX_SIZE, from_host
from kernspec.codegen.ir.mixed import Typed
from kernspec.codegen.ir.nodes import FromHost, Node, constant, walk
from kernspec.codegen.ir.operators import BINARY, unfolded_sign
from kernspec.codegen.ir.tensors import Tensor
from kernspec.codegen.ir.values import Value
from kernspec.codegen.model.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType
from kernspec.codegen.model.spec import Argument, Data, Number, Spec
from kernspec.codegen.model.syntax import Expr
from kernspec.codegen.model.variant import WIDE_DIM, Variant

Meaning: TypeAlias = Node | Tensor | DType

_MAX_NODES = 16  # of a defined value that is seen into; a longer one comes whole from the host


class Symbols:
    def __init__(self, spec: Spec, variant: Variant) -> None:
        self.spec = spec
        self.variant = variant
        self.present = solve_dims.known_names(spec, variant.given)
        facts = partial.presence(spec, variant.given) | dict(variant.dtypes)
        self.facts = partial.derive(spec, facts | dict(variant.statics))
        self._constants = partial.derive(spec, facts)  # the same, whichever names are static
        self._meanings: dict[str, Meaning] = {}
        operands = {name: variant.dtype_of(each) for name, each in spec.arguments.items()}
        self._types = dict.fromkeys(spec.types, DTYPE) | dict.fromkeys(spec.dims, DIM)
        self._types |= {name: of_argument(spec.arguments[name], dtype) for name, dtype in operands.items()}
        for name, value in spec.defines.items():
            self._types[name] = HostScope(self._types).defined(value)
        self.has_float64 = FLOAT64 in (*operands.values(), *variant.dtypes.values())
        for name in spec.defines:
            if name in self.present:
                self.meaning(name)  # in order, so that a long chain needs no deep recursion

    def __contains__(self, name: str) -> bool:
        return name in self.facts

    def meaning(self, name: str, stored: Collection[str] = ()) -> Meaning:
        """The meaning of a name that is `present`, in a stage that stores to the tensors `stored`."""
        if name not in self._meanings:
            self._meanings[name] = self._work_out(name)
        meaning = self._meanings[name]
        twins = (each for pair in self.variant.aliased if name in pair for each in pair)
        if isinstance(meaning, Tensor) and any(each in stored for each in (name, *twins)):
            return replace(meaning, is_written=True)
        return meaning

    def defined(self, name: str) -> Value:
        """A defined value in a formula, where it has the type that Python gives it in each call."""
        if isinstance(number := self._constants[name], int):
            return Exact(number)
        known, widest, single = self.facts[name], self._types[name].dtype, self.meaning(name)
        whole, fraction = self._types[name].as_integer, self._types[name].as_float
        assert isinstance(single, Node)
        if fraction is None:
            return single
        if not isinstance(known, Gap):
            value = (
                _known_value(known, whole) if whole and isinstance(known, int) else constant(known, fraction)
            )
            if whole and value.dtype.is_float and not widest.is_float:
                return mixed.power(unfolded_sign(constant(-1)), value, constant(0, whole))
            return mixed.in_float64(value) if fraction is FLOAT64 else value
        floating: Typed = _as_param(name, fraction)
        if fraction is FLOAT32:
            floating = mixed.with_digits(_as_param(name, FLOAT32), _as_param(name, FLOAT64))
        if whole is None:
            return floating
        choose = mixed.select if widest.is_float else mixed.power
        integer = _as_param(f"0 if _is_float({name}) else {name}", whole)
        return choose(_as_param(f"_is_float({name})", BOOL), floating, integer)

    def is_fraction(self, expr: Expr) -> Node | None:
        """Whether a negative exponent has made a fraction of an integer expression. None if none can."""
        may_be = HostScope(self._types).defined(expr).as_float
        return _as_param(f"({expr}) % 1 != 0", BOOL) if may_be else None

    def stored(self, expr: Expr, dtype: DType) -> Node:
        """A host expression as an element of `dtype`."""
        found = HostScope(self._types).defined(expr)
        is_float = dtype.is_float or found.dtype.is_float
        return convert(_as_param(f"({expr})", FLOAT64 if is_float else found.dtype), dtype)

    def size(self, expr: Expr) -> Node:
        """An axis or an extent, with the very value that the host has for it."""
        return self._integer(expr, (-MAX_SIZE, MAX_SIZE))

    def exact(self, tree: ast.expr) -> Node | None:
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
                result = self.exact(a if truth else b)
            case ast.BinOp(
                left, ast.Add() | ast.Sub() | ast.Mult() | ast.FloorDiv() | ast.Mod() as op, right
            ):
                if (first := self.exact(left)) and (second := self.exact(right)):
                    result = BINARY[type(op)](first, second)
        return result if isinstance(result, Node) and result.dtype is INT64 and not result.wraps else None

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
        dtype = self._types[name].dtype
        if not isinstance(known, Gap):
            return _known_value(known, dtype)
        if name in self.spec.dims:
            return from_host(Expr(name), (0, MAX_SIZE if self.variant.wide else WIDE_DIM - 1))
        if dtype is not INT64:
            return _as_param(name, dtype)
        exact = self.exact(self.spec.defines[name].tree)
        if exact is None:
            return from_host(Expr(name), INT64.limits)
        is_short = len(list(walk([exact]))) <= _MAX_NODES
        return exact if is_short else from_host(Expr(name), exact.bounds, exact.multiple)

    def _argument(self, argument: Argument) -> Meaning:
        name, dtype = argument.name, self.variant.dtype_of(argument)
        if argument.shape is None:
            if argument.static:
                return tensors.number(self.facts[name], dtype)
            return _as_param(name, dtype)
        shape = tuple(self._integer(axis, (0, MAX_SIZE)) for axis in argument.shape)
        if argument.static:
            return Tensor.static(name, dtype, shape, list(_flat_entries(self.facts[name])))
        alias_of = next((source for output, source in self.variant.aliased if output == name), None)
        return Tensor(name, dtype, shape, self.variant.layout_of(name), alias_of=alias_of)

    def _integer(self, expr: Expr, bounds: tuple[int, int]) -> Node:
        return self.exact(expr.tree) or from_host(expr, bounds)


def _as_param(text: str, dtype: DType) -> Node:
    return FromHost(program.Value(Expr(text), dtype), dtype)


def _known_value(number: Number, dtype: DType) -> Node:
    if isinstance(number, bool):
        return constant(number, BOOL)
    if isinstance(number, float):
        return constant(number, dtype if dtype.is_float else FLOAT32)
    return constant(number, UINT64 if dtype is UINT64 or 2**63 <= number < 2**64 else INT64)


def _flat_entries(data: Data) -> Iterator[Number]:
    if isinstance(data, tuple):
        for part in data:
            yield from _flat_entries(part)
    else:
        yield data


class _Settle(ast.NodeTransformer):
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        """Without the parts that cannot change it."""
        neutral = isinstance(node.op, ast.And)
        parts = [self.visit(each) for each in node.values]
        left = [each for each in parts if self._decided(each) is not neutral]
        if len(left) == 1 and isinstance(left[0], ast.Compare | ast.BoolOp):  # it is a bool as it stands
            return left[0]
        return ast.BoolOp(node.op, left if len(left) > 1 else parts)

    def _decided(self, node: ast.expr) -> bool | None:
        return partial.decide(Expr(ast.unparse(node)).tree, self.symbols.facts)

    def visit_Call(self, node: ast.Call) -> Any:
        if isinstance(node.func, ast.Name) and node.func.id == "aliased":
            return ast.Constant(self.symbols.are_aliased(*map(ast.unparse, node.args)))
        return self.generic_visit(node)
