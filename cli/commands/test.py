"""`kernspec test`: run the cases that follow from each spec, or count the planted faults they catch."""

import contextlib
import dataclasses
import itertools
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from kernspec.cli.console import UsageError, note, print_json, print_table, print_warnings, progress
from kernspec.cli.flags.common import Device, Json, Ops, load_specs
from kernspec.cli.scores import print_scores
from kernspec.codegen.errors import DeviceError, SpecError
from kernspec.codegen.model.spec import Spec
from kernspec.codegen.trial_build import warnings_of
from kernspec.conformance.cases.groups import DEFAULT_CASES
from kernspec.conformance.check.parallel import run_session, tasks_for
from kernspec.conformance.check.suite import NVRTC_ARCH, Outcome, Settings, no_valid_case
from kernspec.conformance.mutation.score import Score, run_shards, shards_for
from kernspec.runtime.cuda import driver

Item = TypeVar("Item")

PROGRESS_SECONDS = 5  # between the lines that a log gets in place of a bar


def test(
    ops: Ops = None,
    device: Annotated[
        Device | None,
        typer.Option(help="Where to run. The default is the GPU, if there is one.", show_default=False),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Draw other sizes and values.")] = 0,
    cases: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many cases to draw for each variant.")
    ] = DEFAULT_CASES,
    case: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run only the case that a failure named.")
    ] = None,
    mutate: Annotated[
        bool,
        typer.Option("--mutate", help="Plant faults in each kernel, and list those that no case catches."),
    ] = False,
    as_json: Json = False,
    jobs: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="How many processes run cases. The default is one for each core.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Compare each kernel with its reference, on cases derived from its spec."""
    if mutate and (device is Device.CUDA or case):
        raise UsageError("--mutate runs every case on the CPU, so it takes neither --device cuda nor --case")
    specs = load_specs(ops)
    for spec in specs:
        with contextlib.suppress(SpecError):  # its cases report that, and the other specs still run
            print_warnings(warnings_of(spec))
    if mutate:
        return _mutate(specs, Settings("cpu", seed, cases), jobs, as_json)
    problem = driver.problem()
    if device is Device.CUDA and problem:
        raise DeviceError(problem)
    place = (device or (Device.CPU if problem else Device.CUDA)).value
    return _test(specs, Settings(place, seed, cases, case, with_nvrtc=bool(problem)), jobs, as_json)


def _test(specs: Sequence[Spec], settings: Settings, jobs: int | None, as_json: bool) -> None:
    outcomes = _outcomes(specs, settings, jobs)
    if settings.only and not any(each.passed or each.refused or each.failure for each in outcomes.values()):
        raise UsageError(f"there is no case '{settings.only}'")
    problems = {spec.path: _problem(spec, outcomes[spec.path], settings) for spec in specs}
    rows: list[dict[str, object]] = [
        {
            "operation": spec.name,
            "variants": len(outcomes[spec.path].variants),
            "cases": outcomes[spec.path].passed,
            "refusals": outcomes[spec.path].refused,
            "result": "FAILED" if problems[spec.path] else "passed",
        }
        for spec in specs
    ]
    if as_json:
        for row, spec in zip(rows, specs, strict=True):
            outcome = outcomes[spec.path]
            failure = (
                dataclasses.asdict(outcome.failure) if outcome.failure else {"message": problems[spec.path]}
            )
            row |= {
                "result": str(row["result"]).lower(),
                "device": settings.device,
                "undrawn": outcome.undrawn,
                "unlaunched": _unlaunched(outcome, settings),
            }
            row |= {"nvrtc": NVRTC_ARCH if settings.with_nvrtc else None}
            row |= {"failure": failure if problems[spec.path] else None}
        print_json(rows)
    else:
        for problem in filter(None, problems.values()):
            print(problem, end="\n\n")
        print_table(rows)
        for kernel in (each for outcome in outcomes.values() for each in _unlaunched(outcome, settings)):
            note(f"no case launched {kernel}; to test it, list sizes that reach it under tests.cases")
        print(_what_ran(settings))
    if any(problems.values()):
        raise typer.Exit(1)


def _outcomes(specs: Sequence[Spec], settings: Settings, jobs: int | None) -> dict[Path, Outcome]:
    outcomes = {spec.path: Outcome() for spec in specs}
    tasks = tasks_for(specs, settings)
    for task, outcome in _with_progress(run_session(tasks, jobs), len(tasks), "Testing"):
        outcomes[task.path].add(outcome)
    return outcomes


def _with_progress(results: Iterator[Item], most: int, description: str) -> Iterator[Item]:
    last = -float("inf")
    for done in progress(range(most), description):
        if not sys.stderr.isatty() and time.monotonic() - last >= PROGRESS_SECONDS:
            note(f"{description}: {done} of {most} parts done")
            last = time.monotonic()
        yield from itertools.islice(results, 1)
    yield from results  # nothing is left, but the workers stop only at the end


def _problem(spec: Spec, outcome: Outcome, settings: Settings) -> str | None:
    if outcome.failure:
        return str(outcome.failure)
    return None if outcome.passed or settings.only else no_valid_case(spec, outcome)


def _unlaunched(outcome: Outcome, settings: Settings) -> list[str]:
    return [] if outcome.failure or settings.only else sorted(outcome.kernels - outcome.launched)


def _what_ran(settings: Settings) -> str:
    if settings.device == "cuda":
        return f"Ran on the GPU ({driver.gpu().name})."
    if settings.with_nvrtc:
        return f"No GPU: compiled each kernel with NVRTC for {NVRTC_ARCH}, and ran it on the CPU, checked."
    return "Ran on the CPU, checked."


def _mutate(specs: Sequence[Spec], settings: Settings, jobs: int | None, as_json: bool) -> None:
    outcomes = _outcomes(specs, settings, jobs)
    if problems := [problem for spec in specs if (problem := _problem(spec, outcomes[spec.path], settings))]:
        note("\n\n".join([*problems, "The cases must pass before faults are planted."]))
        raise typer.Exit(1)
    scores = {spec.path: Score(spec) for spec in specs}
    shards = shards_for(specs, settings, jobs)
    for shard, findings in _with_progress(run_shards(shards, jobs), len(shards), "Mutating"):
        scores[shard.path].findings += findings
    print_scores(list(scores.values()), as_json)
