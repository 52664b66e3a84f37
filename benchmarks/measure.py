"""Time one device row: ours, the copy kernel and the peers. A time counts only if its result was right."""

from __future__ import annotations

import contextlib
import dataclasses
import fcntl
import functools
import itertools
import os
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from benchmarks import checks, inputs, peers
from benchmarks.checks import Expect, Results, WrongResultError
from benchmarks.inputs import Draw, Inputs
from benchmarks.libraries import Library
from benchmarks.results import OURS, Result, Settings
from benchmarks.rows import ROWS, Row
from kernspec.codegen import build
from kernspec.codegen.errors import KernspecError
from kernspec.codegen.loader import load_spec
from kernspec.conformance.bench import timing
from kernspec.conformance.bench.timers import Timer, open_timer
from kernspec.runtime.operation import Operation
from kernspec.runtime.options import Options

POISON = 0x7F  # as bytes of any type: NaN, or a number that no row expects
_TUNED = {"coordinate_descent_tuning": True}
COMPILED = {"compiled": {}, "tuned": _TUNED, "tuned with PDL": {**_TUNED, "triton.enable_pdl": True}}


@functools.cache
def open_bench(rehearsal: bool) -> tuple[Draw, Timer]:
    """Where inputs are made, and where they are timed. PyTorch then works on that device's stream."""
    if rehearsal:
        return Draw("cpu", inputs.MINIATURE), open_timer("cpu")
    device = open_timer("cuda")
    torch.cuda.set_stream(torch.cuda.ExternalStream(device.stream))
    return Draw("cuda", inputs.Sizes()), device


@contextlib.contextmanager
def _turn(settings: Settings) -> Iterator[None]:
    """Rows compile side by side, but only one process at a time may time anything or keep the GPU busy."""
    with open(settings.turns or os.devnull, "rb") as lock:  # noqa: PTH123
        fcntl.flock(lock, fcntl.LOCK_EX if settings.turns else fcntl.LOCK_UN)
        yield
        if not settings.rehearsal:
            torch.cuda.synchronize()


def _compiled_peer(row: Row, options: Mapping[str, bool], settings: Settings) -> Callable[..., Any]:
    torch.compiler.reset()
    if settings.rehearsal:
        return torch.compile(row.peer, fullgraph=True, dynamic=False, backend="aot_eager")
    # Each mode searches for itself, and is not handed what another has found.
    return torch.compile(
        row.peer, fullgraph=True, dynamic=False, options={**options, "autotune_local_cache": False}
    )


def _time_compiled(row: Row, options: Mapping[str, bool], sets: list[Inputs], settings: Settings) -> float:
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    unguarded = CachingAutotuner.bench

    def bench(*args: Any, **kwargs: Any) -> Any:
        with _turn(settings):
            return unguarded(*args, **kwargs)

    with mock.patch.object(CachingAutotuner, "bench", bench):
        return _time_checked(row, _compiled_peer(row, options, settings), sets, settings)


def measure(
    name: str, settings: Settings, skip: frozenset[str] = frozenset()
) -> Iterator[tuple[str, Result]]:
    """Yield each contender before it runs, with the result so far, so that a crash has a culprit."""
    row = ROWS[name]
    draw, device = open_bench(settings.rehearsal)
    result = row.blank()
    torch.manual_seed(0)
    with _turn(settings):
        sets = row.make(draw)
    if row.moved_bytes:
        with _turn(settings):
            result.moved_bytes = row.moved_bytes(sets[0], expected(row, sets[0]))
    for contender, time in _contenders(row, sets, result, settings, device):
        if contender in skip:
            continue
        yield contender, result
        try:
            result.microseconds[contender] = time()
        except Exception as error:
            if not settings.rehearsal:
                torch.cuda.synchronize()  # raises, and so ends this process, if the context is lost
            result.errors[contender] = describe(error)
    yield "", result


def describe(error: Exception) -> str:
    """The error in words. One that nobody foresaw is cut to a line, and its traceback is printed."""
    if isinstance(error, WrongResultError | KernspecError):
        return str(error)
    traceback.print_exception(error, limit=-4, chain=False)
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


