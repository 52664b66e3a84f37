"""Each way through memory gets its schedule, whatever the family, and gives the right values."""

import numpy as np
import pytest

from kernspec.codegen.build import build_program, kernels_by_stage
from kernspec.codegen.explain.samples import Sample
from kernspec.codegen.explain.traffic import traffic_of
from kernspec.codegen.host.evaluate import evaluate
from kernspec.codegen.loader import load_spec
from kernspec.codegen.model.variant import Variant
from tests.codegen.families.arrays import whole
from tests.formulas import DEVICES, assert_same_bits, on, write_spec

MATRIX, POINTS = {"x": "float32[rows, width]"}, {"r": "rows", "c": "width"}
SAME = {"y": "float32[rows, width]"}


def launched(path, sm_count=132, **dims):
    spec = load_spec(path)
    variant = Variant(statics={name: dims[name] for name in spec.static})
    sample = Sample.of(spec, variant, dims, sm_count)
    kernels = [each for _, stage in kernels_by_stage(spec, variant) for each in stage]
    return [(each, traffic_of(each, sample)) for each in kernels if sample.launches(each.launch)]


def schedules(path, **dims):
    return [kernel.schedule for kernel, _ in launched(path, **dims)]


def widths(path, **dims):
    """Of each of the spec's tensors. All its accesses must be coalesced."""
    traffic = [each for _, found in launched(path, **dims) for each in found if not each.tensor.label]
    assert all(each.is_coalesced for each in traffic)
    return {each.tensor.name: each.width for each in traffic}


@pytest.mark.parametrize("family", [None, "map", "reduce", "scan"])
def test_the_family_has_no_say_in_the_schedule(tmp_path, family):
    def schedule_of(body, outputs, over):
        return set(
            schedules(write_spec(tmp_path, body, MATRIX, outputs, over, family), rows=4096, width=4096)
        )

    assert schedule_of(
        "y[c] = sum(x[k, c] for k in range(rows))", {"y": "float32[width]"}, {"c": "width"}
    ) == {"columns"}
    assert schedule_of(
        "y[r] = sum(x[r, k] for k in range(width))", {"y": "float32[rows]"}, {"r": "rows"}
    ) == {"rows"}
    assert schedule_of("y[c, r] = x[r, c]", {"y": "float32[width, rows]"}, POINTS) == {"tiles"}
    assert schedule_of("y[r, c] = sum(x[r, k] for k in range(c + 1))", SAME, POINTS) == {"running"}
    assert schedule_of("y[r, c] = x[r, c]", SAME, {"c": "width", "r": "rows"}) == {"map"}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("sm_count", [1, 132])
def test_reductions_down_columns_are_read_wide_and_right_at_any_shape(tmp_path, device, sm_count):
    body = "top[c] = max(x[k, c] for k in range(rows))\nat[c] = argmin(x[k, c] for k in range(rows))"
    path = write_spec(
        tmp_path, body, MATRIX, {"top": "float32[width]", "at": "int64[width]"}, {"c": "width"}, None
    )
    assert widths(path, rows=8192, width=4096)["x"] == 16
    op = on(device, path, sm_count=sm_count)
    for shape in (1500, 64), (700, 37), (3, 2100), (5, 1), (1, 8):
        x = whole(*shape)
        top, at = op(x)
        np.testing.assert_array_equal(top, x.max(0))
        np.testing.assert_array_equal(at, x.argmin(0))
    top, at = op(np.zeros((0, 8), np.float32))
    assert top.tolist() == [-np.inf] * 8 and at.tolist() == [-1] * 8
    assert np.isnan(op(np.full((900, 8), np.nan, np.float32))[0]).all()


@pytest.mark.parametrize("device", DEVICES)
def test_the_points_of_a_column_may_be_stored_in_place(tmp_path, device):
    body = (
        "top = max(x[k, c] for k in range(rows))\nx[r, c] = x[r, c] - sum(x[k, c] - top for k in range(rows))"
    )
    path = write_spec(tmp_path, body, MATRIX, {}, POINTS, None, mutates=["x"])
    op = on(device, path)
    for shape in (900, 16), (21, 70), (600, 5):
        x = whole(*shape)
        want = x - (x - x.max(0)).sum(0)
        op(x)
        np.testing.assert_array_equal(x, want)


