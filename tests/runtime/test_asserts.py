"""A formula's asserts count in a debug call and in `kernspec test`, and nowhere else."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kernspec
from kernspec.codegen.build import build_program
from kernspec.codegen.model.variant import Variant
from tests.formulas import DEVICES, on

SPEC = """\
name: gather
inputs: {table: "int32[size]", ids: "int32[rows, n]"}
outputs: {y: "int32[rows, n]", z: "int32[rows]"}
reference: |
  y = np.append(table, 0)[np.where((ids >= 0) & (ids < size), ids, size)]
  z = np.zeros(rows)
kernel:
  - over: {r: rows, c: n}
    body: |
      if ids[r, c] != -1:
          assert 0 <= ids[r, c] < size, "an id lies outside the table {} */ \\\\"
      y[r, c] = table[ids[r, c]]
  - over: {r: rows}
    body: |
      total = 0
      for k in range(n):
          total += y[r, k] == 99
          assert total < 2
      z[r] = 0
"""
TABLE = np.int32([5, 99])


@pytest.fixture
def path(tmp_path):
    (tmp_path / "gather.yaml").write_text(SPEC)
    return tmp_path / "gather.yaml"


@pytest.mark.parametrize("device", DEVICES)
def test_only_a_debug_call_raises_with_the_line_and_the_point(path, device, monkeypatch):
    op, bad = on(device, path), np.int32([[0, -1, 0], [0, 1, 2]])
    for _ in range(3):
        assert op(TABLE, bad).y.tolist() == [[5, 0, 5], [5, 99, 0]]
    monkeypatch.setenv("KERNSPEC_DEBUG", "1")
    with pytest.raises(
        kernspec.AssertError, match=r"yaml:11:11: .* at r=1, c=2: an id lies outside the table {}"
    ):
        op(TABLE, bad)
    with pytest.raises(AssertionError, match=r"yaml:18:11: 'assert total < 2' fails at r=0$"):
        op(TABLE, np.int32([[1, 0, 1]]))
    assert op(TABLE, bad[:1]).y.tolist() == [[5, 0, 5]]


def test_a_bound_launch_and_a_compiled_graph_check_asserts_too(path, monkeypatch):
    monkeypatch.setenv("KERNSPEC_DEBUG", "1")
    op, ids = kernspec.load(path), np.int32([[0]])
    launch = op.bind(TABLE, ids)
    assert launch().y.tolist() == [[5]]
    ids[:] = 7
    with pytest.raises(kernspec.AssertError):
        launch()
    torch = pytest.importorskip("torch")
    with pytest.raises(kernspec.AssertError):
        torch.compile(op, backend="aot_eager", fullgraph=True)(torch.tensor(TABLE), torch.tensor(ids))


@pytest.mark.gpu
def test_a_call_that_is_captured_does_not_wait(path, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setenv("KERNSPEC_DEBUG", "1")
    op, table, ids = kernspec.load(path), torch.tensor(TABLE).cuda(), torch.tensor([[0]]).int().cuda()
    assert op(table, ids).y.tolist() == [[5]]
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = op(table, ids).y
    ids.fill_(7)
    graph.replay()
    assert y.tolist() == [[0]]


def test_a_plain_program_has_no_trace_of_an_assert(path):
    source = build_program(kernspec.load(path).spec, Variant()).source
    assert "stepwise" not in source
    assert "failed" not in source


def test_a_drawn_case_that_breaks_an_assert_fails_and_points_at_the_ranges(path):
    command = [sys.executable, "-m", "kernspec", "test", path, "--device=cpu", "--cases=4", "--jobs=1"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "an id lies outside the table" in done.stdout + done.stderr
    assert "tests.ranges" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("assert total < 2, total", "plain text"),
        ("assert (total, 1)", "no brackets"),
        ("assert totl", "unknown name"),
    ],
)
def test_a_mistake_in_an_assert_is_found_in_any_call(path, statement, words):
    path.write_text(SPEC.replace("assert total < 2", statement))
    with pytest.raises(kernspec.SpecError, match=words):
        kernspec.load(path)(TABLE, np.int32([[0]]))
