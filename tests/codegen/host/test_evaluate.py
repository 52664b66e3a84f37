"""A host expression, with all of its values known and with only some."""

import pytest

from kernspec.codegen.host.evaluate import evaluate
from kernspec.codegen.host.partial import Gap, decide, reads
from kernspec.codegen.model.syntax import Expr


@pytest.mark.parametrize(
    ("condition", "truth", "needed"),
    [
        ("open > 0 or known == 2", True, ["open", "known"]),
        ("open > 0 and known == 2", None, ["open", "known"]),
        ("given(absent) and absent > open", False, []),
        ("not given(passed) or passed > 0", None, ["passed"]),
        ("open if known < 0 else known == 3", False, ["known", "known"]),
    ],
)
def test_a_condition_is_decided_as_far_as_the_facts_go(condition, truth, needed):
    facts = {"known": 2, "open": Gap.UNKNOWN, "absent": None, "passed": Gap.PRESENT}
    assert decide(Expr(condition).tree, facts) is truth
    assert [name.id for name in reads(Expr(condition).tree, facts)] == needed


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(-7 // two, -7 % two, 7 // zero, 7 % zero)", (-4, 1, 0, 0)),
        ("(ceil_div(7, two), ceil_div(-7, two), ceil_div(7, zero))", (4, -3, 0)),
        ("(next_power_of_2(zero), next_power_of_2(8), next_power_of_2(9))", (1, 8, 16)),
        ("(round(2.5), floor(-0.5), ceil(0.5), rsqrt(4), log2(8))", (2, -1, 1, 0.5, 3)),
        ("(edges[two], edges[3], edges[-1], searchsorted(edges, 20))", (30, 0, 0, 2)),
        ("(sum(k for k in range(5) if k != two), xor(edges), max(edges))", (8, 0, 30)),
        ("(zero or two, two and 5, 20 in edges)", (1, 1, 1)),
    ],
)
def test_the_host_gives_the_documented_values(text, value):
    assert evaluate(Expr(text), {"zero": 0, "two": 2, "edges": (10, 20, 30)}) == value
