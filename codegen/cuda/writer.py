"""Write a kernel's effects as C++, with the statements of templates/families/effects.cu.j2."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from kernspec.codegen.cuda import spelling
from kernspec.codegen.cuda.multiplying import write_products, write_staged_products, write_sums
from kernspec.codegen.cuda.spelling import Code, c_type, state_type, total_type
from kernspec.codegen.cuda.stepwise_emitter import StepwiseEmitter
from kernspec.codegen.cuda.stores import write_stores
from kernspec.codegen.ir import integers
from kernspec.codegen.ir.kernel_effects import (
    Accumulate,
    AddTerms,
    Barrier,
    Begin,
    Collect,
    Fetch,
    Finish,
    Fold,
    GetState,
    Iterate,
    KernelEffect,
    Leave,
    LeavePartial,
    LeaveState,
    MergeInWarp,
    Multiply,
    MultiplyStaged,
    Publish,
    PutState,
    PutSums,
    Repeat,
    RunInBlock,
    RunInThread,
    RunInWarp,
    ScanBlock,
    ScanWarp,
    Shared,
    State,
    Stores,
    Sync,
    TakePartials,
    TakeState,
    Tile,
    Update,
    When,
    shared_arrays,
)
from kernspec.codegen.ir.nodes import TRUE, ZERO, IndexValue, Node
from kernspec.codegen.ir.printer import values_in
from kernspec.codegen.ir.reductions import Combined, Scan
from kernspec.codegen.model.dtypes import BOOL, INT32
from kernspec.codegen.render import macros


class Writer:
    def __init__(self, out: StepwiseEmitter) -> None:
        self.out, self.text = out, macros("families/effects.cu.j2")

    def kernel(self, effects: Sequence[KernelEffect]) -> None:
        for shared in shared_arrays(effects):
            extents = [*(index.count.integer for index in shared.loops), shared.count]
            self.out.line(self.text.shared_array(state_type(shared.state), self._name(shared), extents))
        self._write(effects)

    def _write(self, effects: Iterable[KernelEffect]) -> None:
        out, text = self.out, self.text
        for effect in effects:
            match effect:
                case Leave(condition):
                    out.line(text.leave_if(out.code(condition)))
                case Fetch(values):
                    out.prefetch(values)
                case Stores(stores, points):
                    write_stores(out, stores, points)
                case Repeat(loops, limit, body):
                    with out.loops(loops, limit):
                        self._write(body)
                case When(condition, body):
                    with out.scopes.inside(None, f"if ({out.code(condition)})"):
                        self._write(body)
                case Barrier(reason, loop):
                    out.line(text.barrier(reason, loop and out.code(integers.less(ZERO, IndexValue(loop)))))
                case Iterate(recurrence, body):
                    with out.iterating(recurrence, list(values_in(body))):
                        self._write(body)
                case Update(store, threads):
                    out.update(store, threads)
                case Sync(threads, reason):
                    out.sync(threads, reason)
                case MultiplyStaged():
                    write_staged_products(out, effect)
                case Multiply():
                    write_products(out, effect)
                case PutSums():
                    write_sums(out, effect)
                case Begin(state, loops):
                    out.begin(state, loops)
                case Accumulate(reductions):
                    out.accumulate(reductions)
                case AddTerms(states, points):
                    with out.loops(points):
                        for state in states:
                            self._add(out.state(state), state.of)
                case Finish(reduction):
                    out.finish(reduction)
                case MergeInWarp(states, threads):
                    out.line(text.merge_in_warp(out.code(threads), map(out.state, states)))
                case Publish(shared):
                    out.line(text.publish(self._array(shared), out.state(shared.state)))
                case Collect(shared, None):
                    out.line(text.collect_block(self._array(shared), out.state(shared.state)))
                case Collect(shared, Node() as warps):
                    out.line(text.collect(self._array(shared), out.state(shared.state), out.code(warps)))
                case PutState(shared, position):
                    out.line(f"{self._array(shared)}[{out.code(position)}] = {out.state(shared.state)};")
                case Fold(shared, count, kept):
                    out.line(text.fold(self._array(shared), out.code(count), out.code(kept)))
                case GetState(shared, position):
                    out.line(f"{out.state(shared.state)} = {self._array(shared)}[{out.code(position)}];")
                case LeaveState(state, buffer, position, active):
                    target = out.buffer(buffer, state.of, is_written=True)
                    out.line(
                        text.leave_state(target, out.code(position), out.state(state), self._test(active))
                    )
                case TakeState(state, buffer, position):
                    out.line(
                        text.take_state(out.buffer(buffer, state.of), out.code(position), out.state(state))
                    )
                case LeavePartial(state, buffer):
                    out.line(
                        text.leave_partial(out.buffer(buffer, state.of, is_written=True), out.state(state))
                    )
                case TakePartials(states, buffers, first, count):
                    sources = [
                        out.buffer(each, state.of) for state, each in zip(states, buffers, strict=True)
                    ]
                    targets = list(map(out.state, states))
                    out.line(text.take_partials(sources, out.code(first), out.code(count), targets))
                case ScanWarp(shared, tile):
                    self._scan_warp(shared, tile)
                case ScanBlock(shared, tile, carry):
                    self._scan_block(shared, tile, carry)
                case RunInWarp():
                    self._run_in_warp(effect)
                case RunInBlock():
                    self._run_in_block(effect)
                case RunInThread(node):
                    out.prefetch(node.args)
                    self._add(out.state(State(node)), node)
                    out.scopes.open[-1].values[node] = self._result(node, out.state(State(node)))

    def _name(self, shared: Shared) -> str:
        return self.out.name(shared.state.of, f"_{shared.role}")

    def _array(self, shared: Shared) -> str:
        return self._name(shared) + self.out.subscripts(shared.loops)

    def _test(self, condition: Node) -> Code | None:
        return None if condition == TRUE else self.out.code(condition)

    def _add(self, state: str, node: Combined) -> None:
        keep = None if isinstance(node, Scan) else self._test(node.keep)
        self.out.line(self.text.add(state, self.out.code(node.term), keep), node.term)

    def _result(self, node: Combined, state: str) -> Code:
        return spelling.cast(Code(f"{state}.result()"), total_type(node), c_type(node))

    def _states(self, shared: Shared) -> str:
        return self.out.name(shared.state.of, "_at_point") + self.out.subscripts(shared.loops)

    def _run_in_warp(self, effect: RunInWarp) -> None:
        out, shared, tile = self.out, effect.shared, effect.tile
        node, kind, states = shared.state.of, state_type(shared.state), self._states(shared)
        extents = [*(index.count.integer for index in shared.loops), tile.slots * tile.width]
        out.prefetch(node.args)
        out.line(self.text.array(kind, out.name(node, "_at_point"), "][".join(map(str, extents))))
        with out.loops(shared.loops):
            with out.loops(tile.points):
                own = f"{states}[{out.code(tile.position)}]"
                out.line(f"{own} = {kind}::empty();")
                self._add(own, node)
            lanes, columns = out.code(effect.lanes), out.code(effect.columns)
            out.line(
                self.text.run_in_warp(tile.slots, tile.width, states, lanes, columns, self._array(shared)),
                node,
            )

    def _run_in_block(self, effect: RunInBlock) -> None:
        out, shared = self.out, effect.shared
        node, states = shared.state.of, self._states(shared)
        with out.loops(shared.loops):
            warps, columns, carry = out.code(effect.warps), out.code(effect.columns), out.state(effect.carry)
            out.line(self.text.run_in_block(states, self._array(shared), warps, columns, carry), node)

        def text() -> str:
            return self._result(node, f"{states}[{out.code(effect.tile.position)}]").text

        loops = out.closed([*effect.tile.points, *shared.loops])
        out.scopes.open[-1].values[node] = out.keep(out.name(node), c_type(node).c_name, loops, text, node)

    def _scan_warp(self, shared: Shared, tile: Tile) -> None:
        out, node = self.out, shared.state.of
        terms, element = out.name(node, "_terms"), INT32 if node.term.dtype is BOOL else c_type(node.term)
        out.prefetch([node.term])
        out.line(self.text.array(element.c_name, terms, tile.slots * tile.width))
        with out.loops(tile.points):
            out.line(f"{terms}[{out.code(tile.position)}] = {out.code(node.term)};", node)
        in_warp = out.name(node, "_in_warp")
        out.line(self.text.array(state_type(shared.state), in_warp, tile.slots * tile.width))
        out.line(self.text.scan_warp(tile.slots, tile.width, terms, in_warp, self._array(shared)), node)

    def _scan_block(self, shared: Shared, tile: Tile, carry: State) -> None:
        """For every point, wanted or not: to merge only when asked would take a branch."""
        out, node = self.out, shared.state.of
        before, in_warp = out.name(node, "_before"), out.name(node, "_in_warp")
        out.line(self.text.before_warp(before, self._array(shared), out.state(carry)), node)

        def text() -> str:
            value = Code(self.text.merged(before, f"{in_warp}[{out.code(tile.position)}]"))
            return spelling.cast(value, total_type(node), c_type(node)).text

        out.scopes.open[-1].values[node] = out.keep(
            out.name(node), c_type(node).c_name, tile.points, text, node
        )
