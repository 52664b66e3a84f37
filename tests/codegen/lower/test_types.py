"""Conditionals, powers and constants have Python's values, whatever is static and in every family."""

import numpy as np
import pytest

from kernspec import ArgumentError, SpecError
from kernspec.codegen.loader import load_spec
from kernspec.codegen.trial_build import warnings_of
from tests.formulas import on, signed, write_spec

ODD = 2**24 + 1  # the first integer that a float32 lacks


@pytest.fixture(params=[False, True], ids=["passed", "static"])
def rows(request, formula):
    """Each expression of `x = xs[i]` and the scalars, as a row of the result."""

    def run(expressions, dtype, xs, before="", template="map", define=None, **scalars):
        lines = [f"y[{row}, i] = {expression}" for row, expression in enumerate(expressions)]
        inputs = {"xs": f"{xs.dtype.name}[n]"}
        inputs |= {name: "bool" if isinstance(value, bool) else "int64" for name, value in scalars.items()}
        op = formula(
            "\n".join(["x = xs[i]", before, *lines]),
            inputs,
            {"y": f"{dtype}[{len(lines)}, n]"},
            {"i": "n"},
            template,
            define=define,
            static=["n", *scalars] * request.param,
        )
        return op(xs, **scalars).tolist()

    return run


def in_python(expressions, xs, **names):
    return [
        [eval(each, {**names, "x": x, "i": i}) for i, x in enumerate(xs.tolist())] for each in expressions
    ]


@pytest.mark.parametrize("flag", [True, False])
def test_a_conditional_has_the_type_of_the_branch_that_is_taken(rows, flag):
    xs = np.array([ODD, -ODD, 3], "i4")
    chosen = "(x if flag else 0.5)"
    expressions = [chosen, f"{chosen} + 2", f"-{chosen} * 3 // 2", f"abs{chosen}", f"max({chosen}, 1)"]
    expressions += [f"{chosen} == {ODD - 1}", f"0.25 if i == 1 else {chosen}", f"{chosen} * {chosen}"]
    expressions += [f"sum({chosen} for k in range(20))", f"max({chosen} + k for k in range(20))"]
    assert rows(expressions, "float64", xs, flag=flag) == in_python(expressions, xs, flag=flag)


def test_a_name_a_helper_and_a_defined_value_keep_the_type_of_their_branch(rows):
    before = "if flag:\n    v = x\nelse:\n    v = 0.5\nsame = lambda a: a"
    define = {"d": "size if flag else 0.5", "e": "max(size, 0.5) + 2"}
    expressions = ["v", "same(v) + 2", "int32(v)", "float64(v)", "d", "e"]
    got = rows(expressions, "int64", np.array([ODD]), before, define=define, flag=True, size=ODD)
    assert got == [[ODD], [ODD + 2], [ODD], [ODD], [ODD], [ODD + 2]]


def test_a_negative_branch_stays_negative_beside_a_uint64(rows):
    expressions = ["x if flag else -1", "(x if flag else -1) < 0"]
    assert rows(expressions, "float64", np.array([5], "u8"), flag=False) == [[-1], [1]]


@pytest.mark.parametrize("template", ["map", "reduce"])
@pytest.mark.parametrize("stop", [20, 10])
def test_a_reduction_is_exact_until_it_takes_a_float(rows, template, stop):
    term = "x + k if k < stop else 0.5 for k in range(20)"
    got = rows(
        [f"sum({term})", f"max({term})", f"argmax({term})"],
        "float64",
        np.array([2**40]),
        "",
        template,
        stop=stop,
    )
    assert got == ([[20 * 2**40 + 190], [2**40 + 19], [19]] if stop == 20 else [[10 * 2**40], [2**40], [0]])


def test_a_prefix_sum_is_exact_until_it_takes_a_float(rows):
    got = rows(["prefix_sum(x if i < stop else 0.5)"], "int64", np.array([ODD, 0, 0, 0]), "", "scan", stop=2)
    assert got == [[0, ODD, ODD, ODD - 1]]


def test_a_float64_branch_makes_the_arithmetic_float64_also_when_it_is_not_taken(rows):
    before = "if flag:\n    v = x\nelse:\n    v = 1"
    expressions = ["(x if flag else 1) / 3", "v / 3", "(x if flag else 0.1) * 3"]
    assert rows(expressions, "float64", np.ones(1), before, flag=False) == [[1 / 3], [1 / 3], [0.1 * 3]]


