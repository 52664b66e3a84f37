"""A block's tile of products with many rows, which its warps share through shared memory."""

from __future__ import annotations

from kernspec.codegen.families.product_block import ProductBlock
from kernspec.codegen.families.product_tilings import HOLDERS, LINES, Tiling, is_across, terms_in_run
from kernspec.codegen.families.products import Products
from kernspec.codegen.ir import host_values, integers
from kernspec.codegen.ir.kernel_effects import Barrier, KernelEffect, MultiplyStaged, PutSums, repeat
from kernspec.codegen.ir.nodes import Index, IndexValue, Run, constant

_WARPS = 8  # and as many slots of rows
_COLUMN_SLOTS = 4  # of a warp, over all its sums; more would spill, and fewer are bound by shared memory
STAGE_TERMS = 128
_HELD_POINTS = 8


def tiling_of(products: Products) -> Tiling | None:
    members = products.members
    if is_across(products) or len(members) > _COLUMN_SLOTS // 2:  # a fragment has two slots of columns
        return None
    steps = STAGE_TERMS // (HOLDERS * terms_in_run(members))
    return Tiling(_COLUMN_SLOTS // len(members), _WARPS, column_warps=_WARPS, steps=steps, is_staged=True)


def has_common_rows(block: ProductBlock) -> bool:
    """Whether one stage serves all the products."""
    first, *others = block.multiply()
    return not others and len({each.of_row for each in first.sums if each.pitch}) == 1


def effects_of(block: ProductBlock) -> list[KernelEffect]:
    tiling, (unstaged,) = block.tiling, block.multiply()
    products = [each for each in unstaged.sums if each.pitch]
    rows = host_values.total(block.place().count(index.count) for index in block.products.rows)
    end = integers.smaller(integers.subtract(rows, block.corner[0]), constant(tiling.rows))
    end = block.job.named(end, "rows_of_block")
    turn = Index("turn", constant(tiling.rows), Run.LOOP, constant(LINES))
    # The loads of the sums test their row against `end`, which also keeps them inside this loop.
    _, stores = block.stores(IndexValue(turn), end, _HELD_POINTS)
    body = [
        Barrier("the last turn's sums have been read", between=turn),
        PutSums(tuple(each.target for each in products), products[0].corner, tiling.pitch, IndexValue(turn)),
        Barrier("every warp has left its sums"),
        *stores,
    ]
    return [
        MultiplyStaged(unstaged.sums, unstaged.loops, unstaged.limit, tiling.row_slots),
        *repeat([turn], body, end),
    ]
