"""Time workloads beside a copy, in a process that is replaced when a kernel faults or hangs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernspec.codegen.errors import KernspecError
from kernspec.codegen.model.spec import Spec
from kernspec.conformance.bench.timers import open_timer
from kernspec.conformance.bench.workload import Workload
from kernspec.conformance.workers import Worker, WorkerError, WorkerTimeoutError, worker_spec
from kernspec.runtime.store import tuning

DEFAULT_TIMEOUT = 300  # seconds: a large workload takes long to draw, and so does its reference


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
        if not self.microseconds or not self.copy_microseconds:
            return None
        return self.copy_microseconds / self.microseconds


def measure_workloads(
    workloads: Mapping[Spec, Sequence[str]], device: str, timeout: float = DEFAULT_TIMEOUT
) -> Iterator[Measurement]:
    """One measurement for each of the named workloads, in order."""
    with Worker() as worker:
        for spec, names in workloads.items():
            for name in names:
                try:
                    yield worker.call(_measure, spec.path, name, device, timeout=timeout)
                except (KernspecError, MemoryError) as error:
                    yield Measurement(spec.name, name, error=why_failed(error))


def why_failed(error: Exception) -> str:
    if isinstance(error, WorkerTimeoutError):
        return f"{error}, so the kernel may never end. If it or its reference is only slow, raise --timeout"
    if isinstance(error, WorkerError):
        return "the kernel crashed the process that ran it"
    return f"the workload does not fit in memory: {error}" if isinstance(error, MemoryError) else str(error)


def _measure(path: Path, name: str, kind: str) -> Measurement:
    spec, device = worker_spec(path), open_timer(kind)
    workload = Workload(spec, spec.workloads[name], device)
    knobs = {} if kind == "cpu" else dict(tuning.knobs_for(spec, workload.variant, device.name))
    moved_bytes, microseconds = workload.moved_bytes, workload.microseconds(knobs)
    del workload  # the copy needs its memory
    copy = device.copy_microseconds(moved_bytes) if moved_bytes else None
    return Measurement(spec.name, name, device.name, microseconds, moved_bytes, copy, knobs)
