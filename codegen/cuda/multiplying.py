"""Write the loop in which a warp feeds its tensor cores."""

from __future__ import annotations

from kernspec.codegen.cuda.emitter import Emitter
from kernspec.codegen.cuda.vectors import pack_of
from kernspec.codegen.ir.kernel_effects import Factor, Multiply
from kernspec.codegen.ir.nodes import Run
from kernspec.codegen.render import macros


def write_products(out: Emitter, effect: Multiply) -> None:
    text = macros("families/tensor_cores.cu.j2")
    stems = [each.target.label.removesuffix("_of_warps") for each in effect.sums]
    tiles = [out.names.of(object(), f"{stem}_tile") for stem in stems]
    for tile, each in zip(tiles, effect.sums, strict=True):
        out.line(text.tile(tile, each.pitch and each.of_column.count, each.of_row.count))
    with out.loops([index for index in effect.loops if not index.is_unrolled], effect.limit):
        # The columns come from furthest away, so their loads start first.
        out.prefetch(
            [*(each.of_column.value for each in effect.sums), *(e.of_row.value for e in effect.sums)]
        )
        with out.loops(index for index in effect.loops if index.is_unrolled):
            packs: dict[Factor, str] = {}
            for tile, stem, each in zip(tiles, stems, effect.sums, strict=True):
                for factor, side in (each.of_column, "columns"), (each.of_row, "rows"):
                    if factor not in packs:
                        packs[factor] = _packs(out, factor, f"{stem}_{side}")
                out.line(text.add(tile, packs[each.of_column], packs[each.of_row]), each.of_column.value)
    for tile, each in zip(tiles, effect.sums, strict=True):
        are_adjacent = each.of_column.element.run is not Run.VECTOR
        out.line(text.put(tile, each.pitch, are_adjacent, out.address(each.target, each.corner)))


def _packs(out: Emitter, factor: Factor, wish: str) -> str:
    name, value = out.names.of(object(), wish), factor.value
    out.line(macros("families/tensor_cores.cu.j2").packs(value.dtype.c_name, name, factor.count))
    with out.loops(factor.slots):
        own = name + (out.subscripts(factor.slots) or "[0]")
        if factor.element.run is Run.VECTOR:
            out.line(f"{own} = {pack_of(out, value, factor.element, f'{wish}_pack')};", value)
        else:
            with out.loops([factor.element]):
                out.line(f"{own}{out.subscripts([factor.element])} = {out.code(value)};", value)
    return name
