"""Arrays in GPU memory, for programs that have no framework."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from kernspec.codegen.errors import ArgumentError
from kernspec.codegen.model.dtypes import DType
from kernspec.runtime.arrays import dlpack
from kernspec.runtime.arrays.numpy_arrays import NUMPY
from kernspec.runtime.cuda import driver, streams
from kernspec.runtime.cuda.memory import Memory, scratch
from kernspec.runtime.numbers.numpy_casts import Array, numpy_dtype
from kernspec.runtime.view import (
    Allocator,
    Library,
    Namer,
    Reading,
    Shape,
    View,
    Workspace,
    default_stream,
    dense_strides,
    reading_of_view,
)


class DeviceArray:
    """An array on a GPU, made by `to_device` or by an operation. Other libraries take it through DLPack."""

    def __init__(self, view: View) -> None:
        self._view = view

    @property
    def shape(self) -> Shape:
        return self._view.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self._view.dtype)

    @property
    def device(self) -> int:
        """The index of its GPU."""
        return self._view.device

    @property
    def pointer(self) -> int:
        """The address of its first element."""
        return self._view.pointer

    def numpy(self) -> Array:
        """Wait for all work on its GPU, and copy it to the host."""
        view = self._view
        if not view.size:
            return np.empty(self.shape, self.dtype)
        low, high = view.span
        memory = np.empty(high - low, np.uint8)
        with driver.gpu(self.device).primary():
            driver.call("cuCtxSynchronize")
            driver.call("cuMemcpyDtoH", memory.ctypes.data, view.pointer + low, memory.size)
        return np.asarray(np.ndarray(self.shape, self.dtype, memory, -low, view.strides), order="C")

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device})"

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("a DeviceArray is in GPU memory; call its .numpy() for a copy on the host")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a DeviceArray cannot be pickled or copied; use its .numpy() and to_device")

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a DeviceArray is lent only where it is; call its .numpy() for a copy")
        if stream != -1:
            theirs = 0 if stream in (None, dlpack.LEGACY_STREAM) else stream or 0
            if theirs:
                streams.order(driver.gpu(self.device), first=0, then=theirs)
            self._view.owner.wait_before(theirs, writes=True)
        return dlpack.lend(self._view, max_version)


def to_device(array: Any, device: int = 0) -> DeviceArray:
    """Copy a NumPy array, or anything that NumPy can convert, to the GPU with that index."""
    try:
        host = NUMPY.view(np.asarray(array, order="C"), default_stream)
    except ArgumentError as error:
        raise ArgumentError(f"to_device: the array {error}") from None
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"to_device: NumPy cannot convert the array: {error}") from error
    if not isinstance(device, int | np.integer):
        raise ArgumentError(f"to_device: 'device' must be the index of a GPU, but got {device!r}")
    gpu = driver.gpu(operator.index(device))
    result = _empty(host.shape, host.dtype, gpu, 0)
    if host.size:
        with gpu.current():
            driver.call("cuMemcpyHtoD", result.pointer, host.pointer, host.size * host.dtype.size)
            driver.call("cuStreamSynchronize", 0)  # a copy from pageable memory may return before it lands
    return result


def view_of(base: DeviceArray, byte_offset: int, shape: Shape, strides: Shape, dtype: DType) -> DeviceArray:
    """Another array in the memory of `base`. The strides are in bytes, and nothing is checked."""
    pointer = base.pointer + byte_offset
    return DeviceArray(base._view._replace(pointer=pointer, shape=shape, strides=strides, dtype=dtype))


def _empty(shape: Shape, dtype: DType, gpu: driver.Gpu, stream: int) -> DeviceArray:
    memory = Memory(gpu, math.prod(shape) * dtype.size, taken_on=stream)
    strides = dense_strides(shape, dtype)
    return DeviceArray(View(memory.pointer, shape, strides, dtype, gpu.index, True, memory))


class DeviceArrays(Library):
    name = "kernspec"
    precedence = 1
    plain_types = frozenset([DeviceArray])

    def reading(self, array: str, dtype: DType, device: int, name: Namer) -> Reading:
        reading = reading_of_view(f"{array}._view", dtype, device, name)
        is_foreign = f"{name(type)}({array}) is not {name(DeviceArray)} or {reading.is_foreign}"
        is_foreign += f" or {array}._view.owner.uses"  # another stream's work must be waited for
        # Its memory is ordered with the default stream alone.
        return reading._replace(is_foreign=is_foreign, is_unfit="_stream is not None")

    def view(self, array: Any, stream: Callable[[int], int]) -> View:
        view: View = array._view
        return view

    def allocator(self, dtype: DType, device: int) -> Allocator:
        gpu = driver.gpu(device)

        def allocate(shape: Shape, strides: Shape, stream: int | None) -> tuple[DeviceArray, int]:
            if stream and gpu.is_capturing(stream):
                raise ArgumentError(
                    "outputs cannot be allocated while a graph is captured, except by PyTorch or CuPy; "
                    "pass them by keyword"
                )
            array = _empty(shape, dtype, gpu, stream or 0)
            return array, array.pointer

        return allocate

    def workspace(self, device: int) -> Workspace:
        gpu = driver.gpu(device)

        def reserve(size: int, stream: int | None) -> tuple[Memory, int]:
            memory = scratch(gpu, size, stream or 0)
            return memory, memory.pointer

        return reserve


DEVICE_ARRAYS = DeviceArrays()
