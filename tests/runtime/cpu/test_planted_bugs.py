"""Each hand-written spec here copies x to y, with one bug on the line marked BUG."""

from typing import NamedTuple

import numpy as np
import pytest

from kernspec.codegen.errors import CompileError
from kernspec.codegen.loader import load_spec
from kernspec.runtime.cpu import KernelFault, find_compiler
from kernspec.runtime.operation import Operation
from kernspec.runtime.options import Options

SPEC = """
name: copy
inputs:
  x: float32[n]
outputs:
  y: float32[n]
scratch:
  flags: {type: "int32[8]", fill: 0}
reference: y = x
kernel: {template: copy.cu.j2, grid: n // 64, block: 64, shared_bytes: 252}
"""
TEMPLATE = """%s
{{ signature }} {
  const int t = threadIdx.x, i = blockIdx.x * 64 + t;%s}
"""


class Bug(NamedTuple):
    kind: str
    says: str
    body: str
    right_output: bool = False  # so that no comparison of results could find it
    helpers: str = ""
    n: int = 128


BUGS = {
    "read past the end": Bug(
        "out of bounds",
        "thread 63 of block 1 reads x[128] (4 bytes), and the shape of x is (128,)",
        """
        const float next = x[i + 1];  // BUG
        y[i] = t == 64 ? next : x[i];
        """,
        right_output=True,
    ),
    "write before the start": Bug(
        "out of bounds", "thread 0 of block 0 writes y[-1]", "y[i - 1] = x[i];  // BUG"
    ),
    "index that overflows 32 bits": Bug(
        "out of bounds", "reads x[-2147483648]", "y[i] = x[i + (t == 2) * (t * 0x40000000 - i)];  // BUG"
    ),
    "vector that straddles the end": Bug(
        "out of bounds",
        "reads flags[4] (32 bytes)",
        """
        struct alignas(16) Eight { int words[8]; };
        const Eight loaded = *(const Eight*)(flags + 4);  // BUG
        y[i] = x[i] + loaded.words[0];
        """,
        right_output=True,
    ),
    "memcpy that is too long": Bug(
        "out of bounds",
        "reads x[127] (8 bytes)",
        "float two[2]; memcpy(two, x + i, 8); y[i] = two[0];  // BUG",
        right_output=True,
    ),
    "overrun in a helper": Bug(
        "out of bounds",
        "reads x[128]",
        "y[i] = after(x, i);",
        helpers="__device__ float after(const float* v, int i) { return v[i + 1]; }  // BUG",
    ),
    "atomic past the end": Bug("out of bounds", "flags[8]", "atomicAdd(flags + t, 1);  // BUG"),
    "shared array too small": Bug(
        "out of bounds",
        "uses index 32 of tile",
        """
        __shared__ float tile[32];
        tile[t] = x[i];  // BUG
        """,
    ),
    "pointer that runs off one shared array towards the next": Bug(
        "out of bounds",
        "writes shared first[64] (4 bytes), and first has 256 bytes",
        """
        __shared__ float first[64];
        __shared__ float second[64];
        float* slot = first + t + 1;
        second[t] = 0;
        *slot = x[i];  // BUG
        """,
    ),
    "too little dynamic shared memory": Bug(
        "out of bounds",
        "writes shared row[63] (4 bytes), and row has 252 bytes",
        """
        extern __shared__ float row[];
        row[t] = x[i];  // BUG
        y[i] = row[t];
        """,
        right_output=True,
    ),
    "local array too small": Bug(
        "out of bounds",
        "uses index 4 of sums",
        """
        float sums[4];
        for (int k = 0; k <= 4; ++k) sums[k] = x[i];  // BUG
        """,
    ),
    "misaligned vector": Bug(
        "misaligned access",
        "needs 16-byte alignment at x[2], which is off by 8",
        """
        const float4 v = *(const float4*)(x + t / 32 * 2);  // BUG
        y[i] = x[i] + 0 * v.x;
        """,
    ),
    "write to an input": Bug(
        "write to an input",
        "writes x[0], and x is not listed under `mutates`",
        """
        y[i] = x[i];
        ((float*)x)[i] = 0;  // BUG
        """,
        right_output=True,
    ),
    "shared total that is never cleared": Bug(
        "uninitialised read",
        "reads shared total[0]",
        """
        __shared__ float total[1];
        atomicAdd(total, x[i]);  // BUG
        """,
    ),
    "missing barrier after a write": Bug(
        "race",
        "thread 1 of block 0 reads shared first[0], which thread 0 of block 0 writes at {file}:5",
        """
        __shared__ float first[1];
        if (t == 0) first[0] = 0;
        y[i] = x[i] + first[0];  // BUG
        """,
        right_output=True,
    ),
    "missing barrier before reuse": Bug(
        "race",
        "writes shared tile[",
        """
        __shared__ float tile[64];
        tile[63 - t] = x[i ^ 63];
        __syncthreads();
        y[i] = tile[t];
        tile[t / 2] = 0;  // BUG
        """,
        right_output=True,
    ),
    "syncwarp where the block must meet": Bug(
        "race",
        "thread 32 of block 0 reads shared tile[0], which thread 0",
        """
        __shared__ float tile[64];
        tile[t] = 0;
        __syncwarp();
        y[i] = x[i] + tile[t % 32];  // BUG
        """,
        right_output=True,
    ),
    "sum that is not atomic": Bug(
        "race", "reads flags[0]", "y[i] = x[i]; if (t == 0) flags[0] += 1;  // BUG", right_output=True
    ),
    "two blocks store different values": Bug("race", "writes y[0]", "y[t] = x[i];  // BUG"),
    "flag raised before the data is written": Bug(
        "race",
        "flags[1]",
        """
        y[i] = x[i];
        if (i == 0) atomicExch(flags, 1), flags[1] = 7;
        if (i == 64) {
          while (!atomicAdd(flags, 0)) {}
          flags[2] = flags[1];  // BUG
        }
        """,
        right_output=True,
    ),
    "barrier that some threads skip": Bug(
        "divergent barrier",
        "thread 0 of block 0 waits at a barrier, but thread 16 has ended without it",
        """
        if (t < 16) __syncthreads();  // BUG
        y[i] = x[i];
        """,
        right_output=True,
    ),
    "barriers in two branches": Bug(
        "divergent barrier",
        "but thread 32 waits at {file}:5",
        """
        if (t < 32) __syncthreads();  // BUG
        else __syncthreads();
        """,
    ),
    "shuffle that part of the warp skips": Bug(
        "divergent barrier",
        "waits for the lanes 0xffffffff of its warp, but thread 8 waits at {file}:5",
        """
        if (t < 8) y[i] = __shfl_sync(0xffffffff, x[i], t);  // BUG
        __syncthreads();
        """,
    ),
    "mask without the caller": Bug(
        "divergent barrier",
        "thread 16 of block 0 is not in the mask 0x0000ffff",
        "__syncwarp(0xffff);  // BUG",
    ),
    "loop that never ends": Bug("hang", "thread 0", "for (unsigned k = 9; k >= 0; --k) y[i] = x[i];  // BUG"),
    "wait for a block that is not resident": Bug(
        "hang",
        "still looping or waiting",
        """
        if (t) return;
        atomicAdd(flags, 1);
        while (*(volatile int*)flags < gridDim.x) {}  // BUG
        """,
        n=640,
    ),
    "division by zero": Bug(
        "division by zero", "thread 3 of block 0", "y[i] = x[i] + 0 * (i % (t - 3));  // BUG"
    ),
    "failed assertion": Bug("trap", "thread 5 of block 0", "assert(t < 5);  // BUG"),
    "endless recursion": Bug(
        "crash",
        "overflows its stack",
        "y[i] = depth(i);",
        helpers="__device__ int depth(int k) { return 1 + depth(k + 1); }  // BUG",
    ),
}


