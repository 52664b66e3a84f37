"""A schedule is explained with every value that its launches depend on."""

import pytest
import yaml

from kernspec.codegen.explain.samples import Sample
from kernspec.codegen.explain.schedule_text import schedule_text
from kernspec.codegen.loader import load_spec
from kernspec.codegen.model.variant import Variant

RAMP = {
    "name": "ramp",
    "inputs": {"n": "int64 = 1000"},
    "outputs": {"y": "float32[n]"},
    "reference": "y = np.arange(n)",
    "tune": {"shortest": [8, 16]},
    "kernel": {"when": "n >= shortest", "over": {"i": "n"}, "body": "y[i] = i"},
}


@pytest.mark.parametrize(
    ("values", "knobs", "words"),
    [
        ({}, {}, "work: 1,000 points"),
        ({"n": 12}, {}, "work: 12 points"),
        ({"n": 12}, {"shortest": 16}, "does not run"),
    ],
)
def test_scalars_and_knobs_have_their_given_values_or_else_their_defaults(tmp_path, values, knobs, words):
    path = tmp_path / "ramp.yaml"
    path.write_text(yaml.safe_dump(RAMP))
    spec, variant = load_spec(path), Variant(knobs=knobs)
    assert words in schedule_text(spec, variant, Sample.of(spec, variant, values))