def test_a_branch_that_given_removes_has_no_say_in_the_type(formula):
    inputs, body = (
        {"wide": "float64[n] = None", "x": "float32[n]"},
        "y[i] = (wide[i] if given(wide) else x[i]) / 3",
    )
    assert formula(body, inputs, {"y": "float64[n]"}, {"i": "n"})(x=np.ones(1, "f4")) == np.float32(1 / 3)


def test_a_float_literal_and_a_defined_float_keep_their_digits_beside_a_float64(rows):
    expressions = [
        "x * -(0.1 if flag else 0.2)",
        "x * tenth",
        "x * float32(0.1 if flag else 0.2)",
        "x * (1 / 3)",
    ]
    got = rows(expressions, "float64", np.ones(1), define={"tenth": "1 / ten"}, flag=True, ten=10)
    assert got == [[-0.1], [0.1], [float(np.float32(0.1))], [1 / 3]]


@pytest.mark.parametrize("bits", [2, 0, -3])
def test_a_power_is_a_fraction_just_where_its_exponent_is_negative(rows, bits):
    xs, define = np.array([8, 4, 2], "i1"), {"d": "2 ** (1 - bits)", "e": "d * 3"}
    expressions = ["x * 2 ** -bits", "x ** (bits - 1)", "2 ** (i - 1)", "(-2) ** -bits", "d", "e + x"]
    wanted = in_python(expressions, xs, bits=bits, d=2 ** (1 - bits), e=3 * 2 ** (1 - bits))
    assert rows(expressions, "float32", xs, define=define, bits=bits) == wanted


@pytest.mark.parametrize("template", ["map", "reduce"])
def test_negative_powers_of_an_index_add_up_in_every_family(rows, template):
    expressions = ["sum(2 ** -k for k in range(4))", "sum(2 ** (1 - k) for k in range(count))"]
    assert rows(expressions, "float32", np.zeros(1), "", template, count=12) == [[1.875], [4 - 2**-10]]


def test_a_power_that_is_not_negative_stays_an_exact_integer(rows):
    xs = np.array([1, 2, 3])
    expressions = ["3 ** (p - 1) + x", "(3 ** (p - 1) - 1) & 255", "d - 1", "3 ** (i + p - 2)"]
    expressions += ["sum(3 ** (p - k) for k in range(20))"]
    wanted = in_python(expressions, xs, p=38, d=3**37)
    assert rows(expressions, "int64", xs, define={"d": "3 ** (p - 1)"}, p=38) == wanted


@pytest.mark.parametrize(
    ("value", "over"),
    [
        *(("x[2 ** (p - 1)]", "1"), ("x[d]", "1"), ("2 ** (p - 1) & 7", "1"), ("x[2]", "2 ** (p - 1)")),
        *(
            (f"x[2 ** ({each})]", "1")
            for each in ("2 ** p - 3", "(1 << p) - 3", "2 - (4 >> p)", "(p & 3) - 1")
        ),
    ],
)
def test_a_fraction_where_an_integer_is_needed_refuses_the_call_and_not_the_spec(formula, value, over):
    inputs = {"x": "int32[n]", "p": "int32"}
    op = formula(f"y[0] = {value}", inputs, {"y": "int32[1]"}, {"i": over}, define={"d": "2 ** (p - 1)"})
    assert op(np.arange(5, dtype="i4"), 2) == 2
    with pytest.raises(ArgumentError, match="negative"):
        op(np.arange(5, dtype="i4"), 0)


def test_a_shape_that_comes_to_a_fraction_refuses_the_call(formula):
    op = formula("y[i] = x[i]", {"x": "int32[n]", "p": "int32"}, {"y": "int32[2 ** (p - 1)]"}, {"i": "n"})
    with pytest.raises(ArgumentError, match=r"must be an integer.* makes it 0\.5"):
        op(np.ones(1, "i4"), 0)


def test_a_power_that_its_condition_keeps_whole_refuses_nothing(rows):
    expressions = ["xs[2 ** (p - 1)] if p > 0 else 7", "sum(2 ** (p - 1 - k) & 3 for k in range(min(p, 4)))"]
    assert rows(expressions, "int64", np.array([5]), p=0) == [[7], [0]]


