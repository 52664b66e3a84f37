"""Turn a formula's expressions into nodes, and refuse those that mean nothing."""

from __future__ import annotations

import ast
import contextlib
import functools
import itertools
import math
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

from kernspec.codegen.errors import Problem, SpecError, suggestion
from kernspec.codegen.ir import integers, logic, mixed, operators, reductions, tensors, values
from kernspec.codegen.ir.combiners import ANY, COMBINERS, SUM, Combiner
from kernspec.codegen.ir.effects import Fraction, Notes
from kernspec.codegen.ir.exact import Exact, Operation
from kernspec.codegen.ir.functions import FUNCTIONS
from kernspec.codegen.ir.lists import MAX_LENGTH, MAX_TOPK, Item, TopK
from kernspec.codegen.ir.mixed import Mixed, Typed
from kernspec.codegen.ir.nodes import FALSE, ONE, TRUE, ZERO, Index, IndexValue, Node, constant
from kernspec.codegen.ir.operators import OperandError
from kernspec.codegen.ir.tensors import Tensor
from kernspec.codegen.ir.values import Value
from kernspec.codegen.lower.history import NotedRead
from kernspec.codegen.lower.lists import Listed, Lists, Result, described, dtype_of_sum
from kernspec.codegen.lower.ranges import Steps, length
from kernspec.codegen.lower.symbols import Meaning, Symbols
from kernspec.codegen.model.dtypes import (
    BOOL,
    FLOAT4_E2M1FN,
    FLOAT8_E8M0FNU,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    find_dtype,
)
from kernspec.codegen.model.spec import FormulaStage
from kernspec.codegen.model.statements import FETCHES, assigns_again, bound_by
from kernspec.codegen.model.syntax import free_names
from kernspec.codegen.text.instead import INSTEAD

Made = TypeVar("Made")

MAX_STEPS = 50_000  # values worked out beyond one for each character, as helpers and loops are spelled out
MAX_UNROLLED = 64  # the steps of nested loops that are spelled out
MAX_SHORT = 8  # the steps of one reduction or list that is spelled out
_MAX_FRACTIONS = 64  # of one use of a helper; helpers that call each other could double them at each line
_CONSTANTS = {"inf": math.inf, "nan": math.nan}
_SPECIAL = ("aliased", "bitcast", "given", "len", "prefix_sum", "searchsorted", "topk", *FETCHES, *COMBINERS)


@dataclass(frozen=True, eq=False)
class Helper:
    definition: ast.Lambda
    scope: Locals


@dataclass(frozen=True)
class Unusable:
    """A name that was assigned, but not on every path to here."""

    reason: str


@dataclass(frozen=True)
class _Inlined:
    """A helper's value for some operands, and what was noted on the way to it."""

    value: Result
    reads: tuple[NotedRead, ...]
    fractions: tuple[Fraction, ...]


Local: TypeAlias = "Result | Helper | Unusable"
Locals: TypeAlias = "ChainMap[str, Local]"


@dataclass(frozen=True)
class Iteration:
    """What a `for` goes through. `bind` gives its names for one of the values of `steps`."""

    steps: Steps
    bind: Callable[[Node], dict[str, Local]]

    def names(self, position: Node) -> dict[str, Local]:
        return self.bind(self.steps.value(position))


def _takes_widest_type(stage: FormulaStage) -> bool:
    """Whether some value has the widest type of any branch, even of one that is ruled out.

    A list has, a variable that a loop carries, and the max or the min of nothing.
    """
    nodes = stage.body.nodes
    compared = {part for node in nodes if isinstance(node, ast.Compare) for part in node.comparators}
    for node in nodes:
        match node:
            case ast.Call(ast.Name("max" | "min" | "topk"), [ast.GeneratorExp(), *_]) | ast.ListComp():
                return True
            case ast.List() if node not in compared:
                return True
    return assigns_again(stage.body.statements, stage.over)


