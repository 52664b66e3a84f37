"""The map schedule: each thread takes a few packs of points, and needs no other thread."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kernspec.codegen.cuda.cache_hints import CacheHints
from kernspec.codegen.cuda.kernel import Job, Kernel
from kernspec.codegen.cuda.placement import Placement, Sweep, ThreadLayout
from kernspec.codegen.cuda.serial_loops import unrolled_steps
from kernspec.codegen.families.packs import BLOCK, Box, Width, unflatten, unrolled, within
from kernspec.codegen.families.vectorize import Axis, aligned_bytes, held_to, stores_along, widths
from kernspec.codegen.ir import host_values, integers, logic
from kernspec.codegen.ir.accesses import Access, reads_in
from kernspec.codegen.ir.effects import Formula, nodes_of
from kernspec.codegen.ir.kernel_effects import Leave, Stores
from kernspec.codegen.ir.nodes import (
    TRUE,
    ZERO,
    Index,
    Larger,
    Node,
    Run,
    Smaller,
    ThreadIndex,
    constant,
    walk,
)
from kernspec.codegen.ir.reductions import Reduce
from kernspec.codegen.ir.tensors import Load, Read
from kernspec.codegen.model.variant import ALIGNMENT
from kernspec.codegen.render import macros

_PACK_THREADS, _ELEMENT_THREADS, _GATHERING_THREADS = 128, 256, 64  # of a block
_FULL_ROW = 64  # packs: enough for a warp and all its slots
_WIDEST_READ = 64  # bytes that one read spans in a pack
_STACK, _GATHERING_STACK, _RAGGED_SLOTS = 2, 4, 2  # packs of a thread
_GATHERING_ELEMENTS = 4
_MANY_GATHERS = 3
_FEW_TERMS = 4


def schedule(job: Job) -> list[Kernel]:
    return [kernel(job, width) for width in store_widths(job.formula)]


def store_widths(
    formula: Formula, indices: Sequence[Index] | None = None, may_be_ragged: bool = True
) -> list[Width]:
    """Packs as wide as one store of the largest dtype allows."""
    indices = tuple(formula.over if indices is None else indices)
    if not indices or not (stores := stores_along(formula, indices[-1])):
        return [Width()]
    reads = reads_in(nodes_of(formula.effects))
    widest = ALIGNMENT // max(aligned_bytes(each, indices[-1]) for each in stores)
    if sum(_is_gathered(each, indices[-1]) for each in set(reads)) >= _MANY_GATHERS:
        widest = min(widest, _GATHERING_ELEMENTS)  # or each would spread a warp over several cache lines
    widest = held_to(widest, reads, indices[-1], _WIDEST_READ)
    return widths(formula, [Axis(indices, stores, reads)], widest, may_be_ragged)


class _Layout(NamedTuple):
    sweeps: list[Sweep]
    blocks: Node
    depth: int  # the packs of a thread
    has_work: Node = TRUE
    per_row: Node = ZERO  # the threads that share a row
    row: Sequence[Index] = ()
    stacked: str = ""  # the index along which a thread's packs lie, if they do


def kernel(job: Job, width: Width) -> Kernel:
    formula, box = job.formula, Box(job, width, job.formula.over)
    threads = job.knobs.get("threads") or (_PACK_THREADS if width.elements > 1 else _ELEMENT_THREADS)
    unroll = job.knobs.get("unroll", 0)
    if index := _shared_along(box):
        gathers = any(_is_gathered(each, box.indices[-1]) for each in reads_in(nodes_of(formula.effects)))
        threads = job.knobs.get("threads") or (_GATHERING_THREADS if gathers else threads)
        layout = _stacked(box, threads, unroll or (_GATHERING_STACK if gathers else _STACK), index)
    elif box.ragged and len(box.counts) > 1:
        layout = _ragged_rows(box, threads, unroll or _RAGGED_SLOTS)
    else:
        usual = _usual_slots(box)
        split, per_row, depth = _rows(
            [] if box.ragged else box.counts, width.elements, unroll or _few_slots(box), usual
        )
        layout = _static_rows(box, threads, depth, split, per_row) if per_row else _flat(box, threads, depth)
    effects = Placement(formula, ThreadLayout(layout.sweeps, width.sizes)).effects(formula.effects)
    leaving = [] if layout.has_work == TRUE else [Leave(logic.negate(layout.has_work))]
    row_threads = layout.per_row.integer if layout.per_row.is_constant else "row_threads"
    about = macros("families/map.cu.j2").about(
        layout.depth,
        width.elements,
        row_threads,
        [each.name for each in layout.row],
        layout.stacked,
        bool(box.ragged),
    )
    return job.kernel(
        [*leaving, Stores(effects, (*unrolled(Run.UNROLLED, layout.depth)[1], *box.vector))],
        schedule="map",
        suffix=width.suffix,
        about=about,
        blocks=layout.blocks,
        threads=threads,
        when=width.when,
        hints=CacheHints(
            kept=frozenset(filter(_is_row_index, walk(nodes_of(effects))) if layout.per_row.low >= 16 else ())
        ),
    )


def _flat(box: Box, threads: int, depth: int) -> _Layout:
    named, (slot, slots) = box.job.named, unrolled(Run.UNROLLED, depth)
    first = named(integers.add(integers.scale(BLOCK, threads * depth), ThreadIndex(threads)), "first_pack")
    ahead = integers.scale(slot, threads)
    sweeps = box.sweeps(
        named(integers.add(first, ahead), "pack"), within(box.job, first, ahead, box.packs), slots
    )
    return _Layout(sweeps, integers.ceil_div(box.packs, constant(threads * depth)), depth)


def _worker(box: Box, threads: int, workers: Node) -> tuple[Node, Node]:
    """(This thread's number, the blocks that have `workers` threads)."""
    worker = box.job.named(integers.add(integers.scale(BLOCK, threads), ThreadIndex(threads)), "worker")
    return worker, integers.ceil_div(workers, constant(threads))


def _in_rows(box: Box, threads: int, depth: int, split: int, per_row: Node) -> tuple[_Layout, Node, Node]:
    """What the packs of a row have in common is worked out once for all those of a thread.

    It gives the layout of the rows alone, and a pack of the row with whether it is live.
    """
    named, rows = box.job.named, host_values.total(box.counts[:split])
    workers = integers.multiply(rows, per_row)
    worker, blocks = _worker(box, threads, workers)
    row, first = named(integers.quotient(worker, per_row), "row"), integers.remainder(worker, per_row)
    ahead = integers.multiply(unrolled(Run.UNROLLED, depth)[0], per_row)
    pack = named(integers.add(named(first, "first_pack"), ahead), "pack")
    has_row = TRUE if host_values.divides(constant(threads), workers) else integers.less(row, rows)
    sweeps = [Sweep(unflatten(row, box.indices[:split], box.counts[:split]))]
    is_live = named(integers.less(pack, host_values.total(box.counts[split:])), "is_real")
    return _Layout(sweeps, blocks, depth, has_row, per_row, box.indices[split:]), pack, is_live


def _static_rows(box: Box, threads: int, depth: int, split: int, per_row: int) -> _Layout:
    layout, pack, is_live = _in_rows(box, threads, depth, split, constant(per_row))
    row = Box(box.job, box.width, layout.row).sweeps(pack, is_live, unrolled(Run.UNROLLED, depth)[1])
    return layout._replace(sweeps=[*layout.sweeps, *row])


def _ragged_rows(box: Box, threads: int, depth: int) -> _Layout:
    packs = box.counts[-1]
    per_row = box.job.passed(integers.ceil_div(packs, constant(depth)), "row_threads", 1, packs.high)
    # A pack past the row's end has no live element, and so needs no test of its own.
    layout, pack, _ = _in_rows(box, threads, depth, len(box.counts) - 1, per_row)
    return layout._replace(sweeps=box.in_row(layout.sweeps[0], pack, TRUE, unrolled(Run.UNROLLED, depth)[1]))


def _stacked(box: Box, threads: int, depth: int, index: Index) -> _Layout:
    (slot, slots), count = unrolled(Run.UNROLLED, depth), box.counts[box.indices.index(index)]
    stacks = [
        integers.ceil_div(count, constant(depth)) if each == index else packs
        for each, packs in zip(box.indices, box.counts, strict=True)
    ]
    worker, blocks = _worker(box, threads, host_values.total(stacks))
    values = unflatten(worker, box.indices, stacks, box.element)
    value = integers.add(integers.scale(values.pop(index), depth), slot)
    is_live = TRUE if count.multiple % depth == 0 else box.job.named(integers.less(value, count), "is_real")
    sweeps = [Sweep(values), Sweep({index: value}, is_live, (*slots, *box.vector))]
    return _Layout(
        sweeps, blocks, depth, integers.less(worker, host_values.total(stacks)), stacked=index.name
    )


def _is_gathered(read: Access, index: Index) -> bool:
    """Whether its last axis moves with `index` in a way that no wide load can follow, as in a resize."""
    nodes = walk(read.position[-1:], lambda each: index in each.indices)
    return any(
        index in node.indices and (node.dtype.is_float or isinstance(node, Smaller | Larger))
        for node in nodes
    )


def _is_row_index(node: Node) -> bool:
    if not isinstance(node, Load) or node.indices or node.dtype.is_float or node.dtype.size < 4:
        return False
    return not node.tensor.is_written and node.tensor.entries is None


def _shared_along(box: Box) -> Index | None:
    """An index whose neighbouring values share costly reads, as of `w[c, k]`, or index arithmetic."""
    if box.elements == 1 or box.ragged or len(box.indices) < 2:
        return None
    *rows, last = box.indices
    reads = reads_in(nodes_of(box.job.formula.effects))
    if any(rows[-1] not in each.indices and each.is_near(last) and each.skips(last) for each in reads):
        return rows[-1] if rows[-1].count.high >= _STACK else None
    gathers = {each for each in reads if _is_gathered(each, last)}
    places = {index for each in gathers for axis in each.position if axis.args for index in axis.indices}
    plain = (index for index in reversed(rows) if index not in places and index.count.high > 1)
    return next(plain, None) if len(gathers) >= _MANY_GATHERS else None


def _usual_slots(box: Box) -> int:
    """More where a pack's stores are narrow, so that a thread has as many bytes in flight."""
    stores = stores_along(box.job.formula, box.indices[-1]) if box.indices else []
    size = box.elements * max((each.step_bytes(box.indices[-1]) or 0 for each in stores), default=0)
    return 2 if size >= ALIGNMENT or (box.elements > 1 and size >= ALIGNMENT // 2) else 8


def _few_slots(box: Box) -> int:
    """The packs of a thread where the usual number would be too many, or else 0."""
    formula, elements, counts = box.job.formula, box.elements, box.counts
    nodes = list(walk(nodes_of(formula.effects)))
    if max((unrolled_steps(each) for each in nodes if isinstance(each, Reduce)), default=1) >= _FEW_TERMS:
        return 1 if elements > 1 else 4
    if elements == 1 or not counts[-1].is_constant or counts[-1].integer < _FULL_ROW:
        return 0
    # Where long rows are read 16 bytes at a time, one pack a thread is fastest, as for a copy.
    reads = (Access.of(node) for node in nodes if isinstance(node, Read))
    along = (each for each in reads if each.runs_along(formula.over[-1]))
    return int(all(each.tensor.dtype.size * elements >= ALIGNMENT for each in along))


def _rows(counts: list[Node], elements: int, unroll: int, usual: int) -> tuple[int, int, int]:
    """(The first axis of a row, the threads of a row, the packs of a thread). With no rows, 0 threads."""
    split, packs = len(counts), 1
    while split and counts[split - 1].is_constant and packs < _FULL_ROW:
        split -= 1
        packs *= counts[split].integer
    neighbours = 8 if elements > 1 else 32  # the threads that together fill a cache line
    depth = min(unroll, packs) if unroll else min(usual, packs // neighbours)
    if depth < 2 and not (unroll and packs > 1):
        return 0, 0, unroll or usual
    per_row = -(-packs // depth)
    if per_row > neighbours:
        per_row += -per_row % neighbours
    return split, per_row, -(-packs // per_row)
