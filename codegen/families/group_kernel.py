"""What the schedules for rows and for columns share: a group works out reductions, and then its points."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from kernspec.codegen.cuda.kernel import Job
from kernspec.codegen.cuda.placement import Placement, Sweep, ThreadLayout
from kernspec.codegen.families.packs import Box, Width
from kernspec.codegen.families.partials import loads_before, rounds
from kernspec.codegen.families.row_groups import USUAL_BLOCK, RowGroup
from kernspec.codegen.ir import host_values, integers
from kernspec.codegen.ir.accesses import reads_in
from kernspec.codegen.ir.effects import nodes_of
from kernspec.codegen.ir.integers import Linear
from kernspec.codegen.ir.kernel_effects import (
    Accumulate,
    Barrier,
    Fetch,
    Finish,
    KernelEffect,
    State,
    Stores,
    repeat,
)
from kernspec.codegen.ir.nodes import ONE, Index, IndexValue, Node, Run, constant
from kernspec.codegen.ir.reductions import Reduce
from kernspec.codegen.ir.tensors import reads_written


@dataclass(frozen=True)
class SharedWork:
    job: Job
    shared: Sequence[Reduce]
    outer: Sequence[Index]  # what they depend on: a group has one value of each, or one pack
    inner: Sequence[Index]  # the points of a group
    width: Width

    def box(self, indices: Sequence[Index], first: Node | None = None) -> Box:
        return Box(self.job, self.width, indices, first)

    @cached_property
    def rounds(self) -> list[list[Reduce]]:
        return rounds(self.shared, self.shared)

    @cached_property
    def longest(self) -> Node | None:
        """The most packs that a group goes through, or None if that depends on the data."""
        if not all(host_values.host_knows(node.loops[0].count) for node in self.shared):
            return None
        return host_values.largest(
            self.box(each).packs for each in (self.inner, *(n.loops for n in self.shared))
        )

    @property
    def has_one_length(self) -> bool:
        """Whether the points and each reduction go along one index, and all equally far."""
        boxes = [each for each in (self.inner, *(node.loops for node in self.shared)) if each]
        return all(len(each) == 1 for each in boxes) and len({self.box(each).packs for each in boxes}) == 1

    @cached_property
    def likely(self) -> Node | None:
        """A guess at `longest`: a whole axis for a loop from its start, and else each group's share of it."""
        node = next(each for each in self.shared if not host_values.host_knows(each.loops[0].count))
        index, *others = node.loops
        for read in reads_in(node.per_step):
            for axis, extent in zip(read.position, read.tensor.shape, strict=True):
                terms = Linear.of((axis, 1)).terms
                if IndexValue(index) in terms and host_values.host_knows(extent):
                    owners = (each.count for each in self.outer if each in axis.indices)
                    length = integers.larger(integers.quotient(extent, host_values.total(owners)), ONE)
                    return self.box([index, *others], length).packs
        return None


class GroupKernel:
    def __init__(self, work: SharedWork, group: RowGroup) -> None:
        self.work, self.group = work, group
        self.in_bundle = IndexValue(Index("in_bundle", constant(group.bundle), Run.UNROLLED))
        self.rows = group.row_sweeps(work.box(work.outer), self.in_bundle)
        is_backwards = group.is_streamed and len(work.rounds) % 2 == 1
        self.points = group.sweeps(work.box(work.inner), self.rows, is_backwards)
        self.place = self.placement([*self.rows, *self.points], {})
        self.numbers = {self.placed(node): number for number, node in enumerate(work.shared)}
        self.effects = self.store_placement().effects(work.job.formula.effects)
        self.stored = nodes_of(self.effects)

    def store_placement(self) -> Placement:
        return self.place

    def placed(self, reduction: Reduce) -> Reduce:
        placed = self.place(reduction)
        assert isinstance(placed, Reduce)
        return placed

    def placement(self, sweeps: Sequence[Sweep], known: Mapping[Node, Node]) -> Placement:
        layout = ThreadLayout(
            list(sweeps), {**self.work.width.sizes, **known}, self._share, self.group.has_row
        )
        return Placement(self.work.job.formula, layout)

    def all_rounds(self) -> Iterator[KernelEffect]:
        """For a group that is all in one block."""
        # Start the loads that wait for no reduction. A large block has not the registers for all of them.
        loads = loads_before(self.stored, self.numbers)
        yield Fetch(tuple(node for node in loads if self.group.threads <= USUAL_BLOCK or not node.indices))
        for reductions in rounds(self.stored, self.numbers):
            yield from self.reduce(reductions)
            yield from map(Finish, reductions)
        yield from self.store()

    def reduce(self, reductions: Sequence[Reduce]) -> Iterator[KernelEffect]:
        alike: dict[object, list[Reduce]] = {}
        for node in reductions:
            alike.setdefault((node.loops, node.count, node.indices), []).append(node)
        yield from (Accumulate(tuple(each)) for each in alike.values())
        yield from self.group.merge([State(node) for each in alike.values() for node in each])

    def store(self) -> Iterator[KernelEffect]:
        if not self.work.inner and self.group.in_block != ONE and reads_written(self.stored):
            yield Fetch(tuple(self.stored))
            yield Barrier("the row's one point reads before it stores")
        loops = tuple(loop for sweep in (*self.rows, *self.points) for loop in sweep.loops)
        rolled = (index for index in loops if not index.is_unrolled)
        yield from repeat(rolled, [Stores(self.effects, loops)], self.points[-1].limit)

    def _share(self, node: Reduce, count: Node) -> Sequence[Sweep]:
        number = next((at for at, each in enumerate(self.work.rounds) if node in each), None)
        if number is None:
            return ()
        # A thread must meet the indices of an argmax in rising order.
        is_backwards = self.group.is_streamed and number % 2 == 1 and not node.combiner.gives_position
        return self.group.sweeps(self.work.box(node.loops, count), self.rows, is_backwards)
