"""Decide which cases the CPU runs checked, and how long it waits for each before it reports a hang."""

from __future__ import annotations

from typing import Any

from kernspec.conformance.cases.draw import Inputs
from kernspec.conformance.cases.draw_sizes import largest_tensor
from kernspec.conformance.cases.work import work_of
from kernspec.runtime import cpu

# Beyond these, as at a model's real sizes, a case would take minutes checked.
LARGEST_CHECKED = 2**20  # elements of a tensor
MOST_CHECKED_WORK = 2**24

_PATIENCE_PER_STEP = 256


def can_be_checked(inputs: Inputs) -> bool:
    spec, values = inputs.spec, inputs.values
    return (
        largest_tensor(spec, values) <= LARGEST_CHECKED and work_of(spec, values).total <= MOST_CHECKED_WORK
    )


class Patience:
    """The checked run's steps without progress that make a hang. They grow with the work of the case."""

    def __init__(self, least: int = cpu.PATIENCE) -> None:
        self.least = self.steps = least

    def suit(self, inputs: Inputs) -> None:
        self.steps = self.least + _PATIENCE_PER_STEP * work_of(inputs.spec, inputs.values).total

    def lent_to(self, module: cpu.Module, launched: set[str] | None = None) -> Any:
        """`launched` gets the name of each kernel that runs."""
        return _Waiting(module, self, set() if launched is None else launched)


class _Waiting:
    """What an operation needs of a module."""

    def __init__(self, module: cpu.Module, patience: Patience, launched: set[str]) -> None:
        self.module, self.patience, self.launched = module, patience, launched
        self.program, self.checked = module.program, module.checked

    def launch(self, index: int, *arguments: Any, **keywords: Any) -> None:
        self.launched.add(self.program.launches[index].kernel)
        self.module.launch(index, *arguments, **{**keywords, "patience": self.patience.steps})
