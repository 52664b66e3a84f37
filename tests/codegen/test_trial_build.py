"""`check_spec` finds what only generating a kernel can, at its line in the YAML file or the template."""

from pathlib import Path

import pytest

from kernspec.codegen.build import knobs
from kernspec.codegen.errors import SpecError
from kernspec.codegen.loader import SPECS, find_specs, known_keys, load_spec
from kernspec.codegen.trial_build import check_spec

BODY = "kernel:\n  template: map\n  over: {r: rows, c: width}\n  body: |\n    # a comment\n\n    "
OPTIONAL = "inputs:\n  x: T[rows, width]\n  a: T[n] = None\n  b: float32 = None\n"
IN_PLACE = 'outputs:\n  y: {type: "T[rows, width]", may_alias: x}\n'


@pytest.mark.parametrize(
    "path",
    find_specs([SPECS, *(Path(__file__).parents[2] / each for each in ("examples", "examples/llm"))]),
    ids=lambda path: path.stem,
)
def test_every_shipped_spec_is_sound(path):
    assert check_spec(path).name == path.stem


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{BODY}y[r, c] = x[r, c] * §facter", "did you mean 'factor'?"),
        (f"{BODY}y[r, c] = §sigmiod(x[r, c])", "did you mean 'sigmoid'?"),
        (f"{BODY}y[r, c] = §x.real", "x.real"),
        (f"{OPTIONAL}{BODY}y[r, c] = §b if given(a) else 0", "given(b)"),
        (f"{OPTIONAL}{BODY}y[r, c] = §n", "'n'"),
        (f"{IN_PLACE}{BODY}y[r, c] = §facter if aliased(y, x) else 0", "did you mean 'factor'?"),
        (
            "outputs:\n  y: T[rows, width]\n  §z: T[rows]\nreference: y, z = x, x[:, 0]",
            "no stage stores the output 'z'",
        ),
    ],
)
def test_a_mistake_in_a_formula_is_reported_once_at_its_place(refused, text, words):
    refused(text, words, check_spec)


def test_a_template_is_rendered_in_a_sandbox_and_only_by_the_check(write, tmp_path):
    template = tmp_path / "mine.cu.j2"
    template.write_text("{{ signature }} {\n  {{ signature.__class__.__mro__ }}\n}\n")
    path = write("kernel: {template: mine.cu.j2, grid: 1, block: 1}")
    load_spec(path)
    with pytest.raises(SpecError, match=r"mine\.cu\.j2:2:.*unsafe"):
        check_spec(path)


def test_a_schedule_accepts_the_values_that_tuning_tries(load):
    assert {knob: tried[1:] for knob, tried in knobs(load()).items()} == known_keys.FAMILY_KNOBS