@pytest.mark.parametrize("device", DEVICES)
def test_heads_that_share_values_read_them_once(tmp_path, device):
    inputs = {"p": "float32[4 * groups, tokens]", "v": "float32[groups, tokens, 16]"}
    body = "y[h, d] = sum(p[h, t] * v[h // 4, t, d] for t in range(tokens))"
    path = write_spec(
        tmp_path, body, inputs, {"y": "float32[4 * groups, 16]"}, {"h": "4 * groups", "d": 16}, None
    )
    assert all("bundle of 4" in kernel.about for kernel, _ in launched(path, groups=8, tokens=2048))
    for tokens in 9, 1100:
        p, v = whole(12, tokens), whole(3, tokens, 16)
        np.testing.assert_array_equal(on(device, path)(p, v), np.einsum("ht,htd->hd", p, v.repeat(4, 0)))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("order", ["acb", "bac", "bca", "cab", "cba"])
def test_any_permutation_of_axes_is_wide_on_both_sides(tmp_path, device, order):
    dims = {"a": "first", "b": "second", "c": "third"}
    outputs = {"y": f"int16[{', '.join(map(dims.get, order))}]"}
    path = write_spec(
        tmp_path,
        f"y[{', '.join(order)}] = x[a, b, c]",
        {"x": "int16[first, second, third]"},
        outputs,
        dims,
        None,
    )
    assert widths(path, first=256, second=256, third=256) == {"x": 16, "y": 16}
    op = on(device, path)
    for shape in (16, 72, 80), (9, 67, 13), (3, 40, 24), (40, 24, 3), (5, 1, 7), (0, 8, 8):
        x = np.arange(np.prod(shape), dtype=np.int16).reshape(shape)
        np.testing.assert_array_equal(op(x), np.einsum(f"abc->{order}", x))


def test_three_channels_are_wide_on_both_sides(tmp_path):
    over, image, planes = (
        {"i": "height", "j": "width", "c": 3},
        "uint8[height, width, 3]",
        "uint8[3, height, width]",
    )
    apart = write_spec(tmp_path, "y[c, i, j] = x[i, j, c]", {"x": image}, {"y": planes}, over, None)
    together = write_spec(tmp_path, "y[i, j, c] = x[c, i, j]", {"x": planes}, {"y": image}, over, None)
    assert (
        widths(apart, height=224, width=224) == widths(together, height=224, width=224) == {"x": 16, "y": 16}
    )


