"""Values whose type depends on the branch that is taken, as that of `x[i] if flag else 0.5` does in Python.

A kernel's values have one type. So each type is worked out apart, until a cast, a store or a float operand
brings them together. A result is then the same whether or not the condition is static.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from kernspec.codegen.ir import casts, logic
from kernspec.codegen.ir.nodes import FALSE, TRUE, Constant, Node
from kernspec.codegen.model.dtypes import BOOL, FLOAT32, FLOAT64, UINT64, DType


@dataclass(frozen=True)
class Branch:
    when: Node
    value: Node
    digits: Node | None = None  # as a float64, where a literal has more digits than its float32

    @property
    def rank(self) -> int:
        return 2 if self.value.dtype.is_float else int(self.value.dtype is UINT64)

    def converted(self, dtype: DType) -> Node:
        return self.digits if self.digits and dtype is FLOAT64 else casts.convert(self.value, dtype)


@dataclass(frozen=True)
class Mixed:
    cases: tuple[Branch, ...]  # at most one each of int64, uint64 and float, in that order; just one holds
    as_float: Node  # in the dtype of float arithmetic on it, and cheaper than a choice among the cases
    is_exact: bool  # whether `as_float` loses nothing
    is_power: bool = False  # it is a float only through a negative exponent, which the integer case cuts off

    @property
    def has_float(self) -> bool:
        return self.cases[-1].value.dtype.is_float


Typed: TypeAlias = Node | Mixed


def select(condition: Node, a: Typed, b: Typed) -> Typed:
    if condition.is_constant:
        return beside(a, b) if condition.integer else beside(b, a)
    if _are_alike(a, b):
        assert isinstance(a, Node) and isinstance(b, Node)
        return casts.select(condition, a, b)
    first, second = _as_mixed(beside(a, b)), _as_mixed(beside(b, a))
    ours, theirs = ({case.rank: case for case in each.cases} for each in (first, second))
    cases = [_chosen(condition, ours.get(rank), theirs.get(rank)) for rank in sorted(ours | theirs)]
    as_float = logic.choose(condition, first.as_float, second.as_float)
    return _simplest(Mixed(tuple(cases), as_float, first.is_exact and second.is_exact, _are_powers(a, b)))


def beside(value: Typed, other: Typed) -> Typed:
    """`value` as a branch of a conditional whose other branch is `other`."""
    return in_float64(value) if is_float64(other) else value


def has_float(value: Typed) -> bool:
    return value.dtype.is_float if isinstance(value, Node) else value.has_float


def is_wider(value: Typed, other: Typed) -> bool:
    return _as_mixed(value).cases[-1].rank > _as_mixed(other).cases[-1].rank


def integer_cases(value: Typed) -> list[Branch]:
    return [case for case in _as_mixed(value).cases if not case.value.dtype.is_float]


def is_float64(value: Typed) -> bool:
    return (value if isinstance(value, Node) else value.as_float).dtype is FLOAT64


def in_float64(value: Typed) -> Typed:
    """The same value, on which float arithmetic is done in float64."""
    if is_float64(value):
        return value
    whole = _as_mixed(value)
    cases = [Branch(each.when, each.converted(FLOAT64)) if each.rank == 2 else each for each in whole.cases]
    is_exact = whole.is_exact or all(holds_exactly(FLOAT64, each.value) for each in cases)
    return _simplest(Mixed(tuple(cases), convert(value, FLOAT64), is_exact, whole.is_power))


def convert(value: Typed, dtype: DType) -> Node:
    """Each branch is converted on its own."""
    if isinstance(value, Node):
        return casts.convert(value, dtype)
    has_digits = dtype is FLOAT64 and value.cases[-1].digits
    if dtype is value.as_float.dtype or (
        value.is_exact and value.has_float and not has_digits and (dtype.is_float or dtype is BOOL)
    ):
        return casts.convert(value.as_float, dtype)
    return _joined(value.cases, dtype)


def with_digits(value: Node, digits: Node) -> Mixed:
    """A float32 that is `digits` where it meets a float64."""
    return Mixed((Branch(TRUE, value, digits),), value, is_exact=True)


def power(is_fraction: Node, fraction: Typed, whole: Typed) -> Typed:
    """A power of integers. `whole` is the power with any fraction cut off."""
    result = select(is_fraction, fraction, whole)
    return replace(result, is_power=True) if isinstance(result, Mixed) else result


def apply(function: Callable[..., Typed], *operands: Typed) -> Typed:
    """`function` of nodes, for each combination of the operands' types."""
    if all(isinstance(each, Node) for each in operands):
        return function(*operands)
    floating = FLOAT64 if any(map(is_float64, operands)) else FLOAT32
    results: list[tuple[Node, Typed]] = []
    for cases in itertools.product(*(_as_mixed(each).cases for each in operands)):
        when = logic.all_of(*(case.when for case in cases))
        if when != FALSE and all(case.rank < 2 for case in cases):
            results.append((when, _of_integers(function, [case.value for case in cases], floating)))
    has_floats = any(map(has_float, operands))
    if all(isinstance(result, Node) and result.dtype.is_float for _, result in results):
        results, has_floats = [], True
    if has_floats:
        floats = (each if isinstance(each, Node) else convert(each, floating) for each in operands)
        results.append((TRUE, function(*floats)))
    *narrower, (_, result) = results
    for when, value in reversed(narrower):
        result = select(when, value, result)
    if isinstance(result, Mixed):
        return replace(result, is_power=_are_powers(*operands, *(value for _, value in narrower)))
    return result


