"""Reductions give the same results whichever threads share them."""

import numpy as np
import pytest

from kernspec import SpecError
from kernspec.codegen.build import build_program
from kernspec.codegen.loader import load_spec
from kernspec.codegen.model.variant import Variant
from kernspec.codegen.trial_build import check_spec
from tests.formulas import DEVICES, on, write_spec

EVERY_KIND = """\
row = lambda k: x[r, k]
stats[r, 0] = sum(row(k) for k in range(n) if not isnan(row(k)))
stats[r, 1] = max(row(k) for k in range(n))
stats[r, 2] = min(row(k) for k in range(n))
stats[r, 3] = argmax(row(k) for k in range(n))
stats[r, 4] = argmin(row(k) for k in range(n))
stats[r, 5] = any(row(k) == 9 for k in range(n)) + 2 * all(row(k) < 9 for k in range(n))
stats[r, 6] = xor(int8(row(k)) for k in range(n))
stats[r, 7] = sum(row(k) == max(row(j) for j in range(n)) for k in range(n))
"""


def stats_of(row):
    numbers = row[~np.isnan(row)]
    if not len(row):
        return [0, -np.inf, np.inf, -1, -1, 2, 0, 0]
    top, bottom = np.fmax.reduce(row), np.fmin.reduce(row)
    truths = (row == 9).any() + 2 * (row < 9).all()
    bits = np.bitwise_xor.reduce(numbers.astype("i1"))
    firsts = [(row == top).argmax(), (row == bottom).argmax()]
    return [numbers.sum(), top, bottom, *firsts, truths, bits, (row == top).sum()]


def rows_of(n):
    """Ties, a winner at the very end, NaN among numbers, only NaN, and -0 beside +0."""
    x = np.random.default_rng(n).integers(-8, 9, (5, n)).astype("f4")
    x[1, -1:], x[2, ::2], x[3], x[4], x[4, :1] = 9, np.nan, np.nan, 0, -0.0
    return x


@pytest.fixture(params=DEVICES)
def formula(request, tmp_path):
    return lambda *args, **keys: on(request.param, write_spec(tmp_path, *args, **keys), sm_count=2)


@pytest.mark.parametrize(
    ("template", "static", "lengths"),
    [
        ("map", [], [0, 1, 37]),
        ("reduce", [], [0, 1, 37, 64, 1500, 4099, 16388]),  # from part of a warp to several blocks
        ("reduce", ["n"], [0, 7, 2048]),
    ],
)
def test_every_reduction_follows_the_rules_for_nan_ties_and_no_terms(formula, template, static, lengths):
    inputs, outputs = {"x": "float32[rows, n]"}, {"stats": "float32[rows, 8]"}
    op = formula(EVERY_KIND, inputs, outputs, {"r": "rows"}, template, static=static)
    for n in lengths:
        x = rows_of(n)
        np.testing.assert_array_equal(op(x), [stats_of(row) for row in x], f"{n} columns")


def test_bounds_may_come_from_data_and_an_index_is_the_loops_own(formula):
    body = "y[b, 0] = sum(x[k] for k in range(cuts[b], cuts[b + 1]))\n"
    body += "y[b, 1] = argmax(x[k] for k in range(cuts[b], cuts[b + 1]))\n"
    body += "y[b, 2] = max(x[k] for k in range(cuts[b], cuts[b + 1]))"
    inputs = {"x": "int32[n]", "cuts": "int32[bags + 1]"}
    op = formula(body, inputs, {"y": "int64[bags, 3]"}, {"b": "bags"}, "reduce")
    x = np.arange(700, dtype="i4") * 3_000_000
    assert op(x, np.array([0, 3, 3, 700], "i4")).tolist() == [
        [9_000_000, 2, 6_000_000],
        [0, -1, -(2**63)],
        [x[3:].sum(), 699, x[-1]],
    ]


