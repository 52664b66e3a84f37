"""A cliff that remains is never silent, and a formula with none gets no warning."""

from pathlib import Path

import pytest
import yaml

from kernspec.codegen.loader import load_spec
from kernspec.codegen.trial_build import cliffs_in
from tests.formulas import write_spec

ROOT = Path(__file__).parents[3]
MATRIX, POINTS = {"x": "float32[rows, width]"}, {"r": "rows", "c": "width"}
SAME = {"y": "float32[rows, width]"}
ATTENTION = {"q": "float32[rows, width]", "x": "float32[tokens, width]"}


@pytest.mark.parametrize(
    ("value", "inputs", "words"),
    [
        ("argmax(x[r, k] for k in range(c + 1))", MATRIX, "afresh for each 'c'"),
        ("sum(x[r, k] for k in range(c + 5))", MATRIX, "afresh for each 'c'"),
        ("argmin(x[r, k] for k in range(c, width))", MATRIX, "afresh for each 'c'"),
        ("max(x[r, c // 64 * 64 + k] for k in range(64))", MATRIX, "repeated for values of 'c'"),
        (
            "sum(exp(sum(q[r, j] * x[k, j] for j in range(width))) * x[k, c] for k in range(tokens))",
            ATTENTION,
            "repeated for values of 'c'",
        ),
        ("x[r, c, 0]", {"x": "float32[rows, width, 64]"}, "reads of 'x' are not coalesced"),
    ],
)
def test_a_cliff_is_reported_at_its_line(tmp_path, value, inputs, words):
    path = tmp_path / "slow.yaml"
    head = yaml.safe_dump({"name": "slow", "inputs": inputs, "outputs": SAME, "reference": "y = 0"})
    body = ["unused = 0", f"slow = {value}", "y[r, c] = slow"]
    path.write_text(
        head + "kernel:\n  over: {r: rows, c: width}\n  body: |\n" + "".join(f"    {each}\n" for each in body)
    )
    (warning,) = [each for each in cliffs_in(load_spec(path)) if words in each.message]
    assert "slow = " in path.read_text().splitlines()[warning.where.line - 1]


def test_stores_that_one_thread_makes_along_a_row_are_not_coalesced(tmp_path):
    body = "for c in range(width):\n    y[r, c] = r + c\n"
    (warning,) = cliffs_in(load_spec(write_spec(tmp_path, body, MATRIX, SAME, {"r": "rows"}, None)))
    assert "stores to 'y' are not coalesced" in warning.message


def test_the_workloads_decide_what_is_long(tmp_path):
    body, workloads = "y[r, c] = argmax(x[r, k] for k in range(c + 1))", {"tiny": {"rows": 4096, "width": 8}}
    assert not cliffs_in(
        load_spec(write_spec(tmp_path, body, MATRIX, SAME, POINTS, None, workloads=workloads))
    )


@pytest.mark.parametrize(
    ("folder", "least"), [("specs", 10), ("examples", 10), ("examples/llm", 7), ("benchmarks/formulas", 10)]
)
def test_the_projects_own_specs_have_none(folder, least):
    paths = [each for each in (ROOT / folder).glob("*.yaml") if each.stem != "inference_dims"]
    assert len(paths) >= least
    assert not [str(each) for path in paths for each in cliffs_in(load_spec(path))]
