"""Give a formula to a thread: its indices become thread arithmetic, and its elements offsets in memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from kernspec.codegen.cuda.covering import PlacedRead, covered
from kernspec.codegen.cuda.serial_loops import steps_of
from kernspec.codegen.ir import host_values, integers, logic
from kernspec.codegen.ir.chunks import AtStep, Chunk, Element, without_implied
from kernspec.codegen.ir.combiners import SUM
from kernspec.codegen.ir.effects import Formula, Loop, Notes, Store, nodes_of
from kernspec.codegen.ir.integers import Linear
from kernspec.codegen.ir.nodes import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Apply,
    Arithmetic,
    Assume,
    Constant,
    Convert,
    FromHost,
    Index,
    IndexValue,
    Live,
    Node,
    Operator,
    Product,
    Quotient,
    Remainder,
    Run,
    Select,
    Sum,
    constant,
    walk,
)
from kernspec.codegen.ir.reductions import Reduce, Running, Scan
from kernspec.codegen.ir.rewrite import Rewriter, at_steps
from kernspec.codegen.ir.tensors import Bisect, Load, Read, Search, Tensor
from kernspec.codegen.lower.predicate import all_live
from kernspec.codegen.model.dtypes import FLOAT8_E8M0FNU, FLOAT32, INT64
from kernspec.codegen.model.variant import ALIGNMENT, Layout
from kernspec.codegen.program import Stride

ELEMENT = "v"  # the name of the index within a vector


@dataclass(frozen=True)
class Sweep:
    """How a thread runs through its share of some of the formula's indices."""

    values: Mapping[Index, Node]
    is_live: Node = TRUE
    loops: tuple[Index, ...] = ()  # outermost first
    limit: Node = ZERO  # where the first of the loops ends, if it is not unrolled
    # Where a pack may be live only in part: its number, and whether it has any point.
    ragged: tuple[Node, Node] | None = None


@dataclass
class ThreadLayout:
    """What a family has decided."""

    sweeps: list[Sweep] = field(default_factory=list)
    known: Mapping[Node, Node] = field(default_factory=dict)  # such as a dim, as a multiple of the elements
    # For a reduction that threads share: this one's sweeps, from the count of the first loop.
    share: Callable[[Reduce, Node], Sequence[Sweep]] = lambda reduction, count: ()
    has_work: Node = TRUE  # false in a spare thread, whose reads would race with the stores of the others


