"""Cover neighbouring elements with aligned wide accesses: `x[2 * c]`, `x[c - 1]`, `w[c, k]`, an odd row."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from kernspec.codegen.ir import integers, logic
from kernspec.codegen.ir.chunks import Chunk, Element, InPack, Joined
from kernspec.codegen.ir.evaluate import evaluator, is_arithmetic
from kernspec.codegen.ir.integers import Linear
from kernspec.codegen.ir.nodes import (
    FALSE,
    ZERO,
    Index,
    IndexValue,
    Less,
    Node,
    Not,
    Operator,
    Run,
    constant,
    walk,
)
from kernspec.codegen.ir.operators import arithmetic
from kernspec.codegen.ir.tensors import Tensor
from kernspec.codegen.model.variant import ALIGNMENT

_LONGEST = 128  # bytes of one stretch
_MOST_STEPS = 512
_LEAST_SHIFTED = 8  # bytes


@dataclass(frozen=True)
class Stretch:
    """An offset as `start + position`, of which only the position moves with the unrolled `indices`."""

    start: Node
    multiple: int  # of the start, up to the elements of the widest access
    position: Node
    indices: frozenset[Index]
    touched: tuple[int, ...]  # the position at each of their steps

    def moves(self, node: Node) -> bool:
        return not node.indices.isdisjoint(self.indices)


def stretch_of(offset: Node, element_bytes: int, fixed: frozenset[Index] = frozenset()) -> Stretch:
    """With as many indices as keep the elements close together, and none of `fixed`."""
    form = Linear.of((offset, 1))
    known = [term for term in form.terms if all(map(_is_known_when_compiled, walk([term])))]
    fixed = fixed.union(*(term.indices for term in form.terms if term not in known))
    chosen: frozenset[Index] = frozenset()
    best = _split(form, [], chosen, element_bytes)
    for term in sorted(known, key=lambda each: abs(form.terms[each])):
        chosen |= term.indices
        terms = [each for each in known if not each.indices.isdisjoint(chosen)]
        if not chosen.isdisjoint(fixed) or any(not each.indices <= chosen for each in terms):
            break
        if integers.product(index.count for index in chosen).integer > _MOST_STEPS:
            break
        stretch = _split(form, terms, chosen, element_bytes)
        places = sorted(stretch.touched)
        widest_gap = max(later - earlier for earlier, later in itertools.pairwise(places))
        if widest_gap * element_bytes > ALIGNMENT or (places[-1] - places[0]) * element_bytes >= _LONGEST:
            break
        best = stretch
    return best


def _is_known_when_compiled(node: Node) -> bool:
    if isinstance(node, IndexValue):
        return node.index.run in (Run.SHORT, Run.VECTOR)
    return is_arithmetic(node) and not node.wraps


def _split(form: Linear, terms: Sequence[Node], indices: frozenset[Index], element_bytes: int) -> Stretch:
    rest = Linear({term: each for term, each in form.terms.items() if term not in terms})
    multiple, residue = rest.residue(ALIGNMENT // element_bytes)
    position = Linear({term: form.terms[term] for term in terms}, form.offset + residue).node()
    value, order = evaluator(position), [IndexValue(index) for index in indices]
    steps = itertools.product(*(range(each.index.count.integer) for each in order))
    touched = tuple(value(lambda node, _, at=at: at[order.index(node)]) for at in steps)  # type: ignore[misc]
    return Stretch(Linear(rest.terms, -residue).node(), multiple, position, indices, touched)


@dataclass(frozen=True)
class PlacedRead:
    """A read that a thread has been given. The columns from 0 up to `limit` of its row are the tensor's."""

    tensor: Tensor
    row: Node
    column: Node
    limit: Node
    has_row: Node
    inside: Node  # elsewhere its value is 0
    wanted: Node  # elsewhere any value will do
    siblings: Collection[int]  # how far from it lie the reads that are always made with it, itself included


