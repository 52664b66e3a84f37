"""Reductions and prefix sums of spans, along their first axis."""

from __future__ import annotations

import numpy as np

from kernspec.codegen.model.dtypes import DType
from kernspec.conformance.cases.draw_elements import Array
from kernspec.conformance.rounding import integer_spans
from kernspec.conformance.rounding.float_spans import Grid
from kernspec.conformance.rounding.spans import Span, hull, negate, select, where

KINDS = ("all", "any", "argmax", "argmin", "max", "min", "prod", "sum", "xor")

# Short of its worst order, a sum of n terms is allowed 4 sqrt(n) roundings: any tree of no greater depth.
_DEPTH = 4


def reduced(kind: str, terms: Span, keep: Span, dtype: DType, grid: Grid) -> Span:
    """`terms` are of `dtype`, and have the whole shape. `grid` is that of a sum of floats."""
    if kind in ("max", "min"):
        return _extreme(kind == "max", terms, keep, dtype)
    if kind in ("argmax", "argmin"):
        return _winner(terms if kind == "argmax" else _reversed(terms), keep)
    if not keep.low.all():
        terms = select(keep, terms, Span.point(terms.low.dtype.type(kind in ("all", "prod"))))
    if kind in ("any", "all"):
        return terms.map(lambda end: end.any(0) if kind == "any" else end.all(0))
    if kind == "prod" and dtype.is_float:
        return _float_product(terms, grid)
    if kind in ("prod", "xor"):
        result = Span.point(terms.low.prod(0) if kind == "prod" else np.bitwise_xor.reduce(terms.low, 0))
        return where(np.asarray(terms.is_open.any(0)), integer_spans.anything(dtype), result)
    return _float_sum(terms, grid) if dtype.is_float else terms.map(lambda end: end.sum(0))


def truncated(total: Span, count: Array, grid: Grid) -> Span:
    """A tensor core cuts each term off, so where they have one sign their errors add up and never cancel."""
    largest = np.minimum(np.maximum(np.abs(total.low), np.abs(total.high)), grid.largest)
    lost = np.where(total.low < total.high, count * grid.ulp(largest) / 4, 0)
    return Span(
        total.low - np.where(total.low > 0, np.minimum(lost, total.low), 0),
        total.high + np.where(total.high < 0, np.minimum(lost, -total.high), 0),
    )


def prefix_sums(terms: Span, grid: Grid | None) -> Span:
    """Of the terms before each one. Integers have no `grid`."""

    def before(values: Array) -> Array:
        sums = np.zeros_like(values)
        sums[1:] = np.cumsum(values[:-1], dtype=_accumulator(grid) if grid else values.dtype)
        return sums

    if grid is None:
        return terms.map(before)
    mass = np.maximum(before(np.maximum(terms.high, 0)), before(np.maximum(-terms.low, 0)))
    count = before(((terms.low != 0) | (terms.high != 0)).astype(float))
    return _with_error(terms.map(before), mass, count, grid)


def _accumulator(grid: Grid) -> type:
    return np.longdouble if grid.epsilon < 2**-50 else np.float64


def _float_sum(terms: Span, grid: Grid) -> Span:
    total = terms.map(lambda end: end.sum(0, _accumulator(grid)).astype(np.float64))
    # No partial sum, in any order, lies beyond the positive terms together or the negative ones.
    mass = np.maximum(np.maximum(terms.high, 0).sum(0), np.maximum(-terms.low, 0).sum(0))
    count = ((terms.low != 0) | (terms.high != 0)).sum(0)
    result = _with_error(total, mass, count, grid)
    if (exact := total.low == total.high).any():
        in_units = terms.low / grid.ulp(mass)  # whole numbers of these add up exactly, in any order
        result = where(exact & (in_units == np.rint(in_units)).all(0), total, result)
    return result


def _float_product(terms: Span, grid: Grid) -> Span:
    """Each factor but the first brings a rounding, in whatever order they are taken."""
    ends = np.abs(terms.low), np.abs(terms.high)
    least, most = np.minimum(*ends), np.maximum(*ends)
    is_unsigned = (np.sign(terms.low) != np.sign(terms.high)).any(0)
    slack = np.expm1(np.maximum((most != 1).sum(0) - 1, 0) * grid.epsilon)
    rise = np.maximum(most, 1).prod(0)  # a partial product that has underflowed can grow so much again
    has_underflow = np.where(most > 0, np.minimum(least, 1), 1).prod(0) < grid.smallest_normal
    lost = np.where(has_underflow, len(most) * grid.smallest_normal * grid.epsilon * rise, 0)
    high = np.where(rise > grid.largest, np.inf, most.prod(0) * (1 + slack) + lost)
    low = np.where(is_unsigned, -high, np.maximum(least.prod(0) * (1 - slack) - lost, 0))
    low, high = (np.where(np.isnan(most.prod(0)), np.nan, each) for each in (low, high))
    is_negative = (terms.high < 0).sum(0) % 2 == 1
    return grid.overflowing(Span(np.where(is_negative, -high, low), np.where(is_negative, -low, high)))


def _with_error(total: Span, mass: Array, count: Array, grid: Grid) -> Span:
    total = hull(Span.point(total.low), Span.point(total.high))
    roundings = np.clip(count - 1, 0, count if grid.any_order else _DEPTH * np.sqrt(count))
    error = roundings * grid.ulp(mass * (1 + roundings * grid.epsilon)) / 2
    error = np.where(roundings > 0, error + np.spacing(np.minimum(mass, grid.largest / 2)), 0)
    low, high = total.low - error, total.high + error
    return grid.overflowing(Span(np.where((total.low >= 0) & (low < 0) & (total.high >= mass), 0, low), high))


def _reversed(terms: Span) -> Span:
    return Span(terms.high, terms.low).map(np.negative if terms.low.dtype.kind == "f" else np.invert)


def _extreme(is_max: bool, terms: Span, keep: Span, dtype: DType) -> Span:
    if not is_max:
        return _reversed(_extreme(True, _reversed(terms), keep, dtype))
    nothing = np.nan if dtype.is_float else dtype.limits[0]

    def best(end: Array, kept: Array) -> Array:
        found = np.fmax.reduce(np.where(kept, end, end.dtype.type(nothing)), 0)
        return np.where(kept.any(0), found, -np.inf) if dtype.is_float else np.asarray(found)

    low, high = best(terms.low, keep.low), best(terms.high, keep.high)
    return Span(np.fmin(low, high), high) if (low < high).any() else Span.point(high)


def _winner(terms: Span, keep: Span) -> Span:
    """From the first position that may win to the last. An earlier term wins a tie, and NaN comes last."""
    is_number = terms.low == terms.low
    lowest = -np.inf if terms.low.dtype.kind == "f" else np.iinfo(terms.low.dtype).min
    is_rival = keep.low & is_number
    rivals = np.where(is_rival, terms.low, terms.low.dtype.type(lowest))
    may_win = keep.high & is_number & (terms.high >= rivals.max(0))
    has_earlier, best_earlier = np.logical_or.accumulate(is_rival), np.maximum.accumulate(rivals)
    may_win[1:] &= ~has_earlier[:-1] | (terms.high[1:] > best_earlier[:-1])
    as_nan = keep.high & ~is_rival.any(0)
    as_nan[1:] &= ~np.logical_or.accumulate(keep.low)[:-1]
    may_win |= as_nan & (~is_number)
    first, last = may_win.argmax(0), len(may_win) - 1 - may_win[::-1].argmax(0)
    return select(negate(keep.map(lambda end: end.any(0))), Span.point(-1), Span(first, last))
