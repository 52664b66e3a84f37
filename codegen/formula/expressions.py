"""Turn a formula's expressions into nodes, and refuse those that mean nothing."""

from __future__ import annotations

import ast
import itertools
import math
from collections import ChainMap
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from kernspec.codegen.dtypes import BOOL, FLOAT32, INT64, UINT64, DType, find_dtype
from kernspec.codegen.errors import suggestion
from kernspec.codegen.formula import casts, integers, logic, memory, operators, reductions
from kernspec.codegen.formula.bindings import Bindings, Meaning
from kernspec.codegen.formula.functions import FUNCTIONS, INSTEAD
from kernspec.codegen.formula.graph import FALSE, ONE, TRUE, ZERO, Index, Node, constant, index_value
from kernspec.codegen.formula.memory import Notes, Tensor
from kernspec.codegen.formula.ranges import Steps, length
from kernspec.codegen.model import FormulaStage

MAX_STEPS = 50_000  # values worked out beyond one for each character, as helpers and loops are spelled out
MAX_UNROLLED = 64  # the steps of nested loops that are spelled out
_MAX_SHORT = 8  # the steps of one reduction that is spelled out
_CONSTANTS = {"inf": math.inf, "nan": math.nan}
_SPECIAL = ("aliased", "bitcast", "given", "prefix_sum", "searchsorted", *reductions.KINDS)


@dataclass(frozen=True, eq=False)
class Helper:
    definition: ast.Lambda
    scope: Scope


@dataclass(frozen=True)
class Unusable:
    """A name that was assigned, but not on every path to here."""

    reason: str


Local: TypeAlias = Node | Helper | Unusable
Scope: TypeAlias = ChainMap[str, Local]


