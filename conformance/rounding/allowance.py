"""Decide which of a result's differences from the reference are no more than rounding."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from kernspec.conformance.cases.draw import Inputs
from kernspec.conformance.cases.draw_elements import Array
from kernspec.conformance.rounding.formulas import result_spans
from kernspec.conformance.rounding.reruns import rerun
from kernspec.conformance.rounding.spans import Span, hull

_SHAKES = 4
_FLOAT64_NOISE = 4 * 2.0**-52


class Allowance:
    """Of one call. Each span and each rerun is worked out once, and only if an element is still in doubt."""

    def __init__(self, inputs: Inputs, aliased: Mapping[str, str]) -> None:
        self._spans = functools.cache(functools.partial(result_spans, inputs, aliased))
        self._rerun = functools.cache(functools.partial(rerun, inputs))

    def faults(self, name: str, got: Array, want: Array, doubted: Array) -> Array | None:
        """Which of the `doubted` elements rounding does not explain, or None if that cannot be told.

        The kernel must give what its formula may round to, and so must the reference, but for its own
        rounding.
        """
        if (span := self._span(name)) is None or self._rerun() is None:
            return None
        ours = Span.point(got.astype(span.low.dtype))
        strays = doubted & ~span.holds(ours)
        if strays.any() and (widest := self._span(name, any_order=True)):
            strays &= ~widest.holds(ours)
        # An overflow on the way is no rounding, where it reaches the result.
        if (doubted & np.isinf(ours.low)).any() and (unbounded := self._span(name, overflows=False)):
            strays |= doubted & np.isinf(ours.low) & ~unbounded.holds(ours)
        if strays.any():
            return strays
        seen = Span.point(want.astype(span.low.dtype))
        unmet = doubted & ~span.holds(seen)
        reruns = self._reruns(name, _FLOAT64_NOISE)
        while unmet.any() and (again := next(reruns, None)) is not None:
            theirs = Span.point(again.astype(span.low.dtype))
            seen = hull(_finite(seen), _finite(theirs))
            unmet &= ~span.holds(theirs) & ~span.meets(seen)
        return np.asarray(unmet)

    def width(self, name: str) -> Array | float:
        """How far the formula's own steps may move each element, as far as is known."""
        span = self._span(name)
        return 0.0 if span is None else np.nan_to_num(span.high.astype(float) - span.low, posinf=0.0)

    def drift(self, name: str, want: Array, noise: float) -> Array:
        """How far the reference moves when each of its steps is off by about `noise` of itself."""
        moved = np.zeros(want.shape)
        for again in self._reruns(name, noise):
            moved = np.fmax(moved, np.abs(again.astype(float) - want.astype(float)))
        return moved

    def _span(self, name: str, **how: bool) -> Span | None:
        spans = self._spans(**how)
        return spans[name] if spans else None

    def _reruns(self, name: str, noise: float) -> Iterator[Array]:
        # A defined value is made of a scalar as it was passed, and the reference sees that rounded.
        ways: list[dict[str, Any]] = [{}, {"scalars_as_passed": True}]
        ways += [{"noise": sign * noise, "seed": seed} for seed in range(_SHAKES) for sign in (1, -1)]
        return (results[name] for way in ways if (results := self._rerun(**way)))


def _finite(span: Span) -> Span:
    return span.map(lambda end: np.where(np.isinf(end), np.nan, end)) if span.low.dtype.kind == "f" else span
