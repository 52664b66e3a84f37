"""Arrays of intervals, and the conditions and choices on them, for any dtype."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernspec.codegen.model.dtypes import BOOL, UINT64, DType
from kernspec.conformance.cases.draw_elements import Array


class OutOfReachError(Exception):
    """A formula's spans cannot be worked out, or not in reasonable time and memory."""


@dataclass(frozen=True)
class Span:
    """Each element lies between `low` and `high`, both included. A NaN has it at both ends.

    Of a condition, `low` is where it surely holds, and `high` where it may.
    """

    low: Array
    high: Array

    @classmethod
    def point(cls, values: Any) -> Span:
        array = np.asarray(values)
        return cls(array, array)

    @property
    def ends(self) -> tuple[Array, ...]:
        return (self.low,) if self.low is self.high else (self.low, self.high)

    @property
    def is_open(self) -> Array:
        """Where it has more than one value."""
        return np.asarray(self.low < self.high)

    def map(self, function: Callable[[Array], Any]) -> Span:
        """`function` of each end. It must keep their order."""
        ends = [np.asarray(function(end)) for end in self.ends]
        return Span(ends[0], ends[-1])

    def meets(self, other: Span) -> Array:
        return np.asarray((self.low <= other.high) & (other.low <= self.high))

    def holds(self, point: Span) -> Array:
        """A span with no bound on either side may be a NaN too."""
        may_be_nan = (self.low != self.low) | ((self.low == -np.inf) & (self.high == np.inf))
        return np.asarray(self.meets(point) | (may_be_nan & (point.low != point.low)))


def carrier(dtype: DType) -> np.dtype[Any]:
    """What holds the ends of a span of `dtype`."""
    return np.dtype("f8" if dtype.is_float else "?" if dtype is BOOL else "u8" if dtype is UINT64 else "i8")


def hull(*spans: Span) -> Span:
    """The least span that holds them all. It is NaN only where all are."""
    return Span(
        np.asarray(functools.reduce(np.fmin, (each.low for each in spans))),
        np.asarray(functools.reduce(np.fmax, (each.high for each in spans))),
    )


def corners(function: Callable[..., Any], *operands: Span) -> Span:
    """For a function that is monotonic in each operand, in whichever direction."""
    results = [Span.point(function(*ends)) for ends in itertools.product(*(each.ends for each in operands))]
    return hull(*results) if len(results) > 1 else results[0]


def where(condition: Array, a: Span, b: Span) -> Span:
    if len(a.ends) == len(b.ends) == 1:
        return Span.point(np.where(condition, a.low, b.low))
    return Span(np.where(condition, a.low, b.low), np.where(condition, a.high, b.high))


def select(condition: Span, a: Span, b: Span) -> Span:
    chosen = where(condition.low, a, b)
    if not (is_open := condition.is_open).any():
        return chosen
    either = hull(a, b)
    if a.low.dtype.kind == "f":
        either = where(np.isnan(a.low) != np.isnan(b.low), ANY_FLOAT, either)
    return where(is_open, either, chosen)


def negate(condition: Span) -> Span:
    return Span(condition.high, condition.low).map(np.logical_not)


def both(a: Span, b: Span) -> Span:
    return Span(np.asarray(a.low & b.low), np.asarray(a.high & b.high))


def less(a: Span, b: Span) -> Span:
    return Span(np.asarray(a.high < b.low), np.asarray(a.low < b.high))


def at_most(a: Span, b: Span) -> Span:
    return Span(np.asarray(a.high <= b.low), np.asarray(a.low <= b.high))


def equal(a: Span, b: Span) -> Span:
    return both(at_most(a, b), at_most(b, a))


ANY_FLOAT = Span(np.array(-np.inf), np.array(np.inf))