class Expressions:
    def __init__(self, stage: FormulaStage, bindings: Bindings, stored: Collection[str]) -> None:
        self.body = stage.body
        self.bindings = bindings
        self._stored = stored
        self.is_scan = stage.family == "scan"
        self.notes = Notes()
        self._serials = itertools.count()
        self.over = tuple(self._index(name, bindings.size(extent)) for name, extent in stage.over.items())
        self._steps_left = MAX_STEPS + len(stage.body.text)
        self._calls: dict[tuple[Helper, tuple[Node, ...]], Node] = {}
        self._open_helpers: set[Helper] = set()
        self._room = 0 if stage.family == "reduce" else MAX_UNROLLED  # there, threads share every reduction

    def value(self, node: ast.expr, scope: Scope) -> Node:
        self.spend_step(node)
        try:
            result = self._value(node, scope)
        except operators.OperandError as error:
            raise self.body.error(node, str(error)) from None
        self.notes.places.setdefault(result, self.body.locate(node))
        return result

    def spend_step(self, node: ast.AST) -> None:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise self.body.error(node, f"spelled out, this formula is past the limit of {MAX_STEPS} values")

    def condition(self, node: ast.expr, scope: Scope) -> Node:
        return casts.convert(self.value(node, scope), BOOL)

    def element(self, node: ast.Subscript, scope: Scope) -> tuple[Tensor, tuple[Node, ...]]:
        tensor = self._tensor(node.value, scope)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if len(parts) != len(tensor.shape):
            hint = "" if tensor.shape else f"; write {tensor.name}[()]"
            message = f"'{tensor.name}' takes {len(tensor.shape)} indices, and got {len(parts)}{hint}"
            raise self.body.error(node, message)
        return tensor, tuple(self._whole(part, scope, "an index") for part in parts)

    def steps(self, target: ast.expr, source: ast.expr, scope: Scope) -> Steps:
        if not isinstance(target, ast.Name) or "." in target.id:
            raise self.body.error(target, "a loop counts with one plain name")
        match source:
            case ast.Call(ast.Name("range"), parts) if 1 <= len(parts) <= 3:
                bounds = [self._whole(part, scope, "a bound of range") for part in parts]
            case _:
                raise self.body.error(source, "a loop runs over range(stop) or range(start, stop[, step])")
        start, stop, stride = (ZERO, *bounds, ONE) if len(bounds) == 1 else (*bounds, ONE)[:3]
        if stride == ZERO:
            raise self.body.error(source, "the step of a range cannot be 0")
        return Steps(self._index(target.id, length(start, stop, stride)), start, stride)

    def _index(self, name: str, count: Node) -> Index:
        return Index(name, count, serial=next(self._serials))

    def _value(self, node: ast.expr, scope: Scope) -> Node:
        match node:
            case ast.Constant(bool(truth)):
                return constant(truth, BOOL)
            case ast.Constant(int(number)):
                return constant(number, INT64 if number < 2**63 else UINT64)
            case ast.Constant(float(number)):
                return constant(number, FLOAT32)
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))) if number == 2**63:
                return constant(-number)
            case ast.Name():
                return self._named_value(node, scope)
            case ast.Subscript():
                return memory.read(*self.element(node, scope))
            case ast.UnaryOp(op, operand):
                return operators.UNARY[type(op)](self.value(operand, scope))
            case ast.BinOp(left, op, right):
                return operators.BINARY[type(op)](self.value(left, scope), self.value(right, scope))
            case ast.BoolOp():
                return self._junction(node, scope)
            case ast.Compare():
                return self._comparison(node, scope)
            case ast.IfExp(test, a, b):
                condition = self.condition(test, scope)
                if condition.is_constant:
                    return self.value(a if condition.data else b, scope)
                return casts.select(condition, self.value(a, scope), self.value(b, scope))
            case ast.Call(ast.Name() as function, operands):
                return self._call(function, operands, scope)
            case ast.GeneratorExp():
                raise self.body.error(node, f"a generator belongs in one of {', '.join(reductions.KINDS)}")
            case ast.Lambda():
                raise self.body.error(node, "a helper needs a name: write 'name = lambda i: ...'")
        raise self.body.error(node, "a value is one number, not a list or a tuple")

    def _lookup(self, node: ast.Name, scope: Scope) -> Meaning | Helper | None:
        if isinstance(local := scope.get(node.id), Unusable):
            raise self.body.error(node, f"'{node.id}' {local.reason}")
        if local is not None or node.id not in self.bindings:
            return local or find_dtype(node.id)
        if node.id not in self.bindings.present:
            is_argument = node.id in self.bindings.spec.arguments
            why = "is optional" if is_argument else "comes from an optional argument"
            guard = node.id if is_argument else "..."
            raise self.body.error(node, f"'{node.id}' {why}, so use it only under 'if given({guard})'")
        return self.bindings.meaning(node.id, self._stored)

    def _named_value(self, node: ast.Name, scope: Scope) -> Node:
        match self._lookup(node, scope):
            case Node() as value:
                return value
            case Tensor(shape=()) as tensor:
                return memory.read(tensor, ())
            case Tensor():
                raise self.body.error(node, f"'{node.id}' is a tensor; give it an index for each axis")
            case Helper():
                raise self.body.error(node, f"'{node.id}' is a helper; call it")
            case DType():
                raise self.body.error(node, f"'{node.id}' is a dtype; call it to cast, or compare it")
        if node.id in _CONSTANTS:
            return constant(_CONSTANTS[node.id], FLOAT32)
        hint = suggestion(node.id, [*scope, *self.bindings.facts, *_CONSTANTS])
        raise self.body.error(node, f"unknown name '{node.id}'{hint}")

    def _tensor(self, node: ast.expr, scope: Scope) -> Tensor:
        if isinstance(node, ast.Name) and isinstance(tensor := self._lookup(node, scope), Tensor):
            return tensor
        if isinstance(node, ast.Subscript):
            raise self.body.error(node, "give all the indices at once, as in x[i, j]")
        self.value(node, scope)
        raise self.body.error(node, f"'{ast.unparse(node)}' is not a tensor")

    def _dtype(self, node: ast.expr, scope: Scope) -> DType | None:
        found = self._lookup(node, scope) if isinstance(node, ast.Name) else None
        return found if isinstance(found, DType) else None

    def _whole(self, node: ast.expr, scope: Scope, role: str) -> Node:
        value = self.value(node, scope)
        if value.dtype.is_float:
            raise self.body.error(
                node, f"{role} must be an integer, and this is a float; use // or int64(...)"
            )
        return casts.convert(value, INT64)

    def _junction(self, node: ast.BoolOp, scope: Scope) -> Node:
        join, decisive = (logic.all_of, FALSE) if isinstance(node.op, ast.And) else (logic.any_of, TRUE)
        result = logic.negate(decisive)
        for operand in node.values:
            if result != decisive:
                result = join(result, self.condition(operand, scope))
        return result

    def _comparison(self, node: ast.Compare, scope: Scope) -> Node:
        tests = []
        for left, op, right in zip([node.left, *node.comparators], node.ops, node.comparators, strict=False):
            if not isinstance(op, ast.In | ast.NotIn):
                tests.append(self._compare(left, op, right, scope))
            elif isinstance(right, ast.Tuple | ast.List):
                found = logic.any_of(*(self._compare(left, ast.Eq(), each, scope) for each in right.elts))
                tests.append(found if isinstance(op, ast.In) else logic.negate(found))
            else:
                raise self.body.error(right, "'in' takes values in brackets, as in x in (a, b)")
        return logic.all_of(*tests)

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr, scope: Scope) -> Node:
        first, second = self._dtype(left, scope), self._dtype(right, scope)
        if first and second and isinstance(op, ast.Eq | ast.NotEq):
            return constant((first is second) == isinstance(op, ast.Eq), BOOL)
        return operators.BINARY[type(op)](self.value(left, scope), self.value(right, scope))

    def _call(self, function: ast.Name, operands: Sequence[ast.expr], scope: Scope) -> Node:
        name = function.id
        match self._lookup(function, scope):
            case Helper() as helper:
                self._count(function, operands, len(helper.definition.args.args))
                return self._inlined(function, helper, tuple(self.value(each, scope) for each in operands))
            case DType() as dtype:
                self._count(function, operands, 1)
                return casts.cast(self.value(operands[0], scope), dtype)
            case Node() | Tensor() as found:
                hint = "; index it with square brackets" if isinstance(found, Tensor) else ""
                raise self.body.error(function, f"'{name}' is not a function{hint}")
        if name in reductions.KINDS and len(operands) == 1 and isinstance(operands[0], ast.GeneratorExp):
            return self._reduction(name, operands[0].elt, operands[0].generators, scope)
        if name in FUNCTIONS:
            self._count(function, operands, FUNCTIONS[name].operands, FUNCTIONS[name].takes_more)
            return FUNCTIONS[name].apply(*(self.value(each, scope) for each in operands))
        if name in _SPECIAL:
            return self._special(function, operands, scope)
        hint = suggestion(name, [*FUNCTIONS, *_SPECIAL, *scope, *self.bindings.spec.types])
        hint = f"; {INSTEAD[name]}" if name in INSTEAD else hint
        raise self.body.error(function, f"unknown function '{name}'{hint}")

    def _count(
        self, function: ast.Name, operands: Sequence[ast.expr], wanted: int, more: bool = False
    ) -> None:
        if len(operands) < wanted or (len(operands) > wanted and not more):
            takes = f"{wanted}{' or more' if more else ''} argument{'' if wanted == 1 else 's'}"
            raise self.body.error(function, f"'{function.id}' takes {takes}, and got {len(operands)}")

    def _inlined(self, function: ast.Name, helper: Helper, operands: tuple[Node, ...]) -> Node:
        if helper in self._open_helpers:
            raise self.body.error(function, f"'{function.id}' is inlined, so it cannot call itself")
        if (helper, operands) not in self._calls:
            names = (parameter.arg for parameter in helper.definition.args.args)
            scope = helper.scope.new_child(dict(zip(names, operands, strict=True)))
            self._open_helpers.add(helper)
            self._calls[helper, operands] = self.value(helper.definition.body, scope)
            self._open_helpers.remove(helper)
        return self._calls[helper, operands]

    def _special(self, function: ast.Name, operands: Sequence[ast.expr], scope: Scope) -> Node:
        arguments = self.bindings.spec.arguments
        match function.id, operands:
            case "given", [ast.Name(name)] if name in arguments:
                return constant(name in self.bindings.present, BOOL)
            case "aliased", [ast.Name(first), ast.Name(second)] if {first, second} <= arguments.keys():
                return constant(self.bindings.are_aliased(first, second), BOOL)
            case "bitcast", [source, target] if (dtype := self._dtype(target, scope)) and dtype is not BOOL:
                value = self.value(source, scope)
                if value.dtype.is_float and value.dtype.size != dtype.size:
                    raise self.body.error(
                        source, f"a {value.dtype} has not the size of a {dtype}; cast it first"
                    )
                return casts.bitcast(value, dtype)
            case "searchsorted", [array, needle] if len((tensor := self._tensor(array, scope)).shape) == 1:
                return memory.search(tensor, self.value(needle, scope))
            case "prefix_sum", [operand]:
                if not self.is_scan:
                    raise self.body.error(function, "prefix_sum needs 'template: scan'")
                term = self.value(operand, scope)
                if not term.indices <= set(self.over):
                    raise self.body.error(operand, "the term of a prefix_sum cannot depend on a loop's index")
                return reductions.prefix_sum(term, self.over)
        usage = {
            "given": "given(name of an argument)",
            "aliased": "aliased(name of an output, name of an input)",
            "bitcast": "bitcast(value, dtype other than bool)",
            "searchsorted": "searchsorted(tensor of rank 1, value)",
            "prefix_sum": "prefix_sum(value)",
        }.get(function.id, f"{function.id}(... for k in range(...))")
        raise self.body.error(function, f"write {usage}")

    def _reduction(self, kind: str, term: ast.expr, loops: Sequence[ast.comprehension], scope: Scope) -> Node:
        loop, *inner = loops
        if inner and kind in ("max", "min", "argmax", "argmin"):
            raise self.body.error(inner[0].target, f"{kind} takes one 'for'; nest a second {kind} in it")
        steps = self.steps(loop.target, loop.iter, scope)
        if kind in ("argmax", "argmin"):  # the first of a tie wins, and it must be the lowest
            steps = steps.rising()
        count, room = steps.index.count, self._room

        def step(position: Node) -> tuple[Node, Node]:
            inside = scope.new_child({steps.index.name: steps.value(position)})
            keep = logic.all_of(
                integers.less(position, count), *(self.condition(each, inside) for each in loop.ifs)
            )
            value = self._reduction(kind, term, inner, inside) if inner else self.value(term, inside)
            return keep, reductions.as_term(kind, value)

        is_short = 0 < count.high <= min(_MAX_SHORT, room)
        self._room = room // max(count.high, 2) if is_short else room
        keep, value = step(index_value(steps.index))
        if is_short and reductions.can_spell_out(kind, value):
            result = reductions.spelled_out(kind, [step(constant(each)) for each in range(count.high)])
        else:
            result = reductions.reduce(kind, steps.index, keep, value)
        self._room = room
        if kind in ("argmax", "argmin") and steps.value(result) != result:
            return logic.choose(integers.less(result, ZERO), result, steps.value(result))
        return result
