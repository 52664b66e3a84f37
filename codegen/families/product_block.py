"""One block's tile of some products: which lane holds which operand, and where the sums are left."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kernspec.codegen.cuda.kernel import Job
from kernspec.codegen.cuda.placement import Placement, Sweep, ThreadLayout
from kernspec.codegen.families.packs import unflatten, unflatten_point, unrolled
from kernspec.codegen.families.partials import loads_before
from kernspec.codegen.families.product_tilings import HOLDERS, LINES, Tiling, is_across, terms_in_run
from kernspec.codegen.families.products import DotProduct, Products
from kernspec.codegen.ir import host_values, integers, logic
from kernspec.codegen.ir.combiners import SUM
from kernspec.codegen.ir.effects import nodes_of
from kernspec.codegen.ir.integers import Linear
from kernspec.codegen.ir.kernel_effects import (
    WARP,
    Barrier,
    Factor,
    Fetch,
    KernelEffect,
    Multiply,
    ProductSum,
    Stores,
    repeat,
)
from kernspec.codegen.ir.nodes import TRUE, ZERO, Index, IndexValue, Node, Run, ThreadIndex, constant, walk
from kernspec.codegen.ir.reductions import Reduce
from kernspec.codegen.ir.tensors import Load, Tensor
from kernspec.codegen.lower.predicate import all_live
from kernspec.codegen.model.dtypes import FLOAT32

_HELD_POINTS = 4  # of a thread, whose loads start before the products


@dataclass(frozen=True)
class ProductBlock:
    job: Job
    products: Products
    tiling: Tiling
    batch: Sweep
    corner: tuple[Node, Node]  # its first row and its first column
    sizes: Mapping[Node, Node]  # dims, as multiples

    @property
    def thread(self) -> Node:
        return ThreadIndex(self.tiling.threads)

    @property
    def warp(self) -> Node:
        return self.job.named(integers.quotient(self.thread, constant(WARP)), "warp")

    def place(self, *sweeps: Sweep) -> Placement:
        return Placement(self.job.formula, ThreadLayout([self.batch, *sweeps], self.sizes))

    def row_sweep(self, row: Node) -> Sweep:
        sweep = self._lines(self.products.rows, self.tiling.rows, integers.add(self.corner[0], row))
        if self.tiling.has_all_rows and sweep.is_live != TRUE:
            return sweep
        is_inside = integers.less(row, constant(self.tiling.rows))
        return replace(sweep, is_live=logic.all_of(is_inside, sweep.is_live))

    def column_sweep(self, column: Node) -> Sweep:
        return self._lines(self.products.columns, self.tiling.columns, integers.add(self.corner[1], column))

    def column_pack_sweep(self, first: Node, pack: Node, element: Node) -> Sweep:
        start = integers.quotient(integers.add(self.corner[1], first), constant(LINES))
        return self._lines(self.products.columns, self.tiling.columns, integers.add(start, pack), element)

    def sums_of(self, product: DotProduct) -> Tensor:
        """A tile for each warp along the terms. A sum of a row has a value for each row of each warp."""
        tiling, name = self.tiling, self.job.formula.notes.names.get(product.node, "sum")
        if product in self.products.of_rows:
            size = tiling.term_warps * tiling.column_warps * tiling.own_rows
        else:
            size = tiling.term_warps * tiling.own_rows * tiling.pitch
        key = f"_{self.job.name}_sums_{product.node.digest.hex()}"
        return Tensor(key, FLOAT32, (constant(size),), label=f"{name}_of_warps", is_shared=True)

    def multiply(self) -> Iterator[Multiply]:
        """Sums with the same terms take one loop, in which they share what they can."""
        alike: dict[tuple[Node, ...], list[DotProduct]] = {}
        for each in *self.products.members, *self.products.of_rows:
            alike.setdefault(each.counts, []).append(each)
        return (_Lane(self, members).multiply() for members in alike.values())

    def effects(self) -> list[KernelEffect]:
        early, ending = self.finish()
        return [early, *self.multiply(), *ending]

    def finish(self) -> tuple[Fetch, list[KernelEffect]]:
        """(The loads that may start before the products, what follows those)."""
        early, stores = self.stores(ZERO, constant(self.tiling.rows), _HELD_POINTS)
        return early, [Barrier("every warp has left its sums"), *stores]

    def stores(self, first: Node, end: Node, held: int) -> tuple[Fetch, list[KernelEffect]]:
        """For the rows in shared memory, which start at `first`. Up to `held` points are unrolled."""
        tiling, named, products = self.tiling, self.job.named, self.products
        slots = -(-tiling.own_rows * tiling.columns // tiling.threads)
        slot, loops = unrolled(Run.UNROLLED, slots)
        if slots > held:
            loops = (Index("slot", constant(slots), Run.LOOP),)
            slot = integers.assume_below(IndexValue(loops[0]), constant(slots))
        point = integers.add(integers.scale(slot, tiling.threads), self.thread)
        row = named(integers.quotient(point, constant(tiling.columns)), "row_in_tile")
        column = named(integers.remainder(point, constant(tiling.columns)), "column_in_tile")
        named(integers.quotient(self.thread, constant(tiling.columns)), "row_of_thread")
        in_block = named(integers.add(first, row), "row_in_block")
        is_live = integers.less(in_block, end)
        place_of_sum = integers.add(integers.scale(row, tiling.pitch), column)
        totals = dict[Node, Node]()
        totals |= {each.node: self._total(each, place_of_sum, is_live) for each in products.members}
        totals |= {each.node: self._total(each, in_block, is_live) for each in products.of_rows}
        sweeps = [self.batch, self.row_sweep(in_block), self.column_sweep(column)]
        place = Placement(self.job.formula, ThreadLayout(sweeps, {**self.sizes, **totals}))
        effects = place.effects(self.job.formula.effects)
        stores = repeat(loops[: slots > held], [Stores(effects, loops)], constant(slots))
        return early_loads(nodes_of(effects)), stores

    def _total(self, product: DotProduct, place: Node, is_live: Node) -> Node:
        sums, warps = self.sums_of(product), self.tiling.term_warps
        part = Index("part", constant(warps), Run.SHORT)
        start = integers.scale(IndexValue(part), sums.shape[0].integer // warps) if warps > 1 else ZERO
        total: Node = Load(sums, integers.add(start, place), is_live, (0, 0))
        if warps > 1:
            total = Reduce(SUM, (part,), (part.count, TRUE, total, ZERO), FLOAT32, None)
        self.job.formula.notes.carry(product.node, total)
        return total

    def _lines(self, indices: Sequence[Index], in_tile: int, line: Node, element: Node = ZERO) -> Sweep:
        """With an `element`, a line is a pack of them."""
        counts = [integers.larger(self.place()(index.count), ZERO) for index in indices]
        counts[-1] = integers.quotient(counts[-1], constant(element.high + 1))
        lines = host_values.total(counts)
        are_whole = lines.low > 0 and host_values.divides(constant(in_tile // (element.high + 1)), lines)
        return Sweep(
            unflatten(line, indices, counts, element), TRUE if are_whole else integers.less(line, lines)
        )


def early_loads(roots: Sequence[Node]) -> Fetch:
    """Those that wait for nothing in shared memory."""
    shared = {each for each in walk(roots) if isinstance(each, Load) and each.tensor.is_shared}
    return Fetch(tuple(each for each in loads_before(roots, shared) if each not in shared))


class _Lane:
    """One lane's way through the terms of some sums: a run of neighbouring ones at each step."""

    def __init__(self, block: ProductBlock, members: Sequence[DotProduct]) -> None:
        self.block, self.members = block, members
        tiling, named, thread = block.tiling, block.job.named, block.thread
        self.line = named(
            integers.quotient(integers.remainder(thread, constant(WARP)), constant(HOLDERS)), "line"
        )
        holder = named(integers.remainder(thread, constant(HOLDERS)), "holder")
        self.term_warp = named(integers.remainder(block.warp, constant(tiling.term_warps)), "term_warp")
        column_warp = integers.quotient(block.warp, constant(tiling.term_warps))
        self.first_column = integers.scale(column_warp, LINES * tiling.column_slots)

        self.counts = [block.place().count(each) for each in members[0].counts]
        self.terms = host_values.total(self.counts)
        self.run = max(math.gcd(terms_in_run(members), self.terms.multiple), LINES)
        self.runs = integers.ceil_div(self.terms, constant(self.run))
        self.stride = constant(HOLDERS * tiling.steps * tiling.term_warps)
        rolled = [Index("start", self.runs, Run.LOOP, self.stride)] * (self.runs.high > self.stride.integer)
        # Two steps side by side make the holders ask for a whole cache line, which costs no more than half.
        abreast = 2 if self.run == LINES and tiling.steps % 2 == 0 and not is_across(block.products) else 1
        step, steps = _unrolled("step", tiling.steps // abreast, Run.UNROLLED)
        side, sides = _unrolled("side", abreast, Run.UNROLLED)
        self.pack, packs = _unrolled("pack", self.run // LINES, Run.SHORT)
        self.loops = (*rolled, *steps, *sides, *packs)
        self.position = Linear.of(
            *((IndexValue(each), 1) for each in rolled),
            (self.term_warp, HOLDERS * tiling.steps),
            (step, HOLDERS * abreast),
            (holder, abreast),
            (side, 1),
        ).node()

    def multiply(self) -> Multiply:
        return Multiply(tuple(map(self._sum, self.members)), self.loops, self.runs)

    def _sum(self, product: DotProduct) -> ProductSum:
        block, tiling, target = self.block, self.block.tiling, self.block.sums_of(product)
        slot, slots = _unrolled("row_slot", tiling.own_rows // LINES, Run.UNROLLED)
        row = integers.add(integers.scale(block.warp if tiling.is_staged else slot, LINES), self.line)
        rows = replace(block.row_sweep(row), loops=slots)
        of_row = self._factor(product, product.of_row, rows)
        if product in block.products.of_rows:
            first = self._factor(product, product.of_column, rows)
            return ProductSum(first, of_row, target, integers.scale(block.warp, tiling.own_rows), pitch=None)
        corner = integers.add(integers.scale(self.term_warp, tiling.rows * tiling.pitch), self.first_column)
        return ProductSum(
            self._factor(product, product.of_column, self._columns()), of_row, target, corner, tiling.pitch
        )

    def _columns(self) -> Sweep:
        block, slots = self.block, self.block.tiling.column_slots
        count = block.place()(block.products.columns[-1].count)
        if slots == LINES and is_across(block.products) and count.multiple % LINES == 0:
            element, vector = unrolled(Run.VECTOR, LINES)
            return replace(block.column_pack_sweep(self.first_column, self.line, element), loops=vector)
        slot, loops = _unrolled("column_slot", slots, Run.UNROLLED)
        column = Linear.of((self.first_column, 1), (slot, LINES), (self.line, 1)).node()
        return replace(block.column_sweep(column), loops=loops)

    def _factor(self, product: DotProduct, value: Node, lines: Sweep) -> Factor:
        is_across_lines = any(each.run is Run.VECTOR for each in lines.loops)
        element, (index,) = (
            _unrolled("term", LINES, Run.SHORT) if is_across_lines else unrolled(Run.VECTOR, LINES)
        )
        is_in_runs = self.terms.multiple % self.run == 0
        position = integers.assume_below(self.position, self.runs) if is_in_runs else self.position
        term = Linear.of((position, self.run), (self.pack, LINES), (element, 1)).node()
        is_live = integers.less(self.position, self.runs) if is_in_runs else integers.less(term, self.terms)
        if is_in_runs and self.runs.low > 0 and host_values.divides(self.stride, self.runs):
            is_live = TRUE
        place = self.block.place(lines, Sweep(unflatten_point(term, product.loops, self.counts), is_live))
        # Both values of a term that is left out are 0, so that it adds nothing beside inf or NaN.
        is_kept = logic.all_of(all_live(product.loops), product.keep)
        return Factor(place(logic.choose(is_kept, value, constant(0, value.dtype))), lines.loops, index)


def _unrolled(name: str, count: int, run: Run) -> tuple[Node, tuple[Index, ...]]:
    loops = tuple(replace(each, name=name) for each in unrolled(run, count)[1])
    return IndexValue(loops[0]) if loops else ZERO, loops
