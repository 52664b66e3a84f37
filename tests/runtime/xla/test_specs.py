"""Every built-in and example gives under `jit` and `vmap` what it gives for NumPy arrays."""

from pathlib import Path

import numpy as np
import pytest

from kernspec.codegen.loader import SPECS
from kernspec.codegen.model.spec import Role, Scenario
from kernspec.conformance.cases.case import Case
from kernspec.conformance.cases.draw import completed, draw_case
from kernspec.runtime.call.signature import unflatten

jax = pytest.importorskip("jax")

FILES = [*SPECS.glob("*.yaml"), *(Path(__file__).parents[3] / "examples").glob("*.yaml")]
NAMES = sorted(each.stem for each in FILES if each.stem != "inference_dims")


def eager(op, numbers, tensors):
    tensors = {name: array.copy() for name, array in tensors.items()}
    outputs = jax.tree.leaves(op(**unflatten(op.spec, numbers | tensors)))
    return outputs + [
        tensors[name] for name, each in op.spec.arguments.items() if each.mutated and name in tensors
    ]


@pytest.mark.parametrize("name", NAMES)
def test_a_traced_call_gives_what_an_eager_one_does(load, x64, name):
    op = load(name)
    spec = op.spec
    case = Case("traced", completed(spec, Scenario("traced")), wishes=dict.fromkeys(spec.dims, 3))
    drawn = draw_case(spec, case).arguments
    tensors = {
        each.name: drawn[each.name]
        for each in spec.with_role(Role.INPUT)
        if each.is_tensor and each.name in drawn
    }
    numbers = {name: value for name, value in drawn.items() if name not in tensors}
    tensors = jax.device_put(tensors, jax.devices("cpu")[0])
    first = next(iter(tensors))
    both = np.stack([tensors[first], np.flip(tensors[first])])
    expected = [eager(op, numbers, {**jax.device_get(tensors), first: each}) for each in both]

    def call(array, tensors):
        return jax.tree.leaves(op(**unflatten(op.spec, {**numbers, **tensors, first: array})))

    plain, mapped = jax.jit(call)(both[0], tensors), jax.jit(jax.vmap(call, (0, None)))(both, tensors)
    got = [plain, *([np.asarray(each)[at] for each in mapped] for at in (0, 1))]
    for ours, theirs in zip(got, [expected[0], *expected], strict=True):
        assert [np.asarray(each).tobytes() for each in ours] == [each.tobytes() for each in theirs]
    assert any(each.size for each in expected[0])
