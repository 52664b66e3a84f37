"""What a checked launch takes to be an argument's memory."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from kernspec.runtime.cpu import KernelFault, Region

SOURCE = """
KERNEL peek(const short* x, short* y, int at) { *y = x[at]; }
KERNEL poke(short* y, short* other, int at) { y[at] = -1; }
KERNEL shift(const short* x, short* y, int by) { y[threadIdx.x] = x[(threadIdx.x + by) % blockDim.x] + 1; }
KERNEL overwrite(short* y) { y[0] = threadIdx.x; }
KERNEL endless(short* y) { while (true) {} }
KERNEL count(short* y, int turns) { for (int i = 0; i < turns; ++i) ++*y; }
"""
BASE = np.arange(120, dtype=np.int16).reshape(4, 5, 6)
VIEWS = {
    "dense": BASE[1],
    "pitched": BASE[:, 1:3, :4],
    "stepped": BASE[::2, ::2, ::2],
    "transposed": BASE[:, :3].T,
    "reversed": BASE[::-1, 3:0:-2, ::-1],
    "broadcast": np.broadcast_to(BASE[1, :, 2:3], (3, 5, 4)),
    "interleaved": as_strided(BASE[1], (3, 3), (10, 6)),
    "rank 0": BASE[1, 1, 1, ...],
}


@pytest.fixture(scope="module")
def run(kernels):
    return kernels(SOURCE, checked=True).run


def shorts(*shape):
    return np.zeros(shape, np.int16)


@pytest.mark.parametrize("name", VIEWS)
def test_exactly_the_elements_of_a_view_may_be_read(run, name):
    view, readable = VIEWS[name], set()
    for at in range(-125, 125):
        try:
            run("peek", 1, 1, view, y := shorts(1), at)
            readable.add(int(y[0]))
            assert y[0] == view.flat[0] + at
        except KernelFault as fault:
            assert (fault.kind, fault.argument) == ("out of bounds", "x")
    assert readable == set(view.flat)


@pytest.mark.parametrize("name", ["dense", "pitched", "stepped", "transposed", "reversed", "rank 0"])
def test_an_address_gives_back_its_index(name):
    view = VIEWS[name]
    region = Region("x", view.ctypes.data, view.itemsize, view.shape, view.strides, False)
    for index in itertools.product(*map(range, region.shape)):
        assert region.index_at(region.address + int(np.dot(index, region.strides))) == index


def test_an_empty_tensor_has_no_element(run):
    with pytest.raises(KernelFault, match=r"reads x\[0\] .* the shape of x is \(0,\)"):
        run("peek", 1, 1, shorts(0), shorts(1), 0)


def test_an_overrun_into_the_neighbouring_slice_is_caught(run):
    both = shorts(3, 8)
    with pytest.raises(KernelFault) as caught:
        run("poke", 1, 1, both[:, :4], both[:, 4:], 8 + 4)
    assert (caught.value.argument, caught.value.index) == ("y", (1, 4))


def test_two_slices_of_one_tensor_both_keep_their_results(run):
    both = shorts(3, 8)
    run("poke", 1, 1, both[:, 4:], both[:, :4], 8)
    assert np.argwhere(both).tolist() == [[1, 4]]


def test_a_large_tensor_is_checked_where_it_lies(run):
    large = shorts(2**24)
    run("poke", 1, 1, large, shorts(1), 2**24 - 1)
    assert large[-1] == -1
    with pytest.raises(KernelFault, match=r"writes y\[16777216\]"):
        run("poke", 1, 1, large, shorts(1), 2**24)


def test_an_output_may_be_the_memory_of_an_input(run):
    x = np.arange(8, dtype=np.int16)
    run("shift", 1, 8, x, x, 0)
    assert x.tolist() == list(range(1, 9))
    with pytest.raises(KernelFault, match="race"):
        run("shift", 1, 8, x, x, 1)


def test_in_a_formula_either_store_wins_but_a_read_of_it_is_a_race(kernels, run):
    formula = kernels(SOURCE, checked=True, either_store_wins=True).run
    formula("overwrite", 2, 8, y := shorts(1))
    assert 0 <= y[0] < 8
    with pytest.raises(KernelFault, match="race"):
        formula("shift", 1, 8, y := shorts(8), y, 1)
    with pytest.raises(KernelFault, match="race"):
        run("overwrite", 2, 8, shorts(1))


def test_patience_decides_what_is_a_hang(run):
    run("count", 1, 1, y := shorts(1), 20_000)
    assert y[0] == 20_000
    with pytest.raises(KernelFault, match="hang"):
        run("count", 1, 1, y, 20_000, patience=1000)
    with pytest.raises(KernelFault, match="hang"):
        run("endless", 1, 1, y, patience=1000)
