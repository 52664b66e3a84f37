"""The memory that a checked launch may touch, and copies of it that lie far from each other."""

from __future__ import annotations

import ctypes
import dataclasses
import math
import mmap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from kernspec.runtime.cpu import abi
from kernspec.runtime.view import byte_span

_LARGEST_COPY = 16 * 2**20  # a larger tensor is checked where it lies
_SLOT_SIZES = (2**38, 2**32, 4 * _LARGEST_COPY)  # the first that the system grants
_KEPT_ALIGNMENT = 256
_MAP_NORESERVE = 0x4000


@dataclass(frozen=True)
class Region:
    """A tensor or a buffer, under the name of its `Pointer`."""

    name: str
    address: int  # of the first element
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes; zero and negative ones too
    written: bool

    @cached_property
    def span(self) -> tuple[int, int]:
        """Its lowest address, and the one after its highest."""
        low, high = byte_span(self.shape, self.strides, self.itemsize) if self.elements else (0, 0)
        return self.address + low, self.address + high

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    def area(self) -> abi.Area:
        low, high = self.span
        area = abi.Area(low, high - low, abi.Space.TENSOR, self.itemsize, self.written)
        axes = sorted((abs(s), n) for n, s in zip(self.shape, self.strides, strict=True) if n > 1 and s)
        run = self.itemsize
        while axes and axes[0][0] <= run:
            stride, extent = axes.pop(0)
            run += (extent - 1) * stride
        if axes and high > low:
            strides, extents = zip(*reversed(axes), (1, run), strict=True)
            array = ctypes.c_uint64 * len(strides)
            area.rank, area.extents, area.strides = len(strides), array(*extents), array(*strides)
        return area

    def index_at(self, address: int) -> tuple[int, ...]:
        """The index that reaches `address`. It is out of range on the axis that a stray access overran."""
        index = [0] * len(self.shape)
        axes = [axis for axis, stride in enumerate(self.strides) if stride and self.shape[axis] > 1]
        axes = sorted(axes, key=lambda axis: -abs(self.strides[axis])) or list(range(len(index)))[-1:]
        rest = address - self.span[0]
        for axis in axes:
            stride = self.strides[axis] if self.shape[axis] > 1 else self.itemsize
            steps, rest = divmod(rest, abs(stride) or self.itemsize)
            index[axis] = self.shape[axis] - 1 - steps if stride < 0 else steps
        return tuple(index)

    def view(self) -> NDArray[Any]:
        low, high = self.span
        memory = memoryview((ctypes.c_char * (high - low)).from_address(low))
        return np.ndarray(self.shape, f"u{self.itemsize}", memory, self.address - low, self.strides)


class Isolation:
    """Copies of regions with nothing near them, so that an overrun cannot land in another argument.

    A fault leaves the originals as they were. An output that is an input's very memory shares its copy.
    """

    def __init__(self, regions: Sequence[Region]) -> None:
        self._pairs: list[tuple[Region, Region]] = []
        self._slots: list[_Slot] = []
        written = {region.address for region in regions if region.written and region.elements}
        moved: dict[int, int] = {}
        self.regions: list[Region] = []
        for region in sorted(regions, key=lambda region: not region.written):
            is_alias = region.address in written and region.elements > 0
            low, high = region.span
            if is_alias and region.address in moved:
                self.regions.append(dataclasses.replace(region, address=moved[region.address]))
                continue
            copy = region if high - low > _LARGEST_COPY else self._copy(region)
            if is_alias:
                moved[region.address] = copy.address
            self.regions.append(copy)

    def _copy(self, region: Region) -> Region:
        low, high = region.span
        self._slots.append(_Slot.take())
        start = self._slots[-1].middle + low % _KEPT_ALIGNMENT
        copy = dataclasses.replace(region, address=start + region.address - low)
        ctypes.memmove(start, low, high - low)
        if region.written and high > low:
            self._pairs.append((region, copy))
        return copy

    def write_back(self) -> None:
        for region, copy in self._pairs:
            region.view()[...] = copy.view()

    def close(self) -> None:
        _Slot.idle += self._slots


class _Slot:
    """Address space around one copy. Only the pages that are touched take memory."""

    idle: ClassVar[list[_Slot]] = []

    def __init__(self, size: int) -> None:
        self._memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
        self.middle = ctypes.addressof(ctypes.c_char.from_buffer(self._memory)) + size // 2

    @classmethod
    def take(cls) -> _Slot:
        try:
            return cls.idle.pop()
        except IndexError:
            pass
        for size in _SLOT_SIZES[:-1]:
            try:
                return cls(size)
            except OSError:
                continue
        return cls(_SLOT_SIZES[-1])
