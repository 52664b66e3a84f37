"""Arrays of libraries that the runtime does not know, which come through DLPack."""

import types

import ml_dtypes
import numpy as np
import pytest

from kernspec import ArgumentError, DeviceArray, to_device
from kernspec.runtime.arrays import dlpack
from tests.runtime.foreign import Foreign

X = np.arange(32, dtype=np.float32).reshape(4, 8)


class Standard(Foreign):
    def __array_namespace__(self):
        return types.SimpleNamespace(from_dlpack=Standard)


class Unversioned(Foreign):
    def __dlpack__(self, stream=None):
        return self.inner.__dlpack__(stream=stream)


@pytest.mark.parametrize("producer", [Foreign, Unversioned])
def test_a_producers_strided_memory_is_read_and_written_in_place(load, producer):
    op = load("axpy")
    for x in X, -X:
        out = np.zeros((8, 8), np.float32)
        op(producer(x.T), producer(x.T), out=producer(out[:, 1:5]))
        np.testing.assert_array_equal(out[:, 1:5], 3 * x.T)


def test_outputs_come_back_in_the_producers_namespace_with_bfloat16_too(load):
    torch = pytest.importorskip("torch")
    x = torch.ones(2, 8, dtype=torch.bfloat16)
    out = load("axpy")(Standard(x), Standard(x))
    assert isinstance(out, Standard)
    assert torch.equal(torch.from_dlpack(out), 3 * x)


def test_a_read_only_producer_is_read_but_not_written(load):
    op, frozen = load("axpy"), np.broadcast_to(X, X.shape)
    np.testing.assert_array_equal(op(Foreign(frozen), X), 3 * X)
    with pytest.raises(ArgumentError, match="'out' is written, but is read-only"):
        op(-X, -X, out=Foreign(frozen))


def test_a_producers_own_refusal_and_a_foreign_device_are_named(load):
    with pytest.raises(ArgumentError, match="'x' cannot be passed through DLPack"):
        load("axpy")(Foreign(X.astype(ml_dtypes.bfloat16)), X)
    with pytest.raises(ArgumentError, match="'x' is on a device of DLPack type 10"):
        load("axpy")(Foreign(types.SimpleNamespace(__dlpack_device__=lambda: (10, 0))), X)


def test_a_gpu_producer_is_told_the_stream_at_every_call(load, fake):
    op, x = load("axpy"), Foreign(to_device(X, 1))
    y = to_device(X, 1)
    for stream in None, 44, None:
        out = op(x, y, stream=stream)
        assert isinstance(out, DeviceArray)
        np.testing.assert_array_equal(out.numpy(), 3 * X)
    assert x.streams == [dlpack.LEGACY_STREAM, 44, dlpack.LEGACY_STREAM]
    assert [entry for entry in fake.log if entry[0] == "wait"] == [("wait", 44, 0)]
