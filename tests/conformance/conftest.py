import textwrap

import pytest

from kernspec.codegen.loader import load_spec

ROW_SUM = """
name: row_sum
inputs:
  x: bfloat16[rows, width]
outputs:
  y: bfloat16[rows]
reference: |
  y = x.astype(np.float64).sum(axis=1)
kernel:
  template: map
  over: {r: rows}
  body: |
    y[r] = sum(x[r, k] for k in range(width))
"""


@pytest.fixture
def spec_of(tmp_path):
    """Load YAML text as a spec, with an optional hand-written kernel beside it as kernel.cu.j2."""

    def load(text, kernel=None):
        if kernel:
            (tmp_path / "kernel.cu.j2").write_text(textwrap.dedent(kernel).lstrip("\n"))
        (tmp_path / "spec.yaml").write_text(textwrap.dedent(text).lstrip("\n"))
        return load_spec(tmp_path / "spec.yaml")

    return load


@pytest.fixture
def row_sum(spec_of):
    """A sum of each row, with more keys after it."""
    return lambda extra="": spec_of(ROW_SUM + textwrap.dedent(extra))
