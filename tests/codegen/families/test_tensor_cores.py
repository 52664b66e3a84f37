"""Thin products on tensor cores."""

import ml_dtypes
import numpy as np
import pytest

from kernspec.codegen.build import build_program
from kernspec.codegen.loader import load_spec
from kernspec.codegen.model.variant import Variant
from tests.codegen.families.products import PRODUCT, exact, product, whole
from tests.formulas import DEVICES, on, write_spec


def has_tensor_cores(path, **statics):
    return "ks::ProductTile<" in build_program(load_spec(path), Variant(statics=statics)).source


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "static"), [("float16", ("n", "cols")), ("bfloat16", ())])
@pytest.mark.parametrize(("cols", "n"), [(8, 32), (45, 77), (40, 1064), (1100, 40)])
def test_a_product_of_any_sizes_is_exact_on_tensor_cores(tmp_path, device, dtype, static, cols, n):
    path, kind = product(tmp_path, dtype=dtype, static=static), np.dtype(dtype)
    assert has_tensor_cores(path, **({"n": n, "cols": cols} if static else {}))
    op, w = on(device, path), whole(cols, n, dtype=kind)
    for rows in 0, 1, 2, 8, 9, 17, 33, 70:
        x = whole(rows, n, dtype=kind)
        np.testing.assert_array_equal(op(x, w), exact(x, w))


@pytest.mark.parametrize("device", DEVICES)
def test_a_product_of_many_rows_and_columns_is_exact(tmp_path, device):
    x, w = whole(37, 64), whole(4400, 64)
    np.testing.assert_array_equal(on(device, product(tmp_path))(x, w), exact(x, w))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("static", "cols"), [(("n", "cols"), 136), (("n", "cols"), 21), ((), 72), ((), 21)])
def test_the_weights_may_be_transposed(tmp_path, device, static, cols):
    body = "y[r, o] = sum(w[k, o] * x[r, k] for k in range(n))"
    x, w = whole(11, 200), whole(200, cols)
    got = on(device, product(tmp_path, body, static=static, w="float16[n, cols]"))(x, w)
    np.testing.assert_array_equal(got, exact(x, w.T))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("rows", [1, 12])
@pytest.mark.parametrize(
    "total",
    [
        "sum(x[r, k] * float16((w[o, k // 8] >> 4 * (k % 8) & 15) - 8) for k in range(8 * n))",
        "sum(x[r, 8 * k + j] * ((w[o, k] >> 4 * j & 15) - 8) for k in range(n) for j in range(8))",
    ],
)
def test_weights_of_four_bits_are_unpacked_for_tensor_cores(tmp_path, device, total, rows):
    path = product(tmp_path, f"y[r, o] = {total}", x="float16[rows, 8 * n]", w="int32[cols, n]")
    assert has_tensor_cores(path, n=36, cols=20)
    x, w = whole(rows, 288), np.random.default_rng(0).integers(-(2**31), 2**31, (20, 36), np.int32)
    levels = (w[..., None] >> 4 * np.arange(8) & 15).reshape(20, -1) - 8
    np.testing.assert_array_equal(on(device, path)(x, w), exact(x, levels))


@pytest.mark.parametrize("device", DEVICES)
def test_several_sums_of_gathered_and_scaled_values_take_tensor_cores(tmp_path, device):
    body = """
scaled = lambda k: float16(x[at[r], k] * max(abs(x[r, j]) for j in range(n)))
first = sum(scaled(k) * w[o, k] for k in range(n))
second = sum(w[cols - 1 - o, k] * scaled(k) for k in range(n))
third = sum(x[r, k] * w[o, 2 * k] for k in range(n // 2))
y[r, o] = max(first, second) - third + at[r]"""
    path = product(tmp_path, body, at="int32[rows]")
    assert has_tensor_cores(path, n=96, cols=19)
    x, w, at = whole(5, 96), whole(19, 96), np.int32([4, 0, -1, 2, 9])
    scaled = np.where(((at >= 0) & (at < 5))[:, None], x[at % 5], 0) * abs(x).max(1, keepdims=True)
    want = np.maximum(exact(scaled, w), exact(scaled, w[::-1])) - exact(x[:, :48], w[:, ::2]) + at[:, None]
    np.testing.assert_array_equal(on(device, path)(x, w, at), want)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("source", ["range(n) if k < stop[()]", "range(stop[()])"])
