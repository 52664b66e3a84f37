"""What a formula's reads and stores do, at and beyond the edges of its tensors."""

import ml_dtypes
import numpy as np
import pytest

from kernspec import SpecError
from kernspec.codegen.loader import load_spec
from tests.formulas import DEVICES, on, write_spec

X = np.arange(1, 25, dtype="i4").reshape(3, 8)
ROWS = {"r": "rows", "c": "width"}
IN, OUT = {"x": "int32[rows, width]"}, {"y": "int32[rows, width]"}


@pytest.mark.parametrize("static", [[], ["width"]])
def test_a_read_outside_gives_zero_axis_by_axis_and_does_not_wrap(formula, static):
    body = "y[r, c] = x[r - 1, c] + 100 * x[r, c + 4] + 10000 * x[r, c - 1]"
    padded = np.pad(X, 4)
    want = padded[3:6, 4:12] + 100 * padded[4:7, 8:16] + 10000 * padded[4:7, 3:11]
    np.testing.assert_array_equal(formula(body, IN, OUT, ROWS, static=static)(X), want)


def test_a_store_outside_is_dropped_and_fill_covers_the_rest_at_every_call(formula):
    op = formula("y[r + 1, c - 4] = x[r, c]", IN, {"y": {"type": OUT["y"], "fill": -1}}, ROWS)
    want = np.full((3, 8), -1)
    want[1:, :4] = X[:2, 4:]
    np.testing.assert_array_equal(op(X, y=np.zeros_like(X)), want)


def test_an_index_from_data_is_checked_in_all_its_64_bits(formula):
    inputs = {"x": "int32[n]", "at": "uint64[m]"}
    op = formula("y[i] = x[at[i]]", inputs, {"y": "int32[m]"}, {"i": "m"})
    assert op(X[0].copy(), np.array([5, 2**32 + 5, 2**63 + 5, 2**64 - 1], "u8")).tolist() == [6, 0, 0, 0]


@pytest.mark.filterwarnings("ignore::kernspec.SpecWarning")
def test_a_point_reads_before_it_stores(formula):
    body = "x[r, c] = x[r, c + 4]\nx[r, c + 4] = x[r, c]"
    x = X.copy()
    formula(body, IN, {}, {"r": "rows", "c": 4}, mutates=["x"], static=["width"])(x)
    np.testing.assert_array_equal(x, np.roll(X, 4, axis=1))


@pytest.mark.filterwarnings("ignore::kernspec.SpecWarning")
def test_a_short_loop_reads_before_all_of_its_stores(formula):
    x = X.copy()
    body = "for k in range(width):\n    x[r, k] = x[r, width - 1 - k]"
    formula(body, IN, {}, {"r": "rows"}, mutates=["x"], static=["width"])(x)
    np.testing.assert_array_equal(x, X[:, ::-1])


def test_a_loop_takes_its_bounds_from_data_and_may_update_its_own_elements(formula):
    x = X.copy()
    body = "if r > 0:\n    for k in range(ends[r], 1, -2):\n        x[r, k] = -x[r, k]"
    inputs = {**IN, "ends": "int64[rows]"}
    formula(body, inputs, {}, {"r": "rows"}, mutates=["x"])(x, np.array([2**62, 9, -(2**63)]))
    want = X.copy()
    want[1, 3::2] *= -1
    np.testing.assert_array_equal(x, want)


@pytest.mark.parametrize("dtype", ["int32", "int64", "int16", "float32", "float64", "float16"])
def test_adding_to_an_element_is_atomic_and_counts_every_point(formula, dtype):
    ids = np.random.default_rng(0).integers(-1, 6, 1000)
    outputs = {"counts": {"type": f"{dtype}[5]", "fill": 0}, "total": {"type": f"{dtype}[]", "fill": 3}}
    counts, total = formula("counts[ids[i]] += 2\ntotal[()] += 1", {"ids": "int64[n]"}, outputs, {"i": "n"})(
        ids
    )
    assert counts.tolist() == [2 * (ids == each).sum() for each in range(5)]
    assert total == 1003


def test_of_two_stores_to_one_element_either_wins(formula):
    y = formula("y[r] = x[r, c]", IN, {"y": "int32[rows]"}, ROWS)(X)
    assert all(winner in row for winner, row in zip(y, X, strict=True))


