"""The GPU launch path, against a fake driver."""

import threading
import types

import numpy as np
import pytest

from kernspec import ArgumentError, CompileError, DeviceError, to_device
from kernspec.runtime import doctor
from kernspec.runtime.cuda import driver, nvrtc
from kernspec.runtime.operation import check_call
from kernspec.runtime.options import Options
from kernspec.runtime.store import tuning
from tests.runtime.fake_driver import BLOCKS_PER_SM, SHARED_BYTES, SM_COUNT, context_of

X = np.arange(32, dtype=np.float32).reshape(4, 8)
COUNTS = np.arange(4, dtype=np.int32)


@pytest.mark.parametrize("current", [[], [context_of(0)], [context_of(1)]])
def test_a_call_runs_on_its_tensors_gpu_and_leaves_the_current_one_as_it_was(load, fake, current):
    op = load("axpy")
    fake.contexts.extend(current)
    for device in 1, 0, 1:
        x = to_device(X, device)
        out = op(x, x)
        assert (out.device, fake.memory[out.pointer][1], fake.launches[-1].device) == (device,) * 3
        np.testing.assert_array_equal(out.numpy(), 3 * X)
        assert fake.contexts == current
    assert [arch for _, arch in fake.compiled] == ["sm_87", "sm_90"]


def test_a_new_thread_with_no_context_can_call_and_gains_none(load, fake):
    x, seen = to_device(X), []
    launch = load("axpy").bind(x, x)
    thread = threading.Thread(target=lambda: seen.extend([launch().numpy().tolist(), fake.contexts]))
    thread.start()
    thread.join()
    assert seen == [(3 * X).tolist(), []]


def test_host_and_device_arrays_and_two_gpus_do_not_mix(load, fake):
    op, x = load("axpy"), to_device(X)
    op(x, x)
    with pytest.raises(ArgumentError, match="'y' is on the host, but 'x' is on cuda:0"):
        op(x, X)
    with pytest.raises(ArgumentError, match="'y' is on cuda:1, but 'x' is on cuda:0"):
        op(x, to_device(X, 1))
    assert len(fake.launches) == 1


def test_each_call_runs_on_the_stream_that_it_names_and_never_synchronises(load, fake):
    op, x = load("axpy"), to_device(X)
    fake.log.clear()
    protocol = types.SimpleNamespace(__cuda_stream__=lambda: (0, 50))
    named = [None, 20, types.SimpleNamespace(cuda_stream=30), types.SimpleNamespace(ptr=40), protocol]
    for stream in *named, fake.CUstream(2**47), None:
        op(x, x, stream=stream)
    launch = op.bind(x, x, stream=70)
    launch(), launch(stream=80), launch()
    assert [each.stream for each in fake.launches] == [0, 20, 30, 40, 50, 2**47, 0, 70, 80, 70]
    assert "synchronize" not in [entry[0] for entry in fake.log]


def test_a_call_made_while_another_is_launching_does_not_disturb_it(load, fake):
    op, first, second = load("axpy"), to_device(X), to_device(-X)
    op(first, first)
    inner = []

    def interrupt():
        fake.before_launch = None
        inner.append(op(second, second))

    fake.before_launch = interrupt
    np.testing.assert_array_equal(op(first, first).numpy(), 3 * X)
    np.testing.assert_array_equal(inner[0].numpy(), -3 * X)


def test_an_empty_call_launches_nothing(load, fake):
    x = to_device(X[:0])
    assert load("axpy")(x, x).numpy().shape == (0, 8)
    assert not fake.launches


def test_scratch_is_taken_and_given_back_on_the_calls_stream_at_each_launch(load, fake):
    op = load("window")
    launch = op.bind(
        to_device(np.zeros((4, 6), np.int32)), to_device(COUNTS), op.records["Window"](0, 3, [1])
    )
    fake.log.clear()
    launch(stream=7), launch(stream=9)
    assert [(what, on) for what, _, on in fake.log] == [
        ("allocate", 7),
        ("free", 7),
        ("allocate", 9),
        ("free", 9),
    ]


def test_arrays_dropped_after_a_call_on_another_stream_live_until_it_is_done(load, fake):
    op, kept = load("axpy"), to_device(X)
    fake.busy = True
    dropped = to_device(X)
    pointer = dropped.pointer
    op(dropped, dropped, stream=5)
    del dropped
    op(kept, kept, stream=5)
    assert pointer in fake.memory
    fake.busy = False
    op(kept, kept, stream=5)
    assert pointer not in fake.memory


def test_a_first_call_inside_a_capture_loads_without_spoiling_it(load, fake):
    op, x, out = load("axpy"), to_device(X), to_device(X)
    fake.capturing.add(5)
    op(x, x, out=out, stream=5)
    assert [each.stream for each in fake.launches] == [5]
    with pytest.raises(ArgumentError, match="axpy: outputs cannot be allocated while a graph is captured"):
        op(x, x, stream=5)


