"""The CPU run as a guest in a Python process: threads, forks, signals and memory."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from kernspec.runtime.cpu import KernelFault

SOURCE = """
KERNEL reverse(const int* x, int* y) {
  __shared__ int row[64];
  row[threadIdx.x] = x[blockIdx.x * 64 + threadIdx.x];
  __syncthreads();
  y[blockIdx.x * 64 + threadIdx.x] = row[63 - threadIdx.x];
}
KERNEL divide(int* y, int by) { *y /= by; }
KERNEL stray(int* y, int block) {
  __syncthreads();
  if (blockIdx.x == block && threadIdx.x == 9) *(int*)(long long)(8 * *y) = 1;
}
"""


@pytest.fixture(scope="module")
def plain(kernels):
    return kernels(SOURCE).run


def reverses(run, rows=200, first=0):
    x = np.arange(first, first + 64 * rows, dtype=np.int32).reshape(rows, 64)
    run("reverse", rows, 64, x, y := np.zeros_like(x))
    return (y == x[:, ::-1]).all()


@pytest.mark.parametrize("checked", [False, True])
def test_python_threads_share_a_module(kernels, checked):
    run = kernels(SOURCE, checked).run
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda first: reverses(run, 50, first), range(36)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_launches_while_its_parent_was_launching(plain):
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(reverses, plain, 20_000)
        for _ in range(3):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                try:
                    os._exit(0 if reverses(plain) else 1)
                finally:
                    os._exit(1)  # after an exception, the child would go on to run the other tests
            assert os.waitpid(child, 0)[1] == 0
        assert busy.result()


@pytest.mark.parametrize("block", [0, 2999])
def test_a_plain_run_survives_an_illegal_address(plain, block):
    with pytest.raises(KernelFault, match=f"thread 9 of block {block} touches an illegal address"):
        plain("stray", 3000, 64, np.ones(1, np.int32), block)
    assert reverses(plain)


def test_a_checked_run_reports_an_address_that_is_near_no_argument(kernels):
    with pytest.raises(KernelFault, match=r"writes address 0x8 .* near no argument"):
        kernels(SOURCE, checked=True).run("stray", 1, 64, np.ones(1, np.int32), 0)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="only x86 traps on a division")
@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("by", [0, -1])
def test_a_division_that_traps_is_a_fault(kernels, checked, by):
    with pytest.raises(KernelFault, match="divides an integer by zero, or the lowest integer by -1"):
        kernels(SOURCE, checked).run("divide", 1, 1, np.array([-(2**31)], np.int32), by)


def test_a_crash_outside_a_kernel_still_reaches_faulthandler():
    script = f"""
        import ctypes, resource, runpy, numpy
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        Kernels = runpy.run_path({str(Path(__file__).with_name("conftest.py"))!r})["Kernels"]
        Kernels({SOURCE!r}).run("divide", 1, 1, numpy.ones(1, "int32"), 1)
        ctypes.string_at(8)
    """
    command = [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(script)]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True, timeout=100)
    assert done.returncode == -signal.SIGSEGV
    assert "in string_at" in done.stderr


def test_dropped_modules_leave_no_mapping_or_descriptor(kernels):
    def held():
        gc.collect()
        mappings = Path("/proc/self/maps").read_text().count("memfd:kernspec")
        return mappings, len(list(Path("/proc/self/fd").iterdir()))

    assert reverses(kernels(SOURCE).run)
    before = held()
    assert all(reverses(kernels(SOURCE).run) for _ in range(5))
    assert held() == before
