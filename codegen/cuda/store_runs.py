"""Join a thread's stores that together fill a run of memory, such as `y[2 * c]` and `y[2 * c + 1]`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernspec.codegen.cuda.covering import Stretch, stretch_of
from kernspec.codegen.cuda.placement import pack_start
from kernspec.codegen.ir import integers, logic
from kernspec.codegen.ir.chunks import Element, InPack, without_implied
from kernspec.codegen.ir.effects import Effect, Loop, Store
from kernspec.codegen.ir.nodes import FALSE, Index, IndexValue, Less, Node, Quotient, Run, Sum, constant, walk
from kernspec.codegen.ir.rewrite import at_steps


@dataclass(frozen=True)
class StoreRun:
    """`count` elements from `start`, stored in aligned chunks where it `is_whole`, and else one by one."""

    members: tuple[tuple[Store, Node], ...]  # each with its position in the run
    elements: tuple[Index, ...]  # the vector's loop, if they have one
    start: Node
    count: int
    width: int  # of a chunk
    is_whole: Node
    is_partial: Node


def in_runs(effects: Sequence[Effect], open_loops: frozenset[Index]) -> list[Effect | StoreRun]:
    """A run stands where its first store did. It passes no other store to its memory, and no loop."""
    groups: list[list[tuple[Store, Stretch]] | Effect] = []
    latest: dict[str, list[tuple[Store, Stretch]]] = {}  # for each memory, the group that may still grow
    for effect in effects:
        if isinstance(effect, Loop):
            latest.clear()
        elif stretch := _stretch(effect, open_loops):
            group = latest.get(effect.tensor.memory)
            if not group or _key(*group[0]) != _key(effect, stretch):
                latest[effect.tensor.memory] = group = []
                groups.append(group)
            group.append((effect, stretch))
            continue
        else:
            latest.pop(effect.tensor.memory, None)
        groups.append(effect)
    return [each for group in groups for each in (_runs(group) if isinstance(group, list) else [group])]


def _stretch(store: Store, open_loops: frozenset[Index]) -> Stretch | None:
    tensor, (offset,) = store.tensor, store.position
    if store.is_atomic or tensor.is_shared or not tensor.layout.is_aligned:
        return None
    if pack_start(tensor, offset, store.active):
        return None
    stretch = stretch_of(offset, tensor.dtype.size, open_loops)
    vector = {index for node in store.nodes for index in node.indices if index.run is Run.VECTOR}
    waits = any(
        (node.is_fetched or isinstance(node, Element)) and stretch.moves(node)
        for node in walk([store.active], stretch.moves)
    )
    return stretch if stretch.indices == vector and not waits else None


def _key(store: Store, stretch: Stretch) -> object:
    loops = frozenset[Index]().union(*(node.indices for node in store.nodes))
    return store.tensor, stretch.start, stretch.indices, loops


def _runs(group: Sequence[tuple[Store, Stretch]]) -> Iterator[Store | StoreRun]:
    places = [place for _, stretch in group for place in stretch.touched]
    if len(set(places)) < len(places):  # then their order matters
        yield from (store for store, _ in group)
        return
    blocks: list[list[tuple[Store, Stretch]]] = []
    end = 0
    for store, stretch in sorted(group, key=lambda member: min(member[1].touched)):
        if not blocks or min(stretch.touched) > end + 1:
            blocks.append([])
            end = max(stretch.touched)
        blocks[-1].append((store, stretch))
        end = max(end, *stretch.touched)
    for block in blocks:
        yield from [run] if (run := _run(block)) else (store for store, _ in block)


def _run(block: Sequence[tuple[Store, Stretch]]) -> StoreRun | None:
    places, common = [place for _, stretch in block for place in stretch.touched], block[0][1]
    first, count = min(places), len(places)
    width = math.gcd(common.multiple, first, count)
    if max(places) - first + 1 != count or width < 2:
        return None
    elements, conditions = tuple(common.indices), [store.active for store, _ in block]
    is_whole = logic.all_of(
        *(
            _throughout(part, elements)
            for each in conditions
            for part in logic.parts_of(without_implied(each))
        )
    )
    if is_whole == FALSE:
        return None
    parts = [each for each in logic.parts_of(conditions[0]) if not common.moves(each)]
    has_some = logic.all_of(
        *(part for part in parts if all(part in logic.parts_of(each) for each in conditions))
    )
    return StoreRun(
        tuple((store, integers.subtract(stretch.position, constant(first))) for store, stretch in block),
        elements,
        integers.add(common.start, constant(first)),
        count,
        width,
        is_whole,
        FALSE if has_some == is_whole else logic.all_of(has_some, logic.negate(is_whole)),
    )


def _throughout(condition: Node, elements: Sequence[Index]) -> Node:
    """Whether it holds for every element."""
    if isinstance(condition, InPack) and condition.element.indices:
        return integers.equal(condition.mask, constant(2 ** (condition.element.high + 1) - 1))
    if (
        isinstance(condition, Less)
        and condition.right.indices.isdisjoint(elements)
        and _rises(condition.left, elements)
    ):
        return at_steps(condition, {index: index.count.integer - 1 for index in elements})
    steps = itertools.product(*(range(index.count.integer) for index in elements))
    return logic.all_of(*(at_steps(condition, dict(zip(elements, at, strict=True))) for at in steps))


def _rises(node: Node, elements: Sequence[Index]) -> bool:
    """Whether it never falls from one element to the next."""
    if node.indices.isdisjoint(elements) or isinstance(node, IndexValue):
        return True
    if isinstance(node, Quotient):
        return node.right.low > 0 and node.right.indices.isdisjoint(elements) and _rises(node.left, elements)
    if not isinstance(node, Sum) or node.wraps:
        return False
    moving = ((term, factor) for term, factor in node.terms if not term.indices.isdisjoint(elements))
    return all(factor > 0 and _rises(term, elements) for term, factor in moving)
