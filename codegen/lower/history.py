"""Find the reads that a Python programmer would expect to see a store, which in a formula none does."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from kernspec.codegen.errors import Location, Problem, SpecError
from kernspec.codegen.ir import integers, logic
from kernspec.codegen.ir.effects import Effect, Loop, Store, stores_of
from kernspec.codegen.ir.integers import Linear
from kernspec.codegen.ir.nodes import FALSE, Index, Node, walk

Position: TypeAlias = tuple[Node, ...]
# For each tensor, its stores by the terms of each axis and then by the constants, as unrolling leaves many.
Stored: TypeAlias = dict[str, dict[tuple[object, ...], dict[tuple[int, ...], Store]]]


@dataclass(frozen=True)
class NotedRead:
    """A read of a tensor that its stage stores to."""

    tensor: str
    position: Position
    value: Node
    where: Location


class History:
    """The stores that a point may have made so far."""

    def __init__(self, over: Sequence[Index]) -> None:
        self.warnings: dict[Location, Problem] = {}
        self._extents = frozenset(index.count for index in over)
        self._layers: list[Stored] = [{}]

    def add(self, effects: Iterable[Effect]) -> None:
        for store in stores_of(effects):
            terms, offsets = _split(store.position)
            by_terms = self._layers[-1].setdefault(store.tensor.name, {})
            by_terms.setdefault(terms, {}).setdefault(offsets, store)

    @contextlib.contextmanager
    def apart(self) -> Iterator[None]:
        """What is added in here is forgotten afterwards, as one branch is to the other."""
        self._layers.append({})
        try:
            yield
        finally:
            self._layers.pop()

    def check(self, reads: Iterable[NotedRead]) -> None:
        for read in reads:
            if read.where not in self.warnings and (store := next(self._stores_to(read), None)):
                line = f" at line {store.where.line}" if store.where else ""
                self.warnings[read.where] = Problem(
                    read.where,
                    f"this read of '{read.tensor}' gives the value from before the stage, and not what "
                    f"the same point may have stored{line}; use a named value, or read in a later stage",
                )

    def _stores_to(self, read: NotedRead) -> Iterator[Store]:
        terms, offsets = _split(read.position)
        for layer in self._layers:
            for key, stores in layer.get(read.tensor, {}).items():
                if key != terms:
                    yield from (
                        each for each in stores.values() if self._may_meet(each.position, read.position)
                    )
                elif offsets in stores:
                    yield stores[offsets]

    def _may_meet(self, first: Position, second: Position) -> bool:
        return not any(self._differ(a, b) for a, b in zip(first, second, strict=True))

    def _differ(self, a: Node, b: Node) -> bool:
        gap = Linear.of((a, 1), (b, -1))
        stride = Linear(gap.terms).multiple
        is_extent = not gap.offset and len(gap.terms) == 1 and gap.terms.keys() <= self._extents  # so not 0
        return is_extent or bool(stride and gap.offset % stride) or integers.equal(a, b) == FALSE


def refuse_state(loop: Loop, reads: Sequence[NotedRead]) -> None:
    """Refuse a loop whose every step stores one element from a read of it. `reads` are those in the loop."""
    elements: dict[tuple[str, Position], list[Store]] = {}
    for store in _stores_in_each_step(loop.effects, loop.index):
        if all(loop.index not in axis.indices for axis in store.position):
            elements.setdefault((store.tensor.name, store.position), []).append(store)
    for read in reads:
        stores = elements.get((read.tensor, read.position), [])
        always = logic.any_of(*(store.active for store in stores))
        if loop.index not in always.indices and read.value in walk(store.value for store in stores):
            raise SpecError.at(
                read.where,
                f"in Python a step of this loop could read what the last has stored to '{read.tensor}', but "
                "here every read gives the value from before the stage. A tensor cannot carry a value from "
                "step to step; carry it in a variable, and store it after the loop",
            )


def _stores_in_each_step(effects: Iterable[Effect], index: Index) -> Iterator[Store]:
    for effect in effects:
        if isinstance(effect, Store):
            yield effect
        elif index not in effect.count.indices:
            yield from _stores_in_each_step(effect.effects, index)


def _split(position: Position) -> tuple[tuple[object, ...], tuple[int, ...]]:
    forms = [Linear.of((axis, 1)) for axis in position]
    return tuple(frozenset(form.terms.items()) for form in forms), tuple(form.offset for form in forms)
