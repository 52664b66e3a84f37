"""The schedule for a chain of two thin products, as in attention: the first one's results stay in the block.

A block multiplies its few rows by every term of the second product. A warp then works out each row's own
reductions of those results, such as their max, and the second product reads both from shared memory.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kernspec.codegen.cuda.kernel import Job, Kernel
from kernspec.codegen.cuda.placement import Placement, Sweep, ThreadLayout
from kernspec.codegen.families.hoisting import twins
from kernspec.codegen.families.packs import BLOCK, unflatten, unrolled
from kernspec.codegen.families.partials import rounds
from kernspec.codegen.families.product_block import ProductBlock, early_loads
from kernspec.codegen.families.product_tilings import HOLDERS, LINES, PACKS_IN_FLIGHT, Tiling, is_across
from kernspec.codegen.families.products import Products, products_of
from kernspec.codegen.ir import host_values, integers, logic
from kernspec.codegen.ir.effects import Store, nodes_of
from kernspec.codegen.ir.host_values import power_of_2
from kernspec.codegen.ir.kernel_effects import (
    WARP,
    Accumulate,
    Barrier,
    Finish,
    KernelEffect,
    MergeInWarp,
    State,
    Stores,
    repeat,
)
from kernspec.codegen.ir.nodes import TRUE, ZERO, Index, IndexValue, Node, Run, constant, walk
from kernspec.codegen.ir.reductions import Reduce
from kernspec.codegen.ir.rewrite import Rewriter
from kernspec.codegen.ir.tensors import Read, Tensor, reads_written
from kernspec.codegen.lower.predicate import all_live
from kernspec.codegen.model.dtypes import FLOAT32
from kernspec.codegen.render import macros

_MOST_ROWS, _LEAST_TERMS = 32, 16
_MOST_SHARED_BYTES = 46 * 1024


@dataclass(frozen=True)
class _Chain:
    first: Products  # one product, whose column is the index of a loop
    first_tiling: Tiling
    second_tiling: Tiling
    own: frozenset[Index]  # the indices of the batch and the rows


def schedule(job: Job, shared: Sequence[Reduce]) -> list[Kernel]:
    """None unless the formula is such a chain, with static sizes that fit one block."""
    if job.threads_alone or not (chain := _found(job, shared)):
        return []
    batch = chain.first.batch
    sweep = Sweep(unflatten(BLOCK, batch, [index.count for index in batch]))
    first = ProductBlock(job, chain.first, chain.first_tiling, sweep, (ZERO, ZERO), {})
    job = _reading_first(first)
    statistics, job = _statistics(replace(first, job=job), chain.own)
    nodes = [each for each in walk(nodes_of(job.formula.effects)) if _is_second(each, job)]
    if not (
        products := _oriented(
            [each for each in nodes if isinstance(each, Reduce)], job.formula.over, chain.own
        )
    ):
        return []
    second = ProductBlock(job, products, chain.second_tiling, sweep, (ZERO, ZERO), {})
    multiplies, (_, ending) = list(second.multiply()), second.finish()
    effects = [
        *first.multiply(),
        early_loads([each.of_column.value for multiply in multiplies for each in multiply.sums]),
        Barrier("the first product is in shared memory"),
        *statistics,
        *multiplies,
        *ending,
    ]
    about = macros("families/tensor_cores.cu.j2").about_chain(chain.first, products)
    blocks, tiling = host_values.total(index.count for index in batch), chain.first_tiling
    is_light = all(each.column_slots * each.steps <= PACKS_IN_FLIGHT // 2 for each in (tiling, second.tiling))
    return [
        job.kernel(
            effects,
            schedule="chain",
            suffix="_chain",
            about=about,
            blocks=blocks,
            threads=tiling.threads,
            resident=tiling.resident * 3 // 2 if is_light else tiling.resident,
        )
    ]


def _is_second(node: Node, job: Job) -> bool:
    return (
        isinstance(node, Reduce) and node.indices == set(job.formula.over) and node.count.high >= _LEAST_TERMS
    )


def _oriented(nodes: Sequence[Reduce], order: Sequence[Index], own: frozenset[Index]) -> Products | None:
    """With those indices as columns that are not of `own`."""
    found = products_of(nodes, order) if nodes else None
    for each in (found, found.swapped()) if found else ():
        if own.issuperset(each.rows) and (columns := tuple(i for i in each.columns if i not in own)):
            batch = tuple(index for index in order if index in own and index not in each.rows)
            return replace(each, batch=batch, columns=columns) if own.issuperset(each.batch) else None
    return None


def _found(job: Job, shared: Sequence[Reduce]) -> _Chain | None:
    over, nodes = job.formula.over, list(walk(nodes_of(job.formula.effects)))
    seconds = [each for each in shared if _is_second(each, job)]
    inner = [
        each
        for each in nodes
        if isinstance(each, Reduce) and each.count.high >= _LEAST_TERMS and not each.indices <= set(over)
    ]
    if not seconds or not inner or reads_written(nodes) or len(looped := inner[0].indices - set(over)) != 1:
        return None
    own = inner[0].indices - looped
    first = _oriented(inner[:1], [*(index for index in over if index in own), *looped], own)
    second = _oriented(seconds, over, own)
    copies = dict(twins(inner[0], job.formula))
    if copies.keys() != {*inner} or any(_is_stray(indices, own) for indices in copies.values()):
        return None
    if not (first and second) or first.rows != second.rows:
        return None
    if any(each not in seconds and not _is_statistic(each, own) for each in shared):
        return None
    if not all(host_values.host_knows(index.count) for index in first.batch):
        return None
    tilings = next(_tilings(first, second, len(shared)), None)
    return tilings and _Chain(first, *tilings, own)


def _is_stray(indices: Mapping[Index, Index], own: frozenset[Index]) -> bool:
    """Whether it is the first product of another block, or of more terms than the block holds."""
    return any(new != old if old in own else new.count != old.count for old, new in indices.items())


def _is_statistic(node: Node, own: frozenset[Index]) -> bool:
    if not isinstance(node, Reduce) or node.indices != own or not node.combiner.commutes:
        return False
    return node.dtype is FLOAT32 and node.count.is_constant and node.count.integer <= WARP * PACKS_IN_FLIGHT


def _tilings(first: Products, second: Products, sums: int) -> Iterator[tuple[Tiling, Tiling]]:
    sides = [
        host_values.total(index.count for index in each)
        for each in (first.rows, first.columns, second.columns)
    ]
    if not all(each.is_constant and each.integer > 0 for each in sides) or sides[0].integer > _MOST_ROWS:
        return
    rows, terms, columns = (-(-each.integer // LINES) for each in sides)
    for warps in (8, 4) if terms > 16 else (4,):
        slots = LINES if is_across(first) else power_of_2(-(-terms // warps))
        one = _stepped(Tiling(slots, rows, column_warps=warps), first)
        slots = LINES if is_across(second) else min(power_of_2(columns), 4)
        column_warps = power_of_2(-(-columns // slots))
        two = _stepped(Tiling(slots, rows, column_warps, max(warps // column_warps, 1)), second)
        floats = one.rows * (one.pitch + sums) + len(second.members) * two.term_warps * two.rows * two.pitch
        fits = one.column_slots <= LINES and one.columns >= LINES * terms and column_warps <= warps
        if fits and floats * FLOAT32.size <= _MOST_SHARED_BYTES:
            yield one, two


def _stepped(tiling: Tiling, products: Products) -> Tiling:
    strides = -(-max(each.terms.high for each in products.members) // (HOLDERS * LINES * tiling.term_warps))
    most = PACKS_IN_FLIGHT // (tiling.column_slots * len(products.members))
    return replace(tiling, steps=max(min(strides, most), 1))


def _row_of(rows: Sequence[Index]) -> Node:
    steps = (math.prod(each.count.integer for each in rows[at + 1 :]) for at in range(len(rows)))
    return integers.add(
        *(integers.scale(IndexValue(index), step) for index, step in zip(rows, steps, strict=True))
    )


def _reading_first(block: ProductBlock) -> Job:
    """With a read of shared memory for the first product, wherever the formula has it."""
    (product,), (column,), job = block.products.members, block.products.columns, block.job
    reads = dict[Node, Node]()
    for twin, indices in twins(product.node, job.formula):
        row = _row_of([indices[each] for each in block.products.rows])
        place = integers.add(integers.scale(row, block.tiling.pitch), IndexValue(indices[column]))
        reads[twin] = _read(block.sums_of(product), place, twin.indices)
    return job.rewritten(Rewriter(job.formula.notes, reads))


def _statistics(block: ProductBlock, own: frozenset[Index]) -> tuple[list[KernelEffect], Job]:
    """(How warps take each row's reductions to shared memory, the job that reads them there)."""
    job, rows, warps = block.job, block.products.rows, block.tiling.threads // WARP
    nodes = [
        each
        for each in walk(nodes_of(job.formula.effects))
        if isinstance(each, Reduce) and _is_statistic(each, own)
    ]
    lane, count = (
        integers.remainder(block.thread, constant(WARP)),
        math.prod(each.count.integer for each in rows),
    )
    turn = Index("turn", constant(count), Run.LOOP, constant(warps))
    row = block.warp if count <= warps else integers.add(IndexValue(turn), block.warp)

    def share(node: Reduce, terms: Node) -> list[Sweep]:
        if node not in nodes:
            return []
        slot, loops = unrolled(Run.UNROLLED, -(-terms.integer // WARP))
        term = integers.add(integers.scale(slot, WARP), lane)
        return [Sweep({node.loops[0]: term}, integers.less(term, terms), loops)]

    sweep = block.row_sweep(row)
    place = Placement(job.formula, ThreadLayout([block.batch, sweep], share=share))
    body, stores, reads = list[KernelEffect](), list[Store](), dict[Node, Node]()
    for node in itertools.chain(*rounds(nodes, nodes)):
        placed, name = place(node), job.formula.notes.names.get(node, "own")
        assert isinstance(placed, Reduce)
        if Finish(placed) not in body:  # two that are written apart may be the same for a thread
            body += [Accumulate((placed,)), MergeInWarp((State(placed),), constant(WARP)), Finish(placed)]
        kept = Tensor(
            f"_{job.name}_kept_{len(stores)}",
            FLOAT32,
            (constant(count),),
            label=f"{name}_of_rows",
            is_shared=True,
        )
        stores.append(Store(kept, (row,), placed, logic.all_of(sweep.is_live, integers.equal(lane, ZERO))))
        reads[node] = _read(kept, _row_of(rows), own)
    body = repeat([turn] * (count > warps), [*body, Stores(tuple(stores), ())], turn.count)
    effects = [*body, Barrier("each row's reductions are in shared memory")] if nodes else []
    return effects, job.rewritten(Rewriter(job.formula.notes, reads))


def _read(tensor: Tensor, place: Node, indices: frozenset[Index]) -> Node:
    """It counts as depending on `indices`, like the value that it stands for."""
    return Read(tensor, [place], TRUE, all_live(indices), None)
