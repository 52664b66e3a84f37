"""Float arithmetic on spans. Each result holds the exact value, and all that a device may round it to."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from kernspec.codegen.model.dtypes import DType
from kernspec.conformance.cases.draw_elements import Array, float_info
from kernspec.conformance.rounding.spans import ANY_FLOAT, Span, corners, hull, where
from kernspec.runtime.numbers.numpy_casts import numpy_dtype

_EXPONENT_BITS = np.uint64(0x7FF << 52)
_ZERO, _ONE = Span.point(0.0), Span.point(1.0)


@dataclass(frozen=True)
class Grid:
    """The numbers that a step rounds to."""

    epsilon: float
    smallest_normal: float
    largest: float
    any_order: bool = False  # whether a sum is allowed its worst order, or only what a tree rounds

    @staticmethod
    @functools.cache
    def of(dtype: DType, any_order: bool = False, overflows: bool = True) -> Grid:
        info = float_info(numpy_dtype(dtype))
        largest = float(info.max) if overflows else sys.float_info.max
        return Grid(float(info.eps), float(info.smallest_normal), largest, any_order)

    def ulp(self, values: Array) -> Array:
        power = (np.asarray(values).view(np.uint64) & _EXPONENT_BITS).view(np.float64)
        return np.asarray(np.clip(power, self.smallest_normal, self.largest) * self.epsilon)

    def padded(self, span: Span, ulps: float = 0.5) -> Span:
        """No rounding changes a sign. The ends are float64, and so have an error of their own."""
        ulps += 2 * ulps * 2**-52 / self.epsilon
        low, high = span.low - ulps * self.ulp(span.low), span.high + ulps * self.ulp(span.high)
        low = np.where((span.low >= 0) & (low <= 0), 0.0, low)
        high = np.where((span.high < 0) & (high >= 0), -0.0, high)
        return self.overflowing(Span(low, high))

    def overflowing(self, span: Span) -> Span:
        low, high = span.low, span.high
        return Span(np.where(low < -self.largest, -np.inf, low), np.where(high > self.largest, np.inf, high))


OnSpans: TypeAlias = Callable[..., Span]  # of a Grid and the operands


def is_short(values: Any) -> Array:
    """Whether float32 holds them. The product of two such numbers is exact in float64."""
    array = np.asarray(values, np.float64)
    return np.asarray(array.astype(np.float32) == array)


def literal(grid: Grid, number: float) -> Span:
    """Its last digits may be cut off, as those of 0.7071068 are."""
    return Span.point(number) if is_short(number) else grid.padded(Span.point(number), 1)


def _rounded(grid: Grid, result: Span, operands: tuple[Span, ...], is_exact: Callable[..., Any]) -> Span:
    """A step that needs no rounding gets none, so that an exact tie stays one."""
    exact = (result.low == result.high) & is_short(result.low)
    if not exact.any():
        return grid.padded(result)
    lows = [each.low for each in operands]
    exact &= is_exact(result.low, *lows) | ~np.isfinite(result.low)
    return result if exact.all() else where(exact, result, grid.padded(result))


def add(grid: Grid, a: Span, b: Span) -> Span:
    result = Span.point(a.low + b.low)
    if len(a.ends) + len(b.ends) > 2:
        result = hull(result, Span.point(a.high + b.high))  # inf - inf at one end is no NaN
        unbounded = np.isnan(a.low + b.low) & np.isnan(a.high + b.high) & a.is_open & b.is_open
        result = where(unbounded, ANY_FLOAT, result) if unbounded.any() else result
    return _rounded(grid, result, (a, b), lambda r, x, y: (r - x == y) & (r - y == x))


def negative(a: Span) -> Span:
    return Span(a.high, a.low).map(np.negative)


def subtract(grid: Grid, a: Span, b: Span) -> Span:
    return add(grid, a, negative(b))


def multiply(grid: Grid, a: Span, b: Span) -> Span:
    if a is b:
        a = b = _fabs(grid, a)

    def is_exact(_: Array, x: Array, y: Array) -> Any:
        return (is_short(x) & is_short(y)) | (x == 0) | (y == 0)

    return _rounded(grid, corners(np.multiply, a, b), (a, b), is_exact)


def divide(grid: Grid, a: Span, b: Span) -> Span:
    def is_exact(r: Array, x: Array, y: Array) -> Any:
        return ((r * y == x) & is_short(y)) | (x == 0) | np.isinf(y)

    result = _rounded(grid, corners(np.divide, a, b), (a, b), is_exact)
    has_pole = b.is_open & (b.low <= 0) & (b.high >= 0) & ~np.isnan(a.low)
    has_pole &= (b.low < 0) | ((a.low <= 0) & (a.high >= 0))  # else the corner at +0 tells
    return where(has_pole, ANY_FLOAT, result) if has_pole.any() else result


def _in_domain(lowest: float, a: Span) -> Span:
    """The part of `a` in a function's domain. With no such part, the function gives NaN."""
    if len(a.ends) == 1:
        return a
    return Span(np.where(a.high >= lowest, np.maximum(a.low, lowest), a.low), a.high)