def test_a_negative_exponent_from_a_tensor_cuts_the_fraction_off(rows):
    got = rows(["2 ** x", "(-1) ** x", "uint64(3) ** x"], "float32", np.array([-3, 2]))
    assert got == [[0, 4], [-1, 1], [0, 9]]


def test_an_exponent_from_a_tensor_that_is_always_negative_is_cut_off_too(tmp_path):
    path = write_spec(tmp_path, "y[i] = 2 ** (-1 - x[i])", {"x": "uint8[n]"}, {"y": "float32[n]"}, {"i": "n"})
    assert on("cpu", path)(np.uint8([0, 3])).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("value", "is_warned"),
    [
        ("2 ** x[i]", True),
        ("2 ** (-1 - uint8(x[i]))", True),
        ("x[2 ** (i - 1)]", True),
        ("2 ** max(x[i], 0)", False),
        ("2 ** x[i] if x[i] >= 0 else 0", False),
        ("2.0 ** x[i]", False),
        ("2 ** (i - 1)", False),
    ],
)
def test_check_warns_where_a_fraction_may_be_cut_off(tmp_path, value, is_warned):
    path = write_spec(tmp_path, f"y[i] = {value}", {"x": "int32[n]"}, {"y": "float32[n]"}, {"i": "n"})
    assert ["cut off" in each.message for each in warnings_of(load_spec(path))] == [True] * is_warned


def test_constants_past_64_bits_have_their_exact_values(rows):
    xs = np.array([-5, 0, 2**40])
    floats = [
        "x / 2**64",
        "5 / 10**20",
        "x / (1 << 70)",
        "x * 0.5 * 2**64",
        "big",
        "x / big",
        "2**128 / 2**127",
    ]
    got = rows(floats, "float32", xs, "big = 2**64")
    assert got == np.array(in_python(floats, xs, big=2**64), "f4").tolist()
    whole = ["5 < 2**63", "x < 2**63", "x > -(2**70)", "x == 2**64", "2**64 // 2**60", "1 if 2**64 else 0"]
    whole += ["min(x, 2**64)", "x // 2**63", "x % 2**64 >> 60", "(x & 2**64 - 1) >> 60", "max(x, -(2**64))"]
    whole += ["abs(x) - 2**63 < 0", "x < top", "10**30 % 1000003"]
    assert rows(whole, "int64", xs, define={"top": "2**63"}) == in_python(whole, xs, top=2**63)


def test_a_constant_past_64_bits_wraps_where_the_low_bits_are_all_that_count(rows):
    xs = np.array([-5, 7])
    expressions = [
        *(f"x {sign} (3**50 + 2)" for sign in "+-*&^|"),
        "2**64 - 1",
        "x * 31**1000",
        "2**64 + 3 << i",
    ]
    assert rows(expressions, "int64", xs) == [list(map(signed, row)) for row in in_python(expressions, xs)]


def test_a_static_value_wraps_as_it_does_when_it_is_passed(rows):
    expressions = ["2**bits // 4", "(2**40 if bits else 1) * 2**40 // 4"]
    assert rows(expressions, "int64", np.zeros(1), bits=64) == [[0], [0]]


@pytest.mark.parametrize(
    "value",
    ["2**64 // x[i]", "max(x[i], 2**64)", "x[2**64]", "x[i] / 10**40", "2**64 if i else 0", "9**9**9"],
)
def test_a_constant_that_no_kernel_can_hold_is_refused(tmp_path, value):
    path = write_spec(tmp_path, f"y[i] = {value}", {"x": "int32[n]"}, {"y": "float32[n]"}, {"i": "n"})
    with pytest.raises(SpecError, match=r"not fit|must fit|past the limit"):
        warnings_of(load_spec(path))


@pytest.mark.parametrize(
    "bounds",
    [(-(2**62) - 5, 2**62 + 5, 2**62 + 5), (2**63 - 1, -(2**63), -(2**63)), (-(2**63), 2**63 - 1, 2**62),
     (2**62 + 5, -(2**62) - 5, 1), (2**62 + 5, -(2**62) - 5, 7), (0, 2**63 - 1, 2**63 - 2)],
)  # fmt: skip
def test_a_range_has_pythons_steps_however_far_apart_its_ends_are(rows, bounds):
    got = rows(
        [f"{kind}({term} for k in range(a, b, c))" for kind, term in [("sum", "1"), ("xor", "k")]],
        "int64",
        np.zeros(1),
        **dict(zip("abc", bounds, strict=True)),
    )
    assert got == [[len(range(*bounds))], [int(np.bitwise_xor.reduce(np.array([*range(*bounds)], "i8")))]]


