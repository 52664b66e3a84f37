import json
import shlex
from pathlib import Path

import pytest

from kernspec.conformance.workers import Worker
from kernspec.runtime.cuda import driver

SPEC = """\
name: negate
inputs: {x: "int32[n]"}
outputs: {y: "int32[n]"}
requires: [n <= 64]
reference: y = -x
kernel: {template: negate.cu.j2, grid: 1, block: 64}
"""
KERNEL = """\
{{ signature }} {
  if (threadIdx.x < n) y[threadIdx.x] = 0 - x[threadIdx.x];
  __syncthreads();
}
"""


@pytest.fixture
def negate(kernspec_cli):
    def write(spec=SPEC, kernel=KERNEL):
        Path("negate.yaml").write_text(spec)
        Path("negate.cu.j2").write_text(kernel)

    return write


def test_it_says_where_the_kernels_ran(kernspec_cli, negate):
    negate()
    out = kernspec_cli("test negate.yaml --cases 2").out
    assert out.splitlines()[1].split()[::4] == ["negate", "passed"]
    assert ("compiled each kernel with NVRTC" if driver.problem() else "Ran on the GPU") in out


def test_a_failure_prints_a_command_that_replays_it(kernspec_cli, negate):
    negate(kernel=KERNEL.replace("< n", "<= n"))
    report = kernspec_cli("test negate.yaml --device cpu --seed 3", status=1).out
    assert "negate.cu.j2:2: out of bounds" in report
    _, *replay = shlex.split(report.partition("replay: ")[2].splitlines()[0])
    (row,) = json.loads(kernspec_cli(shlex.join([*replay, "--json"]), status=1).out)
    assert (row["result"], row["cases"], row["failure"]["case"]) == ("failed", 0, replay[-1])
    assert row["failure"]["message"].splitlines()[0] in report


def test_a_run_with_no_valid_case_fails(kernspec_cli, negate):
    negate(SPEC.replace("n <= 64", "n * n == 2"))
    assert "no valid case could be drawn" in kernspec_cli("test negate.yaml --device cpu", status=1).out


def test_mutation_gives_the_share_and_the_survivors(kernspec_cli, negate):
    negate()
    (row,) = json.loads(kernspec_cli("test negate.yaml --mutate --cases 2 --json").out)
    assert [each["mutant"] for each in row["survivors"]] == ["negate_kernel: __syncthreads() -> void()"]
    assert (row["caught"], row["mutants"], row["percent"]) == (7, 8, 87.5)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--case 99.1", "there is no case '99.1'"),
        ("--mutate --device cuda", "--mutate runs every case on the CPU"),
        ("--cases 0", "'--cases'"),
        ("--seed -1", "'--seed'"),
        ("--jobs 0", "'--jobs'"),
    ],
)
def test_wrong_usage_exits_with_2_and_names_the_cause(kernspec_cli, negate, flags, cause):
    negate()
    assert cause in kernspec_cli(f"test negate.yaml {flags}", status=2).err


def test_a_log_gets_lines_of_progress_and_the_results_stay_apart(kernspec_cli, negate, monkeypatch):
    negate()
    monkeypatch.setattr("kernspec.cli.commands.test.PROGRESS_SECONDS", 0)
    printed = kernspec_cli("test negate.yaml --device cpu --cases 1 --json")
    assert printed.err.splitlines()[:2] == [f"Testing: {done} of 16 parts done" for done in (0, 1)]
    assert json.loads(printed.out)[0]["result"] == "passed"


@pytest.mark.parametrize("jobs", [1, 3])
def test_jobs_is_the_number_of_workers(kernspec_cli, negate, monkeypatch, jobs):
    negate()
    used, send = set(), Worker.send
    monkeypatch.setattr(Worker, "send", lambda worker, *job: (used.add(worker), send(worker, *job)))
    kernspec_cli(f"test negate.yaml --device cpu --cases 1 --jobs {jobs}")
    assert len(used) == jobs


def test_a_mistake_in_one_kernel_leaves_the_other_specs_to_run(kernspec_cli, negate):
    negate(kernel="{{ misspelt }}")
    rows = json.loads(kernspec_cli("test negate.yaml ngram_remainder --case 0.0 --json", status=1).out)
    assert [row["result"] for row in rows] == ["failed", "passed"]


def test_a_kernel_that_no_case_launched_gets_a_note(kernspec_cli, negate):
    stages = """\
kernel:
  - {template: negate.cu.j2, grid: 1, block: 64}
  - {template: negate.cu.j2, grid: 1, block: 64, when: n > 64}
"""
    negate(SPEC.partition("kernel:")[0] + stages)
    command = "test negate.yaml --device cpu --cases 2"
    assert json.loads(kernspec_cli(f"{command} --json").out)[0]["unlaunched"] == ["negate_stage2_kernel"]
    assert "no case launched negate_stage2_kernel" in kernspec_cli(command).err