def _contenders(
    row: Row, sets: list[Inputs], result: Result, settings: Settings, device: Timer
) -> Iterator[tuple[str, Callable[[], float]]]:
    def ours(knobs: Mapping[str, int]) -> float:
        if row.ours:
            return _time_checked(row, row.ours, sets, settings)
        operation = Operation(load_spec(row.spec), Options(knobs=knobs))
        return _time_checked(_with_our_draws(row, operation), operation, sets, settings, as_ours)

    def library(peer: Library) -> float:
        return _time_checked(
            row, peer.load(), sets, settings, peer.convert, peer.convert_back, starts_in_turn=True
        )

    def copy() -> float:
        with _turn(settings):
            return device.copy_microseconds(result.moved_bytes or 0)

    yield OURS, lambda: ours({})
    for knobs in _sweep(row, settings):
        yield " ".join(f"{name}={value}" for name, value in knobs.items()), functools.partial(ours, knobs)
    if result.moved_bytes:
        yield "copy", copy
    if settings.peers:
        yield "eager", lambda: _time_checked(row, row.peer, sets, settings, starts_in_turn=True)
        for name in row.modes[1:]:
            yield name, functools.partial(_time_compiled, row, COMPILED[name], sets, settings)
        if row.library and row.library.is_installed and not settings.rehearsal:
            yield row.library.name, functools.partial(library, row.library)


def _with_our_draws(row: Row, operation: Operation) -> Row:
    """Our random numbers are specified, so a draw must also be the one of the spec's reference."""

    def check(results: Results, arguments: Inputs, expect: Expect) -> None:
        row.check(results, arguments, expect)
        on_host = {name: each.cpu() if isinstance(each, Tensor) else each for name, each in arguments.items()}
        checks.equal(results[0].cpu(), torch.as_tensor(operation.reference(**on_host)))

    return dataclasses.replace(row, check=check) if row.draws else row


def offered_knobs(row: Row) -> Mapping[str, tuple[int, ...]]:
    return {} if row.ours else build.knobs(load_spec(row.spec))


def _sweep(row: Row, settings: Settings) -> list[dict[str, int]]:
    """Every combination of the swept knobs that this row's operation has."""
    swept = {name: values for name, values in settings.knobs.items() if name in offered_knobs(row)}
    return [dict(zip(swept, each, strict=True)) for each in itertools.product(*swept.values()) if each]


def as_ours(arguments: Inputs) -> Inputs:
    """The same arguments, with the n-gram constants in host memory, where we compile them in."""

    def convert(value: Any) -> Any:
        if isinstance(value, peers.NGramParams):
            return value._make(tuple(each.tolist()) if isinstance(each, Tensor) else each for each in value)
        return value

    return {name: convert(value) for name, value in arguments.items()}


def _time_checked(
    row: Row,
    function: Callable[..., Any],
    sets: list[Inputs],
    settings: Settings,
    convert: Callable[[Inputs], Inputs] = dict,
    convert_back: Callable[[Results], Results] = list,
    starts_in_turn: bool = False,
) -> float:
    """Microseconds a call. What the last timed call left is then judged, and a wrong result raises.

    A first call that compiles needs no turn. That of a library does, since it may search for its settings.
    """
    device = open_bench(settings.rehearsal)[1]
    starts = sets if row.carries else sets[:1]  # a state that all calls shared would stay in the cache
    with _turn(settings):
        mutated = [{name: each[name].clone() for name in row.mutates} for each in starts]
        rotation = [convert(each | own) for each, own in zip(sets, itertools.cycle(mutated))]
    last: list[Tensor] = []

    def run(calls: int) -> None:
        last.clear()
        for arguments in itertools.islice(itertools.cycle(rotation), calls - 1):
            function(**arguments)
        last.extend(_as_results(function(**rotation[(calls - 1) % len(rotation)])))

    def record(calls: int) -> timing.Replay:
        replay = _captured(run, calls) if device.stream else functools.partial(run, calls)
        for output in last:
            output.view(torch.uint8).fill_(POISON)
        for start, own in zip(starts, mutated, strict=True):
            for name, tensor in own.items():
                tensor.copy_(start[name])
        return replay

    with _turn(settings) if starts_in_turn else contextlib.nullcontext():
        run(1)
    with _turn(settings):
        microseconds = timing.microseconds_per_call(record, device.clock)
        if row.carries:
            record(len(sets))()
        row.check(convert_back([*last, *mutated[-1].values()]), sets[-1], functools.partial(expected, row))
    return microseconds


def _captured(run: Callable[[int], None], calls: int) -> timing.Replay:
    """As `torch.cuda.graph` does, but without its garbage collection, which takes longer than the timing."""
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        run(calls)
    except Exception:
        with contextlib.suppress(RuntimeError):
            graph.capture_end()
        raise
    graph.capture_end()
    return graph.replay


def expected(row: Row, arguments: Inputs) -> Results:
    mutated = {name: arguments[name].clone() for name in row.mutates}
    return [*_as_results(row.peer(**arguments | mutated)), *mutated.values()]


def _as_results(returned: Any) -> Results:
    return [] if returned is None else [returned] if isinstance(returned, Tensor) else returned
