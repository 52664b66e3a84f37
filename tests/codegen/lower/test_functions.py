"""The functions of a formula that draw random numbers, count bits or meet infinities."""

import numpy as np
import pytest

from kernspec import SpecError
from kernspec.runtime.numbers.random import random_bits, uniform
from tests.formulas import DEVICES, assert_same_bits, on, write_spec


def test_philox_gives_its_published_answer_for_zeros():
    assert random_bits(0, np.arange(4)).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_the_seed_is_the_key_and_a_quarter_of_the_counter_the_block():
    def plain(key, block):
        (a, b, c, d), (low, high) = (block % 2**32, block >> 32, 0, 0), (key % 2**32, key >> 32)
        for _ in range(10):
            (carry_a, a_low), (carry_c, c_low) = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
            a, b, c, d = carry_c ^ b ^ low, c_low, carry_a ^ d ^ high, a_low
            low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
        return [a, b, c, d]

    seed, block = 0x299F31D0A4093822, 0x05A308D3243F6A88
    assert [random_bits(seed, 4 * block + word) for word in range(4)] == plain(seed, block)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", [0, 2**64 - 5, 123456789012345])
def test_a_formula_and_a_reference_draw_the_same_bits(tmp_path, device, seed):
    body = "bits[i] = random_bits(seed, x[i])\nnumbers[i] = uniform(seed, i)"
    outputs = {"bits": "uint32[n]", "numbers": "float32[n]"}
    op = on(device, write_spec(tmp_path, body, {"x": "int64[n]", "seed": "uint64"}, outputs, {"i": "n"}))
    x = np.random.default_rng(0).integers(-(2**63), 2**63, 4096)
    bits, numbers = op(x, seed)
    assert_same_bits(bits, random_bits(seed, x))
    assert_same_bits(numbers, uniform(seed, np.arange(4096)))
    np.testing.assert_array_equal(numbers, ((random_bits(seed, np.arange(4096)) >> 9) + 0.5) / 2**23)
    assert bits[0] == random_bits(seed, int(x[0]))


def test_a_float_is_no_seed(tmp_path):
    with pytest.raises(TypeError, match="integer seed"):
        uniform(0.5, 1)
    with pytest.raises(SpecError, match="takes integers"):
        on("cpu", write_spec(tmp_path, "y[i] = uniform(0.5, i)", {}, {"y": "float32[3]"}, {"i": 3}))()


@pytest.mark.parametrize("device", DEVICES)
def test_isinf_softplus_and_popcount_hold_at_the_extremes(tmp_path, device):
    body = "y[i, 0] = isinf(x[i])\ny[i, 1] = softplus(x[i])\ny[i, 2] = popcount(int64(x[i])) + isinf(i)"
    x = np.float32([0, 7, -1, 200, -80, np.inf, -np.inf, np.nan])
    y = on(device, write_spec(tmp_path, body, {"x": "float32[n]"}, {"y": "float32[n, 3]"}, {"i": "n"}))(x)
    np.testing.assert_array_equal(y[:, 0], np.isinf(x))
    np.testing.assert_allclose(y[:-1, 1], np.logaddexp(0, x[:-1].astype(np.float64)), 4e-7)
    assert np.isnan(y[-1, 1])
    assert y[:, 2].tolist() == [0, 3, 64, 3, 59, 63, 1, 0]


def test_a_seed_may_be_signed_in_one_branch_and_unsigned_in_the_other(tmp_path):
    body, inputs = "y[i] = uniform(seed if x[i] else n, 8) + x[i]", {"x": "float64[n]", "seed": "uint64"}
    op = on("cpu", write_spec(tmp_path, body, inputs, {"y": "float64[n]"}, {"i": "n"}))
    assert op(np.float64([0, 1]), 2**63).tolist() == [float(uniform(2, 8)), float(uniform(2**63, 8)) + 1]
