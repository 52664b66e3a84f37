"""Refuse a formula in which a read could see a store of its own point.

A thread does all its reads before its stores, except those that it repeats in a loop around stores.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from kernspec.codegen.errors import Location, SpecError
from kernspec.codegen.ir.effects import Effect, Formula, Loop, Store, flatten, made_by, nodes_of, stores_of
from kernspec.codegen.ir.lists import ListOf, TopK
from kernspec.codegen.ir.nodes import Index, IndexValue, Node, Sum, walk
from kernspec.codegen.ir.recurrences import Recurrence
from kernspec.codegen.ir.reductions import Reduce
from kernspec.codegen.ir.tensors import Read, Search
from kernspec.codegen.lower.expressions import MAX_UNROLLED
from kernspec.codegen.lower.symbols import Symbols

_WITH_STEPS = Reduce | ListOf | TopK | Recurrence


def refuse_reads_after_stores(formula: Formula, symbols: Symbols, where: Location) -> None:
    nodes = list(walk(nodes_of(formula.effects)))
    loops, stores = dict(_nests(formula.effects)), stores_of(formula.effects)
    for node in reversed(nodes):
        if isinstance(node, _WITH_STEPS):  # they are repeated wherever it is
            loops.setdefault(node.loops[0], _around(node, loops))
    _refuse_late_reads(formula, nodes, where)
    for node in nodes:
        if not isinstance(node, Read | Search) or not (around := _around(node, loops)):
            continue
        name, position = node.tensor.name, node.position if isinstance(node, Read) else None
        targets = [
            store.position
            for store in stores
            if store.tensor.name == name or symbols.are_aliased(store.tensor.name, name)
        ]
        if targets and not (
            position is not None and targets == [position] and around <= set(own_axes(position, around))
        ):
            raise SpecError.at(
                formula.notes.places.get(node, where),
                f"a step of this loop could read what another has stored to '{name}'; make the loop's "
                f"index one of 'over', list its length under 'static' (up to {MAX_UNROLLED} steps), "
                "or store to scratch",
            )


def _refuse_late_reads(formula: Formula, nodes: Sequence[Node], where: Location) -> None:
    """A read that waits for the result of an atomic update, or of a loop that stores, comes after those."""
    stored: dict[Node, frozenset[str]] = {}  # the memories that may have been stored when a value is known
    so_far = frozenset[str]()
    for effect in flatten(formula.effects):
        made = made_by(effect)
        if made or isinstance(effect, Store):
            so_far |= {each.tensor.memory for each in stores_of([effect])}
        if made:
            stored[made] = so_far
    if not stored:
        return
    ordered = set(stored)
    for node in nodes:
        stored.setdefault(node, frozenset[str]().union(*(stored[arg] for arg in node.args)))
    in_steps: dict[Index, frozenset[str]] = {}
    for node in reversed(nodes):
        before = stored[node].union(*(in_steps.get(index, ()) for index in node.indices))
        if isinstance(node, _WITH_STEPS) and node not in ordered:
            in_steps[node.loops[0]] = before
        elif isinstance(node, Read | Search) and node.tensor.memory in before:
            raise SpecError.at(
                formula.notes.places.get(node, where),
                f"this read of '{node.tensor.name}' has to wait for an atomic update or a loop that stores, "
                "so it could see a store of its own point; read it into a name or a list above those, or "
                "use a later stage",
            )


def _nests(
    effects: Iterable[Effect], outer: frozenset[Index] = frozenset()
) -> Iterator[tuple[Index, frozenset[Index]]]:
    """The index of each loop, with itself and those of the loops around it."""
    for effect in effects:
        if isinstance(effect, Loop):
            nest = outer | {effect.index}
            yield effect.index, nest
            yield from _nests(effect.effects, nest)


def _around(node: Node, loops: Mapping[Index, frozenset[Index]]) -> frozenset[Index]:
    """The loops around stores in whose every step `node` is worked out."""
    return frozenset[Index]().union(*(loops.get(index, ()) for index in node.indices))


def own_axes(position: Sequence[Node], loops: frozenset[Index]) -> Iterator[Index]:
    """The loops that alone move an axis of `position`, so that each of their steps has its own element."""
    for axis in position:
        terms = axis.args if isinstance(axis, Sum) else (axis,)
        moving = [term for term in terms if term.indices & loops]
        yield from (index for index in loops if moving == [IndexValue(index)])
