"""examples/cpp, built with g++ alone against a real export."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from kernspec.runtime.cuda import driver
from tests.codegen.export.harness import WARNINGS, build_fake_driver, needs_gxx

pytestmark = needs_gxx

ROOT = Path(__file__).parents[2]


def run_script(name, *arguments, **environment):
    paths = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment |= {"PYTHON": sys.executable, "PYTHONPATH": paths, "CXXFLAGS": " ".join(WARNINGS)}
    command = ["bash", ROOT / "examples/cpp" / name, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_it_builds_checks_its_arguments_and_launches_real_cubins(tmp_path):
    build_fake_driver(tmp_path / "libcuda.so.1")
    result = run_script("run.sh", "sm_90", tmp_path, LD_LIBRARY_PATH=str(tmp_path))
    assert (
        "refused: embedding_lookup: output has an axis of length 575 where hidden is 576" in result.stdout
    ), result.stderr
    launches = [line for line in result.stdout.splitlines() if line.startswith("launched")]
    assert "embedding_lookup" in launches[0]
    assert launches[-1].startswith("launched domino_rollout")
    assert launches[-1].endswith("cooperative")
    # The fake driver computes nothing, and the program must notice.
    assert (result.stdout.count("DIFFERS"), result.returncode) == (2, 1)


def test_the_ngram_rows_come_from_the_cpu(tmp_path):
    result = run_script("ngram_rows.sh", tmp_path)
    assert ("\n0 wrong rows" in result.stdout, result.returncode) == (True, 0), result.stdout + result.stderr


@pytest.mark.gpu
def test_it_matches_the_references_on_the_gpu(tmp_path):
    result = run_script("run.sh", driver.gpu().arch, tmp_path)
    assert (result.stdout.count("matches the reference"), result.returncode) == (2, 0), (
        result.stdout + result.stderr
    )
