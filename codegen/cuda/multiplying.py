"""Write the loop in which a warp feeds its tensor cores."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from kernspec.codegen.cuda.emitter import Emitter, extents
from kernspec.codegen.cuda.vectors import pack_of
from kernspec.codegen.ir import integers
from kernspec.codegen.ir.kernel_effects import Factor, Multiply, MultiplyStaged, ProductSum, PutSums
from kernspec.codegen.ir.nodes import TRUE, ZERO, Index, IndexValue, Node, Run
from kernspec.codegen.ir.tensors import Tensor
from kernspec.codegen.render import macros


def write_products(out: Emitter, effect: Multiply) -> None:
    rolled, steps = _loops(effect)
    for each in effect.sums:
        _declare_tile(out, each, each.of_row.count)
    with out.loops(rolled, effect.limit):
        _start_loads(out, effect)
        with out.loops(steps):
            _add(out, effect.sums, {})
    for each in effect.sums:
        _put(out, each)


def write_staged_products(out: Emitter, effect: MultiplyStaged) -> None:
    """It is software-pipelined: the loads of each stage are in flight while the one before is multiplied."""
    text, barrier, (rolled, steps) = _text(), macros("families/effects.cu.j2").barrier, _loops(effect)
    products = [each for each in effect.sums if each.pitch]
    of_rows = [each for each in effect.sums if not each.pitch]
    rows = products[0].of_row
    wishes = {rows: f"{_stem(products[0].target)}_rows"}
    wishes |= {each.of_column: f"{_stem(each.target)}_columns" for each in products}
    counts = {factor: effect.row_slots if factor == rows else factor.count for factor in wishes}
    staged = {factor: out.names.of(object(), f"staged_{wish}") for factor, wish in wishes.items()}
    for factor, name in staged.items():
        out.line(
            text.staged(factor == rows, factor.value.dtype.c_name, counts[factor], name + extents(steps))
        )
    for each in effect.sums:
        _declare_tile(out, each, effect.row_slots if each.pitch else each.of_row.count)

    def multiply_stage() -> None:
        with out.loops(steps):
            packs = {factor: out.names.of((name, "taken"), wishes[factor]) for factor, name in staged.items()}
            for factor, name in packs.items():
                out.line(text.packs(factor.value.dtype.c_name, name, counts[factor]))
                out.line(text.take_staged(staged[factor] + out.subscripts(steps), name))
            _add(out, products, packs)

    with out.loops(rolled, effect.limit):
        _start_loads(out, effect)
        for index in rolled:
            with _when(out, integers.less(ZERO, IndexValue(index))):
                multiply_stage()
                out.line(barrier("every warp has read the last stage", None))
        with out.loops(steps):
            packs = {factor: _packs(out, factor, f"next_{wish}") for factor, wish in wishes.items()}
            for factor, name in packs.items():
                out.line(text.stage(staged[factor] + out.subscripts(steps), name))
            _add(out, of_rows, packs)
        out.line(barrier("this stage's rows are in shared memory", None))
    with _when(out, integers.less(ZERO, effect.limit) if rolled else TRUE):
        multiply_stage()
    for each in of_rows:
        _put(out, each)


def write_sums(out: Emitter, effect: PutSums) -> None:
    for target in effect.targets:
        corner, first = out.address(target, effect.corner), out.code(effect.first)
        out.line(_text().put_slot(_tile(out, target), effect.pitch, corner, first))


def _text() -> Any:
    return macros("families/tensor_cores.cu.j2")


def _when(out: Emitter, condition: Node) -> contextlib.AbstractContextManager[None]:
    if condition == TRUE:
        return contextlib.nullcontext()
    return out.scopes.inside(None, f"if ({out.code(condition)})")


def _loops(effect: Multiply) -> tuple[list[Index], list[Index]]:
    """(The loop that is not unrolled, if there is one; the others)."""
    loops = effect.loops
    return [each for each in loops if not each.is_unrolled], [each for each in loops if each.is_unrolled]


def _stem(target: Tensor) -> str:
    return target.label.removesuffix("_of_warps")


def _tile(out: Emitter, target: Tensor) -> str:
    return out.names.of((target.name, "tile"), f"{_stem(target)}_tile")


def _declare_tile(out: Emitter, product: ProductSum, row_slots: int) -> None:
    out.line(_text().tile(_tile(out, product.target), product.pitch and product.of_column.count, row_slots))


def _start_loads(out: Emitter, effect: Multiply) -> None:
    """The columns come from furthest away, so theirs start first."""
    sums = effect.sums
    out.prefetch([*(each.of_column.value for each in sums), *(each.of_row.value for each in sums)])


def _add(out: Emitter, sums: Sequence[ProductSum], packs: dict[Factor, str]) -> None:
    """`packs` has the variables of the factors that are at hand, and gains the others."""
    for each in sums:
        for factor, side in (each.of_column, "columns"), (each.of_row, "rows"):
            if factor not in packs:
                packs[factor] = _packs(out, factor, f"{_stem(each.target)}_{side}")
        added = _text().add(_tile(out, each.target), packs[each.of_column], packs[each.of_row])
        out.line(added, each.of_column.value)


def _put(out: Emitter, product: ProductSum) -> None:
    are_adjacent = product.of_column.element.run is not Run.VECTOR
    corner = out.address(product.target, product.corner)
    out.line(_text().put(_tile(out, product.target), product.pitch, are_adjacent, corner))


def _packs(out: Emitter, factor: Factor, wish: str) -> str:
    name, value = out.names.of(object(), wish), factor.value
    out.line(_text().packs(value.dtype.c_name, name, factor.count))
    with out.loops(factor.slots):
        own = name + (out.subscripts(factor.slots) or "[0]")
        if factor.element.run is Run.VECTOR:
            out.line(f"{own} = {pack_of(out, value, factor.element, f'{wish}_pack')};", value)
        else:
            with out.loops([factor.element]):
                out.line(f"{own}{out.subscripts([factor.element])} = {out.code(value)};", value)
    return name
