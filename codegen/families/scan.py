"""The schedule of prefix_sum: each block takes a run of tiles, from the totals of the blocks before it.

A kernel of its own works out those totals, so no block ever waits for another. One block needs none.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kernspec.codegen.cuda.kernel import Job, Kernel
from kernspec.codegen.cuda.placement import Placement, Sweep, ThreadLayout
from kernspec.codegen.families import map as map_schedule
from kernspec.codegen.families.packs import BLOCK, Box, Width, unflatten, unrolled, within
from kernspec.codegen.families.partials import loads_before, partials, rounds
from kernspec.codegen.ir import host_values, integers, logic
from kernspec.codegen.ir.effects import nodes_of
from kernspec.codegen.ir.host_values import from_host
from kernspec.codegen.ir.kernel_effects import (
    AddTerms,
    Barrier,
    Begin,
    Fetch,
    KernelEffect,
    LeavePartial,
    Repeat,
    ScanBlock,
    ScanWarp,
    Shared,
    State,
    Stores,
    TakePartials,
    Tile,
    merge_in_block,
    when,
)
from kernspec.codegen.ir.nodes import (
    FALSE,
    ONE,
    ZERO,
    Index,
    IndexValue,
    Node,
    Run,
    ThreadIndex,
    constant,
    walk,
)
from kernspec.codegen.ir.reductions import Scan
from kernspec.codegen.render import macros

_TILE = 4096  # points
_SM_THREADS = 1024


def schedule(job: Job) -> list[Kernel]:
    choices = map_schedule.store_widths(job.formula, may_be_ragged=False)
    return [kernel for width in choices for kernel in _Schedule(job, width).kernels()]


class _Schedule:
    def __init__(self, job: Job, width: Width) -> None:
        self.job, self.width, self.text = job, width, macros("families/scan.cu.j2")
        points = 16 if width.elements >= 4 else 8  # of a thread; each of its packs costs a scan of the warp
        self.threads = job.knobs.get("threads") or _TILE // points
        self.depth = job.knobs.get("unroll") or points // width.elements
        counts = Box(job, width, job.formula.over).counts
        packs, tile = host_values.total(counts), constant(self.threads * self.depth)
        tiles = integers.ceil_div(packs, tile)
        per_block = integers.ceil_div(
            tiles, integers.scale(host_values.SM_COUNT, _SM_THREADS // self.threads)
        )
        run = from_host(host_values.on_host(integers.multiply(per_block, tile)), (1, 2**30))
        self.run = job.named(run, "block_share")
        self.blocks = integers.ceil_div(packs, self.run)
        self.has_several = logic.all_of(width.when, integers.less(ONE, tiles))
        self.start = Index("start", self.run, Run.LOOP, tile)
        (slot, slots), (element, vector) = (
            unrolled(Run.UNROLLED, self.depth),
            unrolled(Run.VECTOR, width.elements),
        )
        position = integers.add(integers.scale(slot, width.elements), element)
        self.tile = Tile((*slots, *vector), position, self.depth, width.elements)
        layout = ThreadLayout([self._sweep(counts, slot, element)], width.sizes)
        self.effects = Placement(job.formula, layout).effects(job.formula.effects)
        self.sums = [node for node in walk(nodes_of(self.effects)) if isinstance(node, Scan)]
        room = logic.choose(self.has_several, self.blocks, ZERO)
        self.buffers = {node: partials(job, width.suffix, at, room) for at, node in enumerate(self.sums)}

    def kernels(self) -> list[Kernel]:
        each_round = rounds(self.sums, self.sums) if self.has_several != FALSE else []
        return [*(self._totals(*each) for each in enumerate(each_round, 1)), self._stores()]

    def _sweep(self, counts: Sequence[Node], slot: Node, element: Node) -> Sweep:
        """The order of ks::scan_warp: a warp takes a run of packs, 32 at a time."""
        named, thread, warp = self.job.named, ThreadIndex(self.threads), constant(32)
        ahead = integers.scale(slot, 32)
        first = integers.add(
            named(integers.multiply(BLOCK, self.run), "before_block"),
            IndexValue(self.start),
            integers.scale(named(integers.quotient(thread, warp), "warp"), 32 * self.depth),
            named(integers.remainder(thread, warp), "lane"),
        )
        is_live = within(self.job, first, ahead, host_values.total(counts))
        values = unflatten(named(integers.add(first, ahead), "pack"), self.job.formula.over, counts, element)
        return Sweep(values, is_live, (self.start, *self.tile.points))

    def _totals(self, number: int, sums: Sequence[Scan]) -> Kernel:
        terms, states = tuple(node.term for node in sums), tuple(State(node, "in_block") for node in sums)
        effects = [
            *map(Begin, states),
            *self._tiles(terms, [Fetch(terms), AddTerms(states, self.tile.points)]),
            *merge_in_block(states, constant(self.threads)),
            *(LeavePartial(state, self.buffers[node]) for node, state in zip(sums, states, strict=True)),
        ]
        return self.job.kernel(
            effects,
            schedule="scan",
            suffix=f"{self.width.suffix}_totals_{number}",
            about=self.text.about_totals(),
            blocks=self.blocks,
            threads=self.threads,
            when=self.has_several,
        )

    def _stores(self) -> Kernel:
        width = self.width
        effects = list(self._tiles(nodes_of(self.effects), [Stores(self.effects, self.tile.points)]))
        about = self.text.about(self.threads * self.depth * width.elements, self.depth, width.elements)
        return self.job.kernel(
            effects,
            schedule="scan",
            suffix=width.suffix,
            about=about,
            blocks=self.blocks,
            threads=self.threads,
            when=width.when,
        )

    def _tiles(self, roots: Sequence[Node], then: Sequence[KernelEffect]) -> Iterator[KernelEffect]:
        """The loop over this block's tiles. It works out the scans that `roots` need before `then`."""
        carries = {node: State(node) for node in walk(roots) if isinstance(node, Scan)}
        body: list[KernelEffect] = [Fetch(tuple(loads_before(roots, carries)))]
        if carries and self.has_several != FALSE:
            taking = TakePartials(
                tuple(carries.values()), tuple(self.buffers[node] for node in carries), ZERO, BLOCK
            )
            is_due = logic.all_of(integers.equal(IndexValue(self.start), ZERO), integers.less(ZERO, BLOCK))
            body += when(is_due, [taking, *merge_in_block(list(carries.values()), constant(self.threads))])
        if carries:
            body.append(Barrier("every warp has read the last tile's totals", between=self.start))
        for scans in rounds(roots, carries):
            totals = {
                node: Shared(State(node, "in_warp", is_of_tile=True), role="tile_totals") for node in scans
            }
            body += [ScanWarp(totals[node], self.tile) for node in scans]
            body.append(Barrier("every warp has published its total"))
            body += [ScanBlock(totals[node], self.tile, carries[node]) for node in scans]
        yield from map(Begin, carries.values())
        yield Repeat((self.start,), self.run, (*body, *then))
