"""The scan family: each block takes a run of tiles, and starts from the totals of the blocks before it.

A kernel of its own works out those totals, so no block ever waits for another. One block needs none.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from kernspec.codegen.dtypes import BOOL, INT32, INT64, UINT64, DType
from kernspec.codegen.formula import integers, logic, memory
from kernspec.codegen.formula.bindings import from_host
from kernspec.codegen.formula.graph import (
    FALSE,
    ONE,
    ZERO,
    Index,
    Node,
    Op,
    Run,
    constant,
    index_value,
    walk,
)
from kernspec.codegen.kernels import cpp, sizes
from kernspec.codegen.kernels.emitter import Emitter
from kernspec.codegen.kernels.families import map as map_family
from kernspec.codegen.kernels.families.points import BLOCK, Width, thread_in_block, unflatten, within
from kernspec.codegen.kernels.families.rounds import loads_before, partials, rounds
from kernspec.codegen.kernels.placement import Placement, Plan, Sweep
from kernspec.codegen.kernels.stage import Job, Kernel
from kernspec.codegen.kernels.stores import write_effects
from kernspec.codegen.render import macros

_THREADS, _UNROLL = 512, 8
_SM_THREADS = 2048


def schedule(job: Job) -> list[Kernel]:
    if not any(node.op is Op.PREFIX for node in walk(memory.nodes_of(job.formula.effects))):
        return map_family.schedule(job)
    return _Schedule(job).kernels()


class _Schedule:
    def __init__(self, job: Job) -> None:
        self.job, self.text = job, macros("families/scan.cu.j2")
        self.threads, depth = job.knobs.get("threads") or _THREADS, job.knobs.get("unroll") or _UNROLL
        counts = Width().counts(job.formula, job.formula.over)
        points, tile = sizes.total(counts), constant(self.threads * depth)
        tiles = integers.ceil_div(points, tile)
        per_block = integers.ceil_div(tiles, integers.scale(sizes.SM_COUNT, _SM_THREADS // self.threads))
        run = from_host(sizes.on_host(integers.multiply(per_block, tile)), (1, 2**31 - 1))
        self.run = job.named(run, "block_points")
        self.blocks = integers.ceil_div(points, self.run)
        self.has_several = integers.less(ONE, tiles)
        self.start = Index("start", self.run, Run.LOOP, tile)
        self.slot = Index("slot", constant(depth), Run.SLOTS)
        self.effects = Placement(job.formula, Plan([self._sweep(counts)])).effects(job.formula.effects)
        self.sums = [node for node in walk(memory.nodes_of(self.effects)) if node.op is Op.PREFIX]
        room = logic.choose(self.has_several, self.blocks, ZERO)
        self.buffers = {node: partials(job, "", number, room) for number, node in enumerate(self.sums)}

    def kernels(self) -> list[Kernel]:
        needs_totals = self.has_several != FALSE
        return [
            *(self._totals(*each) for each in enumerate(rounds(self.sums, self.sums)) if needs_totals),
            self._stores(),
        ]

    def _sweep(self, counts: Sequence[Node]) -> Sweep:
        """The order of ks::scan_tile: a warp takes a run of points, 32 at a time."""
        named, thread, warp = self.job.named, thread_in_block(self.threads), constant(32)
        reach, ahead = 32 * self.slot.count.data, integers.scale(index_value(self.slot), 32)
        first = integers.add(
            integers.multiply(BLOCK, self.run),
            index_value(self.start),
            integers.scale(integers.quotient(thread, warp), reach),
            integers.remainder(thread, warp),
        )
        is_live = within(self.job, named(first, "first_point"), ahead, sizes.total(counts))
        values = unflatten(named(integers.add(first, ahead), "point"), self.job.formula.over, counts)
        return Sweep(values, is_live, (self.start, self.slot))

    def _totals(self, number: int, sums: Sequence[Node]) -> Kernel:
        terms = [node.args[0] for node in sums]
        out = self.job.emitter(terms)
        states = [self._state(out, node, "_in_block") for node in sums]
        with self._tiles(out, terms):
            out.prefetch(terms)
            with out.loops([self.slot]):
                for state, term in zip(states, terms, strict=True):
                    out.line(self.text.add(state, out.code(term)), term)
        out.line(self.text.merge(1, self.threads, states))
        for node, state in zip(sums, states, strict=True):
            out.line(self.text.leave_partial(out.buffer(self.buffers[node], is_written=True), state))
        return self.job.kernel(
            out,
            suffix=f"_totals_{number + 1}",
            about=self.text.about_totals(),
            blocks=self.blocks,
            threads=self.threads,
            when=self.has_several,
            buffers=[self.buffers[node] for node in sums],
        )

    def _stores(self) -> Kernel:
        nodes = memory.nodes_of(self.effects)
        out = self.job.emitter(nodes)
        with self._tiles(out, nodes):
            write_effects(out, self.effects, [self.slot])
        about = self.text.about(self.threads, self.slot.count.data)
        return self.job.kernel(out, suffix="", about=about, blocks=self.blocks, threads=self.threads)

    def _state(self, out: Emitter, node: Node, suffix: str) -> str:
        name = out.name(node, "count", suffix)
        out.line(self.text.empty(name, _total_type(node).c_name))
        return name

    @contextlib.contextmanager
    def _tiles(self, out: Emitter, roots: Sequence[Node]) -> Iterator[None]:
        """Open the loop over this block's tiles, with the prefix sums that `roots` need worked out in it."""
        carries = {node: self._state(out, node, "_so_far") for node in walk(roots) if node.op is Op.PREFIX}
        with out.loops([self.start], self.run):
            out.prefetch(loads_before(roots, carries))
            if carries and self.has_several != FALSE:
                buffers = [out.buffer(self.buffers[node]) for node in carries]
                start = out.code(index_value(self.start))
                out.line(self.text.carry_in(start, buffers, list(carries.values()), self.threads))
            for node, carry in carries.items():
                self._scan(out, node, carry)
            yield

    def _scan(self, out: Emitter, node: Node, carry: str) -> None:
        (term,), total = node.args, _total_type(node)
        element, local = (BOOL, INT32) if term.dtype is BOOL else (total, total)
        terms, sums = out.name(node, "count", "_terms"), out.name(node, "count")
        out.prefetch([term])
        out.keep(terms, element.c_name, [self.slot], lambda: out.code(term).text, node)
        out.line(self.text.scan(sums, terms, carry, total.c_name, local.c_name, self.slot.count.data), node)
        value = cpp.Code(sums + out.subscripts([self.slot]))
        out.blocks.open[-1].values[node] = cpp.cast(value, total, cpp.c_type(node))


def _total_type(node: Node) -> DType:
    """An integer sum may wrap, which C++ allows only the unsigned."""
    return UINT64 if node.dtype is INT64 and node.args[0].dtype is not BOOL else node.dtype
