"""Reductions and scans as nodes, with the dtype and the bounds of their results."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from kernspec.codegen.ir import integers, logic, mixed, operators, values
from kernspec.codegen.ir.casts import promote, select
from kernspec.codegen.ir.combiners import ALL, ANY, PROD, SUM, Combiner, Terms
from kernspec.codegen.ir.mixed import Mixed, Typed
from kernspec.codegen.ir.nodes import FALSE, TRUE, ZERO, Bounds, Index, IndexValue, Node
from kernspec.codegen.ir.values import Value
from kernspec.codegen.model.dtypes import BOOL, INT64, DType


class Reduce(Node):
    """The terms for which `keep` holds, combined. Its loops are the formula's indices, or a thread's.

    `count` ends the first loop.
    """

    is_fetched = True

    def __init__(
        self,
        combiner: Combiner,
        loops: tuple[Index, ...],
        parts: Sequence[Node],
        dtype: DType,
        bounds: Bounds | None,
    ) -> None:
        self.combiner, self.loops = combiner, loops
        self.count, self.keep, self.term, self.position = parts
        self.per_step = self.keep, self.term, self.position
        inside = frozenset[Index]().union(*(each.indices for each in self.per_step)) - set(loops)
        super().__init__(dtype, parts, bounds, indices=inside | self.count.indices)

    @property
    def details(self) -> tuple[object, ...]:
        return self.combiner, self.loops


class Scan(Node):
    """The terms of all earlier points, combined. Its loops are the stage's indices, or a thread's."""

    is_fetched = True

    def __init__(
        self, combiner: Combiner, loops: tuple[Index, ...], term: Node, dtype: DType, bounds: Bounds | None
    ):
        self.combiner, self.loops, self.term = combiner, loops, term
        super().__init__(dtype, (term,), bounds, indices=frozenset(loops))

    @property
    def details(self) -> tuple[object, ...]:
        return self.combiner, self.loops


class Running(Node):
    """The terms of a point and of those before it along `axis`, combined where `keep` holds.

    Once it has been given to a thread it has no axis, and `loops` are that thread's.
    """

    is_fetched = True

    def __init__(
        self,
        combiner: Combiner,
        axis: Index | None,
        is_reversed: bool,
        parts: Sequence[Node],
        dtype: DType,
        bounds: Bounds | None,
        loops: tuple[Index, ...] = (),
    ) -> None:
        self.combiner, self.axis, self.is_reversed, self.loops = combiner, axis, is_reversed, loops
        self.keep, self.term = parts
        indices = self.keep.indices | self.term.indices | {*loops, *([axis] if axis else [])}
        super().__init__(dtype, parts, bounds, indices=indices)

    @property
    def details(self) -> tuple[object, ...]:
        return self.combiner, self.axis, self.is_reversed, self.loops


Combined: TypeAlias = Reduce | Scan | Running


class Pick(Node):
    """`value` at the step where an unrolled index is `wanted`."""

    is_fetched = True

    def __init__(self, value: Node, step: Node, wanted: Node) -> None:
        self.value, self.step, self.wanted = value, step, wanted
        super().__init__(value.dtype, (value, step, wanted), value.bounds, indices=frozenset())


def as_term(combiner: Combiner, value: Value) -> Typed:
    if combiner.takes is Terms.CONDITIONS:
        return values.convert(value, BOOL)
    term = values.typed(value)
    if combiner.takes is Terms.INTEGERS and mixed.has_float(term):
        raise operators.OperandError(
            f"{combiner.name} takes integers, and got a float; cast it, or use bitcast"
        )
    return term if isinstance(term, Mixed) else promote(term)[0]


def reduce(combiner: Combiner, index: Index, keep: Node, term: Typed) -> Typed:
    """The reduction of `term` where `keep` holds, in the widest type among the terms that it takes."""
    if isinstance(term, Node):
        return _reduce(combiner, index, keep, term)

    def are_all(condition: Node, of_none: bool) -> Node:
        if index not in condition.indices and not combiner.is_extreme:
            return condition
        if of_none:
            return _reduce(ALL, index, keep, condition)
        holds = _reduce(ALL, index, keep, condition) if index in condition.indices else condition
        return logic.all_of(_reduce(ANY, index, keep, TRUE), holds)

    def of_type(each: Node) -> Node:
        return _reduce(combiner, index, keep, each)

    if combiner.gives_position:
        return (
            of_type(term.as_float)
            if term.is_exact
            else mixed.convert(mixed.reduced(term, of_type, are_all), INT64)
        )
    if combiner.takes is Terms.INTEGERS or combiner is PROD:
        return mixed.beside(mixed.reduced(term, of_type, are_all), term)
    return _summary(
        term, mixed.reduced(term, of_type, are_all), of_type, 1 if combiner.selects else index.count.high
    )


def scan_of(combiner: Combiner, term: Typed, over: tuple[Index, ...]) -> Typed:
    if isinstance(term, Node):
        return scan(combiner, term, over)

    def are_all(condition: Node, _: bool) -> Node:
        return (
            integers.equal(scan(SUM, logic.negate(condition), over), ZERO) if condition.indices else condition
        )

    def of_type(each: Node) -> Node:
        return scan(combiner, each, over)

    return _summary(term, mixed.reduced(term, of_type, are_all), of_type, 2**62)


def _summary(term: Mixed, result: Typed, of_type: Callable[[Node], Node], times: int) -> Typed:
    """Where integer terms lose nothing as floats, a use of the result as a float takes a single reduction."""
    result = mixed.beside(result, term)
    are_exact = all(mixed.holds_exactly(term.as_float.dtype, case.value, times) for case in term.cases)
    if isinstance(result, Mixed) and term.has_float and are_exact:
        return replace(result, as_float=of_type(term.as_float), is_exact=True)
    return result


def _reduce(combiner: Combiner, index: Index, keep: Node, term: Node) -> Node:
    most, has_term = index.count.high, index.count.low > 0 and keep == TRUE
    if most <= 0 or keep == FALSE:
        return combiner.of_nothing(term.dtype)
    dtype, bounds = term.dtype, combiner.bounds(term, most, has_term) if term.dtype is INT64 else None
    if combiner.gives_position:
        # A count that is not constant becomes 0 where the result is not wanted.
        dtype, bounds = INT64, (0 if has_term and index.count.is_constant else -1, max(most - 1, 0))
    return Reduce(combiner, (index,), (index.count, keep, term, IndexValue(index)), dtype, bounds)


def can_spell_out(combiner: Combiner, term: Node) -> bool:
    return combiner.combine is not None and not term.dtype.is_float


def spelled_out(combiner: Combiner, dtype: DType, terms: Sequence[tuple[Node, Typed]]) -> Node:
    """A short reduction as plain arithmetic on its (keep, term) steps, most of which then folds away."""
    assert combiner.combine is not None
    nothing = combiner.of_nothing(dtype)
    steps = (select(keep, mixed.convert(term, dtype), nothing) for keep, term in terms)
    return functools.reduce(combiner.combine, steps, nothing)


def scan(combiner: Combiner, term: Node, over: tuple[Index, ...]) -> Node:
    """A sum of conditions counts them, and keeps its terms narrow."""
    if combiner is SUM and term.dtype is BOOL:
        return Scan(combiner, over, term, INT64, (0, 2**62))
    if combiner.takes is not Terms.CONDITIONS:
        (term,) = promote(term)
    return Scan(combiner, over, term, term.dtype, None)