def _sqrt(grid: Grid, a: Span) -> Span:
    return _rounded(grid, _in_domain(0, a).map(np.sqrt), (a,), lambda r, x: r * r == x)


def _library(grid: Grid, result: Span, a: Span, ulps: float) -> Span:
    """CUDA counts its `ulps` from the correctly rounded result. At 0 and at the infinities it is exact."""
    exact = ~a.is_open & ((a.low == 0) | np.isinf(a.low))
    padded = grid.padded(result, ulps + 0.5)
    return where(exact, result, padded) if exact.any() else padded


def _monotonic(function: Callable[[Array], Any], ulps: float, lowest: float = -math.inf) -> OnSpans:
    return lambda grid, a: _library(grid, corners(function, _in_domain(lowest, a)), a, ulps)


def _wave(function: Callable[[Array], Any], slope: Callable[[Array], Any]) -> OnSpans:
    def apply(grid: Grid, a: Span) -> Span:
        result = corners(function, a)
        if len(a.ends) > 1:
            is_wide, first, last = a.high - a.low >= math.pi, slope(a.low), slope(a.high)
            low = np.where(is_wide | ((first < 0) & (last > 0)), -1.0, result.low)
            result = Span(low, np.where(is_wide | ((first > 0) & (last < 0)), 1.0, result.high))
        return _library(grid, result, a, 2)

    return apply


def _erf(values: Array) -> Array:
    return np.array([math.erf(each) for each in values.ravel().tolist()]).reshape(values.shape)


def _fabs(_: Grid, a: Span) -> Span:
    result = corners(np.abs, a)
    if len(a.ends) == 1:
        return result
    return Span(np.where((a.low < 0) & (a.high > 0), 0.0, result.low), result.high)


def _pow(grid: Grid, base: Span, exponent: Span) -> Span:
    result = corners(np.power, base, exponent)
    if (has_zero := (base.low < 0) & (base.high >= 0)).any():
        at_zero = (corners(np.power, Span.point(zero), exponent) for zero in (0.0, -0.0))
        result = where(has_zero, hull(result, *at_zero), result)
    return _library(grid, result, base, 4)


def _sigmoid(grid: Grid, a: Span) -> Span:
    """As math.cuh has it, with a reciprocal that may be one more unit off."""
    return grid.padded(divide(grid, _ONE, add(grid, _ONE, FUNCTIONS["exp"](grid, negative(a)))), 1)


def _floor_div(grid: Grid, a: Span, b: Span) -> Span:
    result = corners(lambda x, y: np.where(y == 0, 0.0, np.floor_divide(x, y)), a, b)
    is_large = np.maximum(-result.low, result.high) * grid.epsilon > 0.125  # its steps round too
    result = where(is_large, grid.padded(result, 4), result)
    return where(b.is_open & (b.low <= 0) & (b.high >= 0), ANY_FLOAT, result)


def _mod(grid: Grid, a: Span, b: Span) -> Span:
    result = corners(lambda x, y: np.where(y == 0, 0.0, np.mod(x, y)), a, b)
    result = _rounded(grid, result, (a, b), lambda r, x, y: r == np.fmod(x, y))
    return where((a.is_open | b.is_open) & _floor_div(grid, a, b).is_open, hull(_ZERO, b), result)


def _exactly(function: Callable[..., Any]) -> OnSpans:
    return lambda _, *operands: corners(function, *operands)


OPERATORS: Mapping[str, OnSpans] = {"+": add, "-": subtract, "*": multiply, "/": divide}

# The functions of math.cuh. The ulps are the larger of float's and double's in CUDA's programming guide.
FUNCTIONS: Mapping[str, OnSpans] = {
    "ceil": _exactly(np.ceil),
    "cos": _wave(np.cos, lambda x: -np.sin(x)),
    "erf": _monotonic(_erf, 2),
    "exp": _monotonic(np.exp, 2),
    "exp2": _monotonic(np.exp2, 2),
    "expm1": _monotonic(np.expm1, 1),
    "fabs": _fabs,
    "float_floor_div": _floor_div,
    "float_mod": _mod,
    "floor": _exactly(np.floor),
    "fmax": _exactly(np.fmax),
    "fmin": _exactly(np.fmin),
    "log": _monotonic(np.log, 1, lowest=0),
    "log1p": _monotonic(np.log1p, 1, lowest=-1),
    "log2": _monotonic(np.log2, 1, lowest=0),
    "pow": _pow,
    "rint": _exactly(np.rint),
    "rsqrt": _monotonic(lambda x: 1 / np.sqrt(x), 2, lowest=0),
    "sigmoid": _sigmoid,
    "silu": lambda grid, a: multiply(grid, a, _sigmoid(grid, a)),
    "sin": _wave(np.sin, np.cos),
    "sqrt": _sqrt,
    "tanh": _monotonic(np.tanh, 2),
}
