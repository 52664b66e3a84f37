"""A short seeded run finds nothing, reaches every schedule, and would have found a miscompile."""

import ast
import collections
import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.formulas import DEVICES
from tests.fuzz import product, report
from tests.fuzz.__main__ import main
from tests.fuzz.campaign import Tally, constructs_of, try_case, try_each
from tests.fuzz.case import FAMILIES, Call
from tests.fuzz.grammar import patterns
from tests.fuzz.grammar.author import every_rule
from tests.fuzz.grammar.cases import LARGE, LARGE_PERIOD, aim_of, draw
from tests.fuzz.layouts import LAYOUTS
from tests.fuzz.schedules import SCHEDULES
from tests.fuzz.shrinking import shrink, with_stages

SEED = 0
HERE = Path(__file__).parent


def assert_clean(tally, device):
    for found in tally.found:
        replay = f"python -m tests.fuzz --seed {SEED} --case {found.number} --device {device}"
        pytest.fail(f"{found.finding.kind}: {found.finding.message}\nreplay: {replay}")


@pytest.mark.parametrize("device", DEVICES)
def test_drawn_formulas_agree_with_the_oracle_in_every_schedule(device):
    total = Tally()
    for number in 1, 3, 5, 6, 7:
        total.add(try_case(SEED, number, device))
    assert_clean(total, device)
    assert total.formulas >= 16
    assert total.of("families").keys() == product.offered()["families"] == {*FAMILIES}
    assert total.of("layouts").keys() == {*LAYOUTS}
    assert sum(bool(total.counts[each.key]) for each in every_rule()) > 0.7 * len(every_rule())
    assert report.undetermined_share(total) < 0.05

    # A plain case of each pattern reaches its schedules.
    for name in patterns.PATTERNS:
        total.add(try_each([patterns.draw(SEED, 0, name, is_plain=True)[0]], 0, device))
    # The first stage of a large case aims at a schedule, and sometimes misses.
    for number in range(0, 6 * len(LARGE) * LARGE_PERIOD, LARGE_PERIOD):
        if aim_of(number) not in total.of("schedules"):
            total.add(try_each([with_stages(draw(SEED, number).case, [0])], number, device))
    # Drawn patterns reach the wide accesses.
    for number in range(40):
        if {*SCHEDULES} - total.of("schedules").keys():
            case, _ = patterns.draw(SEED, number, ("elementwise", "window")[number % 2])
            total.add(try_each([case], number, device))
    assert_clean(total, device)
    assert not ", ".join(sorted({*SCHEDULES} - total.of("schedules").keys()))


def test_the_grammar_draws_all_of_its_rules_and_all_that_the_compiler_takes():
    drawn = Tally(
        counts=sum((constructs_of(draw(SEED, number)) for number in range(220)), collections.Counter())
    )
    offered = product.offered()
    assert not [each.key for each in every_rule() if not drawn.counts[each.key]]
    assert not offered["syntax"] - {"Expression", *drawn.of("syntax")}
    assert not (offered["functions"] | offered["reductions"]) - drawn.of("calls in formulas").keys()
    assert not offered["host functions"] - drawn.of("calls on the host").keys()
    assert drawn.of("dtypes read").keys() & drawn.of("dtypes stored").keys() >= offered["dtypes"]


def test_a_planted_miscompile_is_found_and_shrunk():
    def keep_the_last_term(program):
        return replace(program, source=program.source.replace("total += term;", "total = term;"))

    first = try_case(SEED, 1, rewrite=keep_the_last_term).found[0]
    assert first.finding.kind == "wrong value"
    case, finding = shrink(first.case, first.finding, rewrite=keep_the_last_term, most_tries=8)
    assert len(case.spec.stages) < len(first.case.spec.stages)
    assert "sum(" in report.described(case, finding)


def test_the_command_reports_what_it_drew_and_reached(capsys):
    assert main(["--seed", str(SEED), "--formulas", "1"]) == 0
    shown = capsys.readouterr().out
    assert re.search(r"store [1-9].*map: flat, wide [1-9].*never reached: .* 0 findings", shown, re.DOTALL)


def test_only_product_py_imports_private_modules_and_the_oracle_imports_no_kernspec():
    for path in {*HERE.rglob("*.py")} - {HERE / "product.py"}:
        imports = [
            each
            for each in ast.walk(ast.parse(path.read_text()))
            if isinstance(each, ast.Import | ast.ImportFrom)
        ]
        modules = {getattr(each, "module", None) or name.name for each in imports for name in each.names}
        ours = {each for each in modules if each.startswith("kernspec")}
        assert ours <= ({"kernspec"} if path.parent == HERE else set()), path


def test_a_call_with_a_dim_past_32_bits_can_leave_its_worker():
    vast = np.broadcast_to(np.int8([1, 2]), (2**31, 2))
    saved = pickle.dumps(Call({"vast": 2**31}, {"x": vast, "scale": 3}))
    assert len(saved) < 1000
    inputs = pickle.loads(saved).inputs
    assert (inputs["x"].shape, inputs["x"][-1].tolist(), inputs["scale"]) == (vast.shape, [1, 2], 3)