def test_a_range_whose_end_has_wrapped_is_empty(rows):
    expressions = ["sum(1 for k in range(a, a + 4))", "sum(1 for k in range(x, x + 40))"]
    assert rows(expressions, "int64", np.array([2**63 - 2, 2**63 - 41]), a=2**63 - 2) == [[0, 0], [0, 40]]


def test_a_step_that_comes_to_zero_makes_a_range_empty(rows):
    assert rows(["sum(1 for k in range(0, 9, step))"], "int64", np.zeros(1), step=0) == [[0]]


@pytest.mark.parametrize("static", [[], ["n"]])
def test_an_exponent_that_is_negative_at_every_index_is_still_cut_off(formula, static):
    body = "y[i] = x[2 ** (i - 3)]\nfor k in range(3):\n  y[i] += x[2 ** (k - 1)] * 10 ** (k + 1)"
    op = formula(body, {"x": "int32[n]"}, {"y": "int32[n]"}, {"i": "n"}, static=static)
    assert op(np.array([1, 2, 3], "i4")).tolist() == [3211] * 3


@pytest.mark.parametrize("index", ["2 ** p", "d"])
def test_a_static_negative_exponent_in_an_index_refuses_the_call_and_not_the_spec(formula, index):
    inputs, keys = {"x": "int32[n]", "p": "int32"}, {"static": ["p"], "define": {"d": "2 ** p"}}
    op = formula(f"y[i] = x[{index}]", inputs, {"y": "int32[1]"}, {"i": "1"}, **keys)
    with pytest.raises(ArgumentError, match="negative"):
        op(np.arange(5, dtype="i4"), -1)


@pytest.mark.parametrize("template", ["map", "reduce"])
def test_the_max_of_nothing_has_the_widest_type_of_any_branch(rows, template):
    terms = ["x if f else 0.5", "x if k < 9 else 0.5", "v"]
    expressions = [f"max({term} for k in range(count))" for term in terms]
    xs, before = np.array([ODD]), "if f:\n  v = x\nelse:\n  v = 0.5"
    assert rows(expressions, "float64", xs, before, template, f=True, count=0) == [[-np.inf]] * 3
    assert rows(expressions, "float64", xs, before, template, f=True, count=2) == [[ODD]] * 3


def test_a_static_array_of_halves_keeps_its_dtype_for_a_bitcast(formula):
    op = formula(
        "y[i] = bitcast(a[i], uint16)", {"a": "float16[n]"}, {"y": "int32[n]"}, {"i": "n"}, static=["a"]
    )
    assert op([1.0, -2.0]).tolist() == [0x3C00, 0xC000]


@pytest.mark.parametrize("static", [None, ["width"]])
@pytest.mark.parametrize("width", [1, 3])
def test_the_max_of_no_powers_is_an_integer_whatever_is_static(tmp_path, static, width):
    body = "y[c] = max(4 ** (width - 2) for k in range(c))"
    path = write_spec(
        tmp_path, body, {"x": "int8[width]"}, {"y": "uint64[width]"}, {"c": "width"}, static=static
    )
    assert on("cpu", path)(np.ones(width, np.int8)).tolist() == [2**63, 4, 4][:width]


@pytest.mark.parametrize("static", [None, ["n"]])
@pytest.mark.parametrize(
    ("value", "want"),
    [
        ("max(r if n > 0 else u[r] for k in range(n - 2))", 0),
        ("min(r if 2.0 else u[r] for k in range(0))", 2**64 - 1),
        ("2**40 + 1 + sum(1 if n > 0 else 0.5 for k in range(n - 2))", 2**40 + 1),
        ("2**40 + 1 + sum(1 if n < 0 else 0.5 for k in range(n - 2))", 2**40),
    ],
)
def test_the_type_of_a_reduction_of_nothing_does_not_depend_on_what_is_static(tmp_path, static, value, want):
    path = write_spec(
        tmp_path, f"y[r] = {value}", {"u": "uint64[n]"}, {"y": "uint64[n]"}, {"r": "n"}, static=static
    )
    assert on("cpu", path)(np.uint64([3, 4])).tolist() == [want] * 2
