import copy
import dataclasses
import inspect
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kernspec
from kernspec.runtime.cpu import KernelFault
from kernspec.runtime.options import Options

X = np.ones((2, 8), np.float32)


def test_an_operation_has_the_specs_signature_and_docs(load):
    op = load("window")
    keywords = "picked=None, halves=None, space=None, Out=None, stream=None"
    assert str(inspect.signature(op)) == f"(x, calls, window, bias=None, *, {keywords})"
    assert isinstance(op, kernspec.Operation)
    assert op.__doc__.startswith("Records, a static array")
    assert "calls: int32[batch], written in place" in op.__doc__


def test_a_record_is_a_frozen_dataclass(load):
    window = load("window").records["Window"](start=1, length=2, weights=[3])
    assert dataclasses.astuple(window) == (1, 2, [3])
    with pytest.raises(dataclasses.FrozenInstanceError):
        window.start = 0


def test_arguments_may_be_named_like_pythons_built_ins(write_spec):
    op = write_spec("""
name: shadows
inputs: {type: "int32[n]", len: int32 = 1, Exception: float32 = inf}
outputs: {list: "int32[n]"}
reference: list = type + len
kernel: {template: map, over: {i: n}, body: "list[i] = type[i] + len"}
""")
    assert [op(np.array([1], np.int32), len=2).item() for _ in range(2)] == [3, 3]


def test_a_model_that_holds_an_operation_can_be_copied_and_pickled(load):
    op = load("axpy")
    assert copy.deepcopy(op) is op
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(op))(X, X), 3 * X)


def test_options_set_the_knobs_and_the_sm_count(load):
    seen = load("probe", Options(sm_count=2, knobs={"threads": 64}))(np.zeros(1, np.int32))
    assert seen[6:].tolist() == [2, 64]


def test_a_checked_run_reports_a_fault_in_a_rewritten_program(load):
    def overrun(program):
        return dataclasses.replace(
            program, source=program.source.replace("i < n; ++i) total", "i <= n; ++i) total")
        )

    assert load("probe", Options(checked=True))(np.ones(3, np.int32))[0] == 3
    with pytest.raises(KernelFault, match=r"x\[3\]"):
        load("probe", Options(checked=True, rewrite=overrun))(np.ones(3, np.int32))


def test_importing_and_loading_start_no_cuda_import_no_framework_and_write_no_file(tmp_path):
    script = """
import os, sys
import kernspec
kernspec.load("embedding_lookup")
print([name for name in ("torch", "cupy", "jax", "cuda.bindings.driver") if name in sys.modules])
print("libcuda" in open("/proc/self/maps").read(), len(sys._current_frames()))
"""
    folders = dict.fromkeys(["HOME", "KERNSPEC_CACHE_DIR", "KERNSPEC_DATA_DIR"], str(tmp_path))
    environment = {**os.environ, **folders, "PYTHONPATH": str(Path(kernspec.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.split() == ["[]", "False", "1"]
    assert not list(tmp_path.iterdir())
