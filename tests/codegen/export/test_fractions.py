"""The C launcher treats a negative exponent and nested loops on the host as Python's does."""

import numpy as np
import pytest

from kernspec import ArgumentError
from kernspec.codegen.loader import load_spec
from kernspec.codegen.model.variant import Variant
from tests.codegen.export import harness
from tests.formulas import write_spec

pytestmark = harness.needs_gxx


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fractions")
    inputs = {"x": "int32[4]", "p": "int32", "q": "int32", "r": "int32", "steps": "int32"}
    define = {"d": "3 ** (1 - p)", "e": "sum(sum(1 for a in range(steps)) for b in range(steps))"}
    body = "y[0] = d\ny[1] = x[2 ** (q - 1)] + e + x[3 ** ((3 ** r >> r) + (1 << r) - 3) - 3]"
    spec = load_spec(write_spec(folder, body, inputs, {"y": "float64[2]"}, {"i": 1}, define=define))
    export = harness.Export(folder, {spec: [Variant()]})
    export.set_context()

    def run(**scalars):
        y = np.zeros(2)
        export.operations["formula"](
            x=np.arange(4, dtype="i4"), y=y, **{"p": 0, "q": 2, "r": 2, "steps": 3} | scalars
        )
        return y.tolist()

    return run


def test_a_defined_power_is_a_fraction_or_an_exact_integer(call):
    assert call(p=3) == [1 / 9, 11]
    assert call(p=-29) == [3**30, 11]


@pytest.mark.parametrize(
    ("scalars", "words"),
    [({"q": 0}, "is negative"), ({"r": 0}, "is negative"), ({"steps": 65536}, "nested loops")],
)
def test_a_call_that_python_refuses_is_refused(call, scalars, words):
    with pytest.raises(ArgumentError, match=words):
        call(**scalars)
    assert call()[1] == 11