@pytest.mark.parametrize("n", [5, 600, 4101])
def test_a_group_finishes_its_reductions_before_it_stores_in_place(formula, n):
    body = "x[r, c] = x[r, c] - max(x[r, k] for k in range(n))"
    x = np.random.default_rng(0).integers(0, 10**6, (3, n), "i4")
    want = x - x.max(1, keepdims=True)
    formula(body, {"x": "int32[rows, n]"}, {}, {"r": "rows", "c": "n"}, "reduce", mutates=["x"])(x)
    np.testing.assert_array_equal(x, want)


@pytest.mark.parametrize("rows", [2, 100])
def test_a_row_with_one_point_may_update_its_own_element(formula, rows):
    body = "total[r] = total[r] + sum(x[r, k] for k in range(n))"
    x, total = np.random.default_rng(0).integers(0, 99, (rows, 1024), "i4"), np.arange(rows)
    inputs = {"x": "int32[rows, n]", "total": "int64[rows]"}
    formula(body, inputs, {}, {"r": "rows"}, "reduce", mutates=["total"], static=["n"])(x, total)
    np.testing.assert_array_equal(total, np.arange(rows) + x.sum(1))


def test_a_reduction_may_run_down_columns_or_over_everything(formula):
    x = np.random.default_rng(0).integers(0, 99, (70, 9), "i4")
    inputs, outputs, over = {"x": "int32[m, n]"}, {"y": "int32[m, n]"}, {"r": "m", "c": "n"}
    columns = formula("y[r, c] = x[r, c] - min(x[k, c] for k in range(m))", inputs, outputs, over, "reduce")
    whole = formula(
        "y[r, c] = sum(x[j, k] for j in range(m) for k in range(n)) + c", inputs, outputs, over, "reduce"
    )
    np.testing.assert_array_equal(columns(x), x - x.min(0))
    np.testing.assert_array_equal(whole(x), np.zeros_like(x) + x.sum() + np.arange(9))


@pytest.mark.parametrize("n", [16, 1024])
def test_rows_that_share_reads_come_out_the_same_apart_and_in_bundles(formula, n):
    body = """\
top = max(w[g, k] for k in range(n))
dot = sum(w[g, k] * x[b, k] for k in range(n))
y[b, g] = y[b, g] + dot + top * sum(x[b, k] > dot % 9 for k in range(n))
"""
    inputs = {"w": "int32[m, n]", "x": "int32[batch, n]", "y": "int64[batch, m]"}
    op = formula(body, inputs, {}, {"g": "m", "b": "batch"}, "reduce", mutates=["y"], static=["n"])
    rng = np.random.default_rng(0)
    for batch in 1, 3, 9:
        w, x, y = (
            rng.integers(0, 9, (99, n), "i4"),
            rng.integers(0, 9, (batch, n), "i4"),
            np.ones((batch, 99), "i8"),
        )
        op(w, x, y)
        dot = x @ w.T
        np.testing.assert_array_equal(y, 1 + dot + w.max(1) * (x[:, None] > dot[..., None] % 9).sum(-1))


def test_a_search_in_a_reduction_is_done_by_threads_that_store_nothing(formula):
    body = "y[r] = sum(searchsorted(edges, x[r, k]) for k in range(n)) if r > 0 else -1"
    inputs = {"edges": "int32[m]", "x": "int32[rows, n]"}
    op = formula(body, inputs, {"y": "int32[rows]"}, {"r": "rows"}, "reduce", static=["n"])
    assert op(np.arange(4, dtype="i4"), np.ones((2, 99), "i4")).tolist() == [-1, 198]


@pytest.mark.parametrize(
    ("template", "term", "limit"),
    [("reduce", "sum({} for k in range(n))", 192), ("scan", "prefix_sum({})", 96)],
)
def test_more_sums_than_shared_memory_holds_are_refused(tmp_path, template, term, limit):
    value = "x[k]" if template == "reduce" else "x[i]"
    body = "".join(f"y[{at}, i] = {term.format(f'{value} + {at}')}\n" for at in range(limit + 1))
    path = write_spec(tmp_path, body, {"x": "int64[n]"}, {"y": "int64[199, n]"}, {"i": "n"}, template)
    with pytest.raises(SpecError, match=f"share {limit + 1} sums, which is past the limit of {limit}"):
        check_spec(path)


