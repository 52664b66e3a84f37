"""Evaluate a spec's lowered formulas on spans. No other module here knows the generator's graph.

Whatever it does not know, in the graph or around it, is out of reach. Each index is an axis of the arrays,
counted from the right: an inner loop adds one on the left.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernspec.codegen.families.products import product_of
from kernspec.codegen.host.evaluate import evaluate
from kernspec.codegen.host.solve_dims import fill_of, shape_of
from kernspec.codegen.ir.combiners import SUM
from kernspec.codegen.ir.effects import Effect, Formula, Loop, Store, nodes_of, stores_of
from kernspec.codegen.ir.lists import is_stepwise
from kernspec.codegen.ir.nodes import (
    All,
    Apply,
    Arithmetic,
    Assume,
    Binary,
    Constant,
    Convert,
    Equal,
    FromHost,
    Index,
    IndexValue,
    Larger,
    Less,
    Node,
    Not,
    Operator,
    Product,
    Quotient,
    Remainder,
    Select,
    Smaller,
    Sum,
    walk,
)
from kernspec.codegen.ir.reductions import Reduce, Scan
from kernspec.codegen.ir.tensors import Read, Search, Tensor
from kernspec.codegen.lower.assume_requires import Required
from kernspec.codegen.lower.statements import lower
from kernspec.codegen.lower.symbols import Symbols
from kernspec.codegen.model.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType
from kernspec.codegen.model.spec import FormulaStage, Role, Spec
from kernspec.codegen.model.syntax import Expr
from kernspec.codegen.model.variant import WIDE_DIM, Variant
from kernspec.codegen.program import Value
from kernspec.conformance.cases.draw import Inputs
from kernspec.conformance.rounding import float_spans, integer_spans, reduced_spans, spans, tensor_spans
from kernspec.conformance.rounding.float_spans import Grid
from kernspec.conformance.rounding.reruns import working_dtypes
from kernspec.conformance.rounding.spans import OutOfReachError, Span, carrier, hull
from kernspec.conformance.rounding.tensor_spans import Draft
from kernspec.runtime.numbers.numpy_casts import cast, numpy_dtype

_ELEMENTS_AT_ONCE = 2**24  # of all the values of a stage together; more points are taken in pieces
_LARGEST_ARRAY = 2**24
_MOST_ELEMENTS = 2**30  # of all values of all pieces

_INTEGER_OPS = {Product: "*", Quotient: "quotient", Remainder: "remainder", Smaller: "min", Larger: "max"}
_SIGNS = {Operator.ADD: "+", Operator.SUBTRACT: "-", Operator.MULTIPLY: "*", Operator.DIVIDE: "/"}
_SIGNS |= {Operator.AND: "&", Operator.OR: "|", Operator.XOR: "^"}
_FAMILIES = ("map", "reduce", "scan", None)


@dataclass(frozen=True)
class _LoweredStage:
    formula: Formula
    when: Expr | None
    nodes: Sequence[Node]


def result_spans(
    inputs: Inputs, aliased: Mapping[str, str], any_order: bool = False, overflows: bool = True
) -> dict[str, Span] | None:
    """The exact value of each result, and all that a device may round it to, in the result's dtype.

    None when the stages are out of reach, and when they have no float to round.
    """
    spec, values = inputs.spec, inputs.values
    variant = Variant(
        {name: values[name] for name in spec.types},
        {name: values[name] for name in sorted(spec.static) if values[name] is not None},
        spec.given_in(values),
        aliased=frozenset(aliased.items()),
        wide=any((values[dim] or 0) >= WIDE_DIM for dim in spec.dims if dim not in spec.static),
    )
    try:
        stages = _lowered(spec, _Keyed(repr(variant), variant))
        if not any(node.dtype.is_float for stage in stages for node in stage.nodes):
            return None
        run = _Run(inputs, aliased, any_order, overflows)
        with np.errstate(all="ignore"):
            for stage in stages:
                if stage.when is None or evaluate(stage.when, values):
                    run.stage(stage)
            results = (name for name, each in spec.arguments.items() if each.is_result)
            return {name: run.result(name) for name in results if name in run.present}
    except OutOfReachError:
        return None


@dataclass(frozen=True)
class _Keyed:
    """A variant that can be hashed, for the cache."""

    key: str
    variant: Variant = field(compare=False)


@functools.lru_cache(maxsize=32)
def _lowered(spec: Spec, keyed: _Keyed) -> list[_LoweredStage]:
    symbols = Symbols(spec, keyed.variant)
    required, stages = Required(symbols), []
    for stage in spec.stages:
        if not isinstance(stage, FormulaStage) or stage.family not in _FAMILIES:
            raise OutOfReachError
        if stage.when and "sm_count" in stage.when.names:
            raise OutOfReachError
        if (when := symbols.settled(stage.when) if stage.when else True) is not False:
            formula = lower(stage, symbols, required, finds_scans=False)
            nodes = list(walk(nodes_of(formula.effects)))
            if is_stepwise(nodes):
                raise OutOfReachError
            stages.append(_LoweredStage(formula, None if when is True else when, nodes))
    return stages


class _Frame:
    """Some steps of one index, inside those of others, with the values that depend on no deeper one."""

    def __init__(
        self, outer: _Frame | None = None, index: Index | None = None, steps: range = range(0)
    ) -> None:
        self.outer, self.index, self.steps = outer, index, steps
        self.depth: int = outer.depth + 1 if outer else 0
        self.values: dict[Node, Span] = {}
        self.bound: dict[Index, _Frame] = {**outer.bound, index: self} if outer and index else {}

    @property
    def positions(self) -> Span:
        return Span.point(np.arange(self.steps.start, self.steps.stop).reshape(-1, *[1] * (self.depth - 1)))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.steps), *self.outer.shape) if self.outer else ()

    def holder_of(self, node: Node) -> _Frame:
        frame = self
        while frame.outer and frame.index not in node.indices:
            frame = frame.outer
        return frame


class _SplitError(Exception):
    """The points are too many to take at once, and fewer steps of this index would help."""

    def __init__(self, index: Index) -> None:
        self.index = index


@dataclass(frozen=True)
class _Write:
    store: Store
    position: list[Span]
    value: Span
    active: Span


class _Run:
    def __init__(self, inputs: Inputs, aliased: Mapping[str, str], any_order: bool, overflows: bool) -> None:
        self.inputs, self.aliased = inputs, aliased
        self.any_order, self.overflows = any_order, overflows
        self.working = working_dtypes(inputs)
        self.spec, self.host = self.inputs.spec, self.inputs.values
        self.present = {*self.inputs.arguments, *(each.name for each in self.spec.with_role(Role.OUTPUT))}
        self.memory: dict[str, Span] = {}
        self.elements_left = _MOST_ELEMENTS
        self.room = 0  # the elements that one array should have at most
        self.splittable: Sequence[Index] = ()

    def result(self, name: str) -> Span:
        dtype = self.spec.arguments[name].dtype_in(self.host)
        return self.tensor(name).map(lambda end: cast(end, dtype).astype(carrier(dtype)))

    def tensor(self, name: str) -> Span:
        if (home := self._home(name)) not in self.memory:
            argument = self.spec.arguments[home]
            if argument.role is Role.INPUT:
                self.memory[home] = Span.point(np.asarray(self.inputs.arguments[home], order="C"))
            else:
                self.memory[home] = self._filled(home)
        return self.memory[home]

    def _home(self, name: str) -> str:
        """Whose memory the tensor is in."""
        return self.aliased.get(name, name)

    def _filled(self, name: str) -> Span:
        argument = self.spec.arguments[name]
        dtype, fill = argument.dtype_in(self.host), fill_of(argument, self.host)
        element = self._host_number(fill, dtype)
        return element.map(lambda end: np.full(shape_of(argument, self.host), end))

    def stage(self, stage: _LoweredStage) -> None:
        over, root = stage.formula.over, _Frame()
        self.room = max(_ELEMENTS_AT_ONCE // max(len(stage.nodes), 1), 2**12)
        self.splittable = () if any(isinstance(node, Scan) for node in stage.nodes) else over
        for output, twin in self.aliased.items():  # a fill comes before the first stage
            if self.spec.arguments[output].fill is not None and twin not in self.memory:
                self.memory[twin] = self._filled(output)
        drafts: dict[str, Draft] = {}
        pieces = [{index: range(int(self.value(index.count, root).high)) for index in over}]
        while pieces and all(pieces[-1].values()):
            piece, frame = pieces.pop(), _Frame()
            for index, steps in piece.items():
                frame = _Frame(frame, index, steps)
            try:
                self._make_room(frame, over)
                writes = list(self._writes(stage.formula.effects, frame, Span.point(True)))
            except _SplitError as split:
                steps = piece[split.index]
                pieces += [
                    piece | {split.index: half}
                    for half in (steps[len(steps) // 2 :], steps[: len(steps) // 2])
                ]
                continue
            for write in writes:
                if (home := self._home(write.store.tensor.name)) not in drafts:
                    drafts[home] = Draft(self.tensor(home), write.store.tensor.dtype)
                apply = drafts[home].add if write.store.is_atomic else drafts[home].store
                apply(write.position, write.value, write.active)
        self.memory |= {name: draft.finished(self._grid(draft.dtype)) for name, draft in drafts.items()}

    def _writes(self, effects: Sequence[Effect], frame: _Frame, reached: Span) -> Iterator[_Write]:
        for effect in effects:
            if isinstance(effect, Loop):
                yield from self._loop(effect, frame, reached)
                continue
            active = spans.both(reached, self.value(effect.active, frame))
            parts = [active, *(self.value(each, frame) for each in (effect.value, *effect.position))]
            active, value, *position = (
                part.map(lambda end: np.broadcast_to(end, frame.shape).T.ravel()) for part in parts
            )
            yield _Write(effect, position, value, active)

    def _loop(self, loop: Loop, frame: _Frame, reached: Span) -> Iterator[_Write]:
        count = self.value(loop.count, frame)
        steps = range(int(np.where(reached.high, count.high, 0).max()))
        self._make_room(_Frame(frame, loop.index, steps), [*frame.bound, loop.index])
        stores = stores_of(loop.effects)
        homes = [self._home(each.tensor.name) for each in stores]
        # Two stores to one tensor must take turns, step by step.
        take_turns = any(
            homes.count(home) > 1 and not each.is_atomic for home, each in zip(homes, stores, strict=True)
        )
        for some in [steps[at : at + 1] for at in steps] if take_turns else filter(None, [steps]):
            inner = _Frame(frame, loop.index, some)
            yield from self._writes(
                loop.effects, inner, spans.both(reached, spans.less(inner.positions, count))
            )

    def _make_room(self, frame: _Frame, indices: Collection[Index]) -> None:
        size = math.prod(len(frame.bound[index].steps) for index in indices)
        if size > self.room:
            for index in self.splittable:
                if index in indices and len(frame.bound[index].steps) > 1:
                    raise _SplitError(index)
        if size > _LARGEST_ARRAY:
            raise OutOfReachError

    def value(self, root: Node, frame: _Frame) -> Span:
        pending = [root]
        while pending:
            node = pending[-1]
            holder = frame.holder_of(node)
            if node in holder.values:
                pending.pop()
                continue
            operands = _operands(node)
            if missing := [each for each in operands if each not in frame.holder_of(each).values]:
                pending += missing
                continue
            span = self._worked_out(node, holder, [frame.holder_of(each).values[each] for each in operands])
            holder.values[node] = span
            self.elements_left -= span.low.size
            if self.elements_left < 0:
                raise OutOfReachError
        return frame.holder_of(root).values[root]

    def _worked_out(self, node: Node, frame: _Frame, operands: list[Span]) -> Span:
        dtype = node.dtype
        match node:
            case Constant() if dtype.is_float:
                return float_spans.literal(Grid.of(dtype), node.value)
            case Constant():
                return Span.point(np.array(node.value, carrier(dtype)))
            case FromHost(param=Value(value)):
                return self._host_number(evaluate(value, self.host), dtype)
            case IndexValue() if frame.index == node.index:
                return frame.positions
            case Assume():
                return operands[0]
            case Sum():
                total = Span.point(np.int64(node.offset))
                for term, (_, coefficient) in zip(operands, node.terms, strict=True):
                    term = integer_spans.FUNCTIONS["*"](INT64, term, Span.point(np.int64(coefficient)))
                    total = integer_spans.FUNCTIONS["+"](INT64, total, term)
                return total
            case Binary() if type(node) in _INTEGER_OPS:
                return integer_spans.FUNCTIONS[_INTEGER_OPS[type(node)]](dtype, *operands)
            case Less():
                return spans.less(*operands)
            case Equal():
                return spans.equal(*operands)
            case Not():
                return spans.negate(*operands)
            case All():
                return functools.reduce(spans.both, operands)
            case Select():
                return spans.select(*operands)
            case Convert():
                return self._converted(operands[0], node.operand.dtype, dtype)
            case Arithmetic() if node.operator.is_test:
                return self._test(node, *operands)
            case Arithmetic(operator=Operator.NEGATE):
                return float_spans.negative(operands[0])
            case Arithmetic():
                return self._call(_SIGNS[node.operator], node, operands)
            case Apply():
                return self._call(node.function, node, operands)
            case Read():
                return tensor_spans.read(self._entries(node.tensor), dtype, operands)
            case Search():
                return self._search(node, *operands)
            case Reduce():
                return self._reduction(node, frame, *operands)
            case Scan() if node.combiner is SUM and node.loops == tuple(frame.bound):
                flat = operands[0].map(
                    lambda end: np.broadcast_to(end, frame.shape).T.astype(carrier(dtype)).ravel()
                )
                sums = reduced_spans.prefix_sums(flat, self._grid(dtype) if dtype.is_float else None)
                return sums.map(lambda end: end.reshape(frame.shape[::-1]).T)
        raise OutOfReachError

    def _grid(self, dtype: DType) -> Grid:
        # A reference's own sums are in float64, and in an order of their own.
        any_order = self.any_order or dtype is FLOAT64
        return Grid.of(dtype if dtype.is_float else FLOAT32, any_order, self.overflows)

    def _host_number(self, number: Any, dtype: DType) -> Span:
        held = Span.point(cast(np.array(number, object), dtype).astype(carrier(dtype)))
        if not dtype.is_float or float_spans.is_short(held.low) & (held.low == number):
            return held
        return hull(held, Grid.of(FLOAT64).padded(Span.point(float(number)), 1))

    def _entries(self, tensor: Tensor) -> Span:
        if tensor.entries is None:
            return self.tensor(tensor.name)
        shape = [length.integer for length in tensor.shape]
        return Span.point(cast(np.array(tensor.entries, object), tensor.dtype).reshape(shape))

    def _converted(self, value: Span, source: DType, dtype: DType) -> Span:
        if dtype is BOOL:
            return spans.negate(spans.equal(value, Span.point(value.low.dtype.type(0))))
        if not dtype.is_float:
            if source.is_float:
                return value.map(lambda end: cast(end, dtype).astype(carrier(dtype)))
            return integer_spans.wrapped(value, dtype)
        exact = value.map(lambda end: end.astype(np.float64, copy=False))
        if source.is_float and (source is dtype or (dtype.size >= 4 and dtype.size > source.size)):
            return exact
        rounded = value.map(lambda end: cast(end, dtype).astype(np.float64))
        if dtype not in self.working or all(map(np.array_equal, rounded.ends, exact.ends)):
            return rounded
        return hull(exact, rounded)

    def _test(self, node: Arithmetic, a: Span, b: Span) -> Span:
        first, second = node.args
        if first.dtype.is_float:
            a, b = self._as_held(first, a), self._as_held(second, b)
            # One value twice, as in isnan.
            is_same = np.asarray((first == second) & ~((a.low == -np.inf) & (a.high == np.inf)))
            a, b = (spans.where(is_same, Span.point(each.low), each) for each in (a, b))
        if node.operator is Operator.LESS:
            return spans.less(a, b)
        if node.operator is Operator.AT_MOST:
            return spans.at_most(a, b)
        return spans.equal(a, b) if node.operator is Operator.EQUAL else spans.negate(spans.equal(a, b))

    def _as_held(self, node: Node, span: Span) -> Span:
        """A threshold has one value, so that an element that equals it is not left in doubt."""
        match node:
            case Constant():
                number = node.value
            case FromHost(param=Value(value)):
                number = evaluate(value, self.host)
            case _:
                return span
        return Span.point(cast(float(number), node.dtype).astype(np.float64))

    def _call(self, name: str, node: Node, operands: list[Span]) -> Span:
        dtype, source = node.dtype, node.args[0].dtype
        if name == "saturate":
            return self._converted(operands[0], source, dtype)
        if name == "round_to_odd":  # the cast that follows rounds as if this were exact
            return operands[0].map(lambda end: end.astype(np.float64))
        if name in ("bitcast", "code_of"):
            return _bitcast(operands[0], source, dtype)
        if not dtype.is_float:
            if name not in integer_spans.FUNCTIONS:
                raise OutOfReachError
            return integer_spans.FUNCTIONS[name](dtype, *operands)
        if (function := float_spans.OPERATORS.get(name) or float_spans.FUNCTIONS.get(name)) is None:
            raise OutOfReachError
        return function(self._grid(dtype), *operands)

    def _search(self, node: Search, length: Span, value: Span) -> Span:
        tensor, dtype = node.tensor, node.needle.dtype

        def found(is_sure: bool) -> Span:
            count, left = np.zeros((), np.int64), length.low
            while (left > 0).any():
                half = left // 2
                element = tensor_spans.read(self._entries(tensor), tensor.dtype, [Span.point(count + half)])
                test = spans.at_most(self._converted(element, tensor.dtype, dtype), value)
                is_past = (test.low if is_sure else test.high) & (left > 0)
                count, left = count + is_past * (half + 1), np.where(is_past, left - half - 1, half)
            return Span.point(count)

        return hull(found(True), found(False))

    def _reduction(self, node: Reduce, frame: _Frame, count: Span) -> Span:
        if node.combiner.name not in reduced_spans.KINDS:
            raise OutOfReachError
        (index,), keep, term = node.loops, node.keep, node.term
        inner = _Frame(frame, index, range(max(int(count.high.max()), 1)))
        self._make_room(inner, [*node.indices, index])
        kept = spans.both(spans.less(inner.positions, count), self.value(keep, inner))
        terms = self.value(term, inner)
        shape = np.broadcast_shapes(*(end.shape for each in (kept, terms) for end in each.ends))
        kept, terms = (each.map(lambda end: np.broadcast_to(end, shape)) for each in (kept, terms))
        result = reduced_spans.reduced(node.combiner.name, terms, kept, term.dtype, self._grid(term.dtype))
        if product := product_of(node):
            steps = count.high * math.prod(each.integer for each in product.counts[1:])
            return reduced_spans.truncated(result, steps, self._grid(term.dtype))
        return result


def _operands(node: Node) -> Sequence[Node]:
    """The args that are worked out first. A read checks its own bounds, and may as well be wanted."""
    match node:
        case Read():
            return node.position
        case Search():
            return node.length, node.needle
        case Reduce():
            return [node.count]
    return node.args


def _bitcast(value: Span, source: DType, dtype: DType) -> Span:
    held = value.map(lambda end: cast(end, source))
    result = spans.corners(lambda end: end.view(numpy_dtype(dtype)).astype(carrier(dtype)), held)
    # The order of the bits follows that of the numbers only on one side of 0.
    signs = [np.signbit(end) if source.is_float else end.view(f"i{source.size}") < 0 for end in held.ends]
    anything = spans.ANY_FLOAT if dtype.is_float else integer_spans.anything(dtype)
    return spans.where(signs[0] != signs[-1], anything, result)
