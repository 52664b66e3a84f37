"""Make one case's call on a device, and judge all that it leaves in memory."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from kernspec.codegen.errors import ArgumentError, AssertError
from kernspec.codegen.families.handwritten import refused_for_gaps
from kernspec.codegen.host.solve_dims import shape_of
from kernspec.codegen.model.asserts import asserts_of
from kernspec.codegen.model.spec import Role, Spec
from kernspec.codegen.model.variant import Variant
from kernspec.conformance.cases.case import Case, ViewKind
from kernspec.conformance.cases.conditions import shape_if_any
from kernspec.conformance.cases.draw import draw_case
from kernspec.conformance.cases.draw_elements import Array, poison
from kernspec.conformance.check.compare import Judge, Mismatch
from kernspec.conformance.check.guarded_memory import Placed, place
from kernspec.runtime.arrays.device_array import DeviceArray, to_device, view_of
from kernspec.runtime.call.signature import chosen_types, unflatten
from kernspec.runtime.launch.loaded import key_of
from kernspec.runtime.numbers.numpy_casts import numpy_dtype
from kernspec.runtime.operation import Operation, check_asserts, check_call

SPARE_SCRATCH = 1  # rows beyond the declared ones, which a caller's scratch may have
_refusable: weakref.WeakKeyDictionary[Spec, dict[Hashable, list[str]]] = weakref.WeakKeyDictionary()


class Trial:
    """A case with its inputs drawn and laid out, which can run any number of times."""

    def __init__(self, spec: Spec, case: Case) -> None:
        self.spec, self.case = spec, case
        self.inputs = draw_case(spec, case)
        tensors = self.inputs.tensors
        self.placed = {name: self._place(name, array) for name, array in (tensors | self._poisoned()).items()}
        # Whose memory each tensor is in.
        self.homes = {**{name: name for name in self.placed}, **case.aliased}

    @functools.cached_property
    def judge(self) -> Judge:
        return Judge(self.inputs, self.case.scenario.expect, self.case.aliased)

    def variant(self, op: Operation) -> Variant:
        arrays = {name: placed.inside(placed.memory) for name, placed in self.placed.items()}
        return check_call(op, **self._keywords(op, arrays)).variant

    def run(self, op: Operation, device: str) -> None:
        """It raises Mismatch for a wrong result, and lets through what the call or the reference raises."""
        is_valid = self.case.breaks is None and not self.refusable
        if is_valid and isinstance(op, Operation) and asserts_of(self.spec):  # an export drops them
            self._check_asserts(op, device)
        memories, arrays = self._fresh(device)
        refusal = None
        try:
            returned = op(**self._keywords(op, arrays))
        except ArgumentError as error:
            if self.case.breaks is None and not any(f"'{name}'" in str(error) for name in self.refusable):
                raise
            refusal = error
        if refusal is None and self.case.breaks is not None:
            raise Mismatch(
                f"a call that breaks '{self.spec.requires[self.case.breaks].condition}' was accepted"
            )
        memories = {name: _on_host(memory) for name, memory in memories.items()}
        self._check_untouched(memories, was_refused=refusal is not None)
        if refusal is None:
            self.judge.judge(self._results(memories, returned))

    def _fresh(self, device: str) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """Each tensor's memory, and the tensor in it."""
        if device == "cpu":
            memories = {name: placed.fresh_memory() for name, placed in self.placed.items()}
            return memories, {name: placed.inside(memories[name]) for name, placed in self.placed.items()}
        there = {name: to_device(placed.memory) for name, placed in self.placed.items()}
        return there, {name: self._on_device(name, memory) for name, memory in there.items()}

    def _check_asserts(self, op: Operation, device: str) -> None:
        try:
            check_asserts(op, **self._keywords(op, self._fresh(device)[1]))
        except AssertError as error:
            remedy = "if no real call has such inputs, keep them out with tests.ranges or tests.setup"
            raise Mismatch(f"{error}; {remedy}") from None

    def _poisoned(self) -> dict[str, Array]:
        """The outputs and the scratch that the case passes, holding what no kernel would store."""
        case, values = self.case, self.inputs.values
        tensors = {}
        for argument in self.spec.with_role(Role.OUTPUT):
            axes = shape_if_any(argument, values)
            if axes is not None and case.passes_outputs and argument.name not in case.aliased:
                tensors[argument.name] = poison(axes, numpy_dtype(argument.dtype_in(values)))
        for argument in self.spec.with_role(Role.SCRATCH) if case.passes_scratch else ():
            shape = list(shape_of(argument, values))
            if shape and not argument.starred:
                shape[0] += SPARE_SCRATCH
            tensors[argument.name] = poison(tuple(shape), numpy_dtype(argument.dtype_in(values)))
        return tensors

    def _place(self, name: str, array: Array) -> Placed:
        leading_axes = self.case.leading_axes if self.spec.arguments[name].starred else 1
        return place(array, self.case.views.get(name, ViewKind.DENSE), leading_axes)

    def _on_device(self, name: str, memory: DeviceArray) -> DeviceArray:
        placed, dtype = self.placed[name], self.spec.arguments[name].dtype_in(self.inputs.values)
        return view_of(memory, placed.offset, placed.shape, placed.strides, dtype)

    def _keywords(self, op: Operation, arrays: Mapping[str, Any]) -> dict[str, Any]:
        types = {name: numpy_dtype(self.inputs.values[name]) for name in chosen_types(self.spec)}
        tensors = {name: arrays[home] for name, home in self.homes.items()}
        return unflatten(op.spec, {**self.inputs.arguments, **tensors, **types})

    @functools.cached_property
    def refusable(self) -> list[str]:
        """A hand-written kernel need not take the gaps of these tensors, so long as it names one."""
        if not self.case.views or not self.spec.is_hand_written:
            return []
        try:
            variant = self.variant(Operation(self.spec))
        except ArgumentError:  # the call is refused for another reason
            return []
        known, key = _refusable.setdefault(self.spec, {}), key_of(variant)
        if key not in known:
            known[key] = refused_for_gaps(self.spec, variant)
        return known[key]

    def _check_untouched(self, memories: Mapping[str, Array], was_refused: bool) -> None:
        written = {home for name, home in self.homes.items() if self.spec.arguments[name].is_written}
        for name, placed in self.placed.items():
            may_change = name in written and not was_refused
            offset = placed.first_change(memories[name], may_change)
            if offset is not None:
                what = "memory outside it" if may_change else "its memory"
                why = " by a call that was refused" if was_refused else ""
                raise Mismatch(f"{name}: {what} was changed{why}, {offset} elements from its first")

    def _results(self, memories: Mapping[str, Array], returned: Any) -> dict[str, Array]:
        outputs = [each.name for each in self.spec.with_role(Role.OUTPUT)]
        allocated = dict(zip(outputs, [returned] if len(outputs) == 1 else returned or (), strict=True))
        passed = {name: self.placed[home].inside(memories[home]) for name, home in self.homes.items()}
        return {
            name: passed[name] if name in passed else _on_host(allocated[name])
            for name in self.judge.expected
        }


def _on_host(array: Any) -> Array:
    return array.numpy() if isinstance(array, DeviceArray) else np.asarray(array)
