"""The rows schedule: a group of threads shares each reduction along contiguous memory, then its points.

Blocks cannot wait for each other. So where a group has several, each round of reductions is a kernel of its
own, which leaves partial results to the next.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernspec.codegen.cuda.cache_hints import CacheHints, streaming_loads
from kernspec.codegen.cuda.kernel import Job, Kernel
from kernspec.codegen.cuda.placement import Placement
from kernspec.codegen.cuda.serial_loops import inner_steps
from kernspec.codegen.families import row_groups
from kernspec.codegen.families.group_kernel import GroupKernel, SharedWork
from kernspec.codegen.families.partials import needed, partials
from kernspec.codegen.families.row_groups import RowGroup
from kernspec.codegen.families.vectorize import Axis, aligned_bytes, held_to, stores_along, widths
from kernspec.codegen.ir import host_values, integers, logic
from kernspec.codegen.ir.accesses import Access, reads_in
from kernspec.codegen.ir.effects import Store, nodes_of
from kernspec.codegen.ir.kernel_effects import (
    Begin,
    Finish,
    KernelEffect,
    LeavePartial,
    State,
    Stores,
    TakePartials,
    repeat,
    when,
)
from kernspec.codegen.ir.nodes import FALSE, ONE, ZERO, Apply, Index, Node, Run, walk
from kernspec.codegen.ir.reductions import Pick, Reduce
from kernspec.codegen.ir.tensors import Read
from kernspec.codegen.model.variant import ALIGNMENT
from kernspec.codegen.program import Buffer
from kernspec.codegen.render import macros

_BUNDLED_THREADS = 512  # for each SM; left alone, the compiler holds all of a bundle's loads in registers
_HELD_THREADS = 1024
_MANY_INNER = 16  # terms that a thread unrolls for each of a row's, which then fill its registers
_WIDE_WEIGHT = 2  # bytes
_WIDEST_READ = 48  # bytes that one read spans in a pack


def schedule(job: Job, shared: Sequence[Reduce]) -> list[Kernel]:
    inner_terms = max(map(inner_steps, shared))
    job = job.with_default("unroll", 1) if inner_terms >= _MANY_INNER else job
    formula = job.formula
    outer = [index for index in formula.over if any(index in node.indices for node in shared)]
    inner = [index for index in formula.over if index not in outer]
    axes = [Axis(node.loops, _reads_along(node)) for node in shared]
    units = (aligned_bytes(access, axis.indices[-1]) for axis in axes for access in axis.accesses)
    widest = min(ALIGNMENT // min(units, default=4), 1 << (2 * _MANY_INNER // inner_terms).bit_length() - 1)
    for axis in axes:
        widest = held_to(widest, axis.accesses, axis.indices[-1], _WIDEST_READ)
    axes += [Axis(tuple(inner), stores_along(formula, index)) for index in inner[-1:]]
    kernels = []
    for width in widths(formula, axes, widest):
        work = SharedWork(job, shared, outer, inner, width)
        if width.ragged and _reads_more(work) and work.longest and not work.longest.is_constant:
            work = replace(work, job=job.with_default("unroll", 2))  # fewer slots are then idle
        for group in _groups(work):
            kernels += _in_rounds(work, group) if group.is_split else [_RowKernel(work, group).whole()]
    return kernels


def _groups(work: SharedWork) -> list[RowGroup]:
    job, rows, longest = work.job, work.box(work.outer), work.longest
    if job.threads_alone:
        return [row_groups.alone(job, rows.packs)]
    if longest is None:
        groups = [row_groups.of_unknown_length(job, rows.packs, work.likely)]
    elif work.width.is_rare:
        groups = row_groups.for_tiny_rows(job, rows.packs, longest, work.has_one_length)
    else:
        stored = work.box(work.inner).packs if work.inner else None
        groups = row_groups.groups_for(job, rows.packs, longest, bool(stored) or len(work.rounds) > 1, stored)
    if (
        work.outer
        and not (work.inner or work.width.ragged)
        and _rows_share_reads(work.shared, work.outer[-1])
    ):
        is_futile = _streams_a_matrix(work)
        return [each for group in groups for each in row_groups.with_bundles(group, rows.counts, is_futile)]
    return groups


def _reads_more(work: SharedWork) -> bool:
    """Whether a row's points read a tensor that its reductions do not, such as weights."""
    known = {read.tensor for read in reads_in(work.shared)}
    reads = reads_in(nodes_of(work.job.formula.effects))
    return any(read.tensor not in known and not read.indices.isdisjoint(work.inner) for read in reads)


def _reads_along(reduction: Reduce) -> list[Access]:
    accesses = (Access.of(node) for node in walk(reduction.per_step) if isinstance(node, Read))
    index = reduction.loops[-1]
    return [access for access in accesses if access.runs_along(index) or access.is_near(index)]


def _rows_share_reads(shared: Sequence[Reduce], index: Index) -> bool:
    """Whether rows that differ only in `index` read some of the same, as in a product with a matrix."""
    reads = ((read, node) for node in shared for read in reads_in(node.per_step))
    return any(index not in read.indices and node.loops[-1] in read.indices for read, node in reads)


