"""A program that is loaded for the CPU, and its launches."""

from __future__ import annotations

import ctypes
import functools
import math
import os
import struct
import weakref
from collections.abc import Sequence

from kernspec.codegen.errors import DeviceError
from kernspec.codegen.program import Launch, Program
from kernspec.runtime.cpu import abi, shared_objects, source
from kernspec.runtime.cpu.compiler import find_compiler
from kernspec.runtime.cpu.faults import Scene
from kernspec.runtime.cpu.regions import Isolation, Region
from kernspec.runtime.cpu.variables import Variables, area_of
from kernspec.runtime.device import MAX_BLOCK, MAX_GRID, MAX_THREADS, param_offsets
from kernspec.runtime.elf import Image

SM_COUNT = 4  # each holds one block at a time, the fewest that a GPU can promise
PATIENCE = 50_000_000  # steps without progress before a checked run reports a hang

_PATIENCE_PER_ELEMENT = 256
_PATIENT_THREADS = 256  # a larger block gets more, since each of its threads takes every step of a loop


def load(program: Program, checked: bool = False) -> Module:
    """Compile a program, or find it in the cache. A checked one reports the faults of its kernels."""
    return Module(program, checked)


class Module:
    def __init__(self, program: Program, checked: bool) -> None:
        self.program, self.checked = program, checked
        compiler = find_compiler()
        content = shared_objects.compile_program(compiler, program, checked=checked)
        self._launch = shared_objects.runtime(compiler).library.ks_cpu_launch
        self._image = Image(content)
        self._image_bytes = self._image.loaded_bytes
        self._variables = Variables.of(self._image)
        self.library = library = shared_objects.open_library(content)
        weakref.finalize(self, shared_objects.close_library, library).atexit = False
        self._kernels = ctypes.addressof(ctypes.c_char.in_dll(library, "ks_cpu_kernels"))
        self._address = self._kernels - self._variables.kernels
        self._find_anchor = ctypes.cast(library.ks_cpu_find_anchor, ctypes.c_void_p).value
        self._param_bytes = [param_offsets(launch)[-1] for launch in program.launches]

    def launch(
        self,
        index: int,
        grid: Sequence[int],
        block: Sequence[int],
        shared_bytes: int,
        params: bytes,
        regions: Sequence[Region] = (),
        sm_count: int = SM_COUNT,
        patience: int = PATIENCE,
    ) -> None:
        """Run `program.launches[index]` to its end, or raise KernelFault.

        A checked module needs a region for each pointer among the parameters; a plain one ignores them.
        """
        launch = self.program.launches[index]
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        if 0 in grid:
            return
        check_sizes(launch, grid, block, shared_bytes, sm_count)
        if len(params) < self._param_bytes[index]:
            raise ValueError(f"{launch.kernel} takes {self._param_bytes[index]} bytes, not {len(params)}")
        job = abi.LaunchJob(
            self._kernels + index * abi.KERNEL_BYTES, self._find_anchor, bytes(params), grid, block
        )
        job.resident_blocks, job.cooperative = sm_count, launch.cooperative
        job.cores = 1 if self.checked or launch.cooperative else len(os.sched_getaffinity(0))
        if not self.checked:
            self._run(index, job, shared_bytes, ())
            return
        job.checked, job.either_store_wins = True, launch.either_store_wins
        job.image, job.image_bytes, job.place = self._address, self._image_bytes, self._variables.place
        patience *= max(math.prod(block) // _PATIENT_THREADS, 1)
        job.patience = patience + _PATIENCE_PER_ELEMENT * sum(region.elements for region in regions)
        isolation = Isolation(regions)
        try:
            job.params = self._repointed(index, params, isolation.regions)
            self._run(index, job, shared_bytes, isolation.regions)
            isolation.write_back()
        finally:
            isolation.close()

    def _run(self, index: int, job: abi.LaunchJob, shared_bytes: int, regions: Sequence[Region]) -> None:
        variables = self._variables.at_launch(shared_bytes)
        areas = [region.area() for region in regions] + [area_of(each, self._address) for each in variables]
        job.area_count, job.areas = len(areas), (abi.Area * len(areas))(*areas)
        self._launch(ctypes.byref(job))
        if job.report.fault:
            lines = self._lines if self.checked else []
            raise Scene(self.program, index, job, regions, variables, lines).fault()

    def _repointed(self, index: int, params: bytes, copies: Sequence[Region]) -> bytes:
        launch = self.program.launches[index]
        addresses = {copy.name: copy.address for copy in copies}
        packed = bytearray(params)
        for offset, name in source.pointer_offsets(launch).items():
            if name in addresses:
                struct.pack_into("Q", packed, offset, addresses[name])
            elif any(packed[offset : offset + 8]):
                raise ValueError(f"a checked launch of {launch.kernel} needs a region for {name}")
        return bytes(packed)

    @functools.cached_property
    def _lines(self) -> list[tuple[int, int]]:
        return self._image.lines()


def check_sizes(
    launch: Launch, grid: Sequence[int], block: Sequence[int], shared_bytes: int, sm_count: int
) -> None:
    """Refuse what a GPU would refuse."""
    if not all(0 < size <= most for size, most in zip(grid, MAX_GRID, strict=True)):
        problem = f"its grid is {grid}, and the limits are {MAX_GRID}"
    elif not all(0 < size <= most for size, most in zip(block, MAX_BLOCK, strict=True)):
        problem = f"its block is {block}, and the limits are 1 to {MAX_BLOCK}"
    elif math.prod(block) > MAX_THREADS:
        problem = f"its block has {math.prod(block)} threads, and the limit is {MAX_THREADS}"
    elif not 0 <= shared_bytes <= source.MAX_SHARED_BYTES:
        problem = f"it asks for {shared_bytes} bytes of shared memory; the limit is {source.MAX_SHARED_BYTES}"
    elif sm_count < 1:
        problem = f"sm_count is {sm_count}"
    elif launch.cooperative and math.prod(grid) > sm_count:
        problem = (
            f"it is cooperative with {math.prod(grid)} blocks, and only {sm_count} "
            "can be resident; size its grid from resident_blocks"
        )
    else:
        return
    raise DeviceError(f"{launch.kernel} cannot be launched: {problem}")