def test_the_launch_sizes_of_many_reductions_stay_short(tmp_path):
    body = "".join(f"y[{at}] = sum(x[k] for k in range(n // {at % 12 + 1}))\n" for at in range(40))
    path = write_spec(tmp_path, body, {"x": "int64[n]"}, {"y": "int64[40]"}, {"i": 1}, "reduce")
    launches = build_program(load_spec(path), Variant()).launches
    assert max(len(launch.grid[0].text) for launch in launches) < 20_000


@pytest.mark.parametrize(
    ("template", "threads", "unroll"),
    [("reduce", 64, 1), ("reduce", 1024, 16), ("scan", 64, 2), ("map", 1024, 8)],
)
def test_a_schedule_changes_no_result_on_strided_and_pitched_rows(formula, template, threads, unroll):
    term = "prefix_sum(x[r, c])" if template == "scan" else "sum(x[r, k] * w[k] for k in range(n))"
    inputs, over = {"x": "int16[rows, n]", "w": "int16[n]"}, {"r": "rows", "c": "n"}
    schedule = {"threads": threads, "unroll": unroll}
    op = formula(f"y[r, c] = w[c] + {term}", inputs, {"y": "int32[rows, n]"}, over, template, schedule)
    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 9, (3, 320), "i2")[:, :304], rng.integers(0, 9, 608, "i2")[::-2]
    want = x.cumsum().reshape(x.shape) - x if template == "scan" else (x * w).sum(1, keepdims=True)
    np.testing.assert_array_equal(op(x, w), w + want)


@pytest.mark.parametrize("static", [[], ["n"]])
def test_a_spare_group_does_not_read_what_the_only_row_stores(tmp_path, static):
    body = "top = max(x[k] for k in range(n))\nx[i] = top - x[i]"
    path = write_spec(
        tmp_path, body, {"x": "int32[n]"}, {}, {"i": "n"}, "reduce", mutates=["x"], static=static
    )
    x = np.array([3, 9, 4, 1, 7], "i4")
    on("cpu", path)(x)  # the checked CPU raises at a race
    assert x.tolist() == [6, 0, 5, 8, 2]


def test_in_a_loop_around_stores_only_the_thread_that_stores_reads_the_old_value(tmp_path):
    body = "total = sum(x[r, k] for k in range(n))\nfor k in range(n):\n  h[r, k] = h[r, k] + total"
    inputs = {"x": "int32[m, n]", "h": "int32[m, n]"}
    path = write_spec(tmp_path, body, inputs, {}, {"r": "m"}, "reduce", mutates=["h"])
    x, h = np.ones((2, 9), "i4"), np.full((2, 9), 5, "i4")
    on("cpu", path)(x, h)
    assert (h == 14).all()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("depth", "n"), [(33, 1), (40, 7), (3, 31)])
def test_a_sum_over_many_short_runs_takes_every_term(tmp_path, device, depth, n):
    body = "y[r] = sum(x[r, k, j] for k in range(depth) for j in range(n))"
    path = write_spec(tmp_path, body, {"x": "int32[rows, depth, n + 1]"}, {"y": "int32[rows]"}, {"r": "rows"})
    x = np.random.default_rng(0).integers(1, 99, (3, depth, n + 1), np.int32)
    np.testing.assert_array_equal(on(device, path)(x), x[..., :n].sum((1, 2)))


@pytest.mark.parametrize("device", DEVICES)
def test_many_short_runs_of_points_and_of_terms_are_all_taken(tmp_path, device):
    body = "y[r, d, c] = x[r, d, c] - sum(x[r, k, j] for k in range(depth) for j in range(n))"
    shape = "int32[rows, depth, n + 1]"
    path = write_spec(
        tmp_path, body, {"x": shape}, {"y": "int32[rows, depth, n]"}, {"r": "rows", "d": "depth", "c": "n"}
    )
    x = np.random.default_rng(0).integers(1, 99, (3, 20, 6), np.int32)
    np.testing.assert_array_equal(on(device, path)(x), x[..., :5] - x[..., :5].sum((1, 2), keepdims=True))