RUNNING = {
    "sum(x[r, k] for k in range(c + 1))": lambda x: x.cumsum(1),
    "sum(x[r, k] for k in range(c))": lambda x: x.cumsum(1) - x,
    "sum(x[r, k] for k in range(c, width))": lambda x: x[:, ::-1].cumsum(1)[:, ::-1],
    "sum(x[r, k] for k in range(width) if k > c)": lambda x: x.sum(1, keepdims=True) - x.cumsum(1),
    "max(x[r, k] + k // 64 for k in range(c, -1, -1))": lambda x: np.maximum.accumulate(
        x + np.arange(x.shape[1]) // 64, 1
    ),
    "prod(1 if x[r, k] > 0 else -1 for k in range(c + 1))": lambda x: np.where(x > 0, 1, -1).cumprod(1),
    "all(x[r, k] > -9 for k in range(c + 1))": lambda x: np.logical_and.accumulate(x > -9, 1),
    "sum(x[k, c] for k in range(r + 1))": lambda x: x.cumsum(0),
    "min(x[k, c] for k in range(r, rows))": lambda x: np.minimum.accumulate(x[::-1])[::-1],
    "sum(sum(x[j, k] for k in range(c + 1)) for j in range(r + 1))": lambda x: x.cumsum(0).cumsum(1),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("value", RUNNING)
def test_a_running_reduction_is_a_scan(tmp_path, device, value):
    path = write_spec(tmp_path, f"y[r, c] = {value}", MATRIX, SAME, POINTS, None, {"threads": 64})
    assert set(schedules(path, rows=512, width=512)) == {"running"}
    op = on(device, path)
    for shape in (2, 4400), (1, 4403), (1100, 8), (70, 33), (9, 5), (3, 0):
        x = whole(*shape)
        np.testing.assert_array_equal(op(x), RUNNING[value](x))


@pytest.mark.parametrize("device", DEVICES)
def test_a_running_sum_may_stand_inside_a_reduction_or_be_stored_in_place(tmp_path, device):
    body = "y[r] = sum(sum(abs(x[r, j]) for j in range(k + 1)) < 500 for k in range(width))"
    inside = write_spec(tmp_path, body, MATRIX, {"y": "int32[rows]"}, {"r": "rows"}, None)
    assert schedules(inside, rows=512, width=512) == ["running", "rows"]
    x = whole(3, 9000)
    np.testing.assert_array_equal(on(device, inside)(x), (np.abs(x).cumsum(1) < 500).sum(1))
    body, want = "x[r, c] = sum(x[r, k] for k in range(c))", x.cumsum(1) - x
    on(device, write_spec(tmp_path, body, MATRIX, {}, POINTS, None, mutates=["x"]))(x)
    np.testing.assert_array_equal(x, want)


def padded(x, before, after=0):
    return np.pad(x, [(0, 0), (before, after)])


NEIGHBOURS = {
    "x[r, 2 * c] - x[r, 2 * c + 1]": lambda x, n: x[:, ::2] - x[:, 1::2],
    "x[r, c - 1] + x[r, c + 3]": lambda x, n: padded(x, 1)[:, :n] + padded(x, 0, 3)[:, 3 : n + 3],
    "x[r, c ^ 1]": lambda x, n: x[:, np.arange(n) ^ 1],
    "x[r, c + 1 if c % 2 == 0 else c - 1]": lambda x, n: x[:, np.arange(n) ^ 1],
    "sum(x[r, 2 * c + k - 1] for k in range(3))": lambda x, n: (
        x[:, ::2] + x[:, 1::2] + padded(x, 1)[:, : 2 * n : 2]
    ),
    "x[r, c + r % 5]": lambda x, n: np.stack([padded(x, 0, 5)[r, r % 5 :][:n] for r in range(len(x))]),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("value", NEIGHBOURS)
def test_neighbouring_reads_share_wide_loads(tmp_path, device, value):
    inputs, outputs = {"x": "float16[rows, 2 * width]"}, {"y": "float16[rows, width]"}
    path = write_spec(tmp_path, f"y[r, c] = {value}", inputs, outputs, POINTS, None)
    assert widths(path, rows=512, width=512) == {"x": 2 if "r % 5" in value else 16, "y": 16}
    op = on(device, path)
    for rows, width in (7, 64), (7, 45), (3, 2):
        x = whole(rows, 2 * width, dtype=np.float16)
        np.testing.assert_array_equal(op(x), NEIGHBOURS[value](x, width))


@pytest.mark.parametrize("device", DEVICES)
def test_bytes_that_start_anywhere_are_shifted_out_of_wide_loads(tmp_path, device):
    tensors = {"x": "int8[rows, width]"}, {"y": "int8[rows, width]"}
    path = write_spec(tmp_path, "y[r, c] = x[r, c + r]", *tensors, POINTS, None)
    assert widths(path, rows=512, width=1024) == {"x": 16, "y": 16}
    for shape in (19, 64), (19, 77):
        x = whole(*shape, dtype=np.int8)
        want = np.stack([padded(x, 0, 19)[r, r : r + shape[1]] for r in range(19)])
        np.testing.assert_array_equal(on(device, path)(x), want)


@pytest.mark.parametrize("device", DEVICES)
def test_a_window_that_slides_down_rows_loads_each_once(tmp_path, device):
    body, inputs = (
        "y[r, c] = sum(x[r - 3 + k, c] * w[c, k] for k in range(4))",
        MATRIX | {"w": "float32[width, 4]"},
    )
    path = write_spec(tmp_path, body, inputs, SAME, POINTS, None)
    assert widths(path, rows=512, width=512) == {"x": 16, "w": 16, "y": 16}
    assert "tap < 5" in launched(path, rows=512, width=512)[0][0].text
    x, w = whole(7, 24), whole(24, 4)
    want = sum(np.pad(x, [(3, 0), (0, 0)])[k : k + 7] * w[:, k] for k in range(4))
    np.testing.assert_array_equal(on(device, path)(x, w), want)


@pytest.mark.parametrize("device", DEVICES)
def test_neighbouring_stores_are_joined_also_in_place(tmp_path, device):
    body = "a, b = x[r, 2 * c], x[r, 2 * c + 1]\nx[r, 2 * c] = b\nx[r, 2 * c + 1] = -a"
    path = write_spec(tmp_path, body, {"x": "float16[rows, 2 * width]"}, {}, POINTS, None, mutates=["x"])
    assert widths(path, rows=512, width=512) == {"x": 16}
    x = whole(5, 48, dtype=np.float16)
    want = np.stack([x[:, 1::2], -x[:, ::2]], -1).reshape(x.shape)
    on(device, path)(x)
    np.testing.assert_array_equal(x, want)


@pytest.mark.parametrize("device", DEVICES)
def test_two_clauses_over_one_run_of_memory_are_read_wide(tmp_path, device):
    inputs = {"x": "float16[8 * words]", "q": "int32[rows, words]"}
    body = "y[r] = sum(x[8 * k + j] * ((q[r, k] >> 4 * j & 15) - 8) for k in range(words) for j in range(8))"
    path = write_spec(tmp_path, body, inputs, {"y": "float32[rows]"}, {"r": "rows"}, None)
    assert widths(path, rows=4096, words=512)["x"] == 16
    for words in 64, 37:
        x = whole(8 * words, dtype=np.float16)
        q = np.random.default_rng(0).integers(-(2**31), 2**31, (9, words)).astype(np.int32)
        weights = (q[..., None] >> 4 * np.arange(8) & 15).reshape(9, -1) - 8
        np.testing.assert_array_equal(on(device, path)(x, q), weights @ x.astype(np.float64))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("sm_count", [1, 132])
def test_rows_of_any_width_are_read_wide_and_never_past_their_tensor(tmp_path, device, sm_count):
    inputs = {"x": "float16[rows, width]", "w": "float16[width]"}
    body = "y[r, c] = (x[r, c] - max(x[r, k] for k in range(width))) * w[c]\n"
    body += "at[r] = argmax(x[r, k] for k in range(width))"
    path = write_spec(
        tmp_path, body, inputs, {"y": "float16[rows, width]", "at": "int32[rows]"}, POINTS, None
    )
    for width in 197, 4097, 50257:
        assert [widths(path, rows=512, width=width)[name] for name in "xy"] == [16, 16]
    op = on(device, path, sm_count=sm_count)
    for shape in (9, 197), (3, 33), (3, 4097), (2, 40001), (2, 40000), (5, 3):
        x, w = whole(*shape, dtype=np.float16), whole(shape[1], dtype=np.float16)
        y, at = op(x, w)
        np.testing.assert_array_equal(y, (x - x.max(1, keepdims=True)) * w)
        np.testing.assert_array_equal(at, x.argmax(1))


@pytest.mark.parametrize("device", DEVICES)
def test_a_rows_reduction_is_done_once_beside_each_elements_own(tmp_path, device):
    body = (
        "rank = lambda e: sum(x[r, k] > x[r, e] for k in range(width))\n"
        "y[r, c] = rank(c) + sum(x[r, j] for j in range(width) if rank(j) < 8)"
    )
    path = write_spec(tmp_path, body, MATRIX, SAME, POINTS, None)
    assert schedules(path, rows=4096, width=128) == ["map", "rows"]
    x = whole(5, 70)
    rank = (x[:, None] > x[..., None]).sum(-1)
    np.testing.assert_array_equal(on(device, path)(x), rank + (x * (rank < 8)).sum(1, keepdims=True))


@pytest.mark.parametrize("device", DEVICES)
def test_a_reduction_over_a_group_of_elements_is_done_once(tmp_path, device):
    body = "y[r, c] = x[r, c] - max(x[r, c // 32 * 32 + k] for k in range(32))"
    path = write_spec(tmp_path, body, MATRIX, SAME, POINTS, None, static=["width"])
    ((kernel, _),) = launched(path, rows=512, width=256)
    assert [index.name for index in kernel.job.formula.over] == ["r", "c_group", "c_in_group"]
    x = whole(5, 96)
    np.testing.assert_array_equal(on(device, path)(x), x - x.reshape(5, 3, 32).max(-1).repeat(32, 1))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["int16", "int64", "float32"])
def test_additions_to_a_small_target_are_gathered(tmp_path, device, dtype):
    inputs = {"ids": "int32[count]", "y": f"{dtype}[bins]"}
    path = write_spec(tmp_path, "y[ids[i]] += 2", inputs, {}, {"i": "count"}, None, mutates=["y"])
    assert schedules(path, count=2**20, bins=256) == ["gathered"]
    assert schedules(path, count=2**20, bins=2**16) == ["map"]
    op = on(device, path)
    for bins in 1, 9, 700:
        ids, y = np.random.default_rng(0).integers(-2, bins + 2, 9000).astype(np.int32), np.ones(bins, dtype)
        op(ids, y)
        np.testing.assert_array_equal(y, 1 + 2 * np.bincount(ids[(ids >= 0) & (ids < bins)], minlength=bins))


@pytest.mark.parametrize("device", DEVICES)
def test_gathering_keeps_the_sign_of_a_zero(tmp_path, device):
    inputs = {"x": "float32[count]", "y": "float32[4]"}
    op = on(device, write_spec(tmp_path, "y[i % 2] += x[i]", inputs, {}, {"i": "count"}, None, mutates=["y"]))
    y = np.full(4, -0.0, np.float32)
    op(np.tile(np.float32([0.0, -0.0]), 4000), y)
    assert_same_bits(y, np.float32([0.0, -0.0, -0.0, -0.0]))


@pytest.mark.parametrize("device", DEVICES)
def test_a_divisor_that_a_pack_shares_gives_correctly_rounded_quotients(tmp_path, device):
    rng, rows = np.random.default_rng(0), 64 if device == "cpu" else 2**17
    inputs = MATRIX | {"d": "float32[rows]"}
    op = on(device, write_spec(tmp_path, "y[r, c] = x[r, c] / d[r]", inputs, SAME, POINTS, None))
    for reach in 2, 72, 150:  # of the exponents
        with np.errstate(all="ignore"):
            x, d = (
                (rng.uniform(-2, 2, shape) * 2.0 ** rng.integers(-reach, reach, shape)).astype(np.float32)
                for shape in ((rows, 64), rows)
            )
            x[::7, ::9], d[::5] = -0.0, np.nextafter(np.float32(2), np.float32(0))
            got, want = op(x, d), x / d[:, None]
        assert_same_bits(np.where(np.isnan(got), 0, got), np.where(np.isnan(want), 0, want))


@pytest.mark.parametrize("device", DEVICES)
def test_prod_multiplies_floats_and_integers_and_gives_1_for_no_terms(tmp_path, device):
    outputs = {"y": "float32[rows]", "z": "int64[rows]"}
    body = "y[r] = prod(2.0 ** x[r, k] for k in range(width))\n"
    body += "z[r] = prod(int64(x[r, k]) | 1 for k in range(width))"
    op, x = on(device, write_spec(tmp_path, body, MATRIX, outputs, {"r": "rows"}, None)), whole(3, 40) % 3 - 1
    y, z = op(x)
    np.testing.assert_allclose(y, 2.0 ** x.sum(1), rtol=1e-5)
    np.testing.assert_array_equal(z, (x.astype(np.int64) | 1).prod(1))
    assert [each.tolist() for each in op(np.zeros((1, 0), np.float32))] == [[1.0], [1]]


@pytest.mark.parametrize("device", DEVICES)
def test_with_no_points_nothing_reads_what_an_earlier_kernel_would_have_kept(tmp_path, device):
    body = "y[r, 0] = max(r if k else x[k, 2] for k in range(32))"
    path = write_spec(tmp_path, body, MATRIX, {"y": "uint8[rows, width]"}, POINTS, None)
    assert on(device, path)(whole(1, 0)).shape == (1, 0)


def test_with_no_points_a_hoisted_value_takes_no_workspace(tmp_path):
    body, over = "y[q, r, c] = v[q] + sum(x[r, k] for k in range(c + 1))", {"q": "depth", **POINTS}
    inputs, outputs = {**MATRIX, "v": "float32[depth]"}, {"y": "float32[depth, rows, width]"}
    program = build_program(load_spec(write_spec(tmp_path, body, inputs, outputs, over, None)), Variant())
    (kept,) = (each for each in program.buffers if each.name.endswith("part1_0"))
    assert [evaluate(kept.elements, {"rows": 5, "width": 7, "depth": each}) for each in (0, 3)] == [0, 35]


@pytest.mark.parametrize(
    ("weights", "rows", "is_bundled"), [("float32", 1, False), ("float32", 2, True), ("int8", 1, True)]
)
def test_weights_share_their_vector_unless_memory_is_the_limit(tmp_path, weights, rows, is_bundled):
    inputs = {"x": "float32[rows, 1024]", "w": f"{weights}[width, 1024]"}
    path = write_spec(
        tmp_path, "y[r, c] = sum(x[r, k] * w[c, k] for k in range(1024))", inputs, SAME, POINTS, None
    )
    ((kernel, _),) = launched(path, rows=rows, width=8192)
    assert ("bundle of 4" in kernel.about) is is_bundled