def test_terms_that_are_left_out_add_nothing_beside_nan(tmp_path, device, source):
    path = product(tmp_path, f"y[r, o] = sum(x[r, k] * w[o, k] for k in {source})", stop="int8[]")
    assert has_tensor_cores(path, n=64, cols=9)
    x, w = whole(3, 64), whole(9, 64)
    x[:, 43:], w[:, 43:], x[1, 0], w[2, 5] = np.nan, np.inf, np.nan, np.inf
    with np.errstate(invalid="ignore"):
        want = (x[:, None, :43].astype(np.float64) * w[:, :43]).sum(-1)
    np.testing.assert_array_equal(on(device, path)(x, w, np.array(43, np.int8)), want)


@pytest.mark.parametrize("device", DEVICES)
def test_a_batch_of_products_with_grouped_heads_takes_tensor_cores(tmp_path, device):
    inputs = {"p": "bfloat16[batch, 8, n]", "v": "bfloat16[batch, 2, n, 16]"}
    body, over = (
        "y[b, h, d] = sum(p[b, h, t] * v[b, h // 4, t, d] for t in range(n))",
        {"b": "batch", "h": 8, "d": 16},
    )
    path = write_spec(tmp_path, body, inputs, {"y": "float32[batch, 8, 16]"}, over, None)
    assert has_tensor_cores(path)
    for n in 40, 51:
        p, v = whole(3, 8, n, dtype=ml_dtypes.bfloat16), whole(3, 2, n, 16, dtype=ml_dtypes.bfloat16)
        want = np.einsum("bht,bhtd->bhd", p.astype(np.float64), v.repeat(4, 1).astype(np.float64))
        np.testing.assert_array_equal(on(device, path)(p, v), want)


