"""A formula's random numbers on NumPy arrays, with the same bits, for references, checks and setups."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernspec.codegen.model.dtypes import UINT64
from kernspec.runtime.numbers.numpy_casts import Array, cast

_LOW, _HALF = np.uint64(2**32 - 1), np.uint64(32)


def random_bits(seed: Any, counter: Any) -> Any:
    """Word `counter % 4` of Philox4x32-10."""
    seed, counter = _as_bits(seed), _as_bits(counter)
    return philox(seed, counter // np.uint64(4), counter % np.uint64(4))[()]


def uniform(seed: Any, counter: Any) -> Any:
    steps = (random_bits(seed, counter) >> np.uint32(9)).astype(np.float32)
    return (steps + np.float32(0.5)) / np.float32(2**23)


def philox(seed: Array, block: Array, word: Array) -> Array:
    a, b, c, d = block & _LOW, block >> _HALF, np.zeros_like(block), np.zeros_like(block)
    for done in range(10):
        low, high = (
            (half + np.uint64(done * step)) & _LOW
            for half, step in ((seed & _LOW, 0x9E3779B9), (seed >> _HALF, 0xBB67AE85))
        )
        first, second = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = second >> _HALF ^ b ^ low, second & _LOW, first >> _HALF ^ d ^ high, first & _LOW
    return np.asarray(np.choose(word.astype(np.intp), [a, b, c, d]), np.uint32)


def _as_bits(integers: Any) -> Array:
    array = np.asarray(integers, None if isinstance(integers, np.ndarray | np.generic) else object)
    if not (array.dtype.kind in "biu" or all(isinstance(each, int | np.integer) for each in array.flat)):
        raise TypeError("a random number takes an integer seed and an integer counter")
    return cast(array, UINT64)
