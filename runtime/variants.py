"""Find the kernels for a variant on a device: generate, compile and load them the first time."""

from __future__ import annotations

import dataclasses
import threading
import weakref
from collections.abc import Hashable

from kernspec.codegen.model import Spec
from kernspec.codegen.program import Program
from kernspec.codegen.variant import Variant
from kernspec.runtime import driver, tuning
from kernspec.runtime.arrays.view import HOST
from kernspec.runtime.launches import Kernels
from kernspec.runtime.options import Options

# Shared, since conformance and tuning make many operations of one spec.
_programs: weakref.WeakKeyDictionary[Spec, dict[Hashable, Program]] = weakref.WeakKeyDictionary()


class Variants:
    """The variants of one operation that have been called."""

    def __init__(self, spec: Spec, options: Options) -> None:
        self.spec = spec
        self.options = options
        self._loaded: dict[Hashable, Kernels] = {}
        self._lock = threading.RLock()

    def load(self, variant: Variant, device: int) -> Kernels:
        key = _key(variant), device
        if key not in self._loaded:
            with self._lock:
                if key not in self._loaded:
                    self._loaded[key] = self._load(variant, device)
        return self._loaded[key]

    def _load(self, variant: Variant, device: int) -> Kernels:
        spec, options = self.spec, self.options
        knobs = options.knobs
        if knobs is None:
            knobs = {} if device == HOST else tuning.knobs_for(spec, variant, driver.gpu(device).name)
        program = program_for(spec, dataclasses.replace(variant, knobs=knobs))
        if options.rewrite:
            program = options.rewrite(program)
        if device == HOST:
            from kernspec.runtime.cpu_kernels import CpuKernels

            return CpuKernels(program, options)
        from kernspec.runtime.gpu_kernels import GpuKernels

        return GpuKernels(program, driver.gpu(device), options.sm_count)


def program_for(spec: Spec, variant: Variant) -> Program:
    from kernspec.codegen.kernels import build_program

    programs, key = _programs.setdefault(spec, {}), _key(variant)
    if key not in programs:
        programs[key] = build_program(spec, variant)
    return programs[key]


def _key(variant: Variant) -> Hashable:
    statics = repr(sorted(variant.statics.items()))  # as text, since NaN != NaN and 0.0 == -0.0
    mappings = (frozenset(each.items()) for each in (variant.dtypes, variant.layouts, variant.knobs))
    return statics, *mappings, variant.given, variant.aliased, variant.wide