class Placement(Rewriter):
    def __init__(self, formula: Formula, layout: ThreadLayout, parent: Placement | None = None) -> None:
        super().__init__(formula.notes, layout.known)
        self.formula = formula
        self.layout = layout
        self.parent = parent
        self.own = {index: sweep for sweep in layout.sweeps for index in sweep.values}
        self.has_point: Node = (
            parent.has_point if parent else logic.all_of(*(each.is_live for each in layout.sweeps))
        )

    def child(self, layout: ThreadLayout) -> Placement:
        return Placement(self.formula, layout, self)

    def loop(self, loop: Loop) -> Loop:
        sweep = _loop(loop.index, self.count(loop.count))
        # Reads in here come after the group's barrier, so only a thread that stores may make them.
        inside = self.child(replace(self.layout, sweeps=[sweep], has_work=self.has_point))
        return Loop(sweep.loops[0], sweep.limit, inside.effects(loop.effects))

    def store(self, store: Store) -> Store:
        position, value = self.offset(store.tensor, store.position), self(store.value)
        active, is_mine = self(store.active), self.has_point
        if not store.is_atomic and not self.parent:  # of the points that store the same, the first will do
            used = store.follows.union(*(node.indices for node in store.nodes))
            idle = [index for index in self.formula.over if index not in used]
            is_mine = self._has_first(idle, position.indices | value.indices | active.indices)
        return replace(store, position=(position,), value=value, active=logic.all_of(is_mine, active))

    def enter(self, node: Node) -> bool:
        return not isinstance(node, Reduce) and not self.is_parents(node)

    def visit(self, node: Node) -> Node:
        if self.parent and self.is_parents(node):
            return self.parent(node)
        match node:
            case IndexValue(index=index) if index in self.own:
                value = self.own[index].values[index]
                if value.args:
                    self.notes.names.setdefault(value, index.name)
                return value
            case Live(index=index):
                return self.own[index].is_live if index in self.own else TRUE
            case Read():
                return self._load(node)
            case Convert() if node.dtype is FLOAT32:
                return _as_field(super().visit(node))
            case Select():
                return _with_common_part(_without_idle_choice(super().visit(node)))
            case Search():
                return self._search(node)
            case Reduce():
                return self._reduction(node)
            case Scan():  # a term past the last point needs no mask, as no real point comes after it
                loops = tuple(loop for sweep in self.layout.sweeps for loop in sweep.loops)
                return Scan(node.combiner, loops, self(node.term), node.dtype, node.bounds)
            case Running():
                loops = tuple(loop for sweep in self.layout.sweeps for loop in sweep.loops)
                parts = without_implied(logic.all_of(self.has_point, self(node.keep))), self(node.term)
                return Running(node.combiner, None, node.is_reversed, parts, node.dtype, node.bounds, loops)
        return super().visit(node)

    def offset(self, tensor: Tensor, position: Sequence[Node]) -> Node:
        return _offset(replace(tensor, shape=tuple(map(self, tensor.shape))), list(map(self, position)))

    def is_parents(self, node: Node) -> bool:
        return self.parent is not None and node.indices.isdisjoint(self.own)

    def _has_first(self, indices: Sequence[Index], kept: frozenset[Index]) -> Node:
        """Whether the thread has a point where all of `indices` are 0, with no loop that it does not need."""
        idle, live = {index: self(IndexValue(index)) for index in indices}, []
        for sweep in self.layout.sweeps:
            if sweep.ragged and sweep.values.keys() <= idle.keys():
                idle |= dict.fromkeys(sweep.values, sweep.ragged[0])
                live.append(sweep.ragged[1])
            else:
                live.append(sweep.is_live)
        steps = (step for value in idle.values() if value.low == 0 for step in _steps_at_zero(value))
        is_first = logic.all_of(*live, *(integers.equal(value, ZERO) for value in idle.values()))
        return at_steps(is_first, {step.index: 0 for step in steps if step.index not in kept})

    def _within(self, sweeps: Sequence[Sweep]) -> Placement:
        return self.child(replace(self.layout, sweeps=list(sweeps)))

    def _load(self, read: Read) -> Node:
        tensor = read.tensor
        offset, active = (
            self.offset(tensor, read.position),
            self(logic.all_of(all_live(read.indices), read.inside)),
        )
        conditions = logic.parts_of(self(read.wanted))
        has_work = self.layout.has_work if tensor.is_written else TRUE
        if not pack_start(tensor, offset, active):
            wanted = logic.all_of(self(all_live(read.indices)), *conditions, has_work)
            if value := self._covered(read, offset, wanted):
                return value
        elif not tensor.is_written and (value := self._sliding(read, offset)):
            return value
        elif not tensor.is_written:
            # One wide load for the elements that want it beats a narrow load for each of them.
            conditions = tuple(condition for condition in conditions if not vector_index(condition))
        active = logic.all_of(active, *conditions, has_work)
        if active == FALSE:
            return constant(0, read.dtype)
        return Load(tensor, offset, without_implied(active), read.bounds)

    def _sliding(self, read: Read, offset: Node) -> Node | None:
        """`x[t + k, c]` for several `t` and `k`, with one load for each value of their sum."""
        position, element = list(map(self, read.position)), vector_index(offset)
        for axis, place in enumerate(position[:-1]):
            terms = Linear.of((place, 1)).terms.items()
            steps = [
                term
                for term, each in terms
                if each == 1 and isinstance(term, IndexValue) and term.index.is_unrolled
            ]
            loops = {step.index for step in steps}
            if len(steps) != 2 or not element or element in loops or read.tensor.entries is not None:
                continue
            tap = Index("tap", constant(integers.add(*steps).high + 1), Run.UNROLLED)
            position[axis] = integers.add(integers.subtract(place, integers.add(*steps)), IndexValue(tap))
            tensor = replace(read.tensor, shape=tuple(map(self, read.tensor.shape)))
            moved = _offset(tensor, position)
            active = tensor.holds(position)
            if loops.isdisjoint(moved.indices) and (start := pack_start(tensor, moved, active)):
                chunk = Chunk(read.tensor, element.count.integer, ZERO, start, active)
                return Element(AtStep(chunk, tap, integers.add(*steps)), IndexValue(element))
            break
        return None

    def _covered(self, read: Read, offset: Node, wanted: Node) -> Node | None:
        tensor = read.tensor
        if tensor.entries is not None or tensor.is_shared or not tensor.layout.is_aligned or not tensor.shape:
            return None
        siblings = self.siblings[read]
        if len(siblings) == 1 and all(index.run not in (Run.SHORT, Run.VECTOR) for index in offset.indices):
            return None
        row, column, has_row = ZERO, offset, TRUE
        if tensor.layout.is_contiguous:
            limit = host_values.total(map(self, tensor.shape))
        else:  # the gaps between rows are not the tensor's
            leading = [*read.position[:-1], ZERO]
            row, column, limit = self.offset(tensor, leading), self(read.position[-1]), self(tensor.shape[-1])
            has_row = replace(tensor, shape=tuple(map(self, tensor.shape))).holds(list(map(self, leading)))
        return covered(PlacedRead(tensor, row, column, limit, has_row, self(read.inside), wanted, siblings))

    @cached_property
    def siblings(self) -> Mapping[Node, Collection[int]]:
        """For each read, how far along the last axis lie those that are made whenever it is."""
        if self.parent:
            return self.parent.siblings
        found: dict[Node, Collection[int]] = defaultdict(lambda: (0,))
        groups: dict[object, dict[Read, int]] = defaultdict(dict)
        for node in walk(nodes_of(self.formula.effects)):
            if isinstance(node, Read) and node.position:
                last = Linear.of((node.position[-1], 1))
                key = node.tensor, node.position[:-1], frozenset(last.terms.items()), node.inside, node.wanted
                groups[key][node] = last.offset
        for group in groups.values():
            found |= {read: [each - own for each in group.values()] for read, own in group.items()}
        return found

    def _search(self, node: Search) -> Node:
        """A search is a chain of loads, which a thread is spared when none of its points wants the result."""
        length, value, wanted = map(self, (node.length, node.needle, node.wanted))
        if node.tensor.is_written:
            length = logic.choose(self.layout.has_work, length, ZERO)
        elif wanted != TRUE:
            # Not has_point: a thread with no point of its own may still have terms of a shared reduction.
            is_live = self(all_live(node.wanted.indices))
            length = logic.choose(self._at_some_point(logic.all_of(is_live, wanted), value), length, ZERO)
        return Bisect(node.tensor, length, value, _stride(node.tensor, 0) or ONE, node.bounds)

    def _at_some_point(self, condition: Node, user: Node) -> Node:
        """A condition with only the indices of `user` that holds wherever `condition` can."""
        for index in sorted(condition.indices - user.indices, key=lambda each: each.name):
            if not index.is_unrolled:
                return TRUE
            steps = (
                Rewriter(Notes(), {IndexValue(index): constant(at)}) for at in range(index.count.integer)
            )
            condition = logic.any_of(*(step(condition) for step in steps))
        return condition

    def _reduction(self, node: Reduce) -> Node:
        count = self.count(node.count)
        sweeps = self.layout.share(node, count)
        if not sweeps:
            value, loops = steps_of(node, count)
            is_even = len(loops) < 2 or host_values.divides(loops[1].count, count)
            sweeps = [
                Sweep({node.loops[0]: value}, TRUE if is_even else integers.less(value, count), loops, count)
            ]
        last = sweeps[-1]
        keep, term, position = map(self._within(sweeps), node.per_step)
        is_live = logic.all_of(*(each.is_live for each in sweeps))
        if node.combiner is not SUM or not _is_zero_unless(is_live, term):
            keep = without_implied(logic.all_of(is_live, keep))
        return Reduce(node.combiner, last.loops, (last.limit, keep, term, position), node.dtype, node.bounds)

    def count(self, count: Node) -> Node:
        """A thread with no real work must not loop up to whatever its indices happen to give."""
        return logic.choose(self(all_live(count.indices)), self(count), ZERO)


