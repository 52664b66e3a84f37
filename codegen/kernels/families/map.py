"""The map family: each thread takes a few packs of points, and needs no other thread."""

from __future__ import annotations

from kernspec.codegen.formula import integers, logic, memory
from kernspec.codegen.formula.graph import TRUE, ZERO, Index, Node, Op, Run, constant, walk
from kernspec.codegen.formula.memory import Formula
from kernspec.codegen.kernels import sizes
from kernspec.codegen.kernels.families.points import (
    BLOCK,
    Access,
    Width,
    thread_in_block,
    unflatten,
    unrolled,
    widths,
    within,
)
from kernspec.codegen.kernels.placement import Placement, Plan, Sweep
from kernspec.codegen.kernels.stage import Job, Kernel
from kernspec.codegen.kernels.stores import write_effects
from kernspec.codegen.render import macros
from kernspec.codegen.variant import ALIGNMENT, Layout

_THREADS = 256
_WARP = 32
_FULL_ROW = 64  # packs: enough for a warp and all its slots


def schedule(job: Job) -> list[Kernel]:
    return [_kernel(job, width) for width in store_widths(job.formula)]


def store_widths(formula: Formula) -> list[Width]:
    """Packs as wide as one store of the largest dtype allows."""
    accesses = {index: stores_along(formula, index) for index in formula.over[-1:]}
    largest = max(
        (access.tensor.dtype.size for each in accesses.values() for access in each), default=ALIGNMENT
    )
    return widths(formula, accesses, ALIGNMENT // largest)


def stores_along(formula: Formula, index: Index) -> list[Access]:
    accesses = (Access.of(store) for store in memory.stores_of(formula.effects) if not store.is_atomic)
    return [access for access in accesses if access.runs_along(index)]


def _kernel(job: Job, width: Width) -> Kernel:
    formula, text = job.formula, macros("families/map.cu.j2")
    over, threads = formula.over, job.knobs.get("threads") or _THREADS
    counts = width.counts(formula, over)
    split, per_row, depth = _rows(counts, width.lanes, job.knobs.get("unroll", 0))
    lane, lanes = unrolled(Run.LANES, width.lanes)
    slot, slots = unrolled(Run.SLOTS, depth)
    thread, packs = thread_in_block(threads), sizes.total(counts[split:])
    if per_row:
        # What the packs of a row have in common is worked out once for all those of a thread.
        worker = job.named(integers.add(integers.scale(BLOCK, threads), thread), "worker")
        row, rows = (
            job.named(integers.quotient(worker, constant(per_row)), "row"),
            sizes.total(counts[:split]),
        )
        first = job.named(integers.remainder(worker, constant(per_row)), "first_pack")
        blocks = integers.ceil_div(integers.scale(rows, per_row), constant(threads))
        has_row, sweeps = integers.less(row, rows), [Sweep(unflatten(row, over[:split], counts[:split]))]
        pack = integers.add(first, integers.scale(slot, per_row))
        if width.lanes == 1 and per_row % _WARP == 0 and per_row * depth - packs.data >= _WARP - 1:
            pack = integers.subtract(pack, job.named(_misalignment(formula, sweeps[0]), "misalignment"))
        is_live = logic.all_of(logic.negate(integers.less(pack, ZERO)), integers.less(pack, packs))
        job.named(is_live, "is_real")
    else:
        first = job.named(integers.add(integers.scale(BLOCK, threads * depth), thread), "first_pack")
        pack = integers.add(first, integers.scale(slot, threads))
        blocks = integers.ceil_div(packs, constant(threads * depth))
        has_row, is_live = TRUE, within(job, first, integers.scale(slot, threads), packs)
        sweeps = []
    values = unflatten(job.named(pack, "pack"), over[split:], counts[split:], lane)
    sweeps.append(Sweep(values, is_live, (*slots, *lanes)))
    effects = Placement(formula, Plan(sweeps, width.sizes)).effects(formula.effects)
    out = job.emitter([has_row, *memory.nodes_of(effects)])
    if has_row != TRUE:
        out.line(text.leave_if(out.code(logic.negate(has_row))))
    write_effects(out, effects, (*slots, *lanes))
    about = text.about(depth, width.lanes, per_row, [index.name for index in over[split:]])
    return job.kernel(
        out,
        suffix=width.suffix,
        about=about,
        blocks=blocks,
        threads=threads,
        when=width.when,
        independent_threads=True,
    )


def _misalignment(formula: Formula, row: Sweep) -> Node:
    """How far into a warp's worth of elements a row's first store lands. Spare threads can take that up."""
    start = Sweep({index: ZERO for index in formula.over if index not in row.values})
    for store in stores_along(formula, formula.over[-1]):
        if store.tensor.layout is Layout.DENSE and all(map(_is_of_indices, store.position)):
            offset = Placement(formula, Plan([row, start])).offset(store.tensor, store.position)
            if not offset.indices:
                return integers.remainder(offset, constant(_WARP))
    return ZERO


def _is_of_indices(axis: Node) -> bool:
    return all(node.op in (Op.INDEX, Op.SUM, Op.CONSTANT) for node in walk([axis]))


def _rows(counts: list[Node], lanes: int, unroll: int) -> tuple[int, int, int]:
    """(The first axis of a row, the threads of a row, the packs of a thread). With no rows, 0 threads."""
    split, packs = len(counts), 1
    while split and counts[split - 1].is_constant and packs < _FULL_ROW:
        split -= 1
        packs *= counts[split].data
    neighbours = 8 if lanes > 1 else _WARP  # the threads that together fill a cache line
    usual = 2 if lanes > 1 else 8
    depth = min(unroll, packs) if unroll else min(usual, packs // neighbours)
    if depth < 2 and not (unroll and packs > 1):
        return 0, 0, unroll or usual
    per_row = -(-packs // depth)
    if per_row > neighbours:
        per_row += -per_row % neighbours
    return split, per_row, -(-packs // per_row)
