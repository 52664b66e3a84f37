"""The reduce family: a group of threads shares each reduction, then the points that use its result.

A group is part of a warp, several warps, or, for a few long rows, several blocks. Blocks cannot wait for each
other, so then each round of reductions is a kernel of its own that leaves partial results to the next.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from kernspec.codegen.formula import integers, logic, memory
from kernspec.codegen.formula.bindings import from_host
from kernspec.codegen.formula.graph import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Index,
    Node,
    Op,
    Run,
    constant,
    index_value,
    walk,
)
from kernspec.codegen.kernels import sizes
from kernspec.codegen.kernels.emitter import Emitter
from kernspec.codegen.kernels.families import map as map_family
from kernspec.codegen.kernels.families.points import (
    BLOCK,
    Access,
    Width,
    thread_in_block,
    unflatten,
    unrolled,
    widths,
)
from kernspec.codegen.kernels.families.rounds import needed, partials, rounds
from kernspec.codegen.kernels.placement import Placement, Plan, Sweep
from kernspec.codegen.kernels.stage import Job, Kernel
from kernspec.codegen.kernels.stores import write_effects
from kernspec.codegen.program import Buffer
from kernspec.codegen.render import macros
from kernspec.codegen.syntax import Expr
from kernspec.codegen.variant import ALIGNMENT

_UNROLL = 4
_SMALL_BLOCK, _USUAL_BLOCK, _LARGEST_BLOCK = 128, 256, 1024
_LONG_ROW = _LARGEST_BLOCK * _UNROLL  # packs; a longer row does not fit in one block's registers
_BLOCKS_PER_SM = 4  # with fewer rows than this, long rows are split


def schedule(job: Job) -> list[Kernel]:
    formula = job.formula
    nodes = walk(memory.nodes_of(formula.effects))
    shared = [node for node in nodes if node.op is Op.REDUCE and node.indices <= set(formula.over)]
    if not shared:
        return map_family.schedule(job)
    outer = tuple(index for index in formula.over if any(index in node.indices for node in shared))
    inner = tuple(index for index in formula.over if index not in outer)
    accesses = {node.data.indices[0]: _reads_along(node) for node in shared}
    smallest = min((access.tensor.dtype.size for each in accesses.values() for access in each), default=4)
    accesses |= {index: map_family.stores_along(formula, index) for index in inner[-1:]}
    choices = widths(formula, accesses, ALIGNMENT // smallest)
    return [kernel for width in choices for kernel in _Schedule(job, width, shared, outer, inner).kernels()]


def _reads_along(reduction: Node) -> list[Access]:
    accesses = (Access.of(node) for node in walk(reduction.args[1:]) if node.op is Op.READ)
    return [access for access in accesses if access.runs_along(reduction.data.indices[0])]


@dataclass(frozen=True)
class _Group:
    """The threads of one row, as one of them sees it."""

    threads: int  # of a block
    in_block: Node  # the group's threads in this block
    blocks: Node = ONE

    @property
    def size(self) -> Node:
        return integers.multiply(self.in_block, self.blocks)


class _Schedule:
    def __init__(
        self, job: Job, width: Width, shared: Sequence[Node], outer: Sequence[Index], inner: Sequence[Index]
    ) -> None:
        self.job, self.width, self.shared, self.outer, self.inner = job, width, shared, outer, inner
        self.text = macros("families/reduce.cu.j2")
        self.unroll = job.knobs.get("unroll") or _UNROLL
        self.outer_counts = width.counts(job.formula, outer)
        self.inner_counts = width.counts(job.formula, inner)
        self.rows = sizes.total(self.outer_counts)

    def kernels(self) -> list[Kernel]:
        longest = self._longest()
        crowd = integers.scale(sizes.SM_COUNT, _BLOCKS_PER_SM)
        is_split = FALSE
        if longest:
            is_split = logic.all_of(
                integers.less(constant(_LONG_ROW), longest), integers.less(self.rows, crowd)
            )
        kernels = []
        if is_split != TRUE:
            kernels.append(self._kernel(self._group(longest), logic.negate(is_split)))
        if longest and is_split != FALSE:
            enough = integers.ceil_div(longest, constant(_USUAL_BLOCK * self.unroll))
            parts = integers.smaller(enough, integers.ceil_div(integers.scale(crowd, 2), self.rows))
            parts = self.job.named(from_host(sizes.on_host(parts), (1, 2**20)), "row_blocks")
            group = _Group(_USUAL_BLOCK, constant(_USUAL_BLOCK), parts)
            for number in range(len(rounds(self.shared, self.shared))):
                kernels.append(self._kernel(group, is_split, number))
            kernels.append(self._kernel(group, is_split))
        return kernels

    def _longest(self) -> Node | None:
        """The most packs that a group goes through, or None if that depends on the data."""
        longest = sizes.total(self.inner_counts)
        for index in (node.data.indices[0] for node in self.shared):
            if not sizes.host_knows(index.count):
                return None
            longest = integers.larger(longest, *self.width.counts(self.job.formula, [index]))
        return longest

    def _group(self, longest: Node | None) -> _Group:
        threads = self.job.knobs.get("threads")
        if longest and longest.is_constant and longest.data <= _LONG_ROW:
            # Fewer than four threads would not fill a sector between them.
            wanted = max(-(-longest.data // self.unroll), min(longest.data, 4))
            size = min(1 << (wanted - 1).bit_length(), _LARGEST_BLOCK)
            return _Group(max(size, threads or _SMALL_BLOCK), constant(size))
        threads = threads or _USUAL_BLOCK
        if longest:
            wanted_node = integers.ceil_div(longest, constant(self.unroll))
        else:
            wanted_node = integers.larger(
                constant(32), integers.quotient(integers.scale(sizes.SM_COUNT, 1024), self.rows)
            )
        wanted_node = integers.smaller(wanted_node, constant(threads))
        if wanted_node == constant(threads):
            return _Group(threads, wanted_node)
        size_node = from_host(Expr(f"next_power_of_2({sizes.on_host(wanted_node)})"), (1, threads))
        return _Group(threads, self.job.named(size_node, "row_threads"))

    def _kernel(self, group: _Group, when: Node, only_round: int | None = None) -> Kernel:
        """The whole formula; or, where a group has several blocks, one round of its reductions or its stores."""
        job, formula = self.job, self.job.formula
        is_split, parts = group.blocks != ONE, group.blocks
        if is_split and only_round is None and not self.inner:
            group = _Group(group.threads, group.in_block)
        row, member, is_live, blocks = self._position(group)
        indices = {node.data.indices[0] for node in self.shared}

        def share(index: Index, count: Node) -> Sweep | None:
            if index not in indices:
                return None
            packs = integers.quotient(count, constant(self.width.lanes_of([index])))
            return self._sweep(group, member, [index], [packs])

        points = self._sweep(group, member, self.inner, self.inner_counts)
        sweeps = [Sweep(unflatten(row, self.outer, self.outer_counts), is_live), points]
        placement = Placement(formula, Plan(sweeps, self.width.sizes, share))
        placed = {placement(node): node for node in self.shared}
        if only_round is None:
            effects = placement.effects(formula.effects)
            goal = memory.nodes_of(effects)
        else:
            goal = [placement(node) for node in rounds(self.shared, self.shared)[only_round]]
        out = job.emitter(goal)
        sites = itertools.count()
        buffers = []
        if is_split:
            count = logic.choose(when, integers.multiply(self.rows, parts), ZERO)
            buffer = {
                node: partials(job, self.width.suffix, self.shared.index(placed[node]), count)
                for node in placed
            }
            inputs = goal if only_round is None else [arg for node in goal for arg in node.args]
            self._take_partials(
                out, needed(inputs, placed), buffer, integers.multiply(row, parts), parts, group, sites
            )
            if only_round is not None:
                buffers = [buffer[node] for node in goal]
                for node, state in self._reduce(out, goal, group, sites).items():
                    out.line(self.text.leave_partial(out.buffer(buffer[node], is_written=True), state))
        else:
            self._read_early(out, goal, group, placed)
            for each in rounds(goal, placed):
                for node, state in self._reduce(out, each, group, sites).items():
                    out.finish(node, state)
        if only_round is None:
            self._store(out, effects, points, group)
        suffix = f"_round_{only_round + 1}" if only_round is not None else "_finish" if is_split else ""
        return job.kernel(
            out,
            suffix=self.width.suffix + suffix,
            about=self.text.about(group.in_block.data, self.width.lanes, is_split, only_round),
            blocks=blocks,
            threads=group.threads,
            when=logic.all_of(self.width.when, when),
            buffers=buffers,
        )

    def _position(self, group: _Group) -> tuple[Node, Node, Node, Node]:
        """A thread's row, its place in the row's group, whether that row is real, and the blocks in all."""
        named, thread = self.job.named, thread_in_block(group.threads)
        if group.blocks != ONE:
            member = integers.add(
                integers.scale(integers.remainder(BLOCK, group.blocks), group.threads), thread
            )
            row = integers.quotient(BLOCK, group.blocks)
            return (
                named(row, "row"),
                named(member, "member"),
                TRUE,
                integers.multiply(self.rows, group.blocks),
            )
        per_block = integers.quotient(constant(group.threads), group.in_block)
        if per_block == ONE:
            return BLOCK, thread, TRUE, self.rows
        worker = integers.multiply(BLOCK, named(sizes.passed_in(per_block), "block_rows"))
        row = named(integers.add(worker, integers.quotient(thread, group.in_block)), "row")
        member = named(integers.remainder(thread, group.in_block), "member")
        return (
            row,
            member,
            named(integers.less(row, self.rows), "is_real_row"),
            integers.ceil_div(self.rows, per_block),
        )

    def _sweep(self, group: _Group, member: Node, indices: Sequence[Index], counts: Sequence[Node]) -> Sweep:
        """Equal extents give equal sweeps, so what a reduction has loaded is still there for the stores."""
        packs, size = sizes.total(counts), group.size
        lane, lanes = unrolled(Run.LANES, self.width.lanes_of(indices))
        steps = -(-packs.high // size.low)
        slot, slots = unrolled(Run.SLOTS, min(steps, self.unroll))
        pack, rolled = integers.add(member, integers.multiply(slot, size)), ()
        if steps > self.unroll:
            start = Index("start", packs, Run.LOOP, integers.scale(size, self.unroll))
            pack, rolled = integers.add(index_value(start), pack), (start,)
        is_live = self.job.named(integers.less(self.job.named(pack, "pack"), packs), "is_real")
        return Sweep(
            unflatten(pack, indices, counts, lane),
            is_live,
            (*rolled, *slots, *lanes),
            packs if rolled else ZERO,
        )

    def _read_early(
        self, out: Emitter, goal: Sequence[Node], group: _Group, placed: dict[Node, Node]
    ) -> None:
        """Start the loads that wait for no reduction. A large block has no registers for those of its stores."""
        waiting: set[Node] = set()
        for node in walk(goal):
            if node in placed or not waiting.isdisjoint(node.args):
                waiting.add(node)
        loads = (node for node in walk(goal) if node.op is Op.LOAD and node not in waiting)
        out.prefetch(node for node in loads if group.threads <= _USUAL_BLOCK or not node.indices)

    def _reduce(
        self, out: Emitter, reductions: Sequence[Node], group: _Group, sites: "itertools.count[int]"
    ) -> dict[Node, str]:
        alike: dict[object, list[Node]] = {}
        for node in reductions:
            alike.setdefault((node.data.indices, node.args[0]), []).append(node)
        states = {
            node: state
            for each in alike.values()
            for node, state in zip(each, out.accumulate(each), strict=True)
        }
        if group.in_block != ONE:
            out.line(self.text.merge(next(sites), out.code(group.in_block), list(states.values())))
        return states

    def _take_partials(
        self,
        out: Emitter,
        reductions: Sequence[Node],
        buffer: dict[Node, Buffer],
        first: Node,
        count: Node,
        group: _Group,
        sites: "itertools.count[int]",
    ) -> None:
        states = {node: out.begin(node) for node in reductions}
        for node, state in states.items():
            out.line(
                self.text.take_partials(out.buffer(buffer[node]), out.code(first), out.code(count), state)
            )
        if states:
            out.line(self.text.merge(next(sites), group.threads, list(states.values())))
        for node, state in states.items():
            out.finish(node, state)

    def _store(self, out: Emitter, effects: Sequence[memory.Effect], points: Sweep, group: _Group) -> None:
        nodes = memory.nodes_of(effects)
        reads_written = any(node.op in (Op.LOAD, Op.SEARCH) and node.data.is_written for node in walk(nodes))
        if reads_written and not self.inner and group.in_block != ONE:
            out.prefetch(nodes)
            out.line(self.text.wait_for_reads())
        with out.loops([index for index in points.loops if not index.is_unrolled], points.limit):
            write_effects(out, effects, points.loops)
