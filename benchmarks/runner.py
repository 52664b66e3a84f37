"""Run the chosen rows in child processes, so that a crash or a hang costs one time and no more."""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import platform
import queue
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

import torch

from benchmarks import host, measure
from benchmarks.results import OURS, Result, Settings
from benchmarks.rows import ROWS
from kernspec.conformance.workers import Worker
from kernspec.runtime.cuda import nvrtc

TIMEOUT = 240  # seconds for one contender, with its compile and its waits for the GPU
_LIBRARIES = ("flashinfer-python", "fla-core")
_SLOWEST = ("rollout", "decode step")  # to compile, so these rows go first


def describe_machine(settings: Settings) -> dict[str, str]:
    return {
        "device": measure.open_bench(settings.rehearsal)[1].name,
        "host": f"{platform.machine()}, {os.cpu_count()} cores",
        "Python": platform.python_version(),
        "PyTorch": str(torch.__version__),
        "cuda-bindings": importlib.metadata.version("cuda-bindings"),
        "NVRTC": nvrtc.version(),
    } | {each.name: each.version for each in importlib.metadata.distributions() if each.name in _LIBRARIES}


def refuse_unknown_knobs(names: Sequence[str], settings: Settings) -> None:
    if not settings.knobs:
        return
    offered = {knob for name in names if name in ROWS for knob in measure.offered_knobs(ROWS[name])}
    if unknown := settings.knobs.keys() - offered:
        raise ValueError(
            f"no chosen row has the knob {min(unknown)}; they have: {', '.join(sorted(offered))}"
        )


def run_rows(worker: Worker, names: Sequence[str], settings: Settings) -> Iterator[Result]:
    """The device rows side by side, as each ends. Then the host rows, with no other process left."""
    rows = sorted((name for name in names if name in ROWS), key=lambda name: not name.startswith(_SLOWEST))
    cores = 1 if settings.rehearsal else len(os.sched_getaffinity(0))
    with contextlib.ExitStack() as stack:
        idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for each in [worker, *(stack.enter_context(Worker()) for _ in range(min(len(rows), cores) - 1))]:
            idle.put(each)

        def measured(name: str) -> Result:
            own = idle.get()
            try:
                return _device_row(own, name, settings)
            finally:
                idle.put(own)

        threads = ThreadPoolExecutor(idle.qsize())
        stack.callback(threads.shutdown, cancel_futures=True)
        yield from (each.result() for each in as_completed([threads.submit(measured, name) for name in rows]))
    yield from (_host_row(worker, name, settings) for name in names if name not in ROWS)


def _device_row(worker: Worker, name: str, settings: Settings) -> Result:
    """After a crash, the contenders that are left run in a new process."""
    result = ROWS[name].blank()
    while True:
        running = ""
        worker.send(measure.measure, name, settings, frozenset({*result.microseconds, *result.errors}))
        try:
            for contender, so_far in worker.receive(TIMEOUT):
                running = contender
                result.moved_bytes = so_far.moved_bytes
                result.microseconds |= so_far.microseconds
                result.errors |= so_far.errors
        except Exception as error:
            result.errors[running or OURS] = measure.describe(error)
            if running:
                continue
        return result


def _host_row(worker: Worker, name: str, settings: Settings) -> Result:
    try:
        result: Result = worker.call(host.measure, name, settings, timeout=TIMEOUT)
    except Exception as error:
        result = host.blank(name)
        result.errors[OURS] = measure.describe(error)
    return result
