"""Choose a formula's schedule from how it touches memory, whatever family its spec names."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from types import UnionType

from kernspec.codegen.cuda.kernel import Job, Kernel
from kernspec.codegen.families import (
    chains,
    columns,
    gathered,
    products,
    reshaping,
    rows,
    running,
    scan,
    step_parts,
    stepwise,
    tensor_cores,
    tiles,
)
from kernspec.codegen.families import map as map_schedule
from kernspec.codegen.families.hoisting import hoisted
from kernspec.codegen.host.partial import Gap, decide
from kernspec.codegen.ir import host_values, logic
from kernspec.codegen.ir.accesses import Access, reads_in
from kernspec.codegen.ir.effects import Formula, Loop, nodes_of, stores_of
from kernspec.codegen.ir.lists import is_stepwise
from kernspec.codegen.ir.nodes import FALSE, ONE, TRUE, Index, Less, Node, walk
from kernspec.codegen.ir.reductions import Reduce, Running, Scan
from kernspec.codegen.ir.tensors import FromTensor, Read, reads_written
from kernspec.codegen.program import Buffer

_FEW_TERMS = 4  # so few are cheaper to redo at each point than to share
_OWN_TERMS = 16  # of a point's own reduction, which its thread then takes alone
_WINDOW = 32  # the same, along each axis of a window that moves with the point
_TINY_AXIS = 4
_LONG_INNER = 64  # terms of a reduction inside a loop that are worth a result in scratch
_MOST_SHARED = 96  # reductions; the shared memory of a block holds no more


def schedule(job: Job, first_part: int = 1) -> list[Kernel]:
    if is_stepwise(nodes_of(job.formula.effects)):
        return _stepwise(step_parts.with_accrued_lists(job), first_part)
    if not _of_kind(job, Scan | Running) and (chained := chains.schedule(job, _long(job))):
        return chained
    kernels: list[Kernel] = []
    for number in itertools.count(first_part):
        while apart := not _of_kind(job, Scan | Running) and reshaping.with_groups_apart(
            job, _long(job, is_own=False)
        ):
            job = apart
        if not (nodes := _first_to_hoist(job)):
            break
        part, buffers, job = hoisted(job, nodes, number)
        kernels += _with_buffers(schedule(part), buffers)
    on_cores, when = _on_tensor_cores(job)
    others = _one_level(job.only_when(logic.negate(when))) if when != TRUE else []
    return [*kernels, *on_cores, *(each for each in others if not _is_never_launched(each, when))]


def _is_never_launched(kernel: Kernel, on_cores: Node) -> bool:
    """Whether no call launches it, as tensor cores take all those with more than one row."""
    if not (isinstance(on_cores, Less) and on_cores.left == ONE and kernel.launch.when) or kernel.buffers:
        return False
    facts = dict.fromkeys(kernel.launch.when.names, Gap.UNKNOWN) | {
        host_values.on_host(on_cores.right).text: 1
    }
    return decide(kernel.launch.when.tree, facts) is False


def _on_tensor_cores(job: Job) -> tuple[list[Kernel], Node]:
    """Their kernels, and the condition for the calls that get one."""
    if _of_kind(job, Scan | Running) or not (shared := _long(job)):
        return [], FALSE
    if apart := products.regrouped(job, shared):
        return _on_tensor_cores(apart)
    found = products.thin_products(job, shared)
    when = tensor_cores.suits(job, found) if found else FALSE
    return tensor_cores.schedule(job.only_when(when), found) if found and when != FALSE else [], when


def _with_buffers(kernels: Sequence[Kernel], buffers: Sequence[Buffer]) -> list[Kernel]:
    first, *others = kernels
    return [replace(first, buffers=(*first.buffers, *buffers)), *others]


def _stepwise(job: Job, number: int) -> list[Kernel]:
    if nodes := step_parts.first_to_hoist(job):
        part, buffers, job = hoisted(job, nodes, number)
        return [*_with_buffers(schedule(part), buffers), *schedule(job, number + 1)]
    if not (found := step_parts.long_selection(job)):
        return stepwise.schedule(job)
    node, when = found
    pieces, buffer, rest = step_parts.in_pieces(job.only_when(when), node)
    whole = [] if when == TRUE else stepwise.schedule(job.only_when(logic.negate(when)))
    rest = replace(rest, name=f"{job.name}_merged")
    return [*whole, *_with_buffers(stepwise.schedule(pieces), [buffer]), *stepwise.schedule(rest)]


def _one_level(job: Job) -> list[Kernel]:
    over = job.formula.over
    if _of_kind(job, Scan):
        return scan.schedule(job)
    if scans := [each for each in _of_kind(job, Running) if isinstance(each, Running)]:
        return running.schedule(job, scans)
    if not (shared := _long(job)):
        job = reshaping.in_store_order(job, over)
        return tiles.schedule(job) or gathered.schedule(job) or map_schedule.schedule(job)
    inner = [index for index in over if all(index not in each.indices for each in shared)]
    across = _across(job.formula, shared[0])
    if across is None or (job.threads_alone and inner):
        return rows.schedule(*reshaping.ready_to_share(reshaping.in_store_order(job, inner), shared))
    if job.threads_alone:
        return map_schedule.schedule(job)
    is_tiny = across.count.is_constant and across.count.integer <= _TINY_AXIS
    if is_tiny and not any(isinstance(each, Loop) for each in job.formula.effects):
        return schedule(replace(reshaping.spelled_out(job, across), name=f"{job.name}_joined"))
    return columns.schedule(job, shared, across)


def _of_kind(job: Job, kind: type[Node] | UnionType) -> list[Node]:
    return [node for node in walk(nodes_of(job.formula.effects)) if isinstance(node, kind)]


def _long(job: Job, is_own: bool = True) -> list[Reduce]:
    """The reductions that threads should share, or would if none were a point's own."""
    over = set(job.formula.over)
    found = (each for each in _of_kind(job, Reduce) if isinstance(each, Reduce) and each.combiner.commutes)
    long = [
        node
        for node in found
        if node.indices <= over and not _is_short(node, is_own and node.indices == over)
    ]
    return [] if len(long) > _MOST_SHARED and job.family != "reduce" and not reads_written(long) else long


