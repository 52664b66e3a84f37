"""Time on a GPU with graphs and events, through the driver alone, and measure its copy kernel."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kernspec.codegen.errors import DeviceError
from kernspec.codegen.program import Program
from kernspec.codegen.render import TEMPLATES
from kernspec.conformance.bench.timing import ROTATED_SETS, Replay, in_rotation, microseconds_per_call
from kernspec.conformance.cases.draw_elements import Array
from kernspec.runtime.arrays.device_array import to_device
from kernspec.runtime.cuda import driver, nvrtc

ACCESS_BYTES = 16
COPY_SCHEDULES = tuple(itertools.product((128, 256, 512), (1, 2, 4)))  # threads a block, accesses a thread
_NOISE_WORDS = 1_000_003  # a source repeats this many random words: a prime, so that a wrong index shows


def _microseconds_between(start: Any, end: Any) -> float:
    """Not through the bindings: CUDA 13's ask for a version of this function that is new in 12.8."""
    milliseconds, events = ctypes.c_float(), [ctypes.c_void_p(int(each)) for each in (start, end)]
    if status := driver.entry_point("cuEventElapsedTime")(ctypes.byref(milliseconds), *events):
        raise driver.failure("cuEventElapsedTime", status)
    return 1000 * milliseconds.value


@functools.cache
def copy_kernels() -> Mapping[int, Any]:
    """The copy kernel for each number of accesses that a thread makes."""
    gpu = driver.gpu()
    program = Program("copy", (TEMPLATES / "bench/copy.cu").read_text(encoding="utf-8"), launches=())
    with gpu.current():
        module = driver.call("cuModuleLoadData", nvrtc.compile_program(program, gpu.arch).image)
        unrolls = {unroll for _, unroll in COPY_SCHEDULES}
        return {each: driver.call("cuModuleGetFunction", module, f"copy_{each}".encode()) for each in unrolls}


class GpuTimer:
    def __init__(self) -> None:
        self._gpu = driver.gpu()
        self.name = self._gpu.name
        with self._gpu.current():
            flags = int(driver.api().CUstream_flags.CU_STREAM_NON_BLOCKING)
            self.stream = int(driver.call("cuStreamCreate", flags))

    def has_room_for(self, size: int) -> bool:
        with self._gpu.current():
            free, _ = driver.call("cuMemGetInfo")
        return bool(size <= free // 2)

    def upload(self, array: Array) -> Any:
        return to_device(array)

    def download(self, array: Any) -> Array:
        return np.asarray(array.numpy())

    def overwrite(self, target: Any, array: Array) -> None:
        self._write(target.pointer, np.ascontiguousarray(array))

    def record(self, run: Callable[[], object]) -> Replay:
        cuda = driver.api()
        with self._gpu.current():
            driver.call(
                "cuStreamBeginCapture", self.stream, cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            )
            try:
                run()
            finally:
                status, graph = cuda.cuStreamEndCapture(self.stream)
            if status:
                raise driver.failure("capturing a graph", status)
            executable = driver.call("cuGraphInstantiate", graph, 0)
            driver.call("cuGraphDestroy", graph)

        def replay() -> None:
            driver.call("cuGraphLaunch", executable, self.stream)

        weakref.finalize(replay, cuda.cuGraphExecDestroy, executable).atexit = False
        return replay

    def clock(self, replay: Replay, replays: int) -> Sequence[float]:
        """An untimed replay goes first: it warms up, and keeps the GPU busy while the others are queued."""
        with self._gpu.current():
            events = [driver.call("cuEventCreate", 0) for _ in range(replays + 1)]
            try:
                for event in events:
                    replay()
                    driver.call("cuEventRecord", event, self.stream)
                driver.call("cuStreamSynchronize", self.stream)
                return [_microseconds_between(*pair) for pair in itertools.pairwise(events)]
            finally:
                for event in events:
                    driver.api().cuEventDestroy(event)

    def run_once(self, run: Callable[[], object]) -> None:
        run()
        self._gpu.synchronize()

    def copy_microseconds(self, moved_bytes: int) -> float:
        """The time of the copy kernel's fastest schedule, whose result is checked."""
        count = max(1, round(moved_bytes / (2 * ACCESS_BYTES)))
        noise = np.random.default_rng(0).integers(1, 2**63, min(_NOISE_WORDS, 2 * count), np.int64)
        data = np.resize(noise, 2 * count)
        sets = ROTATED_SETS if self.has_room_for((ROTATED_SETS + 1) * data.nbytes) else 1
        with self._buffers(1 + sets, data.nbytes) as (target, *sources):
            self._write(sources[0], data)
            for source in sources[1:]:
                driver.call("cuMemcpyDtoDAsync", source, sources[0], data.nbytes, self.stream)

            def time(schedule: tuple[int, int]) -> float:
                copies = [functools.partial(self._copy, each, target, count, *schedule) for each in sources]
                return microseconds_per_call(
                    lambda calls: self.record(lambda: in_rotation(copies, calls)), self.clock
                )

            times = {schedule: time(schedule) for schedule in COPY_SCHEDULES}
            driver.call("cuMemsetD8Async", target, 0, data.nbytes, self.stream)
            fastest = min(times, key=times.__getitem__)
            self.run_once(lambda: self._copy(sources[-1], target, count, *fastest))
            copied = np.empty_like(data)
            driver.call("cuMemcpyDtoH", copied.ctypes.data, target, data.nbytes)
        if not np.array_equal(copied, data):
            raise DeviceError("the copy kernel gave a wrong result")
        return times[fastest]

    def _copy(self, source: int, target: int, count: int, threads: int, unroll: int) -> None:
        cuda = driver.api()
        config = cuda.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = -(-count // (threads * unroll)), 1, 1
        config.blockDimX, config.blockDimY, config.blockDimZ = threads, 1, 1
        config.hStream = self.stream
        if self._gpu.capability >= 90:
            early = cuda.CUlaunchAttribute()
            early.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            early.value.programmaticStreamSerializationAllowed = 1
            config.attrs, config.numAttrs = [early], 1
        params = (source, target, count), (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_longlong)
        driver.call("cuLaunchKernelEx", config, copy_kernels()[unroll], params, 0)

    def _write(self, pointer: int, array: Array) -> None:
        if array.nbytes:
            with self._gpu.current():
                driver.call("cuMemcpyHtoDAsync", pointer, array.ctypes.data, array.nbytes, self.stream)
                driver.call("cuStreamSynchronize", self.stream)

    @contextlib.contextmanager
    def _buffers(self, count: int, size: int) -> Iterator[list[int]]:
        """Timer memory, with the GPU current and the copy kernels loaded while it lasts."""
        copy_kernels()
        pointers: list[int] = []
        with self._gpu.current():
            try:
                for _ in range(count):
                    pointers.append(int(driver.call("cuMemAlloc", size)))
                yield pointers
            finally:
                for pointer in pointers:
                    driver.api().cuMemFree(pointer)
