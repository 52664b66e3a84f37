"""Work out reductions in kernels of their own, once for all the points that use them, into scratch."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from kernspec.codegen.cuda.kernel import Job
from kernspec.codegen.ir import host_values, integers, logic
from kernspec.codegen.ir.casts import convert
from kernspec.codegen.ir.effects import Formula, Notes, Store, nodes_of
from kernspec.codegen.ir.nodes import TRUE, ZERO, Index, IndexValue, Node, walk
from kernspec.codegen.ir.reductions import Reduce
from kernspec.codegen.ir.rewrite import Rewriter
from kernspec.codegen.ir.tensors import Read, Tensor
from kernspec.codegen.model.dtypes import INT32, INT64
from kernspec.codegen.program import Buffer


def hoisted(job: Job, nodes: Sequence[Node], number: int) -> tuple[Job, tuple[Buffer, ...], Job]:
    """For `nodes` with the same indices: (the job that stores them, where, the job that reads them)."""
    formula, name = job.formula, f"{job.name}_part{number}"
    looped = sorted(nodes[0].indices - set(formula.over), key=lambda index: index.serial)
    over = (*(index for index in formula.over if index in nodes[0].indices), *looped)
    position = tuple(map(IndexValue, over))
    shape = tuple(integers.larger(index.count, ZERO) for index in over)
    has_points = (integers.less(ZERO, index.count) for index in formula.over if index not in over)
    job = job.only_when(logic.all_of(*has_points))
    part = replace(job, name=name)
    size = host_values.on_host(host_values.total(shape))
    stores, buffers, reads = [], [], dict[Node, Node]()
    for at, node in enumerate(nodes):
        label = re.sub(r"[^A-Za-z0-9]+", "_", formula.notes.names.get(node, "kept")).strip("_")
        dtype = INT32 if node.dtype is INT64 and node.fits(INT32) else node.dtype
        tensor = Tensor(f"_{name}_{at}", dtype, shape, label=f"kept_{label}")
        where = formula.notes.places.get(node, job.where)
        stores.append(
            Store(replace(tensor, is_written=True), position, convert(node, dtype), TRUE, where=where)
        )
        buffers.append(Buffer(tensor.name, dtype, part.if_it_runs(size)))
        bounds = None if node.dtype.is_float else (min(node.low, 0), max(node.high, 0))
        for twin, indices in twins(node, formula):
            at_twin = [IndexValue(indices[index]) for index in over]
            reads[twin] = convert(Read(tensor, at_twin, TRUE, TRUE, bounds), node.dtype)
    part = replace(part, formula=replace(formula, over=over, effects=tuple(stores)))
    return part, tuple(buffers), job.rewritten(Rewriter(formula.notes, reads))


def twins(node: Node, formula: Formula) -> Iterator[tuple[Node, Mapping[Index, Index]]]:
    """The values that are `node` under other names for its indices, as two calls of one helper are."""
    yield node, {index: index for index in node.indices}
    if not isinstance(node, Reduce):
        return
    shape, indices = _nameless(node)
    if len(indices) < len(node.indices):
        return
    for other in walk(nodes_of(formula.effects)):
        if isinstance(other, Reduce) and other.combiner is node.combiner and other != node:
            other_shape, other_indices = _nameless(other)
            if other_shape == shape and len(other.indices) == len(indices):
                yield other, dict(zip(indices, other_indices, strict=True))


def _nameless(node: Reduce) -> tuple[object, list[Index]]:
    """(What twins have in common, its indices in the order of their first use)."""
    used = dict.fromkeys(each.index for each in walk(node.args) if isinstance(each, IndexValue))
    indices = [index for index in used if index in node.indices]
    numbered = enumerate([*node.loops, *indices])
    renamed = Rewriter(
        Notes(),
        {IndexValue(index): IndexValue(Index("", index.count, serial=-1 - at)) for at, index in numbered},
    )
    return (node.dtype, tuple(map(renamed, node.args))), indices