def test_the_branch_that_is_not_taken_is_not_read(formula):
    """Reading it would be a race with the point that stores it, which the checked run reports."""
    x = X.copy()
    formula("x[r, c] = x[r, c] + 1 if x[r, c] > 0 else x[r, c + 1]", IN, {}, ROWS, mutates=["x"])(x)
    formula("if c == 0:\n    x[r, 0] = x[r, 0] + 1", IN, {}, ROWS, mutates=["x"])(x)
    np.testing.assert_array_equal(x, X + 1 + (np.arange(8) == 0))


def test_a_name_that_both_branches_assign_has_the_value_of_the_one_taken(formula):
    body = "if x[r, c] % 2:\n    v = 1\nelif c > 3:\n    v = 2\nelse:\n    v = x[r, c]\ny[r, c] = v"
    want = np.where(X % 2, 1, np.where(np.arange(8) > 3, 2, X))
    np.testing.assert_array_equal(formula(body, IN, OUT, ROWS)(X), want)


def test_searchsorted_counts_the_elements_that_are_at_most_the_value(formula):
    inputs = {"edges": "float32[m]", "values": "int32[n]"}
    op = formula("y[i] = searchsorted(edges, values[i])", inputs, {"y": "int32[n]"}, {"i": "n"})
    values = np.arange(-1, 9, dtype="i4")
    for edges in [], [3], [0, 0, 2.5, 3, 3, 7]:
        edges = np.array(edges, "f4")
        np.testing.assert_array_equal(op(edges, values), np.searchsorted(edges, values, side="right"))


def test_a_static_array_is_read_like_a_tensor_and_divides_without_a_division(formula):
    inputs = {"x": "int64[n]", "sizes": "int64[m]"}
    body = "y[i, j] = x[i] % sizes[j] + sizes[j + 1]"
    op = formula(body, inputs, {"y": "int64[n, m]"}, {"i": "n", "j": "m"}, static=["sizes"])
    x = [0, 1, -1, 2**63 - 1, -(2**63), 12345678901234567]
    for sizes in [1, 7, 2**31 - 1, 20000003], [3, 2**31, 2**62]:
        want = [
            [each % size + after for size, after in zip(sizes, [*sizes[1:], 0], strict=True)] for each in x
        ]
        assert op(np.array(x), sizes).tolist() == want


def test_the_names_of_a_spec_shadow_functions_and_those_that_cpp_has_taken_work_as_values(formula):
    inputs = {**IN, "max": "int32", "exp": "int32 = None"}
    body = (
        "register = x[r, c]\nthreadIdx = lambda lane: lane + max\nslot = threadIdx(register)\ny[r, c] = slot"
    )
    body += " + (exp if given(exp) else 0)"
    op = formula(body, inputs, OUT, ROWS)
    np.testing.assert_array_equal(op(X, 5), X + 5)
    np.testing.assert_array_equal(op(X, 5, 2), X + 7)


@pytest.mark.parametrize(
    "name", ["KERNSPEC_TOTAL", "KS_KS_total", "_", "größe", "a" * 200], ids=lambda n: n[:16]
)
def test_a_value_may_have_any_name_that_python_allows(formula, name):
    op = formula(f"{name} = x[r, c] + 1\ny[r, c] = {name}", IN, OUT, ROWS, static=["width"])
    np.testing.assert_array_equal(op(X), X + 1)


@pytest.mark.filterwarnings("ignore::kernspec.SpecWarning")
def test_a_read_under_a_condition_in_a_loop_still_sees_the_value_from_before(formula):
    x = X.copy()
    formula(
        "for k in range(width):\n    if k != 3:\n        x[r, k] = x[r, 0] + 1",
        IN,
        {},
        {"r": "rows"},
        mutates=["x"],
    )(x)
    np.testing.assert_array_equal(x, np.where(np.arange(8) == 3, X, X[:, :1] + 1))


