"""Run tasks in other processes, so that every core compiles and a kernel that crashes takes only its own."""

from __future__ import annotations

import functools
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import TypeVar

from kernspec.codegen.loader import load_spec
from kernspec.codegen.model import Spec

Task = TypeVar("Task")
Result = TypeVar("Result")

MAX_GPU_WORKERS = 8  # each holds a CUDA context of a few hundred megabytes


def worker_count(device: str) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores if device == "cpu" else min(cores, MAX_GPU_WORKERS)


@functools.cache
def worker_spec(path: Path) -> Spec:
    """In a worker, each spec is loaded once, and so are its programs."""
    return load_spec(path)


def run_tasks(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    workers: int,
    *,
    crashed: Callable[[Task], Result],
    is_wanted: Callable[[Task], bool] = lambda task: True,
    spoils_worker: Callable[[Result], bool] = lambda result: False,
) -> Iterator[tuple[Task, Result]]:
    """Each task with its result, in order. A task that is no longer wanted when its turn nears is dropped."""
    left, is_alone = list(tasks), False
    while left := [task for task in left if is_wanted(task)]:
        batch = left[:1] if is_alone else left[:]
        # A forked process could not start CUDA again.
        pool = ProcessPoolExecutor(min(workers, len(batch)), multiprocessing.get_context("spawn"), _start)
        try:
            futures = [pool.submit(function, task) for task in batch]
            for task, future in zip(batch, futures, strict=True):
                result = future.result() if is_wanted(task) else None
                left.pop(0)
                if result is None:
                    continue
                yield task, result
                if spoils_worker(result):
                    break
                for other, pending in zip(batch, futures, strict=True):
                    if not is_wanted(other):
                        pending.cancel()
            is_alone = False
        except BrokenProcessPool:
            if is_alone:
                yield left[0], crashed(left.pop(0))
            is_alone = not is_alone  # any running task may have been the cause, so the next runs alone
        finally:
            pool.shutdown(cancel_futures=True)


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker at once, with no traceback