def _streams_a_matrix(work: SharedWork) -> Node:
    """The condition that memory is the limit: one vector meets wide weights, with little arithmetic."""
    vectors: set[Index] = set()
    for node in work.shared:
        if any(isinstance(each, Apply) for each in walk(node.per_step)):
            return FALSE
        for read in (each for each in reads_in(node.per_step) if node.loops[-1] in each.indices):
            if work.outer[-1] not in read.indices:
                vectors |= read.indices
            elif (read.step_bytes(node.loops[-1]) or 0) < _WIDE_WEIGHT:
                return FALSE
    counts = zip(work.outer, work.box(work.outer).counts, strict=True)
    return logic.negate(
        integers.less(ONE, host_values.total(count for each, count in counts if each in vectors))
    )


def _in_rounds(work: SharedWork, group: RowGroup) -> list[Kernel]:
    kernels = list(itertools.starmap(_RowKernel(work, group).round, enumerate(work.rounds, 1)))
    return [*kernels, _RowKernel(work, group if work.inner else replace(group, blocks=ONE)).finish(group)]


class _RowKernel(GroupKernel):
    def store_placement(self) -> Placement:
        if self.group.bundle == 1:
            return self.place
        # Each of the first threads finishes one row of the bundle.
        member, placed = self.group.member, ((node, self.place(node)) for node in self.work.shared)
        own: dict[Node, Node] = {
            node: Pick(each, self.in_bundle, member) if each.indices else each for node, each in placed
        }
        return self.placement(self.group.row_sweeps(self.work.box(self.work.outer), member), own)

    def store(self) -> Iterator[KernelEffect]:
        if not self._stores_by_slot():
            yield from super().store()
            return
        # A warp then skips the slots that lie past the row, and holds one slot's further loads at a time.
        points = self.points[-1]
        is_live = points.ragged[1] if points.ragged else points.is_live
        yield from repeat(points.loops[:1], when(is_live, [Stores(self.effects, points.loops)]))

    def _stores_by_slot(self) -> bool:
        slots = [each for each in self.points[-1].loops if each.run is Run.UNROLLED]
        return bool(self.group.is_held and slots and _reads_more(self.work)) and all(
            isinstance(each, Store) and slots[0] in each.position[0].indices for each in self.effects
        )

    def whole(self) -> Kernel:
        group, size = self.group, self.group.in_block
        threads = size.integer if size.is_constant else None
        about = macros("families/rows.cu.j2").about_whole(
            threads, group.bundle, group.is_held, group.is_streamed
        )
        suffix = "_bundled" if group.bundle > 1 else "_streamed" if group.is_streamed else ""
        return self._kernel(list(self.all_rounds()), suffix, about)

    def round(self, number: int, shared: Sequence[Reduce]) -> Kernel:
        reductions = list(dict.fromkeys(map(self.placed, shared)))
        effects = [
            *self._take_partials([arg for node in reductions for arg in node.args], self.group),
            *self.reduce(reductions),
            *(LeavePartial(State(node), self._buffer(node, self.group)) for node in reductions),
        ]
        return self._kernel(effects, f"_round_{number}", macros("families/rows.cu.j2").about_round(number))

    def finish(self, split: RowGroup) -> Kernel:
        effects = [*self._take_partials(self.stored, split), *self.store()]
        return self._kernel(effects, "_finish", macros("families/rows.cu.j2").about_finish())

    def _kernel(self, effects: Sequence[KernelEffect], suffix: str, about: str) -> Kernel:
        width = self.work.width
        return self.work.job.kernel(
            effects,
            schedule="rows",
            suffix=width.suffix + suffix,
            about=about + macros("families/rows.cu.j2").about_width(width.elements, bool(width.ragged)),
            blocks=self.group.grid,
            threads=self.group.threads,
            block=self.group.block,
            resident=self._resident_blocks(),
            when=logic.all_of(width.when, self.group.when),
            hints=self._hints(),
        )

    def _hints(self) -> CacheHints:
        if not self.group.is_streamed:
            return CacheHints(fills_registers=self.group.is_held)
        return CacheHints(last=streaming_loads(self.stored))

    def _resident_blocks(self) -> int:
        if self.group.bundle > 1:
            return max(_BUNDLED_THREADS // self.group.threads, 1)
        if self.group.is_held:  # with 0 the compiler would work out for each pass what it could keep
            return max(_HELD_THREADS // self.group.threads, 1)
        # Rows that are stored again are faster with many blocks an SM, unless they need its cache.
        return 0 if self.work.inner and not self.group.is_streamed else 1

    def _buffer(self, reduction: Reduce, split: RowGroup) -> Buffer:
        blocks = logic.choose(logic.all_of(self.work.width.when, split.when), split.grid, ZERO)
        return partials(self.work.job, self.work.width.suffix, self.numbers[reduction], blocks)

    def _take_partials(self, users: Sequence[Node], split: RowGroup) -> Iterator[KernelEffect]:
        first, reductions = integers.multiply(self.group.row, split.blocks), needed(users, self.numbers)
        states = tuple(map(State, reductions))
        yield from map(Begin, states)
        if states:
            buffers = tuple(self._buffer(node, split) for node in reductions)
            yield TakePartials(states, buffers, first, split.blocks)
        yield from self.group.merge(states)
        yield from map(Finish, reductions)