class Expressions:
    def __init__(
        self, stage: FormulaStage, symbols: Symbols, stored: Collection[str], is_in_place: bool
    ) -> None:
        self.body = stage.body
        self.symbols = symbols
        self._stored = stored
        self.may_scan = stage.family in ("scan", None)
        self.notes = Notes()
        self._serials = itertools.count()
        self.over = tuple(self._index(name, symbols.size(extent)) for name, extent in stage.over.items())
        self._steps_left = MAX_STEPS + len(stage.body.text)
        self._calls: dict[tuple[Helper, tuple[Result, ...]], _Inlined] = {}
        self._open_helpers: set[Helper] = set()
        # A reduction that is spelled out is redone by each point, perhaps after another has stored.
        self._room = 0 if is_in_place and stage.family in ("reduce", None) else MAX_UNROLLED
        self.reads: list[NotedRead] = []
        self.fractions = [
            Fraction(test, extent.where)
            for extent in stage.over.values()
            if (test := symbols.is_fraction(extent))
        ]
        names = {node.id for node in stage.body.nodes if isinstance(node, ast.Name)}
        self.warnings: list[Problem] = []
        self.lists = Lists(self.notes, self._index)
        self.keeps_types = _takes_widest_type(stage)
        self.needs_untaken = self.keeps_types or symbols.has_float64 or FLOAT64 in map(find_dtype, names)

    def result(self, node: ast.expr, scope: Locals) -> Result:
        self.spend_step(node)
        try:
            result = self._result(node, scope)
        except OperandError as error:
            raise self.body.error(node, str(error)) from None
        if not isinstance(result, Exact | tuple):
            placed = result.as_float if isinstance(result, Mixed) else result
            self.notes.places.setdefault(
                placed.node if isinstance(placed, Listed) else placed, self.body.locate(node)
            )
        return result

    def value(self, node: ast.expr, scope: Locals) -> Value:
        if isinstance(result := self.result(node, scope), Value):
            return result
        remedy = "unpack it, as in 'a, b = ...'"
        if isinstance(result, Listed):
            remedy = "take an element with [...], or make a new list with [... for i in range(len(...))]"
        raise self.body.error(node, f"one number is needed here, and this is {described(result)}; {remedy}")

    def beside(self, taken: Result, other: Result | None) -> Result:
        return self.lists.beside(taken, other, self.keeps_types)

    def note_power(self, node: ast.AST, value: Result) -> None:
        """Of a value that must take one type for all its cases."""
        if isinstance(value, Mixed) and value.is_power and value.has_float:
            message = (
                "a power of integers whose exponent may be negative makes this a float, which holds fewer "
                "digits; write 2.0 ** e for a float, or 1 << e or int64(...) for an integer"
            )
            self.warnings.append(Problem(self.body.locate(node), message))

    def forget_calls(self) -> None:
        """A helper sees the latest values of the variables around it."""
        self._calls.clear()

    def unpacked(self, target: ast.expr, local: Local) -> Iterator[tuple[ast.expr, Local]]:
        if not isinstance(target, ast.Tuple | ast.List):
            yield target, local
            return
        if isinstance(local, Listed) and local.length == len(target.elts):
            local = tuple(self.lists.item(local, constant(at)) for at in range(local.length))
        if not isinstance(local, tuple) or len(local) != len(target.elts):
            what = "a helper" if isinstance(local, Helper | Unusable) else described(local)
            raise self.body.error(target, f"this unpacks {len(target.elts)} values, and gets {what}")
        for each, part in zip(target.elts, local, strict=True):
            yield from self.unpacked(each, part)

    def spend_step(self, node: ast.AST) -> None:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise self.body.error(node, f"spelled out, this formula is past the limit of {MAX_STEPS} values")

    def condition(self, node: ast.expr, scope: Locals) -> Node:
        return values.convert(self.value(node, scope), BOOL)

    def test(self, node: ast.expr, scope: Locals) -> Node | Exact:
        """A condition. It is exact where literals, `given`, `aliased` and dtypes decide it."""
        value = self.value(node, scope)
        return Exact(bool(value.number)) if isinstance(value, Exact) else values.convert(value, BOOL)

    @contextlib.contextmanager
    def under(self, condition: Node) -> Iterator[None]:
        """What is lowered in here is reached only where `condition` holds."""
        first = len(self.fractions)
        yield
        self.fractions[first:] = [
            replace(each, guards=(condition, *each.guards)) for each in self.fractions[first:]
        ]

    @contextlib.contextmanager
    def unnoted(self) -> Iterator[None]:
        """What is lowered in here causes no warning."""
        reads, fractions, warnings = len(self.reads), len(self.fractions), len(self.warnings)
        yield
        del self.reads[reads:], self.fractions[fractions:], self.warnings[warnings:]

    @contextlib.contextmanager
    def trial(self) -> Iterator[None]:
        """Lower something dispensable. It causes no warning, and a mistake only ends the block."""
        kept = self._room, set(self._open_helpers)
        with self.unnoted():
            try:
                yield
            except (SpecError, OperandError):
                if self._steps_left < 0:
                    raise
        self._room, self._open_helpers = kept

    def element(self, node: ast.Subscript, scope: Locals) -> tuple[Tensor, tuple[Node, ...]]:
        tensor = self._tensor(node.value, scope)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if len(parts) != len(tensor.shape):
            hint = "" if tensor.shape else f"; write {tensor.name}[()]"
            message = f"'{tensor.name}' takes {len(tensor.shape)} indices, and got {len(parts)}{hint}"
            raise self.body.error(node, message)
        return tensor, tuple(self._whole(part, scope, "an index") for part in parts)

    def iteration(self, target: ast.expr, source: ast.expr, scope: Locals) -> Iteration:
        names = bound_by(target)
        parts = (each for each in ast.walk(target) if isinstance(each, ast.expr))
        if (
            not names
            or any("." in name for name in names)
            or any(isinstance(each, ast.Subscript) for each in parts)
        ):
            raise self.body.error(target, "a loop counts with one plain name")
        steps, element = self._sequence(names[0], source, scope)
        return Iteration(
            steps,
            lambda value: {ast.unparse(name): part for name, part in self.unpacked(target, element(value))},
        )

    def _sequence(self, name: str, source: ast.expr, scope: Locals) -> tuple[Steps, Callable[[Node], Result]]:
        """Its steps, and its element for one of their values."""
        match source:
            case ast.Call(ast.Name("range"), parts) if 1 <= len(parts) <= 3:
                return self._range(name, source, parts, scope), lambda value: value
            case ast.Call(ast.Name("zip" | "enumerate" as kind) as function, parts) if not self._lookup(
                function, scope
            ):
                self._count(function, parts, 1, more=kind == "zip")
                zipped = [self._sequence(name, each, scope) for each in parts]
                count = functools.reduce(integers.smaller, (steps.index.count for steps, _ in zipped))
                is_taken = logic.all_of(*(steps.is_taken for steps, _ in zipped))
                return Steps(self._index(name, count), ZERO, ONE, is_taken), lambda at: (
                    *([at] if kind == "enumerate" else ()),
                    *(element(steps.value(at)) for steps, element in zipped),
                )
        listed = self._listed(source, scope)
        if listed is None:
            raise self.body.error(
                source, "a loop runs over range(stop), range(start, stop[, step]) or a list"
            )
        return self._along(name, listed), functools.partial(self.lists.item, listed)

    def _along(self, name: str, listed: Listed) -> Steps:
        return Steps(self._index(name, constant(listed.length)), ZERO, ONE)

    def _listed(self, node: ast.expr, scope: Locals) -> Listed | None:
        """A list, or a tuple of numbers as one. A tensor and a range are neither."""
        is_range = isinstance(node, ast.Call) and ast.unparse(node.func) == "range"
        if is_range or self._is_tensor(node, scope):
            return None
        result = self.result(node, scope)
        if isinstance(result, tuple):
            numbers = [each for each in result if isinstance(each, Value)]
            return self.lists.spelled(numbers) if len(numbers) == len(result) else None
        return result if isinstance(result, Listed) else None

    def _is_tensor(self, node: ast.expr, scope: Locals) -> bool:
        return isinstance(node, ast.Name) and isinstance(self._lookup(node, scope), Tensor)

    def _range(self, name: str, source: ast.expr, parts: Sequence[ast.expr], scope: Locals) -> Steps:
        bounds = [self._whole(part, scope, "a bound of range") for part in parts]
        start, stop, stride = (ZERO, *bounds, ONE) if len(bounds) == 1 else (*bounds, ONE)[:3]
        if stride == ZERO and not free_names(parts[2]):
            raise self.body.error(source, "the step of a range cannot be 0")
        count, is_taken = length(start, stop, stride)
        return Steps(self._index(name, count), start, stride, is_taken)

    def _index(self, name: str, count: Node) -> Index:
        return Index(name, count, serial=next(self._serials))

    def _result(self, node: ast.expr, scope: Locals) -> Result:
        match node:
            case ast.Constant(int(number)):
                return Exact(number)
            case ast.Constant(float(number)):
                return constant(number, FLOAT32)
            case ast.Name():
                return self._named_value(node, scope)
            case ast.Subscript(source, position) if not self._is_tensor(source, scope):
                return self._item(source, position, scope)
            case ast.Tuple(parts):
                return tuple(self.result(each, scope) for each in parts)
            case ast.List(parts):
                self._check_length(node, len(parts))
                return self.lists.spelled([self._list_element(each, scope) for each in parts])
            case ast.ListComp():
                return self._comprehension(node, scope)
            case ast.Subscript():
                return self._read(node, *self.element(node, scope))
            case ast.UnaryOp(op, operand):
                return self._apply(node, type(op), self.value(operand, scope))
            case ast.BinOp(left, op, right):
                return self._apply(node, type(op), self.value(left, scope), self.value(right, scope))
            case ast.BoolOp():
                return self._junction(node, scope)
            case ast.Compare():
                return self._comparison(node, scope)
            case ast.IfExp():
                return self._conditional(node, scope)
            case ast.Call(ast.Name() as function, operands):
                return self._call(function, operands, scope)
            case ast.GeneratorExp():
                raise self.body.error(node, f"a generator belongs in one of {', '.join(COMBINERS)}")
        raise self.body.error(node, "a helper needs a name: write 'name = lambda i: ...'")

    def _item(self, source: ast.expr, position: ast.expr, scope: Locals) -> Result:
        is_element = isinstance(source, ast.Subscript) and self._is_tensor(source.value, scope)
        result = None if is_element else self.result(source, scope)
        if not isinstance(result, Listed | tuple):
            self._tensor(source, scope)
        if isinstance(position, ast.Tuple):
            raise self.body.error(position, "a list is flat, and takes one index")
        at = self._whole(position, scope, "an index")
        if isinstance(result, tuple):
            if not (at.is_constant and -len(result) <= at.integer < len(result)):
                raise self.body.error(
                    position, f"{described(result)} takes a constant index below {len(result)}"
                )
            return result[at.integer]
        assert isinstance(result, Listed)
        if at.is_constant and at.integer < 0 and not free_names(position):
            message = f"a negative index does not wrap, so this gives 0; write len(...) - {-at.integer}"
            self.warnings.append(Problem(self.body.locate(position), message))
        return self.lists.item(result, at)

    def _list_element(self, node: ast.expr, scope: Locals) -> Value:
        if isinstance(result := self.result(node, scope), Value):
            self.note_power(node, result)
            return result
        raise self.body.error(node, "a list is flat; make one of rows * width numbers, or several lists")

    def _check_length(self, node: ast.expr, length: int) -> None:
        if length > MAX_LENGTH:
            raise self.body.error(
                node,
                f"a list of {length} is past the limit of {MAX_LENGTH}; use a helper, or a scratch tensor",
            )

    def _comprehension(self, node: ast.ListComp, scope: Locals) -> Listed:
        loop, *others = node.generators
        if others:
            raise self.body.error(others[0].target, "a list takes one 'for'; use // and % on one index")
        if loop.ifs:
            message = "a list takes no filter, since its length is fixed; write [a if test else 0 for ...]"
            raise self.body.error(loop.ifs[0], message)
        iteration = self.iteration(loop.target, loop.iter, scope)
        index = iteration.steps.index
        if not index.count.is_constant:
            raise self.body.error(
                loop.iter,
                "the length of a list must be static; list its dims under 'static', or in a reduction drop "
                "the square brackets",
            )
        length = max(index.count.integer, 0)
        self._check_length(loop.iter, length)

        def element(position: Node) -> Value:
            return self._list_element(node.elt, scope.new_child(iteration.names(position)))

        index = replace(index, count=constant(length))
        listed = self.lists.over(index, element(IndexValue(index)))
        if 0 < length <= MAX_SHORT and not listed.follows_selection:
            with self.unnoted():
                dtype = listed.node.dtype
                return self.lists.spelled([values.cast(element(constant(at)), dtype) for at in range(length)])
        return listed

    def _read(self, node: ast.expr, tensor: Tensor, position: tuple[Node, ...]) -> Node:
        value = tensors.read(tensor, position)
        if tensor.name in self._stored and not value.is_constant:
            self.reads.append(NotedRead(tensor.name, position, value, self.body.locate(node)))
        declared = self.symbols.variant.dtype_of(self.symbols.spec.arguments[tensor.name])
        if declared is FLOAT8_E8M0FNU:  # which has no 0
            return logic.choose(
                tensor.holds(position),
                values.convert(values.convert(value, declared), FLOAT32),
                constant(0, FLOAT32),
            )
        return values.convert(value, declared) if declared.is_small_float else value  # a static one is wider

    def _apply(self, node: ast.expr, operation: Operation, *operands: Value) -> Value:
        if operation is ast.Pow and not isinstance(exponent := operands[1], Exact):
            has_integers = isinstance(operands[0], Exact) or mixed.integer_cases(operands[0])
            for case in mixed.integer_cases(exponent) if has_integers else ():
                if tensors.reads_tensor(case.value):
                    is_negative = operators.is_below_zero(case.value)
                    where = self.body.locate(node)
                    self.fractions.append(Fraction(is_negative, where, (case.when,), is_from_tensor=True))
        return self._on_integers_if_needed(node, lambda *each: values.apply(operation, *each), *operands)

    def _on_integers_if_needed(self, node: ast.expr, function: Callable[..., Made], *operands: Value) -> Made:
        """A function that takes no float still takes a power of integers, which may never come to one."""
        try:
            return function(*operands)
        except OperandError:
            return function(*(self.integer(node, each) for each in operands))

    def integer(self, node: ast.expr, value: Value) -> Value:
        """`value`, where an integer is needed."""
        if not (isinstance(value, Mixed) and value.is_power and value.has_float and len(value.cases) > 1):
            return value
        whole, is_negative = mixed.truncated(value)
        self.fractions.append(Fraction(is_negative, self.body.locate(node)))
        return whole

    def _conditional(self, node: ast.IfExp, scope: Locals) -> Result:
        condition = self.test(node.test, scope)
        if isinstance(condition, Exact):
            return self.result(node.body if condition.number else node.orelse, scope)
        if condition.is_constant:
            taken, untaken = (node.body, node.orelse) if condition.integer else (node.orelse, node.body)
            return self.beside(self.result(taken, scope), self._untaken(untaken, scope))
        with self.under(condition):
            a = self.result(node.body, scope)
        with self.under(logic.negate(condition)):
            b = self.result(node.orelse, scope)
        return self.lists.chosen(condition, a, b)

    def _untaken(self, node: ast.expr, scope: Locals) -> Result | None:
        """What static values rule out. All that it can still decide is the type of a value."""
        if self.needs_untaken:
            with self.trial():
                return self.result(node, scope)
        return None

    def _lookup(self, node: ast.Name, scope: Locals) -> Meaning | Local | None:
        if isinstance(local := scope.get(node.id), Unusable):
            raise self.body.error(node, f"'{node.id}' {local.reason}")
        if local is not None:
            return local
        if node.id not in self.symbols:
            return FLOAT4_E2M1FN if node.id == FLOAT4_E2M1FN.name else find_dtype(node.id)
        if node.id not in self.symbols.present:
            is_argument = node.id in self.symbols.spec.arguments
            why = "is optional" if is_argument else "comes from an optional argument"
            guard = node.id if is_argument else "..."
            raise self.body.error(node, f"'{node.id}' {why}, so use it only under 'if given({guard})'")
        if node.id in self.symbols.spec.defines:
            return self.symbols.defined(node.id)
        return self.symbols.meaning(node.id, self._stored)

    def _named_value(self, node: ast.Name, scope: Locals) -> Result:
        match self._lookup(node, scope):
            case Node() | Mixed() | Exact() | Listed() | tuple() as value:
                return value
            case Tensor(shape=()) as tensor:
                return self._read(node, tensor, ())
            case Tensor():
                raise self.body.error(node, f"'{node.id}' is a tensor; give it an index for each axis")
            case Helper():
                raise self.body.error(node, f"'{node.id}' is a helper; call it")
            case DType():
                raise self.body.error(node, f"'{node.id}' is a dtype; call it to cast, or compare it")
        if node.id in _CONSTANTS:
            return constant(_CONSTANTS[node.id], FLOAT32)
        hint = suggestion(node.id, [*filter(str.isidentifier, scope), *self.symbols.facts, *_CONSTANTS])
        raise self.body.error(node, f"unknown name '{node.id}'{hint}")

    def _tensor(self, node: ast.expr, scope: Locals) -> Tensor:
        if isinstance(node, ast.Name) and isinstance(tensor := self._lookup(node, scope), Tensor):
            return tensor
        if isinstance(node, ast.Subscript):
            raise self.body.error(node, "give all the indices at once, as in x[i, j]")
        if isinstance(self.result(node, scope), Listed):
            raise self.body.error(
                node,
                f"'{ast.unparse(node)}' is a list, and a tensor is needed here. A list is never changed in "
                "place; make a new one, as in [v if i == j else s[i] for i in range(len(s))]",
            )
        raise self.body.error(node, f"'{ast.unparse(node)}' is not a tensor")

    def _dtype(self, node: ast.expr, scope: Locals) -> DType | None:
        found = self._lookup(node, scope) if isinstance(node, ast.Name) else None
        return found if isinstance(found, DType) else None

    def _whole(self, node: ast.expr, scope: Locals, role: str) -> Node:
        value = self.integer(node, self.value(node, scope))
        if isinstance(value, Exact) and value.is_large:
            raise self.body.error(node, f"{role} must fit in int64, and {value} does not")
        if not isinstance(value, Exact) and mixed.has_float(value):
            raise self.body.error(
                node, f"{role} must be an integer, and this is a float; use // or int64(...)"
            )
        return values.convert(value, INT64)

    def _junction(self, node: ast.BoolOp, scope: Locals) -> Value:
        is_and = isinstance(node.op, ast.And)
        join, decisive = (logic.all_of, FALSE) if is_and else (logic.any_of, TRUE)
        result, is_exact = logic.negate(decisive), True
        for operand in node.values:
            if result == decisive:
                untaken = self._untaken(operand, scope)
                value = untaken if isinstance(untaken, Value) else decisive
            else:
                with self.under(result if is_and else logic.negate(result)):
                    value = self.value(operand, scope)
            if isinstance(value, Exact) and bool(value.number) != is_and:
                return Exact(not is_and)
            result = join(result, values.convert(value, BOOL))
            is_exact &= isinstance(value, Exact)
        return Exact(is_and) if is_exact else result

    def _comparison(self, node: ast.Compare, scope: Locals) -> Value:
        tests = []
        for left, op, right in zip([node.left, *node.comparators], node.ops, node.comparators, strict=False):
            if not isinstance(op, ast.In | ast.NotIn):
                tests.append(self._compare(left, op, right, scope))
            elif isinstance(right, ast.Tuple | ast.List):
                is_missing = values.all_of(
                    self._compare(left, ast.NotEq(), each, scope) for each in right.elts
                )
                tests.append(values.apply(ast.Not, is_missing) if isinstance(op, ast.In) else is_missing)
            elif listed := self._listed(right, scope):
                is_found = self._contains(listed, self.value(left, scope))
                tests.append(is_found if isinstance(op, ast.In) else values.apply(ast.Not, is_found))
            else:
                raise self.body.error(right, "'in' takes values in brackets, as in x in (a, b), or a list")
        return values.all_of(tests)

    def _contains(self, listed: Listed, value: Value) -> Value:
        index = self._along("i", listed).index
        is_equal = values.apply(ast.Eq, value, self.lists.item(listed, IndexValue(index)))
        return reductions.reduce(ANY, index, TRUE, values.convert(is_equal, BOOL))

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr, scope: Locals) -> Value:
        first, second = self._dtype(left, scope), self._dtype(right, scope)
        if first and second and isinstance(op, ast.Eq | ast.NotEq):
            return Exact((first is second) == isinstance(op, ast.Eq))
        return values.apply(type(op), self.value(left, scope), self.value(right, scope))

    def _call(self, function: ast.Name, operands: Sequence[ast.expr], scope: Locals) -> Result:
        name = function.id
        match self._lookup(function, scope):
            case Helper() as helper:
                self._count(function, operands, len(helper.definition.args.args))
                return self._inlined(function, helper, tuple(self.result(each, scope) for each in operands))
            case DType() as dtype:
                self._count(function, operands, 1)
                return values.cast(self.value(operands[0], scope), dtype)
            case Node() | Mixed() | Exact() | Tensor() | Listed() | tuple() as found:
                hint = "" if isinstance(found, Value) else "; index it with square brackets"
                raise self.body.error(function, f"'{name}' is not a function{hint}")
        if name in COMBINERS and len(operands) == 1 and (terms := self._terms(operands[0], scope)):
            return self._reduction(COMBINERS[name], *terms)
        if name in FUNCTIONS:
            self._count(function, operands, FUNCTIONS[name].operands, FUNCTIONS[name].takes_more)
            numbers = [self.value(each, scope) for each in operands]
            return self._on_integers_if_needed(function, functools.partial(values.apply, name), *numbers)
        if name in _SPECIAL:
            return self._special(function, operands, scope)
        if name.rpartition(".")[0] in scope:
            raise self.body.error(
                function, "a list has no methods, as it is never changed in place; make a new one"
            )
        hint = suggestion(
            name, [*FUNCTIONS, *_SPECIAL, *filter(str.isidentifier, scope), *self.symbols.spec.types]
        )
        hint = f"; {INSTEAD[name]}" if name in INSTEAD else hint
        raise self.body.error(function, f"unknown function '{name}'{hint}")

    def _count(
        self, function: ast.Name, operands: Sequence[ast.expr], wanted: int, more: bool = False
    ) -> None:
        if len(operands) < wanted or (len(operands) > wanted and not more):
            takes = f"{wanted}{' or more' if more else ''} argument{'' if wanted == 1 else 's'}"
            raise self.body.error(function, f"'{function.id}' takes {takes}, and got {len(operands)}")

    def _inlined(self, function: ast.Name, helper: Helper, operands: tuple[Result, ...]) -> Result:
        if helper in self._open_helpers:
            raise self.body.error(function, f"'{function.id}' is inlined, so it cannot call itself")
        if known := self._calls.get((helper, operands)):
            self.reads += known.reads
            self.fractions += known.fractions
            return known.value
        names = (parameter.arg for parameter in helper.definition.args.args)
        scope = helper.scope.new_child(dict(zip(names, operands, strict=True)))
        first_read, first_fraction = len(self.reads), len(self.fractions)
        self._open_helpers.add(helper)
        value = self.result(helper.definition.body, scope)
        self._open_helpers.remove(helper)
        reads = tuple(dict.fromkeys(self.reads[first_read:]))
        fractions = tuple(dict.fromkeys(self.fractions[first_fraction:]))[:_MAX_FRACTIONS]
        self._calls[helper, operands] = _Inlined(value, reads, fractions)
        return value

    def _special(self, function: ast.Name, operands: Sequence[ast.expr], scope: Locals) -> Result:
        arguments = self.symbols.spec.arguments
        match function.id, operands:
            case "given", [ast.Name(name)] if name in arguments:
                return Exact(name in self.symbols.present)
            case "aliased", [ast.Name(first), ast.Name(second)] if {first, second} <= arguments.keys():
                return Exact(self.symbols.are_aliased(first, second))
            case "bitcast", [source, target] if (dtype := self._dtype(target, scope)) and dtype is not BOOL:
                value = self.value(source, scope)
                try:
                    return self._on_integers_if_needed(
                        source, lambda each: values.bitcast(each, dtype), value
                    )
                except OperandError as error:
                    raise self.body.error(source, str(error)) from None
            case "searchsorted", [array, needle] if len((tensor := self._tensor(array, scope)).shape) == 1:
                found = mixed.apply(
                    lambda each: tensors.search(tensor, each), values.typed(self.value(needle, scope))
                )
                return mixed.convert(found, INT64)
            case "prefix_sum", [operand]:
                if not self.may_scan:
                    raise self.body.error(function, "prefix_sum needs 'template: scan', or no 'template'")
                term = values.typed(self.value(operand, scope))
                if not mixed.convert(term, FLOAT32).indices <= set(self.over):
                    raise self.body.error(operand, "the term of a prefix_sum cannot depend on a loop's index")
                return reductions.scan_of(SUM, term, self.over)
            case "len", [operand] if listed := self._listed(operand, scope):
                return constant(listed.length)
            case "topk", [source, count] if terms := self._terms(source, scope):
                return self._topk(*terms, count)
        usage = {
            **dict.fromkeys(
                FETCHES,
                f"{function.id}(tensor[...], value) as a statement, or as all that is assigned",
            ),
            "len": "len(list); for a tensor write the dim's name, as its shape has it",
            "topk": "topk((... for j in range(...)), k), or topk(list, k)",
            "given": "given(name of an argument)",
            "aliased": "aliased(name of an output, name of an input)",
            "bitcast": "bitcast(value, dtype other than bool)",
            "searchsorted": "searchsorted(tensor of rank 1, value)",
            "prefix_sum": "prefix_sum(value)",
        }.get(function.id, f"{function.id}(... for k in range(...))")
        raise self.body.error(function, f"write {usage}")

    def _terms(
        self, node: ast.expr, scope: Locals
    ) -> tuple[ast.expr, Sequence[ast.comprehension], Locals] | None:
        """The parts of a generator, or of one that goes through a list."""
        if isinstance(node, ast.GeneratorExp):
            return node.elt, node.generators, scope
        if not (listed := self._listed(node, scope)):
            return None
        source = ast.copy_location(ast.Name("the list", ast.Load()), node)  # no formula can spell this name
        term, target = (ast.copy_location(ast.Name("i", use), node) for use in (ast.Load(), ast.Store()))
        return term, [ast.comprehension(target, source, [], 0)], scope.new_child({source.id: listed})

    def _kept(self, loop: ast.comprehension, steps: Steps, position: Node, inside: Locals) -> Node:
        keep = logic.all_of(steps.is_taken, integers.less(position, steps.index.count))
        for each in loop.ifs:
            with self.under(keep):
                keep = logic.all_of(keep, self.condition(each, inside))
        return keep

    def _topk(
        self, term: ast.expr, loops: Sequence[ast.comprehension], scope: Locals, count: ast.expr
    ) -> Listed:
        loop, *inner = loops
        if inner:
            raise self.body.error(inner[0].target, "topk takes one 'for'; use // and % on one index")
        k = self._whole(count, scope, "the k of topk")
        if not k.is_constant:
            raise self.body.error(
                count, "the k of topk must be static; take the most that you need, and ignore the rest"
            )
        if not 1 <= k.integer <= MAX_TOPK:
            raise self.body.error(count, f"the k of topk must be from 1 to {MAX_TOPK}, and is {k.integer}")
        iteration = self.iteration(loop.target, loop.iter, scope)
        steps = iteration.steps.rising()  # the first of a tie wins, and it must be the lowest
        inside = scope.new_child(iteration.bind(steps.value(IndexValue(steps.index))))
        keep = self._kept(loop, steps, IndexValue(steps.index), inside)
        with self.under(keep):
            value = self.value(term, inside)
        node = TopK.over(steps.index, k.integer, keep, values.convert(value, dtype_of_sum([value, ZERO])))
        self.notes.places.setdefault(node, self.body.locate(term))
        if (steps.start, steps.stride) == (ZERO, ONE):
            return Listed(node)

        def winner(at: Node) -> Node:
            return logic.choose(
                integers.less(Item(node, at), ZERO), constant(-1), steps.value(Item(node, at))
            )

        return self.lists.mapped(k.integer, winner)

    def _reduction(
        self, combiner: Combiner, term: ast.expr, loops: Sequence[ast.comprehension], scope: Locals
    ) -> Typed:
        loop, *inner = loops
        if inner and combiner.selects:
            kind = combiner.name
            raise self.body.error(inner[0].target, f"{kind} takes one 'for'; nest a second {kind} in it")
        iteration = self.iteration(loop.target, loop.iter, scope)
        steps = iteration.steps
        if combiner.gives_position:  # the first of a tie wins, and it must be the lowest
            steps = steps.rising()
        count, room = steps.index.count, self._room

        def step(position: Node) -> tuple[Node, Typed]:
            inside = scope.new_child(iteration.bind(steps.value(position)))
            keep = self._kept(loop, steps, position, inside)
            with self.under(keep):
                value = self._reduction(combiner, term, inner, inside) if inner else self.value(term, inside)
                return keep, self._on_integers_if_needed(
                    term, lambda each: reductions.as_term(combiner, each), value
                )

        is_short = 0 < count.high <= min(MAX_SHORT, room)
        self._room = room // max(count.high, 2) if is_short else room
        keep, value = step(IndexValue(steps.index))
        result: Typed | None = None
        if is_short and isinstance(value, Node) and reductions.can_spell_out(combiner, value):
            with self.trial():  # the step above has given the warnings
                found = [step(constant(each)) for each in range(count.high)]
                result = reductions.spelled_out(combiner, value.dtype, found)
        result = result or reductions.reduce(combiner, steps.index, keep, value)
        self._room = room
        if combiner.gives_position and isinstance(result, Node) and steps.value(result) != result:
            self.notes.places.setdefault(result, self.body.locate(term))
            return logic.choose(integers.less(result, ZERO), result, steps.value(result))
        return result