def test_an_array_dropped_during_a_capture_is_freed_only_after_it(fake):
    dropped = to_device(X)
    fake.capturing.add(5)
    del dropped
    assert len(fake.memory) == 1
    fake.capturing.clear()
    to_device(X)
    assert not fake.memory


def test_a_cooperative_grid_is_sized_from_occupancy(load, fake):
    counts = to_device(COUNTS)
    load("probe")(counts)
    load("probe")(counts, words=SHARED_BYTES // 4)
    load("probe", Options(sm_count=1))(counts)
    assert [each.grid[0] for each in fake.launches] == [SM_COUNT * BLOCKS_PER_SM, SM_COUNT, BLOCKS_PER_SM]
    assert [each.shared_bytes for each in fake.launches] == [0, SHARED_BYTES, 0]
    assert all(each.attributes == {"COOPERATIVE"} for each in fake.launches)


def test_what_a_gpu_cannot_hold_is_refused_before_any_launch(load, fake):
    with pytest.raises(DeviceError, match="has 7 blocks, but Fake GPU 0 holds 6 at once"):
        load("probe")(to_device(COUNTS), blocks=7)
    with pytest.raises(DeviceError, match=f"needs {SHARED_BYTES + 4} bytes of dynamic shared memory"):
        load("probe")(to_device(COUNTS), words=SHARED_BYTES // 4 + 1)
    assert not fake.launches


def test_a_call_finds_the_knobs_tuned_for_its_gpu(load, fake, monkeypatch, tmp_path):
    monkeypatch.setenv("KERNSPEC_DATA_DIR", str(tmp_path))
    op = load("probe")
    tuning.store(op.spec, check_call(op, COUNTS).variant, "Fake GPU 1", {"threads": 64}, {})
    op(to_device(COUNTS, 0)), op(to_device(COUNTS, 1))
    load("probe", Options(knobs={}))(to_device(COUNTS, 1))
    assert [each.block[0] for each in fake.launches] == [32, 64, 32]


@pytest.mark.parametrize(
    ("function", "code", "words"),
    [
        ("cuLaunchKernelEx", "ILLEGAL_ADDRESS", r"launching axpy\w* on cuda:0 failed .* An earlier kernel"),
        ("cuModuleLoadData", "INVALID_IMAGE", "cuModuleLoadData failed with CUDA_ERROR_INVALID_IMAGE"),
        ("cuMemAllocAsync", "OUT_OF_MEMORY", "CUDA_ERROR_OUT_OF_MEMORY .* Free some GPU memory"),
    ],
)
def test_a_driver_error_is_named_and_the_next_call_works(load, fake, function, code, words):
    op, x = load("axpy"), to_device(X)
    fake.failures[function] = code
    with pytest.raises(DeviceError, match=words):
        op(x, x)
    assert fake.contexts == []
    fake.failures.clear()
    np.testing.assert_array_equal(op(x, x).numpy(), 3 * X)


def test_a_gpu_newer_than_nvrtc_says_what_to_upgrade(load, fake):
    fake.capabilities[0] = 99, 0
    remedy = "KERNSPEC_NVRTC=13" if nvrtc.version().startswith("12") else "--upgrade nvidia-cuda-nvrtc"
    with pytest.raises(CompileError, match=f"cannot compile for 'sm_990'.* {remedy}"):
        load("axpy")(to_device(X), to_device(X))
    probes = {probe.name: probe for probe in doctor.probes()}
    assert remedy in probes["GPU 0"].remedy
    assert (probes["GPU 0"].ok, probes["GPU 1"].detail) == (False, f"Fake GPU 1, sm_87, {SM_COUNT} SMs")


def no_library(*arguments):
    raise RuntimeError("Failed to dlopen libcuda.so.1")


@pytest.mark.parametrize(
    ("attribute", "value", "cause", "remedy"),
    [
        ("cuDriverGetVersion", no_library, "there is no CUDA driver", "Install an NVIDIA driver"),
        ("version", 12040, "too old: it supports CUDA 12.4", "560 or later"),
        ("failures", {"cuInit": "NO_DEVICE"}, "CUDA_ERROR_NO_DEVICE", "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_a_missing_driver_or_gpu_gets_its_remedy_from_a_call_and_from_doctor(
    fake, attribute, value, cause, remedy
):
    setattr(fake, attribute, value)
    with pytest.raises(DeviceError, match=f"{cause}.*{remedy}"):
        to_device(X)
    assert cause in driver.problem()
    (probe,) = (probe for probe in doctor.probes() if not probe.ok)
    assert (probe.name, cause in probe.detail, remedy in probe.remedy) == ("driver", True, True)
