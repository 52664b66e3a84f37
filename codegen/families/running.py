"""The running schedule: a group goes along an axis tile by tile, and scans each from the total so far.

Where groups are too few to fill the GPU, several blocks share an axis. A kernel of its own then works out
each block's total first, so no block ever waits for another.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernspec.codegen.cuda.cache_hints import CacheHints, streaming_loads
from kernspec.codegen.cuda.kernel import Job, Kernel
from kernspec.codegen.cuda.placement import Placement, Sweep, ThreadLayout
from kernspec.codegen.families import map as map_schedule
from kernspec.codegen.families import row_groups
from kernspec.codegen.families.column_groups import ColumnGroup, column_group
from kernspec.codegen.families.packs import Box, Width, unrolled
from kernspec.codegen.families.partials import loads_before, partials
from kernspec.codegen.families.row_groups import RowGroup
from kernspec.codegen.ir import integers, logic
from kernspec.codegen.ir.accesses import Access, reads_in
from kernspec.codegen.ir.effects import nodes_of, stores_of
from kernspec.codegen.ir.host_values import SM_COUNT
from kernspec.codegen.ir.kernel_effects import (
    WARP,
    AddTerms,
    Barrier,
    Begin,
    Fetch,
    KernelEffect,
    Leave,
    LeavePartial,
    Repeat,
    RunInBlock,
    RunInThread,
    RunInWarp,
    Shared,
    State,
    Stores,
    TakePartials,
    Tile,
    merge_in_block,
    state_bytes,
    when,
)
from kernspec.codegen.ir.nodes import FALSE, ONE, TRUE, ZERO, Index, IndexValue, Node, Run, constant, walk
from kernspec.codegen.ir.reductions import Running
from kernspec.codegen.program import Buffer
from kernspec.codegen.render import macros

_THREADS = 512  # of a block, at most
_ROW_POINTS, _COLUMN_POINTS = 16, 32  # of a thread in a tile
_STRIP = 8  # packs of columns that a block spans
_LEAST_TILES = 4  # of an axis that is worth splitting
_BLOCKS_PER_SM = 2


def schedule(job: Job, scans: Sequence[Running]) -> list[Kernel]:
    """`scans` have one axis and one direction, and depend on every index."""
    formula, axis = job.formula, scans[0].axis
    assert axis is not None
    others = [index for index in formula.over if index != axis]
    if job.threads_alone:
        return [_alone(job, scans[0], axis, others)]
    accesses = [*reads_in(scans), *map(Access.of, stores_of(formula.effects))]
    accesses = [each for each in accesses if axis in each.indices]
    votes = {index: sum(each.runs_along(index) for each in accesses) for index in (axis, *reversed(others))}
    across = max(votes, key=votes.__getitem__)
    if across == axis:
        choices = map_schedule.store_widths(formula, [axis])
        return [each for width in choices for each in _AlongRows(job, width, scans, others).kernels()]
    others.sort(key=lambda index: index == across)
    choices = map_schedule.store_widths(formula, [across], may_be_ragged=False)
    return [each for width in choices for each in _DownColumns(job, width, scans, others).kernels()]


def _alone(job: Job, scan: Running, axis: Index, others: Sequence[Index]) -> Kernel:
    rows = Box(job, Width(), others)
    group, step = row_groups.alone(job, rows.packs), replace(axis, run=Run.LOOP)
    value = IndexValue(step)
    along = integers.subtract(integers.subtract(axis.count, ONE), value) if scan.is_reversed else value
    sweeps = [*rows.sweeps(group.row, TRUE), Sweep({axis: along}, loops=(step,))]
    effects = Placement(job.formula, ThreadLayout(sweeps)).effects(job.formula.effects)
    placed = [node for node in walk(nodes_of(effects)) if isinstance(node, Running)]
    body: tuple[KernelEffect, ...] = (*map(RunInThread, placed), Stores(effects, (step,)))
    return job.kernel(
        [
            Leave(logic.negate(group.has_row)),
            *(Begin(State(each)) for each in placed),
            Repeat((step,), axis.count, body),
        ],
        schedule="running",
        suffix="",
        about=macros("families/running.cu.j2").about_alone(axis.name),
        blocks=group.grid,
        threads=group.threads,
    )


class _Tiles:
    """What the two ways have in common. A subclass lays out a tile, and passes totals between blocks."""

    group: RowGroup
    tile: Tile
    lanes: Node  # of a warp that the scan spans
    warps: Node
    columns: Node = ONE
    own: tuple[Index, ...] = ()  # the unrolled loops over a thread's own columns
    about: str

    def __init__(self, job: Job, width: Width, scans: Sequence[Running]) -> None:
        assert scans[0].axis is not None
        self.job, self.width, self.text = job, width, macros("families/running.cu.j2")
        self.axis, self.is_reversed = scans[0].axis, scans[0].is_reversed
        self.along = Box(job, width, [self.axis])

    def split(self, group: RowGroup, tile: Node) -> Node:
        """Share the axis among blocks, and give the first pack of this block's current tile."""
        tiles = integers.ceil_div(self.along.packs, tile)
        is_split = logic.all_of(
            row_groups.leaves_sms_idle(group.grid), integers.less(constant(_LEAST_TILES - 1), tiles)
        )
        parts = integers.quotient(integers.scale(SM_COUNT, _BLOCKS_PER_SM), group.grid)
        each = logic.choose(is_split, integers.ceil_div(tiles, integers.larger(parts, constant(2))), tiles)
        self.share = self.job.passed(
            integers.multiply(each, tile), "block_share", 0, self.along.packs.high + tile.high
        )
        parts = logic.choose(is_split, integers.ceil_div(self.along.packs, self.share), ONE)
        self.group = replace(group, blocks=self.job.passed(parts, "parts", 1, 2**20))
        self.is_split = logic.all_of(self.width.when, is_split)
        self.start = Index("start", self.share, Run.LOOP, tile)
        first = integers.add(integers.multiply(self.group.part, self.share), IndexValue(self.start))
        return integers.assume_below(first, integers.scale(constant(self.share.high + tile.high), 2))

    def place(self, rows: Box, pack: Node, slots: Sequence[Index]) -> None:
        named, packs = self.job.named, self.along.packs
        is_live = named(integers.less(named(pack, "pack"), packs), "is_real")
        if self.is_reversed:
            pack = integers.subtract(integers.subtract(packs, ONE), pack)
        sweeps = self.group.row_sweeps(rows, ZERO)
        sweeps += self.along.sweeps(pack, is_live, (self.start, *slots), around=sweeps)
        layout = ThreadLayout(sweeps, self.width.sizes, has_work=self.group.has_row)
        self.effects = Placement(self.job.formula, layout).effects(self.job.formula.effects)
        self.scans = [node for node in walk(nodes_of(self.effects)) if isinstance(node, Running)]

    def kernels(self) -> list[Kernel]:
        if self.is_split == FALSE or not self.scans:
            return [self._stores()]
        states, terms = tuple(map(State, self.scans)), tuple(arg for node in self.scans for arg in node.args)
        is_last = integers.equal(integers.add(self.group.part, ONE), self.group.blocks)
        limit = logic.choose(is_last, ZERO, self.share)  # no block starts from the last one's total
        adding = Fetch(terms), AddTerms(states, (*self.tile.points, *self.own))
        effects: list[KernelEffect] = [
            *(Begin(each, self.own) for each in states),
            Repeat((self.start,), limit, adding),
        ]
        totals = self._kernel(
            [*effects, *self.leave(states)], "_totals", self.text.about_totals(), self.is_split
        )
        return [totals, self._stores()]

    def leave(self, states: Sequence[State]) -> Iterator[KernelEffect]:
        raise NotImplementedError

    def take(self, states: Sequence[State]) -> Iterator[KernelEffect]:
        raise NotImplementedError

    def _stores(self) -> Kernel:
        carries = [State(node) for node in self.scans]
        count = -(-self.group.threads // WARP) * self.columns.high
        arrays = [Shared(State(node, "in_warp"), count, self.own, "tile_totals") for node in self.scans]
        body: tuple[KernelEffect, ...] = (
            Fetch(tuple(loads_before(nodes_of(self.effects), self.scans))),
            Barrier("every warp has read the last tile's totals", between=self.start),
            *(RunInWarp(each, self.tile, self.lanes, self.columns) for each in arrays),
            Barrier("every warp has published its total"),
            *(
                RunInBlock(each, self.tile, carry, self.warps, self.columns)
                for each, carry in zip(arrays, carries, strict=True)
            ),
            Stores(self.effects, (*self.tile.points, *self.own)),
        )
        is_later = FALSE if self.is_split == FALSE else integers.less(ZERO, self.group.part)
        effects = [*(Begin(each, self.own) for each in carries), *when(is_later, list(self.take(carries)))]
        return self._kernel(
            [*effects, Repeat((self.start,), self.share, body)], "", self.about, self.width.when
        )

    def _kernel(self, effects: Sequence[KernelEffect], suffix: str, about: str, when: Node) -> Kernel:
        return self.job.kernel(
            effects,
            schedule="running",
            suffix=self.width.suffix + suffix,
            about=about
            + macros("families/rows.cu.j2").about_width(self.width.elements, bool(self.width.ragged)),
            blocks=self.group.grid,
            threads=self.group.threads,
            block=self.group.block,
            when=when,
            hints=CacheHints(ahead=streaming_loads(self.scans) if self.own and not suffix else frozenset()),
        )


class _AlongRows(_Tiles):
    def __init__(self, job: Job, width: Width, scans: Sequence[Running], others: Sequence[Index]) -> None:
        super().__init__(job, width, scans)
        rows, elements, warp = Box(job, width, others), self.along.elements, constant(WARP)
        depth = job.knobs.get("unroll") or min(max(_ROW_POINTS // elements, 2), 8)
        if self.along.packs.high <= 2 * WARP and not job.knobs.get("unroll"):
            depth = 2  # so that the lanes of a short row fill whole cache lines
        wanted = integers.ceil_div(self.along.packs, constant(depth))
        group = row_groups.fitted(job, rows.packs, wanted, job.knobs.get("threads") or _THREADS)
        size, member = group.in_block, job.named(group.member_in_block, "member")
        self.lanes = job.named(integers.smaller(size, warp), "lanes")
        self.warps = job.named(
            logic.choose(integers.less(warp, size), integers.quotient(size, warp), ZERO), "warps"
        )
        slot, slots = unrolled(Run.UNROLLED, depth)
        element = self.along.element
        element = integers.subtract(constant(elements - 1), element) if self.is_reversed else element
        self.tile = Tile(
            (*slots, *self.along.vector),
            integers.add(integers.scale(slot, elements), element),
            depth,
            elements,
        )
        self.about = self.text.about_rows(self.axis.name)
        pack = integers.add(
            self.split(group, integers.scale(size, depth)),
            integers.scale(integers.quotient(member, warp), WARP * depth),
            integers.multiply(slot, self.lanes),
            integers.remainder(member, warp),
        )
        self.place(rows, pack, slots)

    def leave(self, states: Sequence[State]) -> Iterator[KernelEffect]:
        yield from merge_in_block(states, self.group.in_block, fills_block=True)
        yield from (LeavePartial(state, self._buffer(at)) for at, state in enumerate(states))

    def take(self, states: Sequence[State]) -> Iterator[KernelEffect]:
        first, part = integers.multiply(self.group.row, self.group.blocks), self.group.part
        yield TakePartials(tuple(states), tuple(map(self._buffer, range(len(states)))), first, part)
        yield from merge_in_block(states, self.group.in_block, fills_block=True)

    def _buffer(self, number: int) -> Buffer:
        return partials(
            self.job, self.width.suffix, number, logic.choose(self.is_split, self.group.grid, ZERO)
        )


class _DownColumns(_Tiles):
    group: ColumnGroup

    def __init__(self, job: Job, width: Width, scans: Sequence[Running], others: Sequence[Index]) -> None:
        super().__init__(job, width, scans)
        rows = Box(job, width, others)
        depth = job.knobs.get("unroll") or min(max(_COLUMN_POINTS // rows.elements, 2), 8)
        members = integers.ceil_div(self.along.packs, constant(depth))
        threads, most = job.knobs.get("threads") or _THREADS, _STRIP if rows.elements > 1 else WARP
        group = column_group(job, rows, members, threads, most, sum(map(state_bytes, scans)) * 3 // 2)
        self.lanes, self.columns, self.own = constant(WARP), group.columns, group.own
        self.warps = job.named(integers.quotient(group.block or constant(threads), self.lanes), "warps")
        slot, slots = unrolled(Run.UNROLLED, depth)
        self.tile, self.about = (
            Tile(slots, slot, 1, depth),
            self.text.about_columns(self.axis.name, others[-1].name),
        )
        first = self.split(group, integers.scale(group.in_block, depth))
        self.place(rows, integers.add(first, integers.scale(group.member_in_block, depth), slot), slots)

    def leave(self, states: Sequence[State]) -> Iterator[KernelEffect]:
        yield from self.group.merge(states)
        for state, buffer in self._buffers(states):
            yield from self.group.leave(state, buffer)

    def take(self, states: Sequence[State]) -> Iterator[KernelEffect]:
        yield from self.group.take_parts(self._buffers(states), self.group.part)

    def _buffers(self, states: Sequence[State]) -> list[tuple[State, Buffer]]:
        return [
            (
                each,
                self.group.buffer(
                    f"{self.width.suffix}_totals_{at}", each.of, self.group.blocks, self.is_split
                ),
            )
            for at, each in enumerate(states)
        ]
