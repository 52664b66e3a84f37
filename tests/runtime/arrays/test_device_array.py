import gc
import pickle

import ml_dtypes
import numpy as np
import pytest

from kernspec import ArgumentError, to_device
from kernspec.runtime.arrays import dlpack

X = np.arange(32, dtype=np.float32).reshape(4, 8)


@pytest.mark.parametrize("dtype", [bool, np.uint16, np.int64, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_a_device_array_makes_the_round_trip_and_its_capsule_keeps_it_alive(fake, dtype):
    values = X.astype(dtype).T
    array = to_device(values)
    assert (array.shape, array.dtype, array.numpy().tobytes()) == (values.shape, dtype, values.tobytes())
    view = dlpack.borrow(array, 0, 0)
    capsule, pointer = view.owner[0], array.pointer
    assert (view.pointer, view.shape, view.dtype.name) == (pointer, values.shape, values.dtype.name)
    del array, view
    gc.collect()
    assert pointer in fake.memory
    del capsule
    assert pointer not in fake.memory


def test_a_device_array_is_never_copied_unasked(fake):
    for copy in np.asarray, pickle.dumps:
        with pytest.raises(TypeError, match=r"\.numpy\(\)"):
            copy(to_device(X))


def test_to_device_refuses_what_no_kernel_could_take(fake):
    assert to_device(np.float32(2)).numpy().shape == ()
    with pytest.raises(ArgumentError, match="to_device: the array has dtype <U1"):
        to_device(["a"])
    with pytest.raises(ArgumentError, match="'device' must be the index of a GPU, but got 'cuda'"):
        to_device(X, "cuda")