def _is_short(node: Reduce, is_own: bool) -> bool:
    """Whether one thread should take it, which `is_own` if no other point has the same."""
    if not is_own and reads_written([node]):  # a point that redid it might come after another has stored
        return False
    merged = reshaping.merged_loops(node)
    lengths = [merged.count.high, *(index.count.high for index in merged.loops[1:])]
    if math.prod(lengths) <= (_OWN_TERMS if is_own else _FEW_TERMS):
        return True
    axes = (axis for read in reads_in([merged.term]) for axis in read.position)
    moves = any(
        not each.indices.isdisjoint(merged.loops) and not each.indices.isdisjoint(node.indices)
        for each in axes
    )
    return is_own and moves and max(lengths) <= _WINDOW


def _across(formula: Formula, node: Reduce) -> Index | None:
    """The index of the outputs that neighbouring threads should take, or None if they should take terms."""
    merged = reshaping.merged_loops(node)
    reads = [each for each in reads_in(merged.per_step) if not each.indices.isdisjoint(merged.loops)]
    along = [
        each
        for each in reads
        if any(each.runs_along(loop) and each.step(loop) is not None for loop in merged.loops)
    ]
    outer = [index for index in formula.over if index in node.indices and index.count.high > 1]

    def is_along(read: Access, index: Index) -> bool:
        return read.runs_along(index) and read.is_near(index)

    for index in reversed(outer):
        suits = all(index not in each.indices or is_along(each, index) for each in along)
        if suits and any(is_along(each, index) for each in reads):
            return index
    is_common = bool(outer) and all(outer[-1] not in each.indices for each in reads)
    has_points = len(node.indices) < len(formula.over)
    return outer[-1] if is_common and not has_points else None