def test_static_arrays_of_every_dtype_and_rank_hold_their_rounded_values(formula):
    floats = [[0.1, -3e-6], [-np.inf, np.nan], [300.7, -0.0]]
    tables = dict.fromkeys(("float16", "bfloat16", "float32", "float64"), floats)
    tables["float8_e4m3fn"] = [[0.1, -3e-3], [-448, np.nan], [300.7, -0.0]]
    tables["bool"] = [[True, False]] * 3
    for dtype in "int8", "uint16", "int32", "uint32", "int64", "uint64":
        tables[dtype] = [[np.iinfo(dtype).min, np.iinfo(dtype).max], [1, 2], [3, 4]]
    inputs = {f"of_{dtype}": f"{dtype}[3, 2]" for dtype in tables} | {"one": "float16"}
    body = "".join(f"y[{at}, r, c] = float64(of_{dtype}[r, c]) * one\n" for at, dtype in enumerate(tables))
    op = formula(body, inputs, {"y": f"float64[{len(tables)}, 4, 2]"}, {"r": 4, "c": 2}, static=list(inputs))
    for got, (dtype, entries) in zip(op(*tables.values(), 1.0001), tables.items(), strict=True):
        want = np.array([*entries, [0, 0]], getattr(ml_dtypes, dtype, dtype)).astype("f8")
        np.testing.assert_array_equal(got, want, dtype)


def test_a_scalar_may_be_a_size_and_a_value_in_another_dtype_at_once(formula):
    op = formula("y[i] = count - i", {"count": "uint64"}, {"y": "int32[count]"}, {"i": "count"})
    assert op(3).tolist() == [3, 2, 1]


def test_several_bounds_on_one_sum_mean_the_tightest(formula):
    body = "y[r, c] = (c < 6 and c + 1 <= 5 and c < 7) + 2 * (c >= 2 and not c < 3 and c > 1)"
    body += " + 4 * (c < 2 or c < 4)"
    c = np.arange(8)
    assert formula(body, IN, OUT, ROWS)(X)[0].tolist() == ((c < 5) + 2 * (c >= 3) + 4 * (c < 4)).tolist()


def test_in_a_checked_run_scratch_holds_nothing_of_the_call_before(tmp_path):
    stages = [
        {"template": "map", "over": {"i": "count"}, "body": "kept[i] = x[i]"},
        {"template": "map", "over": {"i": "n"}, "body": "y[i] = kept[i]"},
    ]
    inputs, keys = {"x": "uint8[n]", "count": "int32"}, {"scratch": {"kept": "uint8[n]"}, "kernel": stages}
    op = on("cpu", write_spec(tmp_path, "", inputs, {"y": "uint8[n]"}, {}, **keys))
    x = np.arange(3, dtype="u1")
    assert [op(x, count).tolist() for count in (3, 2)] == [[0, 1, 2], [0, 1, 0xFE]]


def test_a_long_chain_of_conditional_reads_gives_what_python_does(formula):
    lines = [f"v{k + 1} = v{k} - 1 if v{k} > 1 else x[i + {k + 1}]" for k in range(40)]
    body = "\n".join(["v0 = x[i]", *lines, "y[i] = v40"])
    x, y = np.random.default_rng(0).integers(0, 9, 80).astype("f4"), np.zeros(40, "f4")
    for i in range(40):
        exec(body, {"x": x, "y": y, "i": i})
    for template in "map", "reduce":
        lead = "" if template == "map" else " + sum(0 * x[k] for k in range(n))"
        op = formula(body + lead, {"x": "float32[n]"}, {"y": "float32[40]"}, {"i": 40}, template)
        assert op(x).tolist() == y.tolist()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("dtype", "fill", "want"),
    [
        ("int32", "n * gain", 12),
        ("float16", "-gain / n", -0.75),
        ("uint8", "100 * n", 144),
        ("int64", "n / gain", 1),
    ],
)
def test_a_fill_may_be_a_host_expression(tmp_path, device, dtype, fill, want):
    inputs, outputs = {"x": "int8[n]", "gain": "int32"}, {"y": {"type": f"{dtype}[n]", "fill": fill}}
    op = on(device, write_spec(tmp_path, "y[0] = x[0]", inputs, outputs, {"i": 1}))
    assert op(np.ones(4, np.int8), 3).tolist() == [1, want, want, want]


@pytest.mark.parametrize(
    ("fill", "words"), [("m", "unknown name 'm'"), ("gain", "may be absent"), ("x", "tensor")]
)
def test_a_fill_is_checked_like_any_host_expression(tmp_path, fill, words):
    inputs, outputs = {"x": "int8[n]", "gain": "int32 = None"}, {"y": {"type": "int32[n]", "fill": fill}}
    with pytest.raises(SpecError, match=words):
        load_spec(write_spec(tmp_path, "y[0] = x[0]", inputs, outputs, {"i": 1}))