def apply_to_digits(function: Callable[[Node], Node], operand: Typed) -> Typed:
    """A function that rounds nothing, so that a literal keeps its digits through it."""
    if isinstance(operand, Node):
        return function(operand)
    cases = [
        Branch(each.when, function(each.value), each.digits and function(each.digits))
        for each in operand.cases
    ]
    return _of_cases(cases, operand.as_float.dtype, operand.is_power)


def apply_to_bits(function: Callable[[Node], Node], operand: Typed) -> Node:
    """A function that takes each branch in its own dtype, and gives one dtype for them all."""
    cases = [Branch(each.when, function(each.value)) for each in _as_mixed(operand).cases]
    return _joined(cases, cases[0].value.dtype)


def reduced(term: Mixed, reduce: Callable[[Node], Node], are_all: Callable[[Node, bool], Node]) -> Typed:
    """A reduction in the widest type among its terms.

    `are_all` tells whether a condition holds for each, and is given whether to say so where there are none.
    """
    result: Typed = reduce(term.as_float if term.has_float else _joined(term.cases, _widest(term.cases)))
    for count in reversed(range(1, len(term.cases))):
        cases = term.cases[:count]
        is_whole_power = term.is_power and term.cases[count].value.dtype.is_float
        are_narrow = are_all(logic.any_of(*(case.when for case in cases)), is_whole_power)
        result = select(are_narrow, reduce(_joined(cases, _widest(cases))), result)
    return replace(result, is_power=term.is_power) if isinstance(result, Mixed) else result


def truncated(value: Mixed) -> tuple[Typed, Node]:
    """A power as an integer, and the condition under which that cuts off a fraction."""
    *narrower, widest, fraction = value.cases
    widest = replace(widest, when=logic.all_of(*(logic.negate(case.when) for case in narrower)))
    return _of_cases([*narrower, widest], value.as_float.dtype), fraction.when


def holds_exactly(dtype: DType, value: Node, times: int = 1) -> bool:
    """Whether a float of `dtype` has the digits for an integer `value`, or for a sum of `times` such."""
    return value.dtype.is_float or max(-value.low, value.high) * times <= 2 ** (
        53 if dtype is FLOAT64 else 24
    )


def _of_integers(function: Callable[..., Typed], operands: Sequence[Node], floating: DType) -> Typed:
    result = function(*operands)
    if floating is FLOAT32:
        return result
    if not has_float(result):
        return result if isinstance(result, Node) and result.dtype is BOOL else in_float64(result)
    wide = function(*(casts.convert(each, FLOAT64) for each in operands))
    if isinstance(result, Node):
        return wide
    whole, is_fraction = truncated(result)
    return power(is_fraction, wide, whole)


def _as_mixed(value: Typed) -> Mixed:
    if isinstance(value, Mixed):
        return value
    case = Branch(TRUE, value)
    if _has_digits(value):
        case = Branch(TRUE, casts.cast(value, FLOAT32), casts.convert(value, FLOAT64))
    (as_float,) = casts.as_float(case.value)
    return Mixed((case,), as_float, holds_exactly(FLOAT32, value))


def _has_digits(value: Node) -> bool:
    return (
        isinstance(value, Constant)
        and value.dtype is FLOAT32
        and abs(casts.to_float32(value.value) - value.value) > 0
    )


def _are_alike(a: Typed, b: Typed) -> bool:
    if isinstance(a, Mixed) or isinstance(b, Mixed) or _has_digits(a) or _has_digits(b):
        return False
    return Branch(TRUE, a).rank == Branch(TRUE, b).rank


def _are_powers(*values: Typed) -> bool:
    return all((isinstance(each, Mixed) and each.is_power) or not has_float(each) for each in values)


def _chosen(condition: Node, a: Branch | None, b: Branch | None) -> Branch:
    when = logic.choose(condition, a.when if a else FALSE, b.when if b else FALSE)
    if a and b:
        has_digits = a.digits or b.digits
        digits = logic.choose(condition, a.converted(FLOAT64), b.converted(FLOAT64)) if has_digits else None
        return Branch(when, casts.select(condition, a.value, b.value), digits)
    only = a or b
    assert only
    return replace(only, when=when)


def _of_cases(cases: Sequence[Branch], floating: DType, is_power: bool = False) -> Typed:
    is_exact = all(holds_exactly(floating, case.value) for case in cases)
    return _simplest(Mixed(tuple(cases), _joined(cases, floating), is_exact, is_power))


def _simplest(value: Mixed) -> Typed:
    case, *others = value.cases
    is_plain = not others and not case.digits and is_float64(case.value) == is_float64(value)
    return case.value if is_plain else value


def _widest(cases: Sequence[Branch]) -> DType:
    return casts.working_dtype(*(case.value for case in cases))


def _joined(cases: Sequence[Branch], dtype: DType) -> Node:
    result = cases[-1].converted(dtype)
    for case in reversed(cases[:-1]):
        result = logic.choose(case.when, case.converted(dtype), result)
    return result
