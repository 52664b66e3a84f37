import pytest

from kernspec.runtime.xla.rows import row_groups

SPEC = """
name: rows
inputs: {{x: "int32[n, width]", shared: "int32[{shared}]", bias: "int32[n] = None"}}
outputs: {{y: "int32[{y}]"}}
reference: y = x
kernel:
  template: {family}
  over: {{r: {extent}, c: width}}
  body: |
    {body}
{more}
"""
PARTS = {"shared": "width", "y": "n, width", "family": "map", "extent": "n", "more": ""}


def groups(write_spec, body="y[r, c] = x[r, c]", **changes):
    return row_groups(write_spec(SPEC.format(**PARTS | changes, body=body)).spec)


def test_rows_that_read_only_themselves_and_what_they_share_are_independent(write_spec):
    body = "y[r, c] = sum(x[r, k] for k in range(width)) + shared[x[r, c]] + (bias[r] if given(bias) else 0)"
    assert groups(write_spec, body, family="reduce") == ({"x", "bias", "y"},)


@pytest.mark.parametrize(
    "changes",
    [
        {"body": "y[r, c] = x[r - 1, c]"},
        {"body": "y[r, c] = x[0, c]"},
        {"body": "y[r, c] = x[r, r]"},
        {"body": "y[r, c] = x[c, r]"},
        {"body": "y[r, c] = x[r, c] + r"},
        {"body": "y[r, c] = x[r, c] + n"},
        {"body": "y[r, c] = shared[r]"},
        {"body": "y[r, c] = searchsorted(bias, c) if given(bias) else 0"},
        {"body": "y[r, c] = prefix_sum(x[r, c])", "family": "scan"},
        {"body": "y[c] += x[r, c]", "y": "width"},
        {"body": "y[r, c] = x[r, c] + count", "more": "define: {count: n}"},
        {"extent": "n // 2"},
        {"shared": "2 * n"},
        {"y": "n, n"},
        {"more": "  when: n > 1"},
        {"more": "requires: [n < 4]"},
        {"more": "static: [n]"},
    ],
    ids=str,
)
def test_rows_that_may_see_each_other_or_their_number_are_not_independent(write_spec, changes):
    assert groups(write_spec, **changes) == ()


def test_nothing_is_assumed_of_a_hand_written_kernel(load):
    assert row_groups(load("reverse_rows").spec) == ()
