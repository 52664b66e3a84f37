"""Each mistake in a formula is refused at its place in the file, with its cause."""

import pytest

from kernspec import SpecError
from kernspec.codegen.trial_build import check_spec

SPEC = """\
name: mistake
inputs:
  x: float32[n]
  bias: float32[m] = None
outputs:
  y: float32[n]
reference: y = x
kernel:
  template: map
  over: {i: n}
  body: |
"""
FIRST_LINE = SPEC.count("\n") + 1


def problem(tmp_path, body):
    path = tmp_path / "mistake.yaml"
    path.write_text(SPEC + "".join(f"    {line}\n" for line in body.splitlines()))
    with pytest.raises(SpecError) as caught:
        check_spec(path)
    return caught.value.problems[0]


@pytest.mark.parametrize(
    ("body", "culprit", "message"),
    [
        ("y[i] = bais[i]", "bais", "unknown name 'bais'; did you mean 'bias'?"),
        ("y[i] = sigmod(x[i])", "sigmod", "unknown function 'sigmod'; did you mean 'sigmoid'?"),
        ("y[i] = float(i)", "float", "cast with float32(...)"),
        ("y[i] = bias[i]", "bias", "'bias' is optional, so use it only under 'if given(bias)'"),
        ("y[i] = 1 / m", "m", "'m' comes from an optional argument"),
        ("y[i] = x[i, 0]", "x[", "takes 1 indices, and got 2"),
        ("y[i] = x[i / 2]", "i / 2", "an index must be an integer"),
        ("y[i] = 2 * x", "x", "'x' is a tensor"),
        ("y[i] = x(i)", "x(", "index it with square brackets"),
        ("y[i] = x[i] & 1", "x[", "'&' takes integers"),
        ("y[i] = exp(1, 2)", "exp", "takes 1 argument, and got 2"),
        ("y[i] = sum(x)", "sum", "write sum(... for k in range(...))"),
        ("y[i] = sum(k for k in x)", "x)", "a loop runs over range"),
        ("y[i] = sum(k for k in range(0, n, 0))", "range", "cannot be 0"),
        ("y[i] = prefix_sum(x[i])", "prefix_sum", "needs 'template: scan'"),
        ("y[i] = bitcast(x[i], int16)", "x[", "has not the size"),
        ("y[i] = 1\nx[i] = 1", "x[", "list it under 'mutates'"),
        ("y[i] = 1\nn = 2", "n", "'n' is declared by the spec"),
        ("y[i] = 1\ny = 2", "y", "store an element with y[...]"),
        ("y[i] = 1\ny[i] *= 2", "y", "the only update of an element is '+='"),
        ("if i:\n    v = 1\ny[i] = v", "v", "is not assigned in every branch"),
        ("f = lambda k: f(k)\ny[i] = f(1)", None, "cannot call itself"),
        ("f = lambda k, /: x[k]\ny[i] = f(i)", None, "takes plain parameters"),
        ("for k in range(n):\n    y[k] = y[k + 1]", "y[k + 1]", "could read what another has stored to 'y'"),
        ("for k in range(n):\n    y[k] = sum(y[j] * k for j in range(n))", "y[j]", "under 'static'"),
        ("for j in range(n):\n  for k in range(n):\n    y[k] = y[k] + 1", "y[k]", "could read what"),
        ("for j in range(n):\n  for k in range(n):\n    y[j + k] = y[j + k] + 1", "y[j", "could read what"),
        ("y[i] = where(i, 1, 2)", "where", "write a if condition else b"),
        ("y[i] = relu(x[i])", "relu", "write max(x, 0)"),
        ("y[i][0] = 1", "y", "give all the indices at once"),
        ("y[i] = i > 0 ? 1 : 2", "?", "write 'a if condition else b'"),
        ("y[i] = i > 0 && i < 3", None, "write 'and' for '&&'"),
    ],
)
def test_a_mistake_is_refused_where_it_stands(tmp_path, body, culprit, message):
    found = problem(tmp_path, body)
    assert message in found.message
    if culprit:
        *earlier, last = body.splitlines()
        assert (found.where.line, found.where.column) == (FIRST_LINE + len(earlier), 5 + last.rindex(culprit))


def test_an_output_that_no_stage_stores_is_refused(tmp_path):
    assert "no stage stores the output 'y'" in problem(tmp_path, "v = x[i]").message


def test_helpers_that_double_at_each_line_are_refused_by_a_named_limit(tmp_path):
    lines = [f"f{k + 1} = lambda a: f{k}(2 * a) + f{k}(2 * a + 1)" for k in range(40)]
    body = "\n".join(["f0 = lambda a: a", *lines, "y[i] = f40(1)"])
    assert "past the limit of 50000 values" in problem(tmp_path, body).message
