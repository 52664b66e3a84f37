"""Where processors differ, a hand-written kernel gets the GPU's value on the CPU too."""

import math

import numpy as np
import pytest
import yaml

from tests.formulas import assert_same_bits, on

RUNS = {
    "plain": pytest.param(("cpu", {"checked": False})),
    "checked": pytest.param(("cpu", {})),
    "cuda": pytest.param(("cuda", {}), marks=pytest.mark.gpu),
}
INTEGERS = {"int": np.int32, "uint": np.uint32, "ll": np.int64, "ull": np.uint64}
ROUNDINGS = {"rn": round, "rz": math.trunc, "rd": math.floor, "ru": math.ceil}
EDGES = [2.0**bits + step for bits in (31, 32, 63, 64) for step in (-(2.0 ** (bits - 24)), -1, -0.5, 0, 0.5)]
MAGNITUDES = [math.nan, math.inf, 3e38, 0, 1e-40, 0.5, 0.75, 1, 1.5, 2.5, *EDGES]


@pytest.fixture(params=RUNS.values(), ids=RUNS)
def kernel(request, tmp_path):
    """An operation from `x` to `y` with one thread for each element of `x`."""

    def build(body, x, y):
        (tmp_path / "mine.cu.j2").write_text("{{ signature }} {\nconst int i = threadIdx.x;\n" + body + "\n}")
        stage = {"template": "mine.cu.j2", "grid": 1, "block": "n", "shared_bytes": "4 * n"}
        spec = {
            "name": "mine",
            "inputs": {"x": x},
            "outputs": {"y": y},
            "reference": "y = 0",
            "kernel": stage,
        }
        (tmp_path / "mine.yaml").write_text(yaml.safe_dump(spec))
        device, options = request.param
        return on(device, tmp_path / "mine.yaml", **options)

    return build


def converted(x, whole, source, target):
    """The rule of PTX's `cvt`."""
    limits = np.iinfo(target)
    if math.isnan(x):
        return 0 if source == "float" and limits.bits == 32 else limits.min or 2 ** (limits.bits - 1)
    return min(max(x if math.isinf(x) else whole(x), limits.min), limits.max)


def half_away(x):
    return math.trunc(x) + math.trunc(2 * (x - math.trunc(x)))


def exponent(x):
    return 2**31 - 1 if math.isinf(x) else math.frexp(x)[1] - 1 if abs(x) > 0 else -(2**31)


@pytest.mark.parametrize(("source", "dtype"), [("float", "float32"), ("double", "float64")])
def test_floats_become_integers_as_in_ptx_also_when_nan_or_out_of_range(kernel, source, dtype):
    rules = {
        f"__{source}2{name}_{mode}": (whole, target)
        for name, target in INTEGERS.items()
        for mode, whole in ROUNDINGS.items()
    }
    suffixes = ["", "f"] if source == "float" else [""]
    in_c = {"lrint": round, "llrint": round, "lround": half_away, "llround": half_away}
    rules |= {name + suffix: (whole, np.int64) for name, whole in in_c.items() for suffix in suffixes}
    x = np.array([*MAGNITUDES, *(-each for each in MAGNITUDES)], dtype)
    want = {
        name: [converted(each, whole, source, target) % 2**64 for each in x.tolist()]
        for name, (whole, target) in rules.items()
    }
    want |= {f"ilogb{suffix}": [exponent(each) % 2**64 for each in x.tolist()] for suffix in suffixes}
    body = "\n".join(f"y[{row} * n + i] = {name}(x[i]);" for row, name in enumerate(want))
    got = kernel(body, f"{dtype}[n]", f"uint64[{len(want)}, n]")(x)
    assert dict(zip(want, got.tolist(), strict=True)) == want


TINY, LEAST_NORMAL = 2.0**-130, 2.0**-126
# The total, the term, and their sum in global memory.
SUMS = [
    (0, TINY, 0),
    (TINY, TINY, 0),
    (-TINY, -TINY, -0.0),
    (TINY, 0, 0),
    (LEAST_NORMAL, TINY, LEAST_NORMAL),
    (TINY, LEAST_NORMAL, LEAST_NORMAL),
    (LEAST_NORMAL, -1.5 * LEAST_NORMAL, -0.0),
    (LEAST_NORMAL, LEAST_NORMAL, 2 * LEAST_NORMAL),
    (1, 2, 3),
]


@pytest.mark.parametrize("add", ["atomicAdd", "atomicAdd_block", "atomicAdd_system"])
def test_an_atomic_addition_of_floats_flushes_subnormal_numbers_in_global_memory_only(kernel, add):
    body = f"""
    __shared__ float fixed[32];
    extern __shared__ float sized[];
    y[i] = fixed[i] = sized[i] = x[i];
    {add}(y + i, x[n + i]), {add}(fixed + i, x[n + i]), {add}(sized + i, x[n + i]);
    y[n + i] = fixed[i], y[2 * n + i] = sized[i];"""
    totals, terms, flushed = np.array(SUMS, np.float32).T
    got = kernel(body, "float32[2, n]", "float32[3, n]")(np.array([totals, terms]))
    assert_same_bits(got, np.array([flushed, totals + terms, totals + terms]))


def test_an_atomic_addition_of_doubles_keeps_subnormal_numbers(kernel):
    op = kernel("y[i] = x[i]; atomicAdd(y + i, x[i]);", "float64[n]", "float64[n]")
    assert op(np.array([1e-310, TINY])).tolist() == [2 * 1e-310, 2 * TINY]


def test_a_plain_char_is_signed(kernel):
    body = "y[i] = reinterpret_cast<const char*>(x)[i] + 1000 * (char(200) < 0);"
    assert kernel(body, "uint8[n]", "int32[n]")(np.uint8([127, 128, 255])).tolist() == [1127, 872, 999]