def _first_to_hoist(job: Job) -> Sequence[Node]:
    """Values with the same indices that the rest of the formula cannot share a schedule with."""
    formula = job.formula
    if not _of_kind(job, Running) and (nested := _nested(job)):
        return nested[:1]
    for found in _stray_scans(job), _stray_reductions(job):
        if found:
            first = (
                min(found, key=lambda each: len(each.indices)) if isinstance(found[0], Reduce) else found[0]
            )
            alike = [each for each in found if _kind(formula, each) == _kind(formula, first)]
            # One that needs another stray value waits for its own turn.
            others = set(found) - set(alike)
            return [each for each in alike if each == first or others.isdisjoint(walk([each]))]
    return ()


def _nested(job: Job) -> list[Node]:
    """The long reductions inside a loop whose results take no more room than one of their reads."""
    over = set(job.formula.over)
    reductions = [each for each in _of_kind(job, Reduce) if isinstance(each, Reduce)]
    merged = {
        index
        for each in reductions
        for index in reshaping.merged_loops(each).loops
        if index not in each.loops
    }
    return [
        node
        for node in reductions
        if node.combiner.commutes and not node.indices <= over and node.loops[0] not in merged
        if node.count.high >= _LONG_INNER
        and all(host_values.host_knows(index.count) for index in node.indices)
        if any(node.indices <= read.indices and read.active == TRUE for read in reads_in([node.term]))
        if not any(isinstance(each, Scan) for each in walk([node]))
    ]


def _kind(formula: Formula, node: Node) -> object:
    if isinstance(node, Running):
        return (
            node.indices,
            node.axis,
            node.is_reversed,
            sum(isinstance(each, Running) for each in walk([node])),
        )
    assert isinstance(node, Reduce)
    return node.indices, _across(formula, node)


def _stray_scans(job: Job) -> list[Node]:
    formula, scans = job.formula, _of_kind(job, Running)
    users = _of_kind(job, Reduce | Running | Scan)
    nested = set(walk(arg for user in users for arg in user.args))
    stores = stores_of(formula.effects)

    def reads_others(node: Node) -> bool:
        """Whether it reads what another point stores."""
        return any(
            store.tensor.memory == each.tensor.memory
            and not (isinstance(each, Read) and each.position == store.position)
            for each in walk([node])
            if isinstance(each, FromTensor) and each.tensor.is_written
            for store in stores
        )

    has_prefix = any(isinstance(each, Scan) for each in users)
    fitting = [
        each
        for each in scans
        if each.indices == set(formula.over)
        and each not in nested
        and not has_prefix
        and not reads_others(each)
    ]
    return [
        each for each in scans if each not in fitting or _kind(formula, each) != _kind(formula, fitting[0])
    ]


def _stray_reductions(job: Job) -> list[Node]:
    formula, shared = job.formula, _long(job)
    if _of_kind(job, Scan | Running):
        return [each for each in shared if not any(isinstance(part, Scan) for part in walk([each]))]
    if not shared or _are_added_together(job, shared):
        return []
    main = max(reversed(shared), key=lambda each: len(each.indices))
    stray: list[Node] = [each for each in shared if _kind(formula, each) != _kind(formula, main)]
    return stray or ([*shared] if _stores_across_groups(job, main) else [])


def _are_added_together(job: Job, shared: Sequence[Reduce]) -> bool:
    """Whether a row's own sums read what its products do, and so cost less to repeat than a launch."""
    found = None if job.threads_alone else products.thin_products(job, shared)
    if not (found and found.of_rows) or any(_across(job.formula, each) for each in shared):
        return False
    tensors = {read.tensor for read in reads_in(each.of_row for each in found.members)}
    return all(read.tensor in tensors for read in reads_in(each.node for each in found.of_rows))


def _stores_across_groups(job: Job, main: Reduce) -> bool:
    """Whether the points of a group would store far apart, and those of its neighbours beside them."""
    inner = [index for index in job.formula.over if index not in main.indices]
    across = _across(job.formula, main)
    lanes = [across] if across else inner
    stores = [Access.of(each) for each in stores_of(job.formula.effects) if not each.is_atomic]
    return bool(inner) and any(
        not each.indices.isdisjoint(inner)
        and any(each.runs_along(index) and each.is_near(index) for index in job.formula.over)
        and not any(each.runs_along(index) for index in lanes)
        for each in stores
    )
