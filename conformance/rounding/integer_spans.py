"""Integer arithmetic on spans. An integer has more than one value only after a near-tie of floats."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernspec.codegen.model.dtypes import DType
from kernspec.conformance.cases.draw_elements import Array
from kernspec.conformance.rounding.spans import Span, carrier, corners, where
from kernspec.runtime.numbers.numpy_casts import numpy_dtype
from kernspec.runtime.numbers.random import philox


@dataclass(frozen=True)
class OnSpans:
    apply: Callable[..., Any]
    is_monotonic: Callable[..., Any] = lambda *_: False  # over these spans

    def __call__(self, dtype: DType, *operands: Span) -> Span:
        result = corners(self.apply, *operands).map(lambda end: end.astype(carrier(dtype), copy=False))
        if len(result.ends) == 1:
            return result
        has_inner = np.zeros((), bool)  # values that no corner has tried
        for each in operands:
            has_inner = has_inner | (each.is_open & (each.low + each.low.dtype.type(1) != each.high))
        is_unknown = has_inner & ~np.asarray(self.is_monotonic(*operands))
        return _tidy(where(is_unknown, anything(dtype), result) if is_unknown.any() else result)


def anything(dtype: DType) -> Span:
    return Span(*(np.array(end, carrier(dtype)) for end in dtype.limits))


def wrapped(value: Span, dtype: DType) -> Span:
    lowest, highest = dtype.limits
    function = OnSpans(
        lambda end: end.astype(numpy_dtype(dtype)), lambda a: (a.low >= lowest) & (a.high <= highest)
    )
    return function(dtype, value)


def _tidy(span: Span) -> Span:
    return span if span.is_open.any() else Span.point(span.low)


def _stays_small(function: Callable[..., Any]) -> Callable[..., Any]:
    """Whether `function` does not wrap."""

    def test(*operands: Span) -> Any:
        reach = corners(function, *(each.map(lambda end: end.astype(float)) for each in operands))
        return (reach.low >= (0 if operands[0].low.dtype.kind == "u" else -(2**62))) & (reach.high <= 2**62)

    return test


def _quotient(a: Array, b: Array) -> Array:
    return np.asarray(a // b)  # NumPy too gives 0 for a divisor of 0, and wraps the lowest integer over -1


def _shift(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(value: Array, count: Array) -> Any:
        is_all = count.astype(np.uint64) > 63
        return function(
            function(value, np.where(is_all, 63, count).astype(value.dtype)), is_all.astype(value.dtype)
        )

    return apply


def _power(base: Array, exponent: Array) -> Array:
    result = np.power(base.astype(np.uint64), exponent.astype(np.uint64)).astype(base.dtype)
    return np.where((exponent < 0) & (np.abs(base) != 1), base.dtype.type(0), result)


def _in_one_period(a: Span, b: Span) -> Any:
    return ~b.is_open & (_quotient(a.low, b.low) == _quotient(a.high, b.low))


def _always(*_: Span) -> bool:
    return True


# By the C++ operator, or by the name in integers.cuh.
FUNCTIONS: Mapping[str, OnSpans] = {
    "+": OnSpans(np.add, _stays_small(np.add)),
    "-": OnSpans(np.subtract, _stays_small(np.subtract)),
    "*": OnSpans(np.multiply, _stays_small(np.multiply)),
    "&": OnSpans(np.bitwise_and),
    "|": OnSpans(np.bitwise_or),
    "^": OnSpans(np.bitwise_xor),
    "floor_mod_by_reciprocal": OnSpans(lambda a, b, _: a % b, lambda a, b, _: _in_one_period(a, b)),
    "integer_power": OnSpans(_power),
    "max": OnSpans(np.maximum, _always),
    "min": OnSpans(np.minimum, _always),
    "philox": OnSpans(philox),
    "popcount": OnSpans(lambda bits: sum(bits >> np.uint64(at) & np.uint64(1) for at in range(64))),
    "quotient": OnSpans(_quotient, lambda _, b: (b.low > 0) | (b.high < 0)),
    "remainder": OnSpans(np.remainder, _in_one_period),
    "shift_left": OnSpans(_shift(np.left_shift), _stays_small(lambda a, b: a * 2**b)),
    "shift_right": OnSpans(_shift(np.right_shift), lambda _, b: b.low >= 0),
}
