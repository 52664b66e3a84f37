"""The floats of 8 and 4 bits, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

import kernspec
from kernspec.runtime.operation import Operation
from tests.formulas import DEVICES, assert_same_bits, on, write_spec

E5M2, E8M0, E2M1 = ml_dtypes.float8_e5m2, ml_dtypes.float8_e8m0fnu, ml_dtypes.float4_e2m1fn
CLAMPS = {"float8_e5m2": (-57344, 57344), "float8_e8m0fnu": (2.0**-127, 2.0**127)}
CODES = np.arange(256, dtype=np.uint8)
# Every bfloat16 and its two neighbours, which takes in each tie.
FLOATS = (
    ((np.arange(2**16, dtype=np.uint32) << 16)[:, None] + np.uint32([0, 1, 2**32 - 1]))
    .ravel()
    .view(np.float32)
)


def elementwise(tmp_path, device, value, source, target, **keys):
    inputs = {"x": f"{source}[n]", **keys.pop("inputs", {})}
    return on(
        device, write_spec(tmp_path, f"y[i] = {value}", inputs, {"y": f"{target}[n]"}, {"i": "n"}, **keys)
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CLAMPS)
def test_a_cast_clamps_and_then_rounds(tmp_path, device, name):
    got = elementwise(tmp_path, device, "x[i]", "float32", name)(FLOATS)
    numbers = ~np.isnan(FLOATS)
    assert_same_bits(got[numbers], np.clip(FLOATS[numbers], *CLAMPS[name]).astype(name))
    assert np.isnan(got[~numbers].astype(np.float32)).all()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CLAMPS)
def test_every_code_is_read_and_copied(tmp_path, device, name):
    x = CODES.view(name)
    np.testing.assert_array_equal(
        elementwise(tmp_path, device, "x[i]", name, "float32")(x), x.astype(np.float32)
    )
    assert_same_bits(
        elementwise(tmp_path, device, "x[n - 1 - i] if i else x[i - 1]", name, name)(x)[1:], x[-2::-1]
    )
    got = elementwise(tmp_path, device, "bitcast(x[i + 1], uint8)", name, "uint8")(x)
    assert got.tolist() == [*range(1, 256), 0]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("value", "want"),
    [
        ("x[i + 99]", 0),
        ("x[i - 1] > 0", 0),
        ("bitcast(x[i - 1], uint8)", 0),
        ("bitcast(x[-1], uint8)", 0),
        ("sum(x[k] for k in range(n))", 37 * 2.0**-127),
        ("float8_e8m0fnu(0)", 2.0**-127),
    ],
)
def test_zero_bits_are_a_number_and_a_read_outside_is_not(tmp_path, device, value, want):
    op = elementwise(tmp_path, device, value, "float8_e8m0fnu", "float64")
    assert op(np.zeros(37, np.uint8).view(E8M0))[0] == want


@pytest.mark.parametrize("static", [None, ["s"]])
@pytest.mark.parametrize("name", CLAMPS)
def test_a_scalar_is_rounded_like_a_cast(tmp_path, name, static):
    op = elementwise(tmp_path, "cpu", "s", "int8", "float32", inputs={"s": name}, static=static)
    for number in 0.0, 1.4, 1.5, -3.0, np.inf:
        assert op(np.int8([0]), number)[0] == np.clip(np.float32(number), *CLAMPS[name]).astype(name)


@pytest.mark.parametrize("device", DEVICES)
def test_four_bits_clamp_round_and_bitcast_as_in_ml_dtypes(tmp_path, device):
    codes = elementwise(tmp_path, device, "bitcast(float4_e2m1fn(x[i]), uint8)", "float32", "uint8")(FLOATS)
    want = np.where(np.isnan(FLOATS), 0, np.clip(FLOATS, -6, 6)).astype(E2M1)
    np.testing.assert_array_equal(codes, want.view(np.uint8))
    values = elementwise(tmp_path, device, "bitcast(x[i], float4_e2m1fn)", "uint8", "float32")(CODES)
    assert_same_bits(values, (CODES & 15).view(E2M1).astype(np.float32))
    again = elementwise(tmp_path, device, "bitcast(bitcast(x[i], float4_e2m1fn), uint8)", "uint8", "uint8")
    np.testing.assert_array_equal(again(CODES), CODES & 15)


def test_a_tensor_of_four_bits_is_declared_as_bytes(tmp_path):
    with pytest.raises(kernspec.SpecError, match="declare a uint8 tensor"):
        elementwise(tmp_path, "cpu", "x[i]", "float4_e2m1fn", "uint8")


def test_pytorchs_pairs_of_four_bits_pass_as_bytes(tmp_path):
    torch = pytest.importorskip("torch")
    op = Operation(elementwise(tmp_path, "cpu", "x[i] + 1", "uint8", "uint8").spec)
    for _ in range(3):
        assert op(torch.tensor([7], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)).tolist() == [8]


@pytest.mark.parametrize("name", CLAMPS)
def test_pytorch_and_jax_pass_them(tmp_path, name):
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    op = Operation(elementwise(tmp_path, "cpu", "2 * x[i]", name, name).spec)
    x = torch.tensor([0.5, 4]).to(getattr(torch, name))
    assert op(x).float().tolist() == [1, 8]
    for call in op, jax.jit(op):
        assert np.float32(call(jax.numpy.array([0.5, 4], name))).tolist() == [1, 8]


@pytest.mark.parametrize(
    ("dtype", "own", "value"),
    [
        ("float8_e5m2", "", "float8_e5m2(3.0f)"),
        ("float32", "struct float8_e5m2 { int a; };", "float8_e5m2{3}.a"),
    ],
)
def test_a_hand_written_kernel_gets_the_type_of_e5m2_only_if_its_spec_uses_it(tmp_path, dtype, own, value):
    (tmp_path / "own.cu.j2").write_text(f"{own}\n{{{{ signature }}}} {{ *y = {value}; }}")
    (tmp_path / "own.yaml").write_text(
        f"name: own\noutputs: {{y: '{dtype}[1]'}}\nreference: y = 3\n"
        "kernel: {template: own.cu.j2, grid: 1, block: 1}"
    )
    assert np.float32(kernspec.load(tmp_path / "own.yaml")()).tolist() == [3]


@pytest.mark.parametrize("device", DEVICES)
def test_a_row_is_divided_by_every_power_of_two(tmp_path, device):
    inputs = {"x": "float32[n, 64]", "s": "float8_e8m0fnu[n]"}
    op = on(
        device,
        write_spec(
            tmp_path, "y[r, c] = x[r, c] / s[r]", inputs, {"y": "float32[n, 64]"}, {"r": "n", "c": 64}
        ),
    )
    x = np.random.default_rng(0).choice(FLOATS[~np.isnan(FLOATS)], (256, 64))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(
            op(x, CODES.view(E8M0)), x / CODES.view(E8M0).astype(np.float32)[:, None]
        )
