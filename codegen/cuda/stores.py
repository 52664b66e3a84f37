"""Write a placed formula's stores as C++, after all the reads that must not see them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from kernspec.codegen.cuda import spelling
from kernspec.codegen.cuda.emitter import Emitter
from kernspec.codegen.cuda.placement import pack_start
from kernspec.codegen.cuda.store_runs import StoreRun, in_runs
from kernspec.codegen.cuda.vectors import as_float, pack_of
from kernspec.codegen.ir.chunks import without_implied
from kernspec.codegen.ir.effects import Effect, Loop, Store, nodes_of
from kernspec.codegen.ir.nodes import (
    FALSE,
    TRUE,
    Index,
    IndexValue,
    Run,
)
from kernspec.codegen.model.dtypes import FLOAT32


def write_stores(out: Emitter, effects: Sequence[Effect], points: Sequence[Index]) -> None:
    """`points` are the loops in which a thread goes through its points."""
    out.prefetch(nodes_of(effects))
    with_slots = [(_slots(out, each, points), each) for each in in_runs(effects, out.scopes.indices)]
    for slots, group in itertools.groupby(with_slots, lambda pair: pair[0]):
        with out.loops(slots):
            for _, effect in group:
                if isinstance(effect, StoreRun):
                    _store_run(out, effect)
                elif isinstance(effect, Store):
                    _store(out, effect, points)
                else:
                    with out.loops([*out.closed(effect.count.indices), effect.index], effect.count):
                        write_stores(out, effect.effects, points)


def _indices(out: Emitter, store: Store, points: Sequence[Index]) -> list[Index]:
    """The loops that a store still needs. Every point adds its term, even if all the terms are the same."""
    return out.closed(
        points if store.is_atomic else (index for node in store.nodes for index in node.indices)
    )


def _slots(out: Emitter, effect: Effect | StoreRun, points: Sequence[Index]) -> list[Index]:
    effect = effect.members[0][0] if isinstance(effect, StoreRun) else effect
    indices = [] if isinstance(effect, Loop) else _indices(out, effect, points)
    return [index for index in indices if index.run is not Run.VECTOR]


def _store(out: Emitter, store: Store, points: Sequence[Index]) -> None:
    tensor, (offset,), mark = store.tensor, store.position, out.origins.mark(store.where)
    elements, space = _indices(out, store, points), "_shared" if tensor.is_shared else ""
    if elements and not store.is_atomic and (start := pack_start(tensor, offset, store.active)):
        space = "_last" if out.hints.last else space
        values = pack_of(out, store.value, elements[0], f"new_{tensor.label or tensor.name}")
        out.line(
            f"ks::store_pack{space}({out.address(tensor, start)}, {values}{out.flag(store.active)});{mark}"
        )
        return
    with out.loops(elements):
        value = out.code(store.value)
        if store.is_atomic:
            guard = "" if store.active == TRUE else f"if ({out.code(store.active)}) "
            value = spelling.cast(value, spelling.c_type(store.value), store.value.dtype)
            out.line(f"{guard}ks::add_to({out.address(tensor, offset)}, {value});{mark}")
        else:
            call = f"ks::store{space}<{tensor.dtype.c_name}>"
            out.line(f"{call}({out.address(tensor, offset)}, {value}{out.flag(store.active)});{mark}")


def _store_run(out: Emitter, run: StoreRun) -> None:
    stores = [store for store, _ in run.members]
    tensor, mark = stores[0].tensor, out.origins.mark(stores[0].where)
    name, first = out.names.of(object(), f"{tensor.name}_run"), run.members[0][1]
    if len(stores) == 1 and run.elements and first == IndexValue(run.elements[0]):
        values = pack_of(out, stores[0].value, run.elements[0], f"new_{tensor.name}").text
        if values.isidentifier():
            name = values
        else:
            out.line(f"const auto {name} = {values};")
    else:
        floats = [each for store in stores if (each := as_float(store.value))]
        is_narrowed = len(floats) == len(stores)
        filled = out.names.of(object(), f"new_{tensor.name}") if is_narrowed else name
        out.line(f"ks::Pack<{(FLOAT32 if is_narrowed else tensor.dtype).c_name}, {run.count}> {filled};")
        with out.loops(run.elements):
            for number, (store, position) in enumerate(run.members):
                value = floats[number] if is_narrowed else store.value
                out.line(f"{filled}[{out.code(position)}] = {out.code(value)};", value)
        if is_narrowed:
            out.line(f"const auto {name} = ks::narrow<{tensor.dtype.c_name}>({filled});")
    call = "ks::store_pack" if run.width == run.count else f"ks::store_chunks<{run.width}>"
    out.notes.names.setdefault(run.start, f"{tensor.name}_offset")
    if run.is_partial != FALSE:
        out.notes.names.setdefault(run.is_whole, "is_whole")
    address = out.address(tensor, run.start)
    out.line(f"{call}({address}, {name}{out.flag(run.is_whole)});{mark}")
    if run.is_partial != FALSE:
        with out.scopes.inside(None, f"if ({out.code(run.is_partial)})"), out.loops(run.elements):
            for store, position in run.members:
                at = out.code(position)
                target = f"{address} + {at.at_least(spelling.Precedence.PRODUCT)}"
                out.line(f"ks::store({target}, {name}[{at}]{out.flag(without_implied(store.active))});{mark}")
