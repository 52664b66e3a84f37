"""Products of many rows, which a block stages in shared memory."""

import numpy as np
import pytest

from kernspec.codegen.build import build_program
from kernspec.codegen.host.evaluate import evaluate
from kernspec.codegen.loader import load_spec
from kernspec.codegen.model.variant import Variant
from tests.codegen.families.products import PRODUCT, exact, product, whole
from tests.formulas import DEVICES, on, write_spec


def is_staged(path, sm_count=1, **dims):
    spec = load_spec(path)
    program = build_program(spec, Variant(statics={name: dims[name] for name in spec.static}))
    staged = [each for each in program.launches if each.kernel.endswith("_mma_64_rows_kernel")]
    return any(evaluate(each.when, {**dims, "sm_count": sm_count}) for each in staged)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("dtype", "static", "cols", "n"),
    [
        ("float16", ("n", "cols"), 4100, 136),
        ("float16", ("n",), 250, 256),
        ("bfloat16", ("n",), 256, 301),
        ("bfloat16", (), 500, 40),
    ],
)
def test_any_sizes(tmp_path, device, dtype, static, cols, n):
    path = product(tmp_path, dtype=dtype, static=static)
    op, w = on(device, path, sm_count=1), whole(cols, n, dtype=dtype)
    for rows in 33, 64, 75:
        assert is_staged(path, rows=rows, cols=cols, n=n)
        x = whole(rows, n, dtype=dtype)
        np.testing.assert_array_equal(op(x, w), exact(x, w))


@pytest.mark.parametrize("device", DEVICES)
def test_weights_of_four_bits(tmp_path, device):
    body = "y[r, o] = sum(x[r, k] * float16((w[o, k // 8] >> 4 * (k % 8) & 15) - 8) for k in range(8 * n))"
    path = product(tmp_path, body, static=["n"], x="float16[rows, 8 * n]", w="int32[cols, n]")
    assert is_staged(path, rows=40, cols=200, n=36)
    x, w = whole(40, 288), np.random.default_rng(0).integers(-(2**31), 2**31, (200, 36), np.int32)
    levels = (w[..., None] >> 4 * np.arange(8) & 15).reshape(200, -1) - 8
    np.testing.assert_array_equal(on(device, path, sm_count=1)(x, w), exact(x, levels))


@pytest.mark.parametrize("device", DEVICES)
def test_two_sums_and_a_norm_are_added_in_place(tmp_path, device):
    body = """
weighted = lambda k: float16(x[r, k] * norm[k])
first = sum(weighted(k) * w[0, o, k] for k in range(n))
second = sum(w[1, o, k] * weighted(k) for k in range(n))
y[r, o] = y[r, o] + max(first, second) - sum(x[r, k] ** 2 for k in range(n))"""
    inputs = {"x": "float16[rows, n]", "norm": "float16[n]", "w": "float16[2, cols, n]"}
    inputs["y"] = "float32[rows, cols]"
    path = write_spec(
        tmp_path, body, inputs, {}, {"r": "rows", "o": "cols"}, None, mutates=["y"], static=["n"]
    )
    assert is_staged(path, rows=101, cols=250, n=200)
    x, norm, w, y = whole(101, 200), whole(200), whole(2, 250, 200), whole(101, 250, dtype=np.float32)
    want = y + np.maximum(exact(x * norm, w[0]), exact(x * norm, w[1])) - np.diag(exact(x, x))[:, None]
    on(device, path, sm_count=1)(x, norm, w, y)
    np.testing.assert_array_equal(y, want)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("source", ["range(n) if k < stop[()]", "range(stop[()])"])
def test_terms_that_are_left_out_add_nothing_beside_nan(tmp_path, device, source):
    body = f"y[r, o] = sum(x[r, k] * w[o, k] for k in {source})"
    path = product(tmp_path, body, static=["n"], stop="uint8[]")
    assert is_staged(path, rows=35, cols=200, n=192)
    op, x, w = on(device, path, sm_count=1), whole(35, 192), whole(200, 192)
    for stop in 150, 43, 0:
        x[:, stop:], w[:, stop:] = np.nan, np.inf
        np.testing.assert_array_equal(op(x, w, np.array(stop, np.uint8)), exact(x[:, :stop], w[:, :stop]))


@pytest.mark.parametrize("device", DEVICES)
def test_a_batch_of_products_with_static_rows(tmp_path, device):
    inputs = {"x": "float16[batch, 64, 160]", "w": "float16[batch, 256, 160]"}
    body, over = (
        "y[b, r, o] = sum(x[b, r, k] * w[b, o, k] for k in range(160))",
        {"b": "batch", "r": 64, "o": 256},
    )
    path = write_spec(tmp_path, body, inputs, {"y": "float32[batch, 64, 256]"}, over, None)
    assert is_staged(path, batch=3)
    x, w = whole(3, 64, 160), whole(3, 256, 160)
    np.testing.assert_array_equal(on(device, path, sm_count=1)(x, w), list(map(exact, x, w)))


@pytest.mark.parametrize(
    "other", ["x[r, n - 1 - k] * w[o, k] for k in range(n)", "x[r, k] * w[o, k] for k in range(40)"]
)
def test_sums_with_other_values_of_the_row_are_not_staged(tmp_path, other):
    path = product(tmp_path, f"y[r, o] = {PRODUCT} - sum({other})", static=["n"])
    assert not is_staged(path, rows=64, cols=256, n=160)
    x, w = whole(64, 160), whole(256, 160)
    second = exact(x[:, :40], w[:, :40]) if "40" in other else exact(x[:, ::-1], w)
    np.testing.assert_array_equal(on("cpu", path, sm_count=1)(x, w), exact(x, w) - second)


@pytest.mark.parametrize(
    ("rows", "staged"), [(32, False), (64, False), (128, True), (192, False), (256, True)]
)
def test_rows_are_staged_only_where_the_blocks_fill_their_waves(tmp_path, rows, staged):
    assert is_staged(product(tmp_path), sm_count=132, rows=rows, cols=12288, n=4096) is staged