@pytest.mark.parametrize(
    ("term", "source", "types"),
    [
        ("x[r, k] * w[o, k]", "range(n)", {"w": "bfloat16[cols, n]"}),
        ("x[r, k] * w[o, k]", "range(n)", {"w": "int16[cols, n]"}),
        ("x[r, k] * 0.1 * w[o, k]", "range(n)", {}),
        ("x[r, k] * float16(w[o, k] + r)", "range(n)", {}),
        ("x[r, k] * w[o, k]", "range(n) if k <= r", {}),
        ("x[r, k] * w[o, k]", "range(o)", {}),
    ],
)
def test_what_a_tensor_core_would_change_stays_off_it(tmp_path, term, source, types):
    assert not has_tensor_cores(
        product(tmp_path, f"y[r, o] = sum({term} for k in {source})", **types), n=64, cols=64
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("rows", [1, 5, 40])
def test_a_norm_after_a_product_takes_no_kernel_of_its_own(tmp_path, device, rows):
    path = product(tmp_path, f"y[r, o] = {PRODUCT} - sum(x[r, k] ** 2 for k in range(n))")
    launches = build_program(load_spec(path), Variant(statics={"n": 328, "cols": 21})).launches
    assert not any("_part" in each.kernel for each in launches)
    x, w = whole(rows, 328), whole(21, 328)
    np.testing.assert_array_equal(on(device, path)(x, w), exact(x, w) - np.diag(exact(x, x))[:, None])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("rows", [16, 32])
def test_a_row_with_inf_or_nan_spoils_no_other_row(tmp_path, device, rows):
    path = product(tmp_path, f"y[r, o] = {PRODUCT} - sum(x[r, k] ** 2 for k in range(n))")
    x, w = whole(rows, 64), whole(16, 64)
    x[2, 5], x[rows - 1, 40] = np.inf, np.nan
    got, is_clean = on(device, path)(x, w), np.isfinite(x).all(1)
    clean = x[is_clean]
    np.testing.assert_array_equal(got[is_clean], exact(clean, w) - np.diag(exact(clean, clean))[:, None])
    assert not np.isfinite(got[~is_clean]).any()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("heads", "terms", "width"), [(1, 17, 16), (4, 256, 128), (13, 100, 20), (16, 256, 64)]
)
def test_a_chain_keeps_its_first_product_in_the_block(tmp_path, device, heads, terms, width):
    each = f"for t in range({terms}) if t < ends[b]"
    body = f"""
score = lambda t: sum(q[b, j, e] * k[b, t, e] for e in range({width}))
top = max(score(t) {each})
y[b, j, d] = sum(float16(score(t) > top - 30) * v[b, t, d] {each}) + sum(score(t) {each})"""
    cache = f"float16[batch, {terms}, {width}]"
    inputs = {"q": f"float16[batch, {heads}, {width}]", "k": cache, "v": cache, "ends": "int32[batch]"}
    outputs, over = {"y": f"float32[batch, {heads}, {width}]"}, {"b": "batch", "j": heads, "d": width}
    path = write_spec(tmp_path, body, inputs, outputs, over, None)
    program = build_program(load_spec(path), Variant())
    assert ([each.kernel for each in program.launches], program.buffers) == (["formula_chain_kernel"], ())
    q, (k, v), ends = whole(3, heads, width), whole(2, 3, terms, width), np.int32([terms, 0, terms // 2 + 1])
    for b, end in enumerate(ends):
        k[b, end:] = v[b, end:] = np.nan
    for b, (got, end) in enumerate(zip(on(device, path)(q, k, v, ends), ends, strict=True)):
        scores = exact(q[b], k[b, :end])
        chosen = scores > scores.max(1, keepdims=True, initial=-np.inf) - 30
        np.testing.assert_array_equal(got, exact(chosen, v[b, :end].T) + scores.sum(1, keepdims=True))


@pytest.mark.parametrize("device", DEVICES)
def test_the_stand_in_for_older_gpus_fills_the_same_fragments(tmp_path, device):
    (tmp_path / "both.cu.j2").write_text("""{{ signature }} {
  const auto own = [&](int part) { return ks::load_pack<4>(x + part * 128 + threadIdx.x * 4); };
  ks::Fragment by_core = {}, by_lanes = {};
  ks::multiply_fragment(by_core, own(0), own(1), own(2));
  ks::multiply_by_lanes(by_lanes, own(0), own(1), own(2));
  for (int i = 0; i < 4; ++i) y[threadIdx.x * 4 + i] = by_core[i], y[128 + threadIdx.x * 4 + i] = by_lanes[i];
}""")
    (tmp_path / "both.yaml").write_text(
        "name: both\ninputs: {x: 'bfloat16[3, 8, 16]'}\noutputs: {y: 'float32[2, 8, 4, 2, 2]'}\n"
        "reference: y = 0\nkernel: {template: both.cu.j2, grid: 1, block: 32}"
    )
    x = whole(3, 8, 16, dtype=ml_dtypes.bfloat16)
    want = exact(x[:2], x[2]).reshape(2, 8, 4, 2).transpose(1, 2, 0, 3)
    np.testing.assert_array_equal(on(device, tmp_path / "both.yaml")(x), [want, want])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("bits", "offset"), [(2, 0), (4, -8), (4, -128), (8, -128)])
def test_scaled_fields_are_rounded_once(tmp_path, device, dtype, bits, offset):
    count, kind = 32 // bits, np.dtype(dtype)
    weight = f"{dtype}(((w[o, k // {count}] >> {bits} * (k % {count}) & {2**bits - 1}) + {offset}) * s[o])"
    body = f"y[r, o] = sum(x[r, k] * {weight} for k in range({count} * n))"
    tensors = {"x": f"{dtype}[rows, {count} * n]", "w": "int32[cols, n]", "s": f"{dtype}[cols]"}
    rng = np.random.default_rng(0)
    w, s = rng.integers(-(2**31), 2**31, (20, 16), np.int32), rng.normal(size=20).astype(kind)
    levels = (w[..., None] >> bits * np.arange(count) & 2**bits - 1).reshape(20, -1) + offset
    got = on(device, product(tmp_path, body, **tensors))(np.eye(16 * count, dtype=kind), w, s)
    np.testing.assert_array_equal(got.T, (levels * s[:, None].astype(np.float32)).astype(kind))