def plant(folder, bug, **options):
    template = TEMPLATE % (bug.helpers, bug.body if "\n" in bug.body else f"\n{bug.body}\n")
    (folder / "copy.cu.j2").write_text(template)
    (folder / "copy.yaml").write_text(SPEC)
    line = next(number for number, text in enumerate(template.split("\n"), 1) if "// BUG" in text)
    return Operation(load_spec(folder / "copy.yaml"), Options(**options)), line


def values(n):
    # With room after it, so that a plain run's overrun stays in the test's own memory.
    return np.arange(1, n + 9, dtype=np.float32)[:n]


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_reported_at_its_line(name, tmp_path):
    bug = BUGS[name]
    operation, line = plant(tmp_path, bug, checked=True)
    x, y = values(bug.n), np.zeros(bug.n, np.float32)
    with pytest.raises(KernelFault) as caught:
        operation(x, y=y)
    fault = caught.value
    assert (fault.kind, fault.where.line) == (bug.kind, line), fault
    assert fault.where.file.endswith("copy.cu.j2")
    assert str(fault).startswith(f"{fault.where.file}:{line}: {bug.kind} in ")
    assert bug.says.format(file=fault.where.file) in str(fault)
    assert (x == values(bug.n)).all()
    assert not y.any()


@pytest.mark.parametrize("name", [name for name, bug in BUGS.items() if bug.right_output])
def test_a_bug_that_only_the_checker_finds_gives_the_right_output_in_a_plain_run(name, tmp_path):
    operation, _ = plant(tmp_path, BUGS[name])
    assert (operation(values(128)) == values(128)).all()


def test_a_local_that_is_never_initialised_spoils_every_checked_result(tmp_path):
    if not find_compiler().poisons_locals:
        pytest.skip("this compiler leaves such a local to luck")
    zeros = "__device__ void clear_stack() { volatile float below[64] = {}; }\n"
    add = "__device__ float add(float v) { float total; total += v; return total; }  // BUG"
    operation, _ = plant(
        tmp_path, Bug("", "", "clear_stack(); y[i] = add(x[i]);", helpers=zeros + add), checked=True
    )
    assert not (abs(operation(values(128))) < 1e30).any()


def test_a_mistake_in_the_template_is_a_compile_error_at_its_line(tmp_path):
    operation, line = plant(tmp_path, Bug("", "", "y[i] = z[i];  // BUG"))
    with pytest.raises(CompileError, match=rf"copy\.cu\.j2:{line}: error: .*'z'"):
        operation(values(128))


def test_a_formula_that_reads_what_another_point_stores_races_at_its_line(tmp_path):
    (tmp_path / "shift.yaml").write_text(
        "name: shift\n"
        "inputs: {x: 'float32[n]'}\n"
        "mutates: [x]\n"
        "reference: x[:] = np.append(x[1:], 0)\n"
        "kernel:\n"
        "  template: map\n"
        "  over: {i: n}\n"
        "  body: |\n"
        "    x[i] = x[i + 1]\n"
    )
    operation = Operation(load_spec(tmp_path / "shift.yaml"), Options(checked=True))
    with pytest.raises(KernelFault) as caught:
        operation(values(5000))
    assert (caught.value.kind, caught.value.argument, caught.value.where.line) == ("race", "x", 9)
