"""No right formula fails, and no wrong one passes. KERNSPEC_TEST_SEEDS=5 tries every part, at five seeds."""

import os

import numpy as np
import pytest

from kernspec import Operation
from kernspec.codegen.model.spec import Scenario
from kernspec.conformance.cases.draw import draw_inputs
from kernspec.conformance.check import compare, suite
from kernspec.conformance.check.suite import Settings
from tests.conformance.outcomes import outcome_of
from tests.conformance.rounding.float_formulas import FORMULAS

SEEDS = int(os.environ.get("KERNSPEC_TEST_SEEDS", 0))
QUICK_PARTS = 2  # each may cost a compile
MISTAKES = [(name, mistake) for name, each in FORMULAS.items() for mistake in each.slight | each.gross]
SLIGHT = [(name, mistake) for name, each in FORMULAS.items() for mistake in each.slight]

each_seed = pytest.mark.parametrize("seed", range(SEEDS or 1))


@each_seed
@pytest.mark.parametrize("name", FORMULAS)
def test_a_right_formula_passes_by_its_own_rounding(spec_of, monkeypatch, name, seed):
    monkeypatch.delattr(compare.Judge, "_slack_of_steps")  # the rule for unknown steps has no part in it
    spec = spec_of(FORMULAS[name].text())
    failure = outcome_of(spec, Settings("cpu", seed), None if SEEDS else QUICK_PARTS).failure
    assert failure is None, str(failure)


@each_seed
@pytest.mark.parametrize(("name", "mistake"), MISTAKES)
def test_a_wrong_formula_fails(spec_of, monkeypatch, name, mistake, seed):
    monkeypatch.setattr(suite, "shrink", lambda *_: None)  # only the verdict matters
    spec = spec_of(FORMULAS[name].text(mistake))
    failure = outcome_of(spec, Settings("cpu", seed)).failure
    assert failure is not None
    assert "elements differ" in failure.message


@pytest.mark.parametrize(("name", "mistake"), SLIGHT)
def test_a_slight_mistake_errs_by_under_a_thousandth_of_the_largest_result(spec_of, name, mistake):
    spec = spec_of(FORMULAS[name].text(mistake))
    inputs = draw_inputs(spec, Scenario("s", values={"rows": 4, "n": 2048}))
    got = Operation(spec)(**inputs.arguments).astype(float)
    want = compare.Judge(inputs).expected["y"].astype(float)
    assert np.abs(got - want).max() < 1e-3 * np.abs(want).max()
