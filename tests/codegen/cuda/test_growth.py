"""The CUDA grows in proportion to the formula, however often a value is used."""

import pytest

from kernspec.codegen.build import build_program
from kernspec.codegen.loader import load_spec
from kernspec.codegen.model.variant import Variant
from tests.formulas import write_spec


def source_of(folder, steps):
    """The CUDA of a chain from v0 to the value of its last step."""
    body = "\n".join(["v0 = x[i]", *steps, f"y[i] = v{len(steps)}"])
    path = write_spec(folder, body, {"x": "float32[n]"}, {"y": "float32[n]"}, {"i": "n"})
    return build_program(load_spec(path), Variant()).source


def test_values_that_double_at_each_line_take_a_line_each(tmp_path):
    source = source_of(tmp_path, [f"v{k + 1} = v{k} * v{k}" for k in range(1500)])
    assert source.count("const float v1500 = v1499 * v1499;") == 2  # in the wide and the narrow kernel


@pytest.mark.parametrize(
    "step",
    [
        "v{next} = v{k} if v{k} > 1 else x[i + {next}]",
        "v{next} = v{k} and x[i + {next}] > 0",
        "v{next} = v{k} * x[i + {next}]\ny[i + {next}] = v{next}",
    ],
)
def test_a_chain_that_many_reads_or_stores_need_is_not_spelled_out_for_each(tmp_path, step):
    def size(count):
        return len(source_of(tmp_path, [step.format(k=k, next=k + 1) for k in range(count)]))

    assert size(400) < 2.3 * size(200)
