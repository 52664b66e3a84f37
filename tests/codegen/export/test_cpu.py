"""An export for the CPU, called for real, and built as its users build it."""

import dataclasses
import platform
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import kernspec
from kernspec.codegen.loader import load_spec
from kernspec.conformance.cases.draw import NoValidCaseError
from kernspec.conformance.cases.groups import drawn_cases, groups_of, settled
from kernspec.conformance.check.trial import Trial
from kernspec.runtime.selection import Selection, select, with_fallbacks
from tests.codegen.export import harness

pytestmark = harness.needs_gxx

EXAMPLES = Path(__file__).parents[3] / "examples"
FORMULAS = Path(__file__).parents[3] / "benchmarks" / "formulas"
ROUNDING, SHARES = (load_spec(harness.SPECS / f"{name}.yaml") for name in ("rounding", "row_shares"))
# The others may sum floats, in an order that is the schedule's choice.
EXACT = [
    "compute_ngram_row_ids",
    "ngram_remainder",
    "embedding_lookup",
    "gemma4_ple_gather",
    "kpool_expand_topk",
    "domino_select_first_proposal",
    *(EXAMPLES / f"{each}.yaml" for each in ("silu_and_mul", "embedding_bag", "quantize_fp8")),
    *(EXAMPLES / f"{each}.yaml" for each in ("mxfp4_quantize", "pool_topk", "tree_mask")),
]
SUMMING = [
    "domino_gru_update",
    "domino_correct_step",
    EXAMPLES / "add_rms_norm.yaml",
    *(EXAMPLES / f"{each}.yaml" for each in ("softmax", "gated_delta", "top_k_top_p", "top_p")),
    *(FORMULAS / f"{each}.yaml" for each in ("column_max", "running_sum", "transpose")),
]


def names_of(sources):
    return [Path(each).stem for each in sources]


def trials_of(spec):
    """Those of a dense group, of one with views, and of one with each aliasing."""
    kinds = {(bool(each.views), *each.aliased.items()): each for each in reversed(groups_of(spec))}
    for group in kinds.values():
        for case in drawn_cases(spec, settled(spec, group, seed=0), 3):
            try:
                yield Trial(spec, dataclasses.replace(case, passes_outputs=True))
            except NoValidCaseError:
                continue


@pytest.fixture(scope="module")
def trials():
    return {spec.name: list(trials_of(spec)) for spec in map(load_spec, [*EXACT, *SUMMING])}


@pytest.fixture(scope="module")
def export(trials, tmp_path_factory):
    variants = {SHARES: select(SHARES, Selection())}
    for some in trials.values():
        operation, found = kernspec.Operation(some[0].spec), []
        for variant in (each.variant(operation) for each in some):
            found += [] if variant in found else [variant]
        variants[some[0].spec] = found
    return harness.CpuExport(tmp_path_factory.mktemp("export"), variants, ["g++", "-O1"])


@pytest.mark.parametrize("name", names_of([*EXACT, *SUMMING]))
def test_it_passes_conformance_cases(export, trials, name):
    for trial in trials[name]:
        trial.run(export.operations[name], "cpu")


class Recording:
    """An operation that notes the bytes of its results."""

    def __init__(self, operation):
        self.operation, self.spec, self.records, self.seen = operation, operation.spec, operation.records, []

    def __call__(self, **keywords):
        returned = self.operation(**keywords)
        self.seen += [
            keywords[each.name].tobytes()
            for each in self.spec.arguments.values()
            if each.is_result and each.name in keywords
        ]
        return returned


@pytest.mark.parametrize("name", names_of(EXACT))
def test_it_gives_the_bits_of_pythons_cpu_run(export, trials, name):
    ours, pythons = Recording(export.operations[name]), Recording(export.operations[name].python)
    for trial in trials[name]:
        trial.run(ours, "cpu")
        trial.run(pythons, "cpu")
    assert any(ours.seen)
    assert ours.seen == pythons.seen


def rest_in_place(export, x):
    export.operations["row_shares"](x=x, rest=x, largest=np.zeros(len(x), np.int32))
    return x


def test_a_long_row_is_summed_before_any_of_it_is_stored(export):
    x = np.arange(2 * 100_000, dtype=np.int32).reshape(2, -1) % 13
    np.testing.assert_array_equal(rest_in_place(export, x.copy()), x.sum(1, keepdims=True) - x)


def test_threads_call_it_at_once(export):
    inputs = [np.random.default_rng(seed).integers(0, 99, (4000 + seed, 64), np.int32) for seed in range(32)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda x: rest_in_place(export, x.copy()), inputs))
    np.testing.assert_equal(results, [x.sum(1, keepdims=True) - x for x in inputs])


