import os
import subprocess
import sys
from pathlib import Path

import pytest

from kernspec.testing import conformance_tests

SPEC = """\
name: {name}
inputs: {{x: "int32[n]"}}
outputs: {{y: "int32[n]"}}
requires: ["{requires}"]
reference: y = x + 1
kernel: {{template: map, over: {{i: n}}, body: "y[i] = x[i] + {step}"}}
"""


def test_two_lines_give_a_users_suite_the_cases_under_xdist(tmp_path):
    pytest.importorskip("xdist")
    (tmp_path / "suite" / "kernels").mkdir(parents=True)
    for name, requires, step in ("right", "n >= 1", 1), ("wrong", "n >= 1", 2), ("never", "n * n == 2", 1):
        text = SPEC.format(name=name, requires=requires, step=step)
        (tmp_path / "suite" / "kernels" / f"{name}.yaml").write_text(text)
    (tmp_path / "suite" / "test_kernels.py").write_text(
        "from kernspec.testing import conformance_tests\n"
        'test_kernels = conformance_tests("kernels", cases=2)\n'
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-n", "2", "-rA", "--strict-markers", "-k", "cpu-0 or cpu-requires"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
        check=False,
    )
    assert "2 failed, 4 passed in" in done.stdout, done.stdout + done.stderr
    assert "PASSED suite/test_kernels.py::test_kernels[right-cpu-0]" in done.stdout
    assert "replay: kernspec test suite/kernels/wrong.yaml --device cpu --seed 0 --case 0.0" in done.stdout
    assert "never: no valid case could be drawn" in done.stdout


def test_only_the_tests_for_the_gpu_carry_its_marker():
    (parametrized,) = conformance_tests("embedding_lookup").pytestmark
    marks = {(each.values[2].device, *(mark.name for mark in each.marks)) for each in parametrized.args[1]}
    assert marks == {("cpu",), ("cuda", "gpu")}


def test_an_unknown_device_is_refused():
    with pytest.raises(ValueError, match="'device' must be 'cpu', 'cuda' or None, but got 'gpu'"):
        conformance_tests("embedding_lookup", device="gpu")
