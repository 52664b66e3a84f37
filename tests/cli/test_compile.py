"""`compile`, and the flags that it shares with `export`."""

import dataclasses
import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import kernspec
from kernspec.codegen.build import build_program, knobs
from kernspec.runtime.cuda import driver, nvrtc
from kernspec.runtime.operation import check_call
from kernspec.runtime.store import cache, tuning
from tests.cli.specs import AWKWARD, LOOKUP

IDS, TABLE = np.zeros((2, 3), np.int64), np.zeros((5, 24), np.float16)


@pytest.fixture(autouse=True)
def cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNSPEC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("KERNSPEC_DATA_DIR", str(tmp_path / "data"))


def is_warm(op, *args, knobs=None, **kwargs):
    """Whether this call would find its cubin on an sm_87."""
    variant = dataclasses.replace(check_call(op, *args, **kwargs).variant, knobs=knobs or {})
    return nvrtc.compile_program(build_program(op.spec, variant), "sm_87").cached


def test_the_flags_fill_the_cache_for_just_the_calls_that_they_describe(kernspec_cli):
    result = kernspec_cli(
        f"compile {LOOKUP} --arch 8.7 --layout input_ids=dense --layout input_ids=unaligned --json"
    )
    assert "2 of them new" in result.err
    assert all(row["arch"] == "sm_87" and row["registers"] > 0 for row in json.loads(result.out))
    op = kernspec.load("embedding_lookup")
    assert is_warm(op, IDS, TABLE)
    assert is_warm(op, np.zeros((1, 8), np.int64)[:, 1:], TABLE[:2])
    assert not is_warm(op, IDS.astype(np.int32), TABLE)
    assert "0 of them new" in kernspec_cli(f"compile {LOOKUP} --arch sm_87").err


def test_static_records_defaults_and_aliases_are_compiled_as_a_call_has_them(kernspec_cli):
    flags = "--set T=int32 --set Out=float32 --set window.I=3 --set window.table=[5,6]"
    flags += " --given extra --without BUFSIZ"
    assert "2 cubins" in kernspec_cli(f"compile {AWKWARD} {flags} --arch sm_87").err
    op, x = kernspec.load(AWKWARD), np.zeros((2, 3), np.int32)
    window = op.records["Window"](I=np.int32(3), table=np.array([5, 6], np.uint64))
    extra = SimpleNamespace(gain=1, bias=np.zeros(1, np.int32))
    assert is_warm(op, x, window, extra)
    assert is_warm(op, x, window, extra, y=x)


def test_a_value_can_be_meant_for_one_of_several_operations(kernspec_cli):
    flags = "gemma4_ple_gather --set T=float16 --set layers=2 --arch sm_87 --json"
    lookup = LOOKUP.replace("hidden", "embedding_lookup:hidden")
    rows = json.loads(kernspec_cli(f"compile {lookup} {flags} --set gemma4_ple_gather:hidden=8").out)
    found = {(row["kernel"].split("_")[0], re.search(r"hidden=(\d+)", row["variant"])[1]) for row in rows}
    assert found == {("embedding", "24"), ("gemma4", "8")}


def test_tuned_knobs_are_compiled_for_the_named_gpu(kernspec_cli):
    op = kernspec.load("embedding_lookup")
    assert "has been tuned for 'Orin'" in kernspec_cli(f"compile {LOOKUP} --arch sm_87 --tuned-for Orin").err
    chosen = {name: values[-1] for name, values in knobs(op.spec).items()}
    tuning.store(op.spec, check_call(op, IDS, TABLE).variant, "Orin", chosen, {})
    assert "1 of them new" in kernspec_cli(f"compile {LOOKUP} --arch sm_87 --tuned-for Orin").err
    assert is_warm(op, IDS, TABLE, knobs=chosen)


@pytest.mark.gpu
def test_a_call_on_the_gpu_compiles_nothing_after_it(kernspec_cli):
    kernspec_cli(f"compile {LOOKUP} --arch {driver.gpu().arch}")
    entries = cache.size().entries
    output = kernspec.load("embedding_lookup")(kernspec.to_device(IDS), kernspec.to_device(TABLE + 1))
    assert output.numpy().all()
    assert cache.size().entries == entries == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--set hiden=8", "did you mean 'hidden'"),
        ("--set batch=8", "no dtype variable or static value 'batch'"),
        ("--set hidden", "takes NAME=VALUE"),
        ("--set hidden=wide", "hidden must be a number"),
        ("--set hidden=1.5", "must be an integer"),
        ("--set hidden=-1", "cannot be -1"),
        ("--set Table=float64", "is one of float16, bfloat16, float8_e4m3fn"),
        ("--set rms_norm:hidden=8", "'rms_norm' is not among"),
        ("--set Table=fp8 --set hidden=8 --set groups=3", "must divide"),
        ("--set Table=fp16 --given scales", "leave no call"),
        ("--given input_ids", "no optional argument 'input_ids'"),
        ("--layout output=sparse", "one of dense, unaligned"),
        ("--arch sm_50", "cannot compile for 'sm_50'"),
    ],
)
def test_a_wrong_flag_is_named(kernspec_cli, flags, message):
    assert message in kernspec_cli(f"compile embedding_lookup {flags}", status=2).err


def test_an_error_in_a_hand_written_kernel_is_reported_at_its_line(kernspec_cli):
    kernspec_cli("new mine --template cuda")
    template = Path("mine.cu.j2")
    template.write_text(template.read_text().replace("blockIdx.x", "blockIndex"))
    assert "mine.cu.j2:3" in kernspec_cli("compile mine.yaml --arch sm_87", status=1).err