def vector_index(node: Node) -> Index | None:
    return next((index for index in node.indices if index.run is Run.VECTOR), None)


def pack_start(tensor: Tensor, offset: Node, active: Node) -> Node | None:
    """The offset of element 0, when one aligned access can serve all the elements."""
    element = vector_index(offset)
    if element is None or vector_index(active) or not tensor.layout.is_aligned:
        return None
    start = Linear.of((offset, 1), (IndexValue(element), -1))
    unit = min(element.count.integer, ALIGNMENT // tensor.dtype.size)
    return None if any(map(vector_index, start.terms)) or start.residue(unit) != (unit, 0) else start.node()


def _steps_at_zero(value: Node) -> Iterator[IndexValue]:
    """The indices of unrolled loops that must be 0 for `value` to be its lowest."""
    if isinstance(value, IndexValue) and value.index.is_unrolled:
        yield value
    elif isinstance(value, Assume) and value.operand.low == value.low:
        yield from _steps_at_zero(value.operand)
    elif isinstance(value, Sum) and not value.wraps and all(each > 0 for _, each in value.terms):
        yield from (step for term in value.args for step in _steps_at_zero(term))


def _without_idle_choice(node: Node) -> Node:
    """A choice between a load and 0 is the load, if that is only active when it is chosen."""
    if isinstance(node, Select):
        condition, a, b = node.condition, node.if_true, node.if_false
        for load, other, when in (a, b, condition), (b, a, logic.negate(condition)):
            if isinstance(load, Load) and other == constant(0, other.dtype) and _is_zero_unless(when, load):
                return load
    return node


def _with_common_part(node: Node) -> Node:
    """`c + 1 if c % 2 == 0 else c - 1` as `c` plus a function of the element, which a wide load can serve."""
    if isinstance(node, Select) and node.dtype is INT64 and not node.if_false.is_constant:
        gap = Linear.of((node.if_true, 1), (node.if_false, -1), exact=True)
        if not gap.terms and abs(gap.offset) <= ALIGNMENT and vector_index(node.condition):
            return integers.add(node.if_false, logic.choose(node.condition, constant(gap.offset), ZERO))
    return node


def _as_field(node: Node) -> Node:
    """`float32((q >> 4 * j & 15) - 8)` with no shift and no conversion, where `j` is unrolled."""
    form = (
        Linear.of((node.operand, 1), exact=True)
        if isinstance(node, Convert) and node.operand.dtype is INT64
        else None
    )
    if form is None or list(form.terms.values()) != [1] or abs(form.offset) > 256:
        return node
    match next(iter(form.terms)):
        case Arithmetic(
            operator=Operator.AND,
            args=(Apply(function="shift_right", args=(word, shift)), Constant() as mask),
        ) if 0 < mask.integer < 256 and shift.low >= 0 and shift.high + mask.integer.bit_length() <= 32:
            if all(each.is_constant or each.indices for each in walk([shift])) and all(
                index.is_unrolled for index in shift.indices
            ):
                return Apply("field_as_float", FLOAT32, (word, shift, mask, constant(form.offset)))
    return node


def _is_zero_unless(condition: Node, value: Node) -> bool:
    """Whether `value` is a load that is only active under `condition`, or a product of such."""
    is_float_product = isinstance(value, Arithmetic) and value.operator is Operator.MULTIPLY
    if is_float_product or isinstance(value, Convert | Product):
        return all(_is_zero_unless(condition, arg) for arg in value.args)
    if value.dtype is FLOAT8_E8M0FNU:  # its zero bits are a number
        return False
    return isinstance(value, Load) and set(logic.parts_of(condition)) <= set(logic.parts_of(value.active))


def _loop(index: Index, count: Node) -> Sweep:
    loop = Index(index.name, count, Run.LOOP, serial=index.serial)
    return Sweep({index: IndexValue(loop)}, loops=(loop,), limit=count)


def _offset(tensor: Tensor, position: Sequence[Node]) -> Node:
    offset = ZERO
    for axis, (index, extent) in enumerate(zip(map(recombined, position), tensor.shape, strict=True)):
        stride = _stride(tensor, axis)
        offset = (
            integers.add(offset, integers.multiply(index, stride))
            if stride
            else step_offset(offset, extent, index)
        )
    return recombined(offset)


def _stride(tensor: Tensor, axis: int) -> Node | None:
    if tensor.layout.is_contiguous:
        return None
    if tensor.layout is Layout.STRIDED:
        return FromHost(Stride(tensor.name, axis), INT64)
    if axis == len(tensor.shape) - 1:
        return ONE
    return FromHost(Stride(tensor.name, axis), INT64, multiple=ALIGNMENT // tensor.dtype.size)


def step_offset(outer: Node, extent: Node, index: Node) -> Node:
    """outer * extent + index. Where the two hold the quotient and the remainder of a number, it has that."""
    for term, factor in Linear.of((index, 1)).terms.items():
        rest = _bare(term)
        if not isinstance(rest, Remainder) or rest.right.low < 0:
            continue
        if integers.scale(rest.right, factor) != extent:
            continue
        whole = _bare(integers.quotient(rest.left, rest.right))
        wholes = [each for each in Linear.of((whole, 1)).terms if isinstance(each, Quotient)]
        form = Linear.of((_bare(outer), 1))
        before = Linear.of(
            *((_bare(each), times) for each, times in form.terms.items()), (whole, -1), (ONE, form.offset)
        )
        if wholes and before.terms.keys().isdisjoint(wholes):
            start = integers.multiply(before.node(), extent)
            return Linear.of((start, 1), (rest.left, factor), (index, 1), (term, -factor)).node()
    return integers.add(integers.multiply(outer, extent), index)


def recombined(index: Node) -> Node:
    """`3 * (q // 3) + q % 3` as `q`."""
    form = Linear.of((index, 1))
    for term, factor in form.terms.items():
        if isinstance(term, Remainder) and term.right.is_constant and term.right.integer > 0:
            whole, times = integers.quotient(term.left, term.right), factor * term.right.integer
            joined = Linear.of((index, 1), (term, -factor), (whole, -times), (term.left, factor))
            wholes = [each for each in Linear.of((whole, 1)).terms if isinstance(each, Quotient)]
            if wholes and joined.terms.keys().isdisjoint(wholes):
                return recombined(joined.node())
    return index


def _bare(node: Node) -> Node:
    return node.operand if isinstance(node, Assume) else node
