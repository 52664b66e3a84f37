"""After a variant's first call, its generated path serves every other, and nothing more is kept."""

import gc
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from kernspec import ArgumentError
from kernspec.runtime import operation
from kernspec.runtime.launch import paths
from kernspec.runtime.options import Options
from tests.runtime.foreign import Foreign

X = np.ones((2, 8), np.float32)
ROWS = np.arange(64 * 24, dtype=np.float32).reshape(64, 24)


def test_a_repeated_call_runs_no_check_of_the_spec(load, place, monkeypatch):
    op = load("axpy")
    op(place.put(X), place.put(X))
    monkeypatch.delattr(operation, "read")
    np.testing.assert_array_equal(place.get(op(place.put(2 * X), place.put(X))), 5 * X)


def test_new_sizes_and_scalars_compile_nothing_and_run_no_full_check(load, monkeypatch):
    programs = []
    op = load("axpy", Options(rewrite=lambda program: programs.append(program) or program))
    for rows in range(1, 12):
        x = np.ones((rows, 8), np.float32)
        assert op(x, x, alpha=rows).sum() == 8 * rows * (rows + 1)
        monkeypatch.delattr(operation, "read", raising=False)
    assert len(programs) == 1


def test_a_later_call_still_checks_overlap(load, place):
    op, rows = load("axpy"), np.ones((6, 8), np.float32)
    x, out, shifted = place.put(rows[:2]), place.put(rows[4:]), place.put(rows[1:3])
    op(x, x, 1, out=out)
    np.testing.assert_array_equal(place.get(op(x, x, 2, out=out)), 3 * X)
    with pytest.raises(ArgumentError, match=r"^axpy: 'out' is written, and shares memory"):
        op(x, x, 3, out=shifted)


def test_variants_that_take_turns_each_keep_their_path(load, place, monkeypatch):
    op = load("axpy")
    views = [
        lambda n: ROWS[:n],
        lambda n: ROWS[:n, :8],
        lambda n: ROWS[:n, ::2],
        lambda n: ROWS[:n].astype("f2"),
    ]
    for view in views:
        op(place.put(view(3)), place.put(view(3)))
    monkeypatch.delattr(operation, "read")
    for rows, turn in enumerate([0, 0, 0, 1, 2, 2, 2, 3, 0, 1, 1, 3], 2):
        x = views[turn](rows)
        np.testing.assert_array_equal(place.get(op(place.put(x), place.put(x), 3)), 4 * x)


def test_arrays_that_come_through_dlpack_get_no_full_check_for_a_new_shape(load, monkeypatch):
    op = load("axpy")
    op(Foreign(ROWS), Foreign(ROWS))
    monkeypatch.delattr(paths, "check")
    np.testing.assert_array_equal(op(Foreign(ROWS[:5]), Foreign(ROWS[:5]), 4), 5 * ROWS[:5])


def test_a_static_array_that_changes_in_place_is_noticed(load):
    op, x, calls = load("window"), np.arange(12, dtype=np.int32).reshape(2, 6), np.zeros(2, np.int32)
    for weights in [0], np.zeros(1, np.int64), range(1):
        window = op.records["Window"](0, 6, weights)
        results = [op(x, calls, window).picked for _ in range(3)]
        np.testing.assert_array_equal(results[2], op.reference(x, calls, window).picked)
        if not isinstance(weights, range):
            weights[0] = 5
            np.testing.assert_array_equal(op(x, calls, window).picked, op.reference(x, calls, window).picked)
    with pytest.raises(ArgumentError, match="must be an integer"):
        op(x, calls, op.records["Window"](0.0, 6, [0]))


def test_memory_stays_flat_while_shapes_and_scalars_change(load):
    op = load("axpy", Options(load=lambda program: SimpleNamespace(launch=lambda *_: None)))

    def held_after(turns):
        for turn in turns:
            x = np.empty((2 + turn % 97, 2 + turn % 89, 8), np.float32)
            op(x, x, turn)
        del x
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = held_after(range(100))
        assert held_after(range(100, 5000 + 1)) - before < 20_000
    finally:
        tracemalloc.stop()
