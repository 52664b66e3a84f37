"""When a launch asks for programmatic dependent launch, against a fake driver."""

import numpy as np
import pytest

from kernspec import SpecError, to_device

X = np.arange(32, dtype=np.float32).reshape(4, 8)
EARLY = """
name: early
inputs: {{x: "float32[n]"}}
mutates: [x]
reference: x += 1
kernel: {{template: early.cu.j2, grid: 1, block: n, {keys}}}
"""
WAITS = "{{ signature }} {\n#if 0\nks::wait_for_previous_kernel();\n#endif\nx[threadIdx.x] += 1;\n}"


def test_early_start_is_asked_for_only_from_sm_90(load, fake):
    for device in 0, 1:
        load("axpy")(to_device(X, device), to_device(X, device))
    assert fake.compiled[0][0].launches[0].early_start
    assert [each.attributes for each in fake.launches] == [{"PROGRAMMATIC_STREAM_SERIALIZATION"}, set()]


def test_a_hand_written_kernel_starts_early_only_if_its_spec_says_so(write_spec, fake):
    for keys in "", "early_start: true":
        write_spec(EARLY.format(keys=keys), early=WAITS)(to_device(X[0]))
    assert [each.attributes for each in fake.launches] == [set(), {"PROGRAMMATIC_STREAM_SERIALIZATION"}]
    with pytest.raises(SpecError, match="the kernel must call ks::wait_for_previous_kernel"):
        write_spec(EARLY.format(keys="early_start: true"), early="{{ signature }} {}")(X[0].copy())
    with pytest.raises(SpecError, match="a cooperative kernel cannot start early"):
        write_spec(EARLY.format(keys="early_start: true, cooperative: true"))


def test_early_starts_can_be_turned_off(load, fake, monkeypatch):
    monkeypatch.setenv("KERNSPEC_EARLY_START", "0")
    load("axpy")(to_device(X), to_device(X))
    assert [each.attributes for each in fake.launches] == [set()]
