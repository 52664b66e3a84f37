"""Lists, selections and atomic updates, at the sizes that give each its way through a group."""

import numpy as np
import pytest

from kernspec import SpecError
from kernspec.codegen.build import build_program
from kernspec.codegen.loader import load_spec
from kernspec.codegen.model.variant import Variant
from kernspec.codegen.trial_build import check_spec, cliffs_in, warnings_of
from tests.codegen.families.arrays import whole
from tests.formulas import DEVICES, on, write_spec

ROWS = {"x": "float32[rows, n]"}


def hadamard(x):
    for step in range(3):
        at = np.arange(x.shape[1])
        x = np.pad(x, [(0, 0), (0, 4)])[:, at ^ 1 << step] + np.where(at >> step & 1, -x, x)
    return x


SQUARES = "s = [floor(x[r, i]) ** 2 for i in range(n)]\n"  # a function keeps it from being inlined
LISTS = {
    "y[r, c] = s[c] - max(s) + len(s)": lambda s: s - s.max(1, keepdims=True) + s.shape[1],
    "y[r, c] = s[n - 1 - c] + s[c + 2] + s[-c - 1]": lambda s: (
        s[:, ::-1] + np.pad(s, [(0, 0), (0, 2)])[:, 2:]
    ),
    "y[r, c] = argmax(s) - argmin(s) + sum(v * v for v in s if v < 9)": lambda s: (
        (s.argmax(1) - s.argmin(1) + (s * s * (s < 9)).sum(1))[:, None] + 0 * s
    ),
    "t = [sum(s[i] for i in range(j)) for j in range(n)]\ny[r, c] = t[c]": lambda s: s.cumsum(1) - s,
    "y[r, c] = max(s[i] for i in range(c, n))": lambda s: np.maximum.accumulate(s[:, ::-1], 1)[:, ::-1],
    "t = s if r % 2 else [i for i in range(n)]\ny[r, c] = t[c] + (c in s)": lambda s: np.stack(
        [
            (row if r % 2 else np.arange(len(row))) + np.isin(np.arange(len(row)), row)
            for r, row in enumerate(s)
        ]
    ),
    """
for step in range(rows):
    if step > 2:
        break
    s = [s[i ^ 1 << step] + (-s[i] if i >> step & 1 else s[i]) for i in range(n)]
y[r, c] = s[c]""": hadamard,
    "twice = lambda t: [2 * v for v in t]\ny[r, c] = twice(twice(s))[c]": lambda s: 4 * s,
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("n", [1, 6, 21, 128, 1100])
@pytest.mark.parametrize("body", LISTS)
def test_a_list_gives_what_numpy_does_at_any_length(tmp_path, device, body, n):
    path = write_spec(
        tmp_path, SQUARES + body, ROWS, {"y": ROWS["x"]}, {"r": "rows", "c": "n"}, None, static=["n"]
    )
    x = whole(5, n)
    np.testing.assert_array_equal(on(device, path)(x), LISTS[body](x**2))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("n", [0, 12, 100, 8192])
def test_a_list_is_read_whole_before_it_is_stored_in_place(tmp_path, device, n):
    body = """
s = [x[r, i] for i in range(n)]
x[r, 0] = 99
for i in range(n):
    x[r, i] = s[n - 1 - i] + sum(s)"""
    x = whole(3, n)
    want = x[:, ::-1] + x.sum(1, keepdims=True)
    on(device, write_spec(tmp_path, body, ROWS, {}, {"r": "rows"}, None, static=["n"], mutates=["x"]))(x)
    np.testing.assert_array_equal(x, want)


@pytest.mark.parametrize("device", DEVICES)
def test_a_list_and_a_selection_may_stand_inside_a_reduction(tmp_path, device):
    body = """
group = lambda g: [floor(x[r, 12 * g + i]) for i in range(12)]
y[r] = sum(group(g)[topk(group(g), 2)[1]] * g for g in range(n // 12))"""
    path = write_spec(tmp_path, body, ROWS, {"y": "float32[rows]"}, {"r": "rows"}, None)
    x = whole(3, 12 * 50)
    np.testing.assert_array_equal(on(device, path)(x), np.sort(x.reshape(3, 50, 12))[..., -2] @ np.arange(50))


def test_a_list_of_constants_is_a_table_and_needs_no_group(tmp_path):
    body = "levels = [0, 0.5, 1, 1.5, 2, 3, 4, 6]\ny[r, c] = levels[int64(x[r, c])] * [1, -1][c % 2]"
    path = write_spec(tmp_path, body, ROWS, {"y": ROWS["x"]}, {"r": "rows", "c": "n"}, None)
    assert "stepwise" not in build_program(load_spec(path), Variant()).source
    assert on("cpu", path)(np.float32([[7, 5, -1, 8, 1]])).tolist() == [[6, -3, 0, 0, 0.5]]


def best(x, k):
    """NaN sorts last, and a stable sort keeps ties, and both zeros, in order."""
    order = np.argsort(-x.astype(np.float64) if x.dtype.kind == "f" else ~x, axis=1, kind="stable")[:, :k]
    return np.pad(order, [(0, 0), (0, k - order.shape[1])], constant_values=-1)


def selection(tmp_path, k, dtype="float32", source="x[r, j] for j in range(n)", static=None):
    body, inputs = f"y[r, i] = topk(({source}), {k})[i]", {"x": f"{dtype}[rows, n]"}
    return write_spec(
        tmp_path, body, inputs, {"y": f"int64[rows, {k}]"}, {"r": "rows", "i": k}, None, static=static
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("static", [None, ["n"]])
@pytest.mark.parametrize(
    ("k", "n"),
    [(1, 5), (8, 128), (16, 33000), (17, 3), (50, 50), (64, 33001), (512, 3000), (600, 700), (2048, 5000)],
)
def test_topk_gives_the_best_first_with_ties_in_order_and_nan_last(tmp_path, device, static, k, n):
    rng = np.random.default_rng(k)
    x = np.stack(
        [rng.normal(size=n), rng.integers(-2, 3, n), np.ones(n), rng.choice([0.0, -0.0, np.nan, -np.inf], n)]
    )
    crowded = x[0] + 9 * (np.arange(n) % 128 < 4)  # the best terms fall to few threads
    x = np.vstack([x, crowded, np.sort(x[0]), 1000 + x[0] / 100, -abs(x[0])]).astype(np.float32)
    np.testing.assert_array_equal(on(device, selection(tmp_path, k, static=static))(x), best(x, k))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("k", [3, 40])
@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint32", "int64", "uint64"])
def test_topk_tells_apart_all_the_values_of_a_dtype(tmp_path, device, dtype, k):
    x = np.random.default_rng(0).integers(0, 256, (3, 600 * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    x[1] = (x[1, :1].view(f"u{x.itemsize}") ^ np.arange(600).astype(f"u{x.itemsize}") % 7).view(dtype)
    op = on(device, selection(tmp_path, k, dtype))
    np.testing.assert_array_equal(op(x), best(x, k))
    assert op(x[:, :0].copy()).tolist() == [[-1] * k] * 3


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("k", [4, 30])
def test_topk_gives_values_of_its_index_with_a_filter_and_bounds_from_data(tmp_path, device, k):
    source = "x[r, j] for j in range(n - 1, int64(x[r, 0]), -2) if x[r, j] != 3"
    x = whole(6, 301)
    x[:, 0] = [0, 5, 250, 298, 300, 400]
    for got, row in zip(on(device, selection(tmp_path, k, source=source))(x), x, strict=True):
        order = sorted((j for j in range(300, int(row[0]), -2) if row[j] != 3), key=lambda j: (-row[j], j))
        assert got.tolist() == [*order, *[-1] * k][:k]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("k", [2, 20])
def test_topk_in_a_loop_sees_each_steps_list(tmp_path, device, k):
    body = f"""
s = [x[r, i] for i in range(n)]
for t in range(rows):
    last = topk(s, {k})[{k - 1}]
    s = [s[i] - 7 * (i == last) for i in range(n)]
    y[r, t] = last"""
    path = write_spec(tmp_path, body, ROWS, {"y": "int64[rows, rows]"}, {"r": "rows"}, None, static=["n"])
    x = whole(5, 200)
    for found in on(device, path)(x).T:
        np.testing.assert_array_equal(found, best(x, k)[:, -1])
        x[np.arange(5), found] -= 7


@pytest.mark.parametrize("device", DEVICES)
def test_a_prefix_sum_may_add_up_the_ends_of_recurrences(tmp_path, device):
    body = "a = 0\nfor t in range(n):\n    a = max(a + x[r, t], 0)\ny[r] = prefix_sum(a)"
    x = whole(70, 11)
    ends = np.zeros(70)
    for column in x.T:
        ends = np.maximum(ends + column, 0)
    path = write_spec(tmp_path, body, ROWS, {"y": "float32[rows]"}, {"r": "rows"}, None)
    np.testing.assert_array_equal(on(device, path)(x), ends.cumsum() - ends)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shares", [False, True])
def test_fetch_add_gives_each_point_a_place_of_its_own(tmp_path, device, shares):
    bucket = "argmax(x[r, k] for k in range(n))" if shares else "int64(x[r, 0])"
    body = f"at = fetch_add(counts[{bucket}], 1)\ny[r] = at\nfor k in range(n):\n    z[r, k] = at"
    outputs = {"counts": {"type": "int32[5]", "fill": 0}, "y": "int32[rows]", "z": "int32[rows, n]"}
    x = whole(90, 40)
    counts, y, z = on(device, write_spec(tmp_path, body, ROWS, outputs, {"r": "rows"}, None))(x)
    buckets = x.argmax(1) if shares else x[:, 0]
    assert [sorted(y[buckets == b]) for b in range(5)] == [list(range(count)) for count in counts]
    assert counts.sum() == np.isin(buckets, range(5)).sum()
    assert not y[~np.isin(buckets, range(5))].any()
    np.testing.assert_array_equal(z, y[:, None].repeat(40, 1))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64", "float32", "float64"])
def test_each_update_runs_once_where_it_is_written(tmp_path, device, dtype):
    updates = {"add": np.add, "max": np.maximum, "min": np.minimum, "or": np.bitwise_or}
    names = [name for name in updates if name != "or" or "int" in dtype]
    lines = [f"    y[r, k, {at}] = fetch_{name}(total[r], x[r, k])" for at, name in enumerate(names)]
    body = "\n".join(["for k in range(n):", *lines, "    if k % 2:", "        fetch_max(total[r], 3 * k)"])
    inputs, outputs = (
        {"x": f"{dtype}[rows, n]", "total": f"{dtype}[rows]"},
        {"y": f"{dtype}[rows, n, {len(names)}]"},
    )
    x, total = whole(3, 6, dtype=np.int64).astype(dtype), np.arange(3).astype(dtype)
    want = total.copy()
    y = on(device, write_spec(tmp_path, body, inputs, outputs, {"r": "rows"}, None, mutates=["total"]))(
        x, total
    )
    for k in range(6):
        for at, name in enumerate(names):
            np.testing.assert_array_equal(y[:, k, at], want)
            want = updates[name](want, x[:, k])
        want = np.maximum(want, np.array(3 * k, dtype)) if k % 2 else want
    np.testing.assert_array_equal(total, want)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y[r] = sum([x[r, i] for i in range(n)])", "must be static"),
        ("y[r] = sum([i for i in range(8193)])", "past the limit of 8192"),
        ("y[r] = sum([i for i in range(9) if i])", "no filter"),
        ("y[r] = sum([i for i in range(3) for j in range(3)])", "one 'for'"),
        ("y[r] = [[1, 2], [3, 4]][0][0]", "is flat"),
        ("s = [1, 2]\ns[0] = 3\ny[r] = 1", "never changed in place"),
        ("s = [1, 2]\nt = s.append(3)\ny[r] = 1", "no methods"),
        ("y[r] = ([1, 2] + [3])[0]", "take an element"),
        ("y[r] = ([1, 2] if r else [3])[0]", "a list of 2 meets a list of 1"),
        ("y[r] = len(x)", "the dim's name"),
        ("y[r] = topk((x[r, j] for j in range(n)), n)[0]", "must be static"),
        ("y[r] = topk([1, 2], 0)[0]", "from 1 to 2048"),
        ("y[r] = topk(x, 2)[0]", r"write topk\(\("),
        ("y[r] = 1 + fetch_add(y[0], 1)", "as a statement"),
        ("fetch_or(y[r], 1)", "takes integers"),
        ("fetch_max(x[r, 0], 1)\ny[r] = 1", "list it under 'mutates'"),
        ("at = fetch_add(y[0], 1)\ny[r] = y[int64(at)]", "could see a store"),
        ("at = fetch_add(y[0], 1)\ny[r] = prefix_sum(at)", "cannot wait for an atomic"),
        ("s = [exp(float64(x[r, i])) for i in range(8192)]\ny[r] = s[n]", "KiB of shared memory"),
        ("y[r] = sum([exp(x[k, i]) for i in range(8192)][k] for k in range(n))", "room for 16 KiB"),
    ],
)
def test_a_misuse_says_what_to_write(tmp_path, body, words):
    with pytest.raises(SpecError, match=words):
        check_spec(write_spec(tmp_path, body, ROWS, {"y": "float32[rows]"}, {"r": "rows"}, None))


def test_a_negative_index_gets_a_warning(tmp_path):
    path = write_spec(tmp_path, "y[r] = [1, 2][-1]", ROWS, {"y": "float32[rows]"}, {"r": "rows"}, None)
    (warning,) = warnings_of(load_spec(path))
    assert "does not wrap" in warning.message


@pytest.mark.parametrize("stores_in_steps", [False, True])
def test_a_list_that_each_point_must_make_again_is_a_cliff(tmp_path, stores_in_steps):
    body = "s = [exp(x[r, i]) for i in range(64)]\na = 0\nfor t in range(n):\n    a = a / 2 + s[t]\n"
    body += "    y[r, c, t] = a * c" if stores_in_steps else "y[r, c, 0] = a * c"
    path = write_spec(tmp_path, body, ROWS, {"y": "float32[rows, n, n]"}, {"r": "rows", "c": "n"}, None)
    messages = [each.message for each in cliffs_in(load_spec(path))]
    assert any("made again for each 'c'" in each for each in messages) == stores_in_steps


@pytest.mark.parametrize("top", ["max(x[r, j] for j in range(n))", "topk((x[r, j] for j in range(n)), 4)[1]"])
def test_what_no_step_of_a_running_sum_changes_is_found_once(tmp_path, top):
    def passes(end):
        body = f"top = {top}\nb = [sum(x[r, k] - top for k in range({end})) for i in range(64)]\n"
        path = write_spec(tmp_path, body + "y[r] = max(b)", ROWS, {"y": "float32[rows]"}, {"r": "rows"}, None)
        return build_program(load_spec(path), Variant()).source.partition('extern "C"')[2].count(".add(")

    assert passes("i") == passes("i + 1") > 0


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("heads", "in_lockstep"), [(8, True), (3, False)])
def test_groups_share_exchanges_only_if_their_loops_are_equally_long(tmp_path, device, heads, in_lockstep):
    body = """
s = [x[r, i] + h for i in range(64)]
for t in range(int64(x[r, 0])):
    s = [max(s) - s[i] for i in range(64)]
y[r, h] = sum(s)"""
    path = write_spec(
        tmp_path, body, ROWS, {"y": f"float32[rows, {heads * 2}]"}, {"r": "rows", "h": heads * 2}, None
    )
    assert ("Lockstep<2>::" in build_program(load_spec(path), Variant()).source) == in_lockstep
    x = whole(21, 64)
    for got, row in zip(on(device, path)(x), x, strict=True):
        s = row + np.arange(heads * 2)[:, None]
        for _ in range(int(row[0])):
            s = s.max(1, keepdims=True) - s
        assert got.tolist() == s.sum(1).tolist()


@pytest.mark.parametrize("device", DEVICES)
def test_a_long_reduction_after_a_loop_is_split_over_blocks(tmp_path, device):
    body = "a = 0\nfor t in range(rows):\n    a = x[r, t] - a\ny[r] = sum(x[r, k] > a for k in range(40000))"
    path = write_spec(tmp_path, body, ROWS, {"y": "int64[rows]"}, {"r": "rows"}, None)
    assert "_round_1_kernel" in build_program(load_spec(path), Variant()).source
    x = whole(2, 40000)
    assert on(device, path)(x).tolist() == (x > x[:, 1:2] - x[:, :1]).sum(1).tolist()


def test_a_large_block_that_reads_nothing_new_for_many_steps_is_no_hang(tmp_path):
    body = """\
total = 0
for step in range(steps):
    best = topk((x[k] * step for k in range(n - step)), 1)
    total += topk(best, 3)[0] + best[0]
y[r] = total
"""
    path = write_spec(tmp_path, body, {"x": "int32[n]", "steps": "int32"}, {"y": "int64[1]"}, {"r": 1})
    assert on("cpu", path, sm_count=132)(np.arange(24, dtype=np.int32), 20)[0] == sum(range(4, 23))
