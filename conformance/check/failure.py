"""A failed case, in words."""

from __future__ import annotations

import shlex
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kernspec.codegen.loader import SPECS
from kernspec.codegen.model.spec import Spec
from kernspec.conformance.check.trial import Trial

LISTED_ELEMENTS = 24  # a larger input is shown by its shape alone


@dataclass(frozen=True)
class Failure:
    operation: str
    case: str
    device: str
    message: str
    inputs: tuple[str, ...]  # of the shrunk case, a line each
    replay: str | None

    def __str__(self) -> str:
        place = "the CPU" if self.device == "cpu" else "the GPU"
        details = [self.message]
        details += ["with", *(f"  {line}" for line in self.inputs)] if self.inputs else []
        details += [f"replay: {self.replay}"] if self.replay else []
        heading = f"{self.operation}: case {self.case} failed on {place}\n"
        return heading + textwrap.indent("\n".join(details), "  ")


def replay_command(spec: Spec, device: str, seed: int, case: str) -> str:
    path = spec.path.resolve()
    nearby = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    op = spec.name if path.parent == SPECS.resolve() else str(nearby)
    return shlex.join(["kernspec", "test", op, "--device", device, "--seed", str(seed), "--case", case])


def describe_case(trial: Trial) -> tuple[str, ...]:
    spec, case, values = trial.spec, trial.case, trial.inputs.values
    settings = [f"{name}={values[name]}" for name in (*spec.types, *spec.dims) if values[name] is not None]
    settings += [f"sm_count={case.sm_count}"] if case.sm_count else []
    lines = [", ".join(settings)] if settings else []
    for name in spec.arguments:
        value = trial.inputs.arguments.get(name)
        if name in case.aliased:
            lines.append(f"{name}: the memory of {case.aliased[name]}")
        elif name in trial.placed and (value is not None or name in case.views):
            placed = trial.placed[name]
            view = f", {case.views[name].value}" if name in case.views else ""
            is_listed = value is not None and 0 < value.size <= LISTED_ELEMENTS
            lines.append(
                f"{name}: {placed.dtype}{list(placed.shape)}{view}{_listed(value) if is_listed else ''}"
            )
        elif value is not None:
            lines.append(name + _listed(value))
    arrays = trial.inputs.tensors
    with np.errstate(invalid="ignore"):
        special = [name for name, array in arrays.items() if not np.isfinite(array).all()]
    if special:
        lines.append(
            f"(NaN or an infinity in {', '.join(special)}; if that is not valid, bound it in tests.ranges)"
        )
    return tuple(lines)


def _listed(value: object) -> str:
    return " = " + " ".join(
        np.array2string(np.asarray(value), separator=", ", formatter={"all": str}).split()
    )
