"""One of a spec's workloads on a device, ready to be timed and checked with any knobs."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from kernspec.codegen.errors import SpecError
from kernspec.codegen.host.evaluate import evaluate
from kernspec.codegen.host.solve_dims import shape_of
from kernspec.codegen.model.spec import Role, Scenario, Spec
from kernspec.codegen.model.variant import Variant
from kernspec.conformance.bench.timers import Timer
from kernspec.conformance.bench.timing import ROTATED_SETS, Replay, in_rotation, microseconds_per_call
from kernspec.conformance.cases.draw import draw_inputs
from kernspec.conformance.cases.draw_elements import Array, poison
from kernspec.conformance.check.compare import Judge
from kernspec.runtime.call.signature import unflatten
from kernspec.runtime.numbers.numpy_casts import numpy_dtype
from kernspec.runtime.operation import Operation, check_call
from kernspec.runtime.options import Options


class Workload:
    def __init__(self, spec: Spec, scenario: Scenario, device: Timer) -> None:
        self.spec, self.scenario, self.device = spec, scenario, device
        self.inputs = inputs = draw_inputs(spec, scenario)
        self._tensors = inputs.tensors
        self._mutated = {name: each for name, each in self._tensors.items() if spec.arguments[name].mutated}
        self._poison: dict[str, Array] = {
            each.name: poison(shape_of(each, inputs.values), numpy_dtype(each.dtype_in(inputs.values)))
            for each in spec.with_role(Role.OUTPUT)
        }
        outputs = {name: device.upload(array) for name, array in self._poison.items()}
        has_room = device.has_room_for(ROTATED_SETS * sum(each.nbytes for each in self._tensors.values()))
        self._sets: list[dict[str, Any]] = [
            {
                **inputs.arguments,
                **{name: device.upload(each) for name, each in self._tensors.items()},
                **outputs,
            }
            for _ in range(ROTATED_SETS if has_room else 1)
        ]

    @property
    def moved_bytes(self) -> int:
        """As the workload states it, else each input read once and each result written once."""
        stated = self.scenario.moved_bytes
        if stated is None:
            groups = self._tensors, self._mutated, self._poison
            return sum(array.nbytes for group in groups for array in group.values())
        try:
            moved = int(evaluate(stated, self.inputs.values))
        except (ArithmeticError, TypeError, ValueError) as error:
            raise SpecError.at(stated.where, f"moved_bytes cannot be worked out: {error}") from None
        if moved < 0:
            raise SpecError.at(stated.where, f"moved_bytes cannot be negative, but comes to {moved}")
        return moved

    @property
    def variant(self) -> Variant:
        op = Operation(self.spec)
        return check_call(op, **unflatten(op.spec, self._sets[0])).variant

    def microseconds(self, knobs: Mapping[str, int]) -> float:
        """The time of a call. A wrong result raises Mismatch."""
        op, device = Operation(self.spec, Options(knobs=knobs)), self.device
        launches = [
            functools.partial(op.bind(**unflatten(op.spec, each)), stream=device.stream)
            for each in self._sets
        ]

        def record(calls: int) -> Replay:
            self._overwrite(self._poison)
            return device.record(lambda: in_rotation(launches, calls))

        microseconds = microseconds_per_call(record, device.clock)
        if self._mutated:  # every call changed them again, and the reference tells only of the first
            self._overwrite(self._poison | self._mutated)
            device.run_once(launches[-1])
        self._judge.judge(
            {name: device.download(self._sets[-1][name]) for name in self._poison | self._mutated}
        )
        return microseconds

    @functools.cached_property
    def _judge(self) -> Judge:
        return Judge(self.inputs, self.scenario.expect)

    def _overwrite(self, arrays: Mapping[str, Array]) -> None:
        for name, array in arrays.items():
            self.device.overwrite(self._sets[-1][name], array)
