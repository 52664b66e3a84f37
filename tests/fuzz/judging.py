"""Compare a tensor that a kernel left with what the oracle says of it, and with what another form left."""

import math
from collections import Counter

import numpy as np

from tests.fuzz.oracle import dtypes
from tests.fuzz.oracle.dtypes import FLOATS
from tests.fuzz.oracle.values import FREE

_LOOSE = 0.01  # bounds that are further apart than this share of the value, and 2 ulps, say too little


def wrong_element(tensor, got):
    """The first element of the array `got` that the oracle's `tensor` does not allow, in words."""
    numbers, bits = _numbers(got, tensor.dtype), dtypes.bits_of(got)
    for position in np.ndindex(tensor.shape):
        choices = tensor.choices(position)
        number, pattern = numbers.item(position), bits.item(position)
        if choices and not any(_allows(each, number, pattern) for each in choices):
            wanted = " or ".join([*map(_spelled, choices[:4]), *(["..."] if choices[4:] else [])])
            return f"{list(position)} is {_number(number, pattern)}, and must be {wanted}"
    return None


def unequal_element(first, second):
    """The same for two (tensor, array) results: where the oracle gives only bounds, they must still agree."""
    (tensor, got), (other_tensor, other) = first, second
    numbers, other_numbers = _numbers(got, tensor.dtype), _numbers(other, tensor.dtype)
    for position in map(tuple, np.argwhere(dtypes.bits_of(got) != dtypes.bits_of(other)).tolist()):
        a, b = numbers.item(position), other_numbers.item(position)
        keys = [[each.key for each in side.choices(position)] for side in (tensor, other_tensor)]
        if len(keys[0]) != 1 or keys[0][0][:2] != keys[1][0][:2] or len(keys[1]) != 1 or (a != a and b != b):
            continue
        if not any(side.choices(position)[0].sources & FREE for side in (tensor, other_tensor)):
            return f"{list(position)} is {a!r} in one form and {b!r} in the other"
    return None


def certainty(tensor):
    """How many of the elements that some stage stored are known how well."""
    return Counter(_certainty(tensor.choices(position), tensor.dtype) for position in tensor.stored)


def _certainty(choices, dtype):
    for each in choices:
        if not each.is_known:
            return "undetermined"
        size = max(abs(each.low), abs(each.high))
        if not each.is_exact and each.high - each.low > max(_LOOSE * size, 2 * dtypes.ulp(size, dtype)):
            return "undetermined"
    return "one of several" if len(choices) > 1 else "exact" if choices[0].is_exact else "within bounds"


def _numbers(array, dtype):
    if dtype not in FLOATS:
        return array.view(np.uint8) if dtype == "bool" else array
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64)


def _allows(value, number, bits):
    if not value.is_known:
        return True
    if value.low != value.low:
        return number != number and value.nan_bits in (None, bits)
    if value.is_exact and value.is_float and number == 0:
        return repr(number) == repr(value.low)
    return value.low <= number <= value.high


def _number(number, bits):
    return f"NaN {bits:#x}" if isinstance(number, float) and math.isnan(number) and bits else repr(number)


def _spelled(value):
    return _number(value.low, value.nan_bits) if value.is_exact else f"{value.low!r} to {value.high!r}"
