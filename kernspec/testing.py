"""The cases of `kernspec test`, as tests in your own pytest suite.

from kernspec.testing import conformance_tests

test_conformance = conformance_tests("rms_norm.yaml")
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import pytest

from kernspec.codegen.loader import find_specs, load_spec
from kernspec.codegen.model.spec import Spec
from kernspec.conformance.cases.groups import DEFAULT_CASES
from kernspec.conformance.cases.split import Part, parts_of
from kernspec.conformance.check.suite import Outcome, Settings, no_valid_case, run_part, trials_of
from kernspec.runtime.cuda import driver

__all__ = ["conformance_tests"]


def conformance_tests(
    *ops: str | os.PathLike[str],
    device: Literal["cpu", "cuda"] | None = None,
    seed: int = 0,
    cases: int = DEFAULT_CASES,
) -> Callable[..., None]:
    """A test function, with one test for each variant. Give it a name that starts with `test`.

    `ops` are built-ins' names, spec files or folders of specs; a relative path is looked for beside the
    calling file first. With no `device`, there are tests for both. Those for the GPU carry the marker `gpu`,
    and skip where there is none.
    """
    if not ops:
        raise TypeError("conformance_tests needs a built-in's name, a spec file or a folder of specs")
    if device not in (None, "cpu", "cuda"):
        raise ValueError(f"'device' must be 'cpu', 'cuda' or None, but got {device!r}")
    if seed < 0 or cases < 1:
        raise ValueError(f"'seed' must be at least 0 and 'cases' at least 1, but got {seed} and {cases}")
    folder = Path(sys._getframe(1).f_globals.get("__file__", "")).parent
    paths = find_specs([str(folder / op) if _is_spec(folder / op) else os.fspath(op) for op in ops])
    tests = [
        pytest.param(
            spec,
            part,
            Settings(each, seed, cases),
            id=f"{spec.name}-{each}-{part.title}",
            marks=[_gpu_marker()] if each == "cuda" else [],
        )
        for spec in map(load_spec, paths)
        for each in ([device] if device else ["cpu", "cuda"])
        for part in parts_of(spec)
    ]

    @pytest.mark.parametrize(("spec", "part", "settings"), tests)
    def test_conformance(spec: Spec, part: Part, settings: Settings) -> None:
        if settings.device == "cuda" and (problem := driver.problem()):
            pytest.skip(problem)
        outcome = run_part(spec, part, settings)
        if outcome.failure:
            pytest.fail(str(outcome.failure), pytrace=False)
        if not outcome.passed and not outcome.refused:
            _skip_or_fail(spec, outcome, settings)

    return test_conformance


def _gpu_marker() -> pytest.MarkDecorator:
    """Registered here, or a suite with `--strict-markers` would need a third line."""
    config = getattr(pytest.mark, "_config", None)
    if config and not any(line.startswith("gpu") for line in config.getini("markers")):
        config.addinivalue_line("markers", "gpu: needs a CUDA device, and is skipped without one")
    return pytest.mark.gpu


def _is_spec(path: Path) -> bool:
    return path.is_file() or any(path.glob("*.y*ml"))


def _skip_or_fail(spec: Spec, outcome: Outcome, settings: Settings) -> None:
    """`requires` may rule out one variant, but a spec whose tests all skipped would seem to have passed."""
    trials = (trial for part in parts_of(spec) for trial in trials_of(spec, part, settings, []))
    if any(trial.case.breaks is None for trial in trials):
        pytest.skip("; ".join(outcome.undrawn))
    pytest.fail(no_valid_case(spec, outcome), pytrace=False)
