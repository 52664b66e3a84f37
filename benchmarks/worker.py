"""A child process that can be replaced: a faulting kernel ruins its process's CUDA context for good."""

from __future__ import annotations

import contextlib
import importlib
import multiprocessing
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any


class WorkerError(Exception):
    """The job raised, crashed or hung. The process is gone, and the next job starts a new one."""


class Worker:
    def __init__(self) -> None:
        self._process: Any = None

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, *imports: str) -> None:
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, far_end = context.Pipe()
            self._process = context.Process(target=_serve, args=(far_end, imports))
            self._process.start()
            far_end.close()

    def stop(self, patience: float = 5) -> None:
        """An idle process ends by itself once the pipe closes, and then frees what it holds."""
        if self._process is not None:
            self._pipe.close()
            self._process.join(patience)
            self._process.kill()
            self._process.join()
            self._process = None

    def send(self, job: Callable[..., Any], *arguments: Any) -> None:
        self.start()
        with contextlib.suppress(OSError):  # `receive` tells that the process died
            self._pipe.send((job, arguments))

    def receive(self, patience: float) -> Iterator[Any]:
        """What the job yields, as it comes, or else the one thing that it returns."""
        try:
            while self._pipe.poll(patience):
                kind, value = self._pipe.recv()
                if kind == "done":
                    return
                if kind == "error":
                    break
                yield value
            else:
                value = f"no result in {patience:g} s"
        except (EOFError, OSError):
            self._process.join(5)
            value = f"the process died with status {self._process.exitcode}"
        self.stop(patience=0)
        raise WorkerError(value)

    def call(self, job: Callable[..., Any], *arguments: Any, patience: float) -> Any:
        self.send(job, *arguments)
        (value,) = self.receive(patience)
        return value


def describe(error: BaseException) -> str:
    """The error in a line. Its traceback goes to standard error."""
    traceback.print_exception(error, limit=-4, chain=False)
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


def _serve(pipe: Connection, imports: tuple[str, ...]) -> None:
    for module in imports:
        importlib.import_module(module)
    while True:
        try:
            job, arguments = pipe.recv()
        except (EOFError, OSError):
            return
        try:
            outcome = job(*arguments)
            for value in outcome if isinstance(outcome, Iterator) else [outcome]:
                pipe.send(("value", value))
            pipe.send(("done", None))
        except Exception as error:
            pipe.send(("error", describe(error)))
