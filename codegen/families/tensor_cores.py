"""The schedule for thin products: a block multiplies a few rows by a strip of columns on tensor cores.

Few rows go from memory to the tensor cores through registers alone, and the warps split the terms. Many are
staged in shared memory. The sums meet there too, so that neighbouring threads store neighbouring columns.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from kernspec.codegen.cuda.kernel import Job, Kernel
from kernspec.codegen.cuda.placement import Sweep
from kernspec.codegen.families import staged_products
from kernspec.codegen.families.packs import BLOCK, unflatten
from kernspec.codegen.families.product_block import ProductBlock
from kernspec.codegen.families.product_tilings import LINES, Tiling, is_across, terms_in_run
from kernspec.codegen.families.products import Products
from kernspec.codegen.families.vectorize import as_multiples, dims_of
from kernspec.codegen.ir import host_values, integers, logic
from kernspec.codegen.ir.host_values import SM_COUNT
from kernspec.codegen.ir.nodes import FALSE, ONE, TRUE, Index, Node, constant
from kernspec.codegen.render import macros

_MOST_SUMS = 4
_LEAST_TERMS, _LEAST_COLUMNS = 32, 8
_LONG = 4096  # terms, which are better split over blocks than left to a few
_BLOCKS = 128  # that keep a large GPU busy
_LEAST_STAGED = 16  # blocks for 64 rows; with fewer, only many hundreds of rows would gain from the kernel
_LEAST_FILLED, _LEAST_FILLED_NARROW = 5 / 8, 3 / 4  # of the staged blocks that the GPU has room for


@dataclass(frozen=True)
class SizedProducts:
    job: Job
    products: Products

    @property
    def rows(self) -> Node:
        return host_values.total(index.count for index in self.products.rows)

    @property
    def columns(self) -> Node:
        return host_values.total(index.count for index in self.products.columns)

    @property
    def batch(self) -> Node:
        return host_values.total(index.count for index in self.products.batch)

    def tiles(self, tiling: Tiling) -> list[Node]:
        """How many there are along the batch, the columns and the rows."""
        columns, rows = constant(tiling.columns), constant(tiling.rows)
        bands = ONE if tiling.has_all_rows else integers.ceil_div(self.rows, rows)
        return [self.batch, integers.ceil_div(self.columns, columns), bands]


def suits(job: Job, products: Products) -> Node:
    """The condition for the calls that gain from tensor cores."""
    sized, members = SizedProducts(job, products), products.members
    counts = [sized.rows, sized.columns, sized.batch]
    if job.threads_alone or len(members) > _MOST_SUMS or not all(map(host_values.host_knows, counts)):
        return FALSE
    # One row of plain weights is bound by memory anyway, and the other schedules reach more SMs with it.
    is_plain = all(each.of_column.is_fetched for each in members)
    conditions = [integers.less(ONE, sized.rows)] * is_plain
    conditions.append(integers.less(constant(_LEAST_COLUMNS - 1), sized.columns))
    terms = host_values.largest(
        each.terms if host_values.host_knows(each.terms) else constant(each.terms.high) for each in members
    )
    blocks = host_values.total(sized.tiles(_tiling(sized, 4)))
    is_spread = integers.less(SM_COUNT, integers.scale(blocks, 4))
    conditions.append(integers.less(constant(_LEAST_TERMS - 1), terms))
    return logic.all_of(*conditions, logic.any_of(integers.less(terms, constant(_LONG + 1)), is_spread))


def schedule(job: Job, products: Products) -> list[Kernel]:
    sized = SizedProducts(job, products)
    run = terms_in_run(products.members)
    dims = [dim for each in products.members if each.terms.multiple % run for dim in dims_of(each.terms)]
    if is_across(products) and products.columns[-1].count.multiple % LINES:
        dims += dims_of(products.columns[-1].count)
    fits, sizes = as_multiples(job.formula, dict.fromkeys(dims), run)
    kernels = [
        _kernel(sized, tiling, sizes, logic.all_of(fits, when), f"_{tiling.rows}_rows")
        for tiling, when in _tilings(sized, sizes)
        if when != FALSE
    ]
    if fits != TRUE:
        kernels.append(_kernel(sized, replace(_tiling(sized, 2), steps=1), {}, logic.negate(fits), "_narrow"))
    return kernels


def _tilings(sized: SizedProducts, sizes: Mapping[Node, Node]) -> Iterator[tuple[Tiling, Node]]:
    def has_over(rows: int) -> Node:
        return integers.less(constant(rows), sized.rows)

    yield replace(_tiling(sized, 1), has_all_rows=True), logic.negate(has_over(LINES))
    has_two_slots = logic.all_of(has_over(LINES), logic.negate(has_over(2 * LINES)))
    yield replace(_tiling(sized, 2), has_all_rows=True), has_two_slots
    unstaged, gains = _tiling(sized, 4), FALSE
    if staged := staged_products.tiling_of(sized.products):
        gains = logic.all_of(has_over(unstaged.rows), _gains_from_staging(sized, staged, unstaged))
        if gains != FALSE and not staged_products.has_common_rows(_block(sized, staged, sizes)):
            gains = FALSE
    yield unstaged, logic.all_of(has_over(2 * LINES), logic.negate(gains))
    if staged:
        yield staged, gains


def _gains_from_staging(sized: SizedProducts, staged: Tiling, unstaged: Tiling) -> Node:
    """Its blocks take an SM each, and so run in whole waves. It is the faster if those are full enough."""
    members = sized.products.members
    if (
        host_values.total(sized.tiles(staged)[:2]).high < _LEAST_STAGED
        or members[0].terms.high <= staged_products.STAGE_TERMS
    ):
        return FALSE
    waves = host_values.passed_in(integers.ceil_div(host_values.total(sized.tiles(staged)), SM_COUNT))
    # Narrow weights are widened between two stages, while the tensor cores wait.
    least = int((_LEAST_FILLED if terms_in_run(members) == LINES else _LEAST_FILLED_NARROW) * staged.columns)
    # Both sides count columns of one unstaged band of rows.
    needed = integers.scale(host_values.total([waves, SM_COUNT]), least * staged.rows // unstaged.rows)
    batch, _, bands = sized.tiles(unstaged)
    filled = host_values.total([batch, sized.columns, bands])
    return logic.all_of(integers.less(constant(least), sized.columns), integers.less(needed, filled))


def _tiling(sized: SizedProducts, row_slots: int) -> Tiling:
    """More columns for each warp save reads of the rows, as long as there are blocks enough."""
    members, knobs = sized.products.members, sized.job.knobs
    run = terms_in_run(members)
    slots = 4 if len(members) == 1 and (row_slots > 1 or run > LINES) else 2
    points = host_values.total([sized.columns, sized.batch])
    while slots > 1 and points.high < _BLOCKS * LINES * slots * (2 if slots > 2 else 1):
        slots //= 2
    tiling = Tiling(LINES if is_across(sized.products) else slots, row_slots)
    # Many blocks are better all resident at once than large. One that has an SM to itself must fill it.
    are_many = points.low >= 2 * _BLOCKS * tiling.columns
    are_few = points.high <= _BLOCKS * tiling.columns
    threads = knobs.get("threads") or (128 if are_many else 512 if are_few else 256)
    return tiling.fitted(sized.products, threads, knobs.get("unroll"), most_steps=2 if are_many else 4)


def _block(sized: SizedProducts, tiling: Tiling, sizes: Mapping[Node, Node]) -> ProductBlock:
    job, products, counts = sized.job.with_own_names(), sized.products, sized.tiles(tiling)
    job.named(counts[-1], "bands")
    places = [Index(name, count) for name, count in zip(("batch", "strip", "band"), counts, strict=True)]
    values = unflatten(BLOCK, places, counts)
    number, strip, band = (job.named(values[each], each.name) for each in places)
    batch = Sweep(unflatten(number, products.batch, [index.count for index in products.batch]))
    corner = (
        job.named(integers.scale(band, tiling.rows), "first_row"),
        job.named(integers.scale(strip, tiling.columns), "first_column"),
    )
    return ProductBlock(job, products, tiling, batch, corner, sizes)


def _kernel(
    sized: SizedProducts, tiling: Tiling, sizes: Mapping[Node, Node], when: Node, suffix: str
) -> Kernel:
    block = _block(sized, tiling, sizes)
    return block.job.kernel(
        staged_products.effects_of(block) if tiling.is_staged else block.effects(),
        schedule="tensor cores",
        suffix=f"_mma{suffix}",
        about=macros("families/tensor_cores.cu.j2").about(tiling, sized.products),
        blocks=host_values.total(sized.tiles(tiling)),
        threads=tiling.threads,
        resident=tiling.resident,
        when=when,
    )