def test_a_stream_and_a_wrong_shape_are_refused_and_nothing_is_written(export):
    x, largest = np.ones((3, 4), np.int32), np.zeros(3, np.int32)
    for changes, message in (
        ({"stream": 1000}, "stream must be NULL"),
        ({"rest": x[:2] + 0}, "where rows is 3"),
    ):
        with pytest.raises(harness.RefusedError, match=message) as refusal:
            export.operations["row_shares"](x=x, largest=largest, **changes)
        assert (refusal.value.code, largest.any()) == (harness.BAD_ARGUMENT, False)


def test_it_needs_no_driver_and_shows_only_its_c_functions(export):
    symbols = subprocess.check_output(["nm", "-D", export.folder / "export.so"], text=True)
    assert not any(word in symbols for word in ("dlopen", "dlsym", "pthread_create", "cuda", "_kernel"))


PROGRAM = """
#include <stdio.h>
#include "kernspec.h"
int main(void) {
  static float in[3][%(n)d], y[%(n)d][6];
  kernspec_rounding_args args = {
      {in[0], KERNSPEC_FLOAT32, 1, {%(n)d}, NULL}, {in[1], KERNSPEC_FLOAT32, 1, {%(n)d}, NULL},
      {in[2], KERNSPEC_FLOAT32, 1, {%(n)d}, NULL}, {y, KERNSPEC_FLOAT32, 2, {%(n)d, 6}, NULL}};
  volatile float tiny = 1e-38f;
  if (!fread(in, sizeof in, 1, stdin) || kernspec_rounding(&args, NULL, 0, NULL).code) return 1;
  fwrite(y, sizeof y, 1, stdout);
  return tiny * 0.5f == 0 ? 0 : 2;  // the program still flushes to zero, as it asked
}
"""
HAS_FMA = platform.machine() == "x86_64" and " fma " in Path("/proc/cpuinfo").read_text()
FMA = "-mfma" * HAS_FMA
TOOLCHAINS = {
    "g++": ("g++", FMA, []),
    "clang": ("clang++", FMA, []),
    "g++ for aarch64": ("aarch64-linux-gnu-g++", "-static", ["qemu-aarch64"]),
    "clang for aarch64": ("clang++", "--target=aarch64-linux-gnu -static", ["qemu-aarch64"]),
}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout


def assert_rounds_as_python(command):
    inputs = np.random.default_rng(0).standard_normal((3, 256), np.float32)
    inputs[2] = -(inputs[0] * inputs[1])
    inputs[:2, :4] = [[0.0, -0.0, 2e-38, 1e-42], [-0.0, 0.0, 1e-3, 3e-8]]
    expected = kernspec.Operation(ROUNDING)(*inputs)
    done = subprocess.run(command, input=inputs.tobytes(), capture_output=True, check=True)
    np.testing.assert_array_equal(np.frombuffer(done.stdout, np.uint32), expected.view(np.uint32).ravel())


@pytest.fixture
def project(tmp_path):
    (tmp_path / "lib").mkdir()
    harness.write_cpu_export(
        tmp_path / "lib", {ROUNDING: with_fallbacks(ROUNDING, select(ROUNDING, Selection()))}
    )
    (tmp_path / "app.cpp").write_text(PROGRAM % {"n": 256})
    return tmp_path


@pytest.mark.parametrize(("compiler", "flags", "emulator"), TOOLCHAINS.values(), ids=TOOLCHAINS)
def test_cmake_builds_it_with_no_warning_and_it_rounds_alike_under_fast_math(
    project, compiler, flags, emulator
):
    for tool in "cmake", compiler, *emulator, *["aarch64-linux-gnu-g++"] * len(emulator):
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}")
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app CXX)\nadd_subdirectory(lib)\n"
        "add_executable(app app.cpp)\ntarget_link_libraries(app kernspec)\n"
    )
    flags = " ".join([flags, "-ffast-math", *harness.WARNINGS])
    run("cmake", "-B", "build", f"-DCMAKE_CXX_COMPILER={compiler}", f"-DCMAKE_CXX_FLAGS={flags}", cwd=project)
    run("cmake", "--build", "build", cwd=project)
    assert_rounds_as_python([*emulator, project / "build/app"])


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_without_cmakes_flags_nothing_is_fused_and_fast_math_is_refused(project, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    build = [compiler, "-std=gnu++17", "-O2", *FMA.split(), "-c", "lib/kernspec.cpp"]
    refused = subprocess.run([*build, "-ffast-math", "-E"], cwd=project, capture_output=True, text=True)
    assert refused.returncode
    assert "compile this file with -fno-fast-math" in refused.stderr
    run(*build, cwd=project)
    run(compiler, "-ffast-math", "-Ilib", "app.cpp", "kernspec.o", "-o", "app", cwd=project)
    assert_rounds_as_python([project / "app"])
