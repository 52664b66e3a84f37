"""Try mutants in a forked process, since one may crash or never end."""

from __future__ import annotations

import multiprocessing
import warnings
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def each_isolated(
    function: Callable[[Item], Result], items: Sequence[Item], seconds: float, if_lost: Result
) -> Iterator[Result]:
    """`function` of each item, or `if_lost` where it kills its process or takes over `seconds`."""
    context = multiprocessing.get_context("fork")  # the child needs the drawn cases and the loaded library
    done = 0
    while done < len(items):
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_serve, args=(function, items[done:], sender), daemon=True)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # the only other threads are idle BLAS ones
            child.start()
        sender.close()
        try:
            while done < len(items):
                done += 1
                try:
                    result = receiver.recv() if receiver.poll(seconds) else None
                except EOFError:
                    result = None
                if isinstance(result, Exception):
                    raise result
                yield if_lost if result is None else result
                if result is None:
                    break
        finally:
            child.kill()
            child.join()
            receiver.close()


def _serve(function: Callable[[Item], Result], items: Sequence[Item], sender: Connection) -> None:
    try:
        for item in items:
            sender.send(function(item))
    except Exception as error:  # a mistake of ours must not pass for a mutant that was caught
        sender.send(error)