def covered(read: PlacedRead) -> Node | None:
    """Its value from wide loads, if they are fewer than the loads of its elements, and as safe."""
    size, widest = read.tensor.dtype.size, ALIGNMENT // read.tensor.dtype.size
    stretch = stretch_of(read.column, size, read.row.indices | read.has_row.indices)
    first, last = min(stretch.touched), max(stretch.touched)
    near = [each for each in read.siblings if abs(each) * size < _LONGEST]
    used = {place + each for place in stretch.touched for each in near}
    useful = min(1 << (max(used) - min(used)).bit_length(), widest)
    is_shifted = stretch.multiple < min(useful, widest // 2) and len(set(stretch.touched)) >= _LEAST_SHIFTED
    # Larger elements are loaded one by one, from the cache, for no more than a shift of their chunks costs.
    is_shifted &= size == 1 and not read.tensor.is_written
    width = useful if is_shifted else min(useful, stretch.multiple)
    start, skipped = stretch.start, ZERO
    if is_shifted:
        begin = integers.add(start, constant(first))
        skipped = integers.remainder(begin, constant(width))
        start, end = integers.subtract(begin, skipped), last - first + skipped.high
        places, position = range(0, end + 1, width), integers.subtract(stretch.position, constant(first))
    else:
        places = range(first - first % width, last + 1, width)
        position = integers.subtract(stretch.position, constant(places[0]))
    loads = len(places) if is_shifted else len({each // width for each in used})
    if width < 2 or loads >= len(used):
        return None

    # Where a row starts and ends between chunks, its bounds are tested once for each.
    inside = logic.parts_of(read.inside)
    by_chunk = {each: test for each in inside if not is_shifted and (test := _by_chunk(each, stretch, width))}
    inside = tuple(each for each in inside if each not in by_chunk)
    conditions = [*inside, *logic.parts_of(read.wanted)]
    moving = list(filter(stretch.moves, conditions))
    implied = {part for each in moving if isinstance(each, InPack) for part in each.implied}
    active = logic.all_of(*(each for each in conditions if not stretch.moves(each)))
    if active == FALSE or len(places) * width * size > 2 * _LONGEST:
        return None
    chunks = []
    for place in places:
        column, elements = integers.add(start, constant(place)), set(range(place, place + width))
        in_bounds = logic.all_of(active, *(test(place) for test in by_chunk.values()))
        is_certain = not moving and not is_shifted
        if is_certain and elements <= (set(stretch.touched) if by_chunk else used):
            chunks.append(Chunk(read.tensor, width, read.row, column, in_bounds))
            continue
        if read.tensor.is_written:  # the other elements may be another thread's
            return None
        # A chunk that holds an element of the row starts inside the row.
        if is_certain and not elements.isdisjoint(stretch.touched):
            guard = in_bounds
        elif not (is_shifted or by_chunk) and (is_live := _has_live_element(moving, stretch, elements)):
            guard = logic.all_of(
                is_live, *(each for each in logic.parts_of(in_bounds) if each not in implied)
            )
        else:
            within = read.has_row, integers.less(constant(-1), column), integers.less(column, read.limit)
            guard = logic.all_of(in_bounds, *within)
        limit = read.limit if read.limit.multiple % width else None
        chunks.append(Chunk(read.tensor, width, read.row, column, guard, limit))
    value = Element(chunks[0] if len(chunks) == 1 and skipped == ZERO else Joined(chunks, skipped), position)
    return logic.choose(logic.all_of(*filter(stretch.moves, inside)), value, constant(0, value.dtype))


def _has_live_element(moving: Collection[Node], stretch: Stretch, places: Collection[int]) -> Node | None:
    """Whether a ragged pack reads one of `places`, if nothing but its mask decides that."""
    test, *others = set(moving) or [None]
    if others or not isinstance(test, InPack) or not isinstance(test.element, IndexValue):
        return None
    steps = itertools.product(*(range(index.count.integer) for index in stretch.indices))
    axis = list(stretch.indices).index(test.element.index)
    readers = {at[axis] for at, place in zip(steps, stretch.touched, strict=True) if place in places}
    if len(readers) > test.element.high:
        return integers.less(ZERO, test.mask)
    bits = constant(sum(1 << each for each in readers))
    return integers.less(ZERO, arithmetic(Operator.AND, test.mask, bits)) if readers else None


def _by_chunk(condition: Node, stretch: Stretch, width: int) -> Callable[[int], Node] | None:
    """The condition at a chunk's first position, if it is the same throughout every chunk."""
    test = condition.operand if isinstance(condition, Not) else condition
    if not isinstance(test, Less) or not stretch.moves(test):
        return None
    for sign in 1, -1:
        rest = Linear.of((test.left, 1), (test.right, -1), (stretch.position, -sign), exact=True)
        is_aligned = Linear(rest.terms, rest.offset + (sign < 0)).multiple % width == 0
        if (
            is_aligned
            and not any(map(stretch.moves, rest.terms))
            and -(2**62) < rest.bounds[0] <= rest.bounds[1] < 2**62
        ):
            break
    else:
        return None

    def at(place: int) -> Node:
        holds = integers.less(rest.node(), constant(-sign * place))
        return holds if test is condition else logic.negate(holds)

    return at
