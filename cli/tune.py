"""`kernspec tune`: search each spec's knobs on this GPU, and store the winners for later calls."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

import typer
from rich.console import Console
from rich.markup import escape

from kernspec.cli.bench import with_workloads
from kernspec.cli.console import count, note, print_json, print_table
from kernspec.cli.options import Json, Ops, UsageError, load_specs
from kernspec.codegen import kernels
from kernspec.codegen.errors import DeviceError, KernspecError, suggestion
from kernspec.codegen.model import Spec
from kernspec.conformance.bench.search import Knobs
from kernspec.conformance.bench.tune import Tuned, tune_spec
from kernspec.runtime import driver


def tune(
    ops: Ops = None,
    workload: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Tune for this workload; may be repeated. The default is all of them."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the fastest knobs that pass conformance on this GPU. Later calls use them."""
    specs = _tunable(with_workloads(load_specs(ops)), workload or ())
    if problem := driver.problem():
        raise DeviceError(f"tune needs the GPU that the kernels will run on, but {problem}")
    done: list[tuple[Spec, Tuned]] = []
    failed = False
    for spec in specs:
        names = [name for name in spec.workloads if not workload or name in workload]
        try:
            with _status(spec) as announce:
                for tuned in tune_spec(spec, names, "cuda", announce):
                    done.append((spec, tuned))
                    _report(spec, tuned)
        except KernspecError as error:
            note(f"{spec.name}: {error}")
            failed = True
    if as_json:
        print_json([_record(spec, tuned) for spec, tuned in done])
    else:
        print_table([row for spec, tuned in done for row in _rows(spec, tuned)])
    if failed:
        raise typer.Exit(1)


def _tunable(specs: Sequence[Spec], workloads: Sequence[str]) -> list[Spec]:
    known = {name for spec in specs for name in spec.workloads}
    for name in workloads:
        if name not in known:
            hint = suggestion(name, known) or f"; there are: {', '.join(sorted(known))}"
            raise UsageError(f"there is no workload '{name}'{hint}")
    specs = [spec for spec in specs if not workloads or spec.workloads.keys() & workloads]
    fixed = [spec for spec in specs if not kernels.knobs(spec)]
    if len(fixed) == len(specs):
        raise UsageError(f"{fixed[0].name} has no knobs. A hand-written kernel lists its own under 'tune'")
    for spec in fixed:
        note(f"{spec.name} has no knobs, and is skipped")
    return [spec for spec in specs if spec not in fixed]


@contextlib.contextmanager
def _status(spec: Spec) -> Iterator[Callable[[Knobs], None]]:
    """A search has no known length, so a terminal shows the setting in hand."""
    with Console(stderr=True).status(f"Tuning {spec.name}") as status:
        yield lambda knobs: status.update(escape(f"Tuning {spec.name}: {_words(knobs)}"))


def _words(knobs: Knobs) -> str:
    return " ".join(f"{name}={value}" for name, value in knobs.items()) or "default"


def _report(spec: Spec, tuned: Tuned) -> None:
    for attempt in tuned.finding.attempts:
        if attempt.rejection is not None:
            reason = " ".join(line.strip() for line in attempt.rejection.splitlines()[:2])
            note(f"{spec.name}: rejected {_words(attempt.knobs)}: {reason}")
    tried = count(len(tuned.finding.attempts), "setting")
    note(f"{spec.name}: tried {tried} on {tuned.device}; the result is in {tuned.path}")


def _rows(spec: Spec, tuned: Tuned) -> list[dict[str, object]]:
    default, winner = tuned.finding.default, tuned.finding.winner
    return [
        {
            "operation": spec.name,
            "workload": name,
            "default_us": round(before, 2),
            "tuned_us": round(after, 2),
            "knobs": _words(winner.knobs),
        }
        for name, before, after in zip(
            tuned.workloads, default.microseconds, winner.microseconds, strict=True
        )
    ]


def _record(spec: Spec, tuned: Tuned) -> dict[str, object]:
    heading = {
        "operation": spec.name,
        "workloads": tuned.workloads,
        "device": tuned.device,
        "file": tuned.path,
    }
    return heading | dataclasses.asdict(tuned.finding)
