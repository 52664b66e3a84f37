import numpy as np
import pytest

from kernspec.codegen.build import build_program
from kernspec.codegen.loader import load_spec
from kernspec.codegen.model.variant import Variant
from tests.formulas import DEVICES, on, write_spec


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("factor", ["w[r, c]", "w[r, 0]"])
def test_a_product_in_pairs_is_the_rounded_float32_product_of_any_bits(tmp_path, device, dtype, factor):
    tensor = f"{dtype}[rows, 16]"
    over = {"r": "rows", "c": 16}
    path = write_spec(
        tmp_path, f"y[r, c] = x[r, c] * {factor}", {"x": tensor, "w": tensor}, {"y": tensor}, over
    )
    assert "ks::multiplied(" in build_program(load_spec(path), Variant()).source
    every = np.arange(2**16, dtype=np.uint16)
    x, w = (each.view(dtype).reshape(-1, 16) for each in (every, np.random.default_rng(0).permutation(every)))
    w[::8] = 1.5  # every second product is then a tie
    with np.errstate(all="ignore"):
        want = (x.astype(np.float32) * (w if "c" in factor else w[:, :1]).astype(np.float32)).astype(dtype)
        got, is_number = on(device, path)(x, w), ~np.isnan(want)
        assert np.isnan(got[~is_number]).all()
    np.testing.assert_array_equal(got.view(np.uint16)[is_number], want.view(np.uint16)[is_number])
