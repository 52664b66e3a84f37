"""Tensors of spans: reads, stores and atomic additions, at positions that may be spans themselves."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from kernspec.codegen.model.dtypes import DType
from kernspec.conformance.cases.draw_elements import Array
from kernspec.conformance.rounding import integer_spans
from kernspec.conformance.rounding.float_spans import Grid
from kernspec.conformance.rounding.spans import OutOfReachError, Span, carrier, hull, select

_MOST_CANDIDATES = 2**24


def read(tensor: Span, dtype: DType, position: Sequence[Span]) -> Span:
    """`tensor` may be in its own dtype, as an input is. Outside it the value is 0."""
    shape, wide = tensor.low.shape, carrier(dtype)
    if not tensor.low.size:
        return Span.point(np.zeros((), wide))

    def at(indices: Sequence[Array]) -> Span:
        offset, inside = _offsets(indices, shape)
        found = tensor.map(lambda end: end.reshape(-1).take(offset).astype(wide))
        return found if inside.all() else found.map(lambda end: np.where(inside, end, wide.type(0)))

    if not any(each.is_open.any() for each in position):
        return at([each.low for each in position])
    box = np.broadcast_shapes(*(end.shape for each in position for end in each.ends))
    owners, indices = _candidates(
        [each.map(lambda end: np.broadcast_to(end, box).ravel()) for each in position], shape
    )
    found, starts = at(indices), np.flatnonzero(np.diff(owners, prepend=-1))
    low, high = np.fmin.reduceat(found.low, starts), np.fmax.reduceat(found.high, starts)
    return Span(low.reshape(box), high.reshape(box))


class Draft:
    """A tensor while a stage writes it. The arguments of a write are flat, in the order of their effect."""

    def __init__(self, before: Span, dtype: DType) -> None:
        self.dtype, self.shape = dtype, before.low.shape
        self.low, self.high = (
            end.astype(carrier(dtype), order="C").ravel() for end in (before.low, before.high)
        )
        self.additions: Array | None = None  # how many each element has had since it was stored
        self.mass = np.zeros(0)  # and the sum of their sizes

    def store(self, position: Sequence[Span], value: Span, active: Span) -> None:
        owners, offsets, is_sure = self._targets(position, active)
        sure, unsure = offsets[is_sure], offsets[~is_sure]
        self.low[sure], self.high[sure] = value.low[owners[is_sure]], value.high[owners[is_sure]]
        np.fmin.at(self.low, unsure, value.low[owners[~is_sure]])
        np.fmax.at(self.high, unsure, value.high[owners[~is_sure]])
        if self.additions is not None:
            self.additions[sure], self.mass[sure] = 0, 0
            np.fmax.at(self.mass, offsets, _size(value)[owners])

    def add(self, position: Sequence[Span], value: Span, active: Span) -> None:
        owners, offsets, is_sure = self._targets(position, active)
        terms = value.map(lambda end: end[owners].astype(self.low.dtype))
        terms = select(Span(is_sure, np.ones_like(is_sure)), terms, Span.point(self.low.dtype.type(0)))
        if self.dtype.is_float:
            if self.additions is None:
                self.additions, self.mass = np.zeros(self.low.shape), _size(Span(self.low, self.high))
            np.add.at(self.additions, offsets, 1)
            np.add.at(self.mass, offsets, _size(terms))
        np.add.at(self.low, offsets, terms.low)
        np.add.at(self.high, offsets, terms.high)

    def finished(self, grid: Grid) -> Span:
        """Additions come in any order, and each rounds to `grid`."""
        span = hull(Span.point(self.low), Span.point(self.high))
        if self.additions is not None:
            reach = self.mass * (1 + np.minimum(self.additions * grid.epsilon, 1))
            # A 16-bit sum rounds to float32 first, and the ends here have rounded as often.
            error = self.additions * grid.ulp(reach) * (0.5 + 2**-12 + 2**-52 / grid.epsilon)
            span = grid.overflowing(Span(span.low - error, span.high + error))
        elif not self.dtype.is_float:
            span = integer_spans.wrapped(span, self.dtype)
        span = span if span.is_open.any() else Span.point(span.low)
        return span.map(lambda end: end.reshape(self.shape))

    def _targets(self, position: Sequence[Span], active: Span) -> tuple[Array, Array, Array]:
        """Each element that may be written: by which write, its offset, and whether it surely is."""
        writes = np.flatnonzero(active.high)
        position = [each.map(lambda end: end[writes]) for each in position]
        owners, indices, is_sure = np.arange(len(writes)), [each.low for each in position], active.low[writes]
        for each in position:
            is_sure &= ~each.is_open
        if any(each.is_open.any() for each in position):
            owners, indices = _candidates(position, self.shape)
        offsets, inside = (np.broadcast_to(each, owners.shape) for each in _offsets(indices, self.shape))
        return writes[owners[inside]], offsets[inside], is_sure[owners[inside]]


def _size(span: Span) -> Array:
    return np.asarray(np.fmax(np.abs(span.low), np.abs(span.high)))


def _offsets(indices: Sequence[Array], shape: tuple[int, ...]) -> tuple[Array, Array]:
    offset, inside = np.zeros((), np.int64), np.ones((), bool)
    for axis, (index, length) in enumerate(zip(indices, shape, strict=True)):
        offset = offset + np.clip(index, 0, length - 1) * math.prod(shape[axis + 1 :])
        if not (is_within := (index >= 0) & (index < length)).all():
            inside = inside & is_within
    return np.asarray(offset), np.asarray(inside)


def _candidates(position: Sequence[Span], shape: tuple[int, ...]) -> tuple[Array, list[Array]]:
    """Every position in these flat spans, with the number of its span. One outside stands for all there."""
    owners = np.arange(len(position[0].low))
    indices: list[Array] = []
    for span, length in zip(position, shape, strict=True):
        first, last = (np.clip(end[owners], -1, length) for end in (span.low, span.high))
        counts = last - first + 1
        if counts.sum() > _MOST_CANDIDATES:
            raise OutOfReachError
        owners, indices = np.repeat(owners, counts), [np.repeat(each, counts) for each in indices]
        indices.append(np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(len(owners)))
    return owners, indices
