"""Finding a compiler, its errors, and the cache of what it builds."""

import dataclasses
import importlib.util
import shlex
import tempfile

import numpy as np
import pytest

from kernspec.codegen.errors import CompileError, Location
from kernspec.runtime import cpu
from kernspec.runtime.cpu import compiler, shared_objects
from kernspec.runtime.store import cache

SEVEN = "KERNEL seven(int* y) { *y = 7; }"


def result_of(built):
    built.run("seven", 1, 1, y := np.zeros(1, np.int32))
    return y[0]


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """Gives a cold cache, and lists the compiler's runs."""
    shared_objects.runtime(cpu.find_compiler())
    monkeypatch.setenv("KERNSPEC_CACHE_DIR", str(tmp_path / "cache"))
    runs, real = [], compiler.Compiler.run
    monkeypatch.setattr(compiler.Compiler, "run", lambda *arguments: runs.append(1) or real(*arguments))
    return runs


def test_a_kernel_loads_in_a_python_that_was_built_without_memfd_create(kernels, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    assert result_of(kernels(SEVEN.replace("7", "77"))) == 77


def test_the_same_text_from_another_folder_is_a_hit(kernels, compiles):
    assert (
        result_of(kernels(SEVEN, file="here/k.cu.j2")) == result_of(kernels(SEVEN, file="there/k.cu.j2")) == 7
    )
    assert len(compiles) == 1


def test_another_text_mode_or_instruction_set_is_a_miss(kernels, compiles, monkeypatch):
    assert result_of(kernels(SEVEN)) == result_of(kernels(SEVEN, checked=True)) == 7
    assert result_of(kernels(SEVEN.replace("7", "8"))) == 8
    monkeypatch.setattr(compiler, "_instruction_sets", lambda: ("-DANOTHER_CPU",))
    assert result_of(kernels(SEVEN)) == 7
    assert len(compiles) == 4


def test_a_damaged_entry_is_rebuilt(kernels, compiles):
    kernels(SEVEN)
    (entry,) = cache.location().iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert result_of(kernels(SEVEN)) == 7
    assert len(compiles) == 2


def test_a_kernel_runs_without_a_cache(kernels, compiles, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KERNSPEC_CACHE_DIR", str(tmp_path / "file" / "cache"))
    with pytest.warns(RuntimeWarning, match="without its disk cache"):
        assert result_of(kernels(SEVEN)) == 7


def test_only_a_compile_needs_a_temporary_folder(kernels, compiles, monkeypatch, tmp_path):
    kernels(SEVEN)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert result_of(kernels(SEVEN)) == 7
    with pytest.raises(CompileError, match="set TMPDIR"):
        kernels(SEVEN, checked=True)


def test_no_compiler_gives_the_remedy(kernels, monkeypatch, tmp_path):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(CompileError, match=r"needs a C\+\+ compiler.*pip install ziglang"):
        kernels(SEVEN)


@pytest.mark.parametrize("chosen", ["no-such-compiler", "false", "'unclosed"])
def test_a_bad_cxx_is_named(monkeypatch, chosen):
    monkeypatch.setenv("CXX", chosen)
    with pytest.raises(CompileError, match=f"CXX is '{chosen}'"):
        cpu.find_compiler()


def test_the_ziglang_package_serves_when_the_path_has_no_compiler(monkeypatch, tmp_path):
    (package := tmp_path / "ziglang").mkdir()
    (package / "__init__.py").touch()
    (package / "zig").write_text("#!/bin/sh\necho clang version 20\n")
    (package / "zig").chmod(0o755)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert cpu.find_compiler().command[:2] == (str(package / "zig"), "cc")


@pytest.mark.parametrize(
    ("version", "is_asked"),
    [
        ("g++ (GCC) 11.4.1 20231218 (Red Hat 11.4.1-3)", False),
        ("g++ (Ubuntu 13.2.0-23ubuntu4) 13.2.0", True),
        ("clang version 16.0.6", True),
    ],
)
def test_only_a_compiler_that_can_is_asked_to_poison_locals(version, is_asked):
    flags = compiler.Compiler(("c++",), version, "clang" in version).program_flags(checked=True, polls=False)
    assert ("-ftrivial-auto-var-init=pattern" in flags) == is_asked


def test_the_fibers_of_other_architectures_work(kernels, monkeypatch):
    monkeypatch.setenv("CXX", shlex.join([*cpu.find_compiler().command, "-DKS_PORTABLE_FIBERS"]))
    text = """KERNEL swap(int* y) {
      const int mine = __shfl_xor_sync(~0u, threadIdx.x, 1);
      __syncthreads();
      y[threadIdx.x] = mine;
    }"""
    run = kernels(text, checked=True).run
    with pytest.raises(cpu.KernelFault, match=r"writes y\["):
        run("swap", 1, 64, np.zeros(63, np.int32))
    run("swap", 1, 64, y := np.zeros(64, np.int32))
    assert (y == np.arange(64) ^ 1).all()


@pytest.mark.parametrize(
    ("mistake", "says"),
    [
        ("*y = missing;", "missing"),
        ("*y = twice(y);", "invalid operands"),
        ("struct S {} s; *y = __shfl_sync(1, s, 0);", "error"),
        ('asm volatile("mov.u32 %0, %%laneid;" : "=r"(*y));', "__CUDA_ARCH__"),
    ],
    ids=["in the line", "in a helper of ours", "in a built-in", "inline PTX"],
)
def test_an_error_stands_at_the_line_of_the_template(kernels, mistake, says):
    program = kernels(SEVEN).program
    lines = [
        "/* a comment",
        "   of two lines */ template <class T> T twice(T v) { return v * 2; }",
        'extern "C" __global__ void seven(int* y) {',
        mistake,
        "}",
    ]
    broken = dataclasses.replace(program, source="\n".join(lines), origins={4: Location("mine.cu.j2", 41)})
    with pytest.raises(CompileError, match=says) as caught:
        cpu.load(broken)
    assert "\nmine.cu.j2:41: error: " in str(caught.value)
    assert mistake in str(caught.value)


def test_a_function_that_is_never_defined_is_named(kernels):
    with pytest.raises(CompileError, match="nowhere"):
        kernels("__device__ int nowhere();\nKERNEL seven(int* y) { *y = nowhere(); }")
