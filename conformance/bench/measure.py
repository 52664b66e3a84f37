"""Time workloads beside a copy, in a process that is replaced when a kernel faults."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernspec.codegen.errors import DeviceError, KernspecError
from kernspec.codegen.model import Spec
from kernspec.conformance.bench.devices import open_device
from kernspec.conformance.bench.workload import Workload
from kernspec.conformance.workers import run_tasks, worker_spec
from kernspec.runtime import tuning

CRASHED = "the kernel crashed the process that ran it"


@dataclass(frozen=True)
class Measurement:
    """Figures, or else `error`: a result that was wrong has no time."""

    operation: str
    workload: str
    device: str | None = None
    microseconds: float | None = None
    moved_bytes: int | None = None
    copy_microseconds: float | None = None
    knobs: Mapping[str, int] = field(default_factory=dict)  # the tuned ones that were in use
    error: str | None = None

    @property
    def bytes_per_second(self) -> float | None:
        return 1e6 * self.moved_bytes / self.microseconds if self.microseconds and self.moved_bytes else None

    @property
    def share_of_copy(self) -> float | None:
        return (
            self.copy_microseconds / self.microseconds
            if self.microseconds and self.copy_microseconds
            else None
        )


@dataclass(frozen=True)
class _Task:
    path: Path
    blank: Measurement
    device: str


def measure_workloads(specs: Sequence[Spec], device: str) -> Iterator[Measurement]:
    """One measurement for each workload of each spec, in order."""
    tasks = [
        _Task(spec.path, Measurement(spec.name, name), device) for spec in specs for name in spec.workloads
    ]
    for _, (measurement, _) in run_tasks(
        _measure,
        tasks,
        workers=1,
        crashed=lambda task: (dataclasses.replace(task.blank, error=CRASHED), False),
        spoils_worker=lambda outcome: outcome[1],
    ):
        yield measurement


def _measure(task: _Task) -> tuple[Measurement, bool]:
    """The measurement, and whether the device may be lost to this process."""
    try:
        spec, device = worker_spec(task.path), open_device(task.device)
        workload = Workload(spec, spec.workloads[task.blank.workload], device)
        knobs = {} if task.device == "cpu" else dict(tuning.knobs_for(spec, workload.variant, device.name))
        moved_bytes, microseconds = workload.moved_bytes, workload.microseconds(knobs)
        del workload  # the copy needs its memory
        copy = device.copy_microseconds(moved_bytes) if moved_bytes else None
    except (KernspecError, MemoryError) as error:
        return dataclasses.replace(task.blank, error=describe(error)), isinstance(error, DeviceError)
    return Measurement(
        spec.name, task.blank.workload, device.name, microseconds, moved_bytes, copy, knobs
    ), False


def describe(error: Exception) -> str:
    return f"the workload does not fit in memory: {error}" if isinstance(error, MemoryError) else str(error)
