"""Take out of a stepwise formula what other kernels do better: scans, long reductions and long selections."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kernspec.codegen.cuda.kernel import Job
from kernspec.codegen.errors import SpecError
from kernspec.codegen.families.spreading import MOST_HELD
from kernspec.codegen.ir import host_values, integers, logic, selections
from kernspec.codegen.ir.casts import convert
from kernspec.codegen.ir.effects import Store, flatten, made_by, nodes_of
from kernspec.codegen.ir.host_values import SM_COUNT
from kernspec.codegen.ir.lists import MAX_LENGTH, Accrual, Item, ListOf, Stepwise, TopK, is_stepwise
from kernspec.codegen.ir.nodes import FALSE, TRUE, ZERO, Index, IndexValue, Node, constant, walk
from kernspec.codegen.ir.recurrences import After, Recurrence
from kernspec.codegen.ir.reductions import Reduce, Running, Scan
from kernspec.codegen.ir.rewrite import Rewriter
from kernspec.codegen.ir.tensors import Read, Tensor
from kernspec.codegen.lower.running import OneStep, fits_a_list, levels_of
from kernspec.codegen.model.dtypes import INT32
from kernspec.codegen.program import Buffer

_PIECE = 8192  # terms of a long selection for one block, at least
_LONGEST_WHOLE = 32_768  # terms, which a block takes sooner than two kernels do


def with_accrued_lists(job: Job) -> Job:
    """A running reduction that depends on the steps, or lies inside one, is scanned by its group."""
    return job.rewritten(_Accruing(job))


class _Accruing(Rewriter):
    def __init__(self, job: Job) -> None:
        super().__init__(job.formula.notes)
        self.over, self.levels = frozenset(job.formula.over), levels_of(job.formula)

    def visit(self, node: Node) -> Node:
        new = super().visit(node)
        if not (isinstance(new, Running) and new.axis and fits_a_list(new, new.axis, self.levels)):
            return new
        if new.indices <= self.over and not is_stepwise([new]):
            return new
        accrual = Accrual(new.combiner, new.is_reversed, new.dtype, new.bounds)
        accrued = ListOf.over(new.axis, new.term, new.keep, accrual)
        self.notes.carry(node, accrued)
        return Item(accrued, IndexValue(new.axis))


def first_to_hoist(job: Job) -> Sequence[Node]:
    """Values with the same indices."""
    formula = job.formula
    nodes, over = list(walk(nodes_of(formula.effects))), frozenset(formula.over)
    if scan := next((each for each in nodes if isinstance(each, Scan | Running)), None):
        if not set(map(made_by, flatten(formula.effects))).isdisjoint(walk([scan])):
            raise SpecError.at(
                formula.notes.places.get(scan, job.where),
                "a prefix_sum cannot wait for an atomic update or a loop that stores; store its term to "
                "scratch, and add it up in a later stage",
            )
        return [scan.term] if is_stepwise([scan]) else [scan]
    used = over.intersection(
        i for each in nodes if isinstance(each, ListOf | TopK | Recurrence) for i in each.indices
    )
    if any(map(made_by, flatten(formula.effects))):
        used = over
    long = [
        each
        for each in nodes
        if isinstance(each, Reduce) and each.indices <= over and not is_stepwise([each])
        if each.count.high > (MAX_LENGTH if each.indices == used else 64)
    ]
    return [each for each in long if each.indices == long[-1].indices] or _before_long_reduction(job, nodes)


def _before_long_reduction(job: Job, nodes: Sequence[Node]) -> list[Node]:
    """The results of loops that alone keep a very long reduction from being split over blocks."""
    if any(map(made_by, flatten(job.formula.effects))):
        return []
    over = frozenset(job.formula.over)
    for node in nodes:
        if isinstance(node, Reduce) and node.indices <= over and node.count.low > _LONGEST_WHOLE:
            parts = walk([node], lambda each: not isinstance(each, Stepwise))
            found = [each for each in parts if isinstance(each, Stepwise)]
            if found and all(
                isinstance(e, After) and e.length is None and e.indices <= node.indices for e in found
            ):
                return [each for each in found if each.indices == found[0].indices]
    return []


def long_selection(job: Job) -> tuple[TopK, Node] | None:
    """One that several blocks should share in some calls, and the condition for those."""
    over = frozenset(job.formula.over)
    for node in () if job.threads_alone else walk(nodes_of(job.formula.effects)):
        if not isinstance(node, TopK) or not node.indices <= over or is_stepwise(node.args):
            continue
        (index,) = node.loops
        has_loops = any(isinstance(each, Reduce) and index in each.indices for each in walk(node.args))
        if has_loops or not host_values.host_knows(index.count) or not index.count.fits(INT32):
            continue
        rows = host_values.total(each.count for each in job.formula.over if each in node.indices)
        when = logic.all_of(
            integers.less(constant(max(2 * _piece(node), _LONGEST_WHOLE)), index.count),
            integers.less(rows, SM_COUNT),
        )
        if when != FALSE:
            return node, when
    return None


def _piece(node: TopK) -> int:
    return max(_PIECE, MOST_HELD * selections.least_threads(node.length))


def in_pieces(job: Job, node: TopK) -> tuple[Job, Buffer, Job]:
    """(The job that finds each piece's winners, where it leaves them, the job that selects among those).

    Equal terms lie there in the order of their positions, so the lowest still wins.
    """
    formula, notes, (index,), k = job.formula, job.formula.notes, node.loops, constant(node.length)
    rows = [each for each in formula.over if each in node.indices]
    pieces = integers.ceil_div(index.count, constant(_piece(node)))
    piece, place, step, winner, candidate = (
        Index(name, count, serial=-1 - at)
        for at, (name, count) in enumerate(
            [
                ("piece", pieces),
                ("place", k),
                (index.name, constant(_piece(node))),
                ("winner", k),
                ("candidate", integers.multiply(pieces, k)),
            ]
        )
    )
    shape = (*(each.count for each in rows), candidate.count)
    found = Tensor(f"_{job.name}_candidates", INT32, shape, label="candidates")

    def selection(loop: Index, at: Node, is_real: Node, keep: Node) -> TopK:
        one = OneStep(notes, node, at, is_real)
        new = TopK.over(loop, node.length, logic.all_of(is_real, one(keep)), one(node.term))
        notes.carry(node, new)
        return new

    def candidate_at(at: Node, inside: Node) -> Node:
        return convert(Read(found, [*map(IndexValue, rows), at], inside, TRUE, node.bounds), node.dtype)

    first = integers.scale(IndexValue(piece), _piece(node))
    at = integers.add(first, IndexValue(step))
    local = Item(selection(step, at, integers.less(at, index.count), node.keep), IndexValue(place))
    value = logic.choose(integers.less(local, ZERO), local, integers.add(first, local))
    position = (
        *map(IndexValue, rows),
        integers.add(integers.multiply(IndexValue(piece), k), IndexValue(place)),
    )
    store = Store(
        replace(found, is_written=True), position, convert(value, INT32), TRUE, where=notes.places.get(node)
    )
    part = replace(
        job, name=f"{job.name}_pieces", formula=replace(formula, over=(*rows, piece, place), effects=(store,))
    )

    at = candidate_at(IndexValue(candidate), TRUE)
    best = Item(selection(candidate, at, logic.negate(integers.less(at, ZERO)), TRUE), IndexValue(winner))
    is_found = logic.negate(integers.less(best, ZERO))
    winners = ListOf.over(winner, logic.choose(is_found, candidate_at(best, is_found), constant(-1)))
    notes.carry(node, winners)
    size = host_values.on_host(host_values.total(shape))
    buffer = Buffer(found.name, INT32, job.if_it_runs(size))
    return part, buffer, job.rewritten(Rewriter(notes, {node: winners}))
