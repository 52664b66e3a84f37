import shutil
import subprocess
from pathlib import Path

import pytest

from kernspec.runtime.cuda import driver, nvrtc
from tests.cli.specs import AWKWARD, LOOKUP

REMAINDER = "export ngram_remainder --out lib --arch cpu"
DEEPSTACK = "export assemble_deepstack_embedding --out lib --arch cpu --set hidden=8"
needs_cmake = pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")


def run_app(exports, source):
    """Build a C program and the exports that it links with CMake, and run it."""
    project = "cmake_minimum_required(VERSION 3.16)\nproject(app C CXX)\nadd_executable(app app.c)\n"
    project += "".join(f"add_subdirectory({name})\ntarget_link_libraries(app {name})\n" for name in exports)
    Path("CMakeLists.txt").write_text(project)
    Path("app.c").write_text(source)
    for command in "cmake -B build", "cmake --build build":
        result = subprocess.run(command.split(), capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
    return subprocess.run(["build/app"], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("embedding_lookup --arch sm_87", "--set groups=... --set hidden=..."),
        (f"{LOOKUP} --arch sm_87 --name my-ops", "C identifier"),
        (f"{AWKWARD.parent}/host_values.yaml --arch sm_87 --layout real=strided", "dense or unaligned"),
        (f"{LOOKUP} --arch sm_90a", "write sm_90"),
    ],
)
def test_an_export_that_cannot_be_made_writes_nothing(kernspec_cli, flags, message):
    assert message in kernspec_cli(f"export {flags} --out lib", status=2).err
    assert not Path("lib").exists()


def test_an_export_states_the_oldest_driver_of_its_nvrtc(kernspec_cli):
    kernspec_cli(f"export {LOOKUP} --arch sm_87 --out lib")
    assert f"for CUDA {nvrtc.version()[:2]}." in Path("lib/kernspec.h").read_text()


def test_an_export_leaves_a_projects_own_cmake_file_alone(kernspec_cli):
    Path("CMakeLists.txt").write_text("project(mine)")
    assert "kernspec did not write it" in kernspec_cli(f"export {LOOKUP} --arch sm_87 --out .", status=2).err
    assert (Path("CMakeLists.txt").read_text(), Path("kernspec.h").exists()) == ("project(mine)", False)


def test_an_operation_named_like_a_c_type_needs_another_prefix(kernspec_cli):
    kernspec_cli("new tensor --template scan")
    assert "kernspec_tensor twice" in kernspec_cli("export tensor.yaml --arch sm_87 --out lib", status=1).err
    kernspec_cli("export tensor.yaml --arch sm_87 --out lib --name mine")
    assert "kernspec_status mine_tensor(" in Path("lib/mine.h").read_text()


@needs_cmake
def test_two_exports_link_into_one_c_program_through_cmake(kernspec_cli):
    for name in "first", "second":
        kernspec_cli(f"export {LOOKUP} --arch sm_87 --arch sm_110 --out {name} --name {name}")
    source = (
        '#include <stdio.h>\n#include "first.h"\n#include "second.h"\nint main(void) {\n'
        "  first_embedding_lookup_args none = {0};\n"
        "  puts(first_embedding_lookup(&none, NULL, 0, NULL).message);\n"
        "  return second_embedding_lookup(NULL, NULL, 0, NULL).code;\n}\n"
    )
    result = run_app(["first", "second"], source)
    assert (result.stdout, result.returncode) == (
        "embedding_lookup: input_ids is required, and has no dtype\n",
        1,
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--arch sm_87", "--arch cpu cannot go with --arch sm_87"),
        ("--tuned-for H200", "cannot go with --arch cpu"),
    ],
)
def test_a_cpu_export_refuses_the_flags_for_a_gpu(kernspec_cli, flags, message):
    assert message in kernspec_cli(f"{REMAINDER} {flags}", status=2).err
    assert not Path("lib").exists()


@pytest.mark.parametrize(
    ("name", "reason"), [("domino_rollout", "hand-written"), ("generate_multimodal_indices", "prefix_sum")]
)
def test_threads_that_wait_are_refused_by_name_before_static_values_are_asked_for(kernspec_cli, name, reason):
    message = kernspec_cli(f"{REMAINDER} {name}", status=1).err
    assert f"{name} cannot be exported for the CPU" in message
    assert reason in message
    assert not Path("lib").exists()


def test_the_variants_that_skip_a_scan_are_exported_for_the_cpu(kernspec_cli):
    assert "prefix_sum (in calls with" in kernspec_cli(DEEPSTACK, status=1).err
    kernspec_cli(f"{DEEPSTACK} --given multimodal_indices")


def test_a_cpu_export_asks_nothing_of_nvrtc_or_the_driver(kernspec_cli, monkeypatch):
    for module, name in (nvrtc, "version"), (nvrtc, "compile_program"), (driver, "problem"):
        monkeypatch.delattr(module, name)
    assert "for the CPU" in kernspec_cli(REMAINDER).err


PROGRAM = """
#include <stdio.h>
#include "host.h"
#include "again.h"
#include "gpu.h"
int main(void) {
  uint64_t bits[] = {1ull << 63, 9};
  int64_t found[2];
  kernspec_tensor from = {bits, KERNSPEC_UINT64, 1, {2}, NULL}, to = {found, KERNSPEC_INT64, 1, {2}, NULL};
  host_ngram_remainder_args by_7 = {from, 7, to};
  again_ngram_remainder_args by_5 = {from, 5, to};
  host_ngram_remainder(&by_7, NULL, 0, NULL);
  printf("%ld %ld ", found[0], found[1]);
  again_ngram_remainder(&by_5, NULL, 0, NULL);
  printf("%ld %ld %s", found[0], found[1], gpu_ngram_remainder(NULL, NULL, 0, NULL).message);
}
"""


@needs_cmake
def test_a_cpu_export_links_into_a_c_program_beside_another_and_one_for_a_gpu(kernspec_cli):
    exports = {"host": "cpu", "again": "CPU", "gpu": "sm_87"}
    for name, arch in exports.items():
        kernspec_cli(f"export ngram_remainder --arch {arch} --out {name} --name {name}")
    result = run_app(exports, PROGRAM)
    assert (result.stdout, result.returncode) == ("6 2 2 4 ngram_remainder: args is NULL", 0)
