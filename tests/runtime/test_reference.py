import numpy as np
import pytest

from kernspec import ArgumentError, SpecError, to_device

SPEC = """name: first
inputs:
  x: float32[*rows, n]
  limit: float32 = 0.1
outputs:
  y: int8[*rows]
reference: |
  {}
kernel: {{template: map, over: {{r: rows}}, body: "y[r] = x[r, 0]"}}
"""


def test_the_reference_sees_merged_rows_and_its_results_are_cast_and_reshaped(write_spec):
    op = write_spec(SPEC.format("y = x[:, 0] + 100 * x.ndim * (x[:, 1] > 0)"))
    x = np.array([[[1.9, 0], [2, 1]]], np.float32)
    np.testing.assert_array_equal(op.reference(x), np.array([[1, 127]], np.int8), strict=True)


def test_the_reference_sees_a_scalar_rounded_as_the_kernel_gets_it(write_spec):
    op = write_spec(SPEC.format("y = x[:, 0].astype(np.float64) == limit"))
    assert op.reference(np.array([0.1], np.float32)) == 1


def test_the_reference_writes_passed_outputs_and_mutated_inputs(load):
    op = load("window")
    x, calls, picked = np.array([[4, 5, 6]], np.int32), np.array([7], np.int32), np.zeros((1, 2), np.int64)
    result = op.reference(x, calls, op.records["Window"](1, 2, [3]), picked=picked)
    assert result.picked is picked
    assert (picked.tolist(), result.halves.tolist(), calls.tolist()) == ([[6, 5]], [[2.5, 3]], [8])


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        ("z = 1\n  y = x[:, 9]", r"op.yaml:9:3: IndexError"),
        ("x[0] = 1\n  y = x[:, 0]", r"op.yaml:8:3: ValueError: assignment destination is read-only"),
        ("y = None", "the reference does not assign 'y'"),
        ("y = x", r"gives 'y' the shape \(3, 2\), not \(3,\)"),
    ],
)
def test_a_faulty_reference_is_reported_at_its_line_and_writes_nothing(write_spec, statements, words):
    op, x, y = write_spec(SPEC.format(statements)), np.full((3, 2), 5, np.float32), np.zeros(3, np.int8)
    with pytest.raises(SpecError, match=words):
        op.reference(x, y=y)
    assert (x == 5).all()
    assert not y.any()


def test_the_reference_gives_torch_tensors_for_torch_tensors(load):
    torch = pytest.importorskip("torch")
    x = torch.ones(2, 3, dtype=torch.bfloat16)
    assert torch.equal(load("axpy").reference(x, x), 3 * x)


def test_the_reference_copies_nothing_from_a_gpu(load, fake):
    x = to_device(np.ones(3, np.float32))
    with pytest.raises(ArgumentError, match="the reference runs on the host, but 'x' is on cuda:0"):
        load("axpy").reference(x, x)
