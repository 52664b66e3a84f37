"""What a formula does with its values: stores, and loops around stores."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from kernspec.codegen.errors import Location, Problem
from kernspec.codegen.ir.nodes import FALSE, Index, Node
from kernspec.codegen.ir.tensors import Tensor


@dataclass(frozen=True)
class Store:
    tensor: Tensor
    position: tuple[Node, ...]  # an index for each axis; once it has been given to a thread, one offset
    value: Node
    active: Node
    is_atomic: bool = False
    where: Location | None = None
    follows: frozenset[Index] = frozenset()  # each point along these may store to its memory before it
    update: str = ""  # the function, such as fetch_max, of an atomic one that has an `old` value
    old: Node | None = None

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (*self.position, self.active, self.value, *filter(None, [self.old]))


@dataclass(frozen=True)
class Loop:
    index: Index
    count: Node  # that of the index, or 0 where the loop is not reached
    effects: tuple[Effect, ...]
    recurrence: Node | None = None  # whose steps these effects are part of, and whose count then holds

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (self.count, *filter(None, [self.recurrence]), *nodes_of(self.effects))


Effect: TypeAlias = Store | Loop


def nodes_of(effects: Iterable[Effect]) -> list[Node]:
    return [node for effect in effects for node in effect.nodes]


def flatten(effects: Iterable[Effect]) -> Iterator[Effect]:
    for effect in effects:
        yield effect
        if isinstance(effect, Loop):
            yield from flatten(effect.effects)


def stores_of(effects: Iterable[Effect]) -> list[Store]:
    return [effect for effect in flatten(effects) if isinstance(effect, Store)]


def made_by(effect: Effect) -> Node | None:
    """The value that exists only once `effect` has happened."""
    return effect.recurrence if isinstance(effect, Loop) else effect.old


def is_idle(effect: Effect) -> bool:
    return not effect.effects if isinstance(effect, Loop) else effect.active == FALSE and not effect.old


@dataclass
class Notes:
    """What the author called a value, and where it is written. Neither changes what it is."""

    names: dict[Node, str] = field(default_factory=dict)
    places: dict[Node, Location] = field(default_factory=dict)

    def carry(self, old: Node, new: Node) -> None:
        if old in self.names and new.args:
            self.names.setdefault(new, self.names[old])
        if old in self.places:
            self.places.setdefault(new, self.places[old])


@dataclass(frozen=True)
class Fraction:
    """A power that stands where an integer is needed, and whose exponent may be negative."""

    is_negative: Node
    where: Location
    guards: tuple[Node, ...] = ()  # the conditions under which it is reached
    is_from_tensor: bool = False  # it is then cut off, even where the host knows its sign


@dataclass(frozen=True)
class Formula:
    over: tuple[Index, ...]
    effects: tuple[Effect, ...]
    notes: Notes = field(default_factory=Notes)
    warnings: tuple[Problem, ...] = ()
    fractions: tuple[Fraction, ...] = ()
