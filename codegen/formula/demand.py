"""Give each read and each loop the condition under which it is needed, so that a kernel needs no branches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

from kernspec.codegen.formula import logic, memory
from kernspec.codegen.formula.graph import ZERO, Index, Node, Op, live, walk
from kernspec.codegen.formula.memory import Effect, Formula, Loop
from kernspec.codegen.formula.rewrite import Rewriter, rebuilt

Need: TypeAlias = tuple[Node, ...]  # conditions that all hold wherever a value is used

_MAX_CONDITIONS = 24


def with_demand(formula: Formula) -> Formula:
    masking = _Masking(formula)
    return replace(formula, effects=masking.effects(formula.effects))


class _Masking(Rewriter):
    def __init__(self, formula: Formula) -> None:
        super().__init__(formula.notes)
        self.row_indices = frozenset(formula.over[:-1])
        self.needs: dict[Node, Need] = {}
        for effect in memory.flatten(formula.effects):
            if isinstance(effect, Loop):
                self._use(effect.count, ())
            else:
                self._use(effect.active, ())
                for node in (*effect.position, effect.value):
                    self._use(node, logic.parts_of(effect.active))
        for node in reversed(list(walk(memory.nodes_of(formula.effects)))):
            self.needs[node] = self._hoisted(node, self.needs[node])
            for arg, need in _needs_of_args(node, self.needs[node]):
                self._use(arg, need)

    def effects(self, effects: Iterable[Effect]) -> tuple[Effect, ...]:
        return tuple(map(self._effect, effects))

    def visit(self, node: Node) -> Node:
        args = [self.done[arg] for arg in node.args]
        if node.op is Op.READ:
            args[1] = self._wanted(node)
        elif node.op is Op.REDUCE and not args[0].is_constant:
            args[0] = logic.choose(self._wanted(node), args[0], ZERO)
        return rebuilt(node, args)

    def _effect(self, effect: Effect) -> Effect:
        if isinstance(effect, Loop):
            return Loop(effect.index, self(effect.count), self.effects(effect.effects))
        position = tuple(map(self, effect.position))
        active = logic.all_of(self(effect.active), self(effect.tensor.holds(effect.position)))
        return replace(effect, position=position, value=self(effect.value), active=active)

    def _use(self, node: Node, need: Need) -> None:
        earlier = self.needs.get(node, need)
        self.needs[node] = tuple(condition for condition in earlier if condition in need)[:_MAX_CONDITIONS]

    def _hoisted(self, node: Node, need: Need) -> Need:
        """Drop the conditions that would tie `node` to indices that it does not depend on.

        A tensor that is written keeps them: an element that the formula does not read may be another's.
        """
        if node.op is Op.PREFIX:
            return ()
        if node.op is Op.READ and not node.data.is_written:
            # One value for a whole row costs nothing to read, and to wait for its condition would.
            if node.data.entries is not None or node.indices <= self.row_indices:
                return ()
        elif node.op is not Op.REDUCE:
            return need
        return tuple(condition for condition in need if condition.indices <= node.indices)

    def _wanted(self, node: Node) -> Node:
        return logic.all_of(*map(self, self.needs.get(node, ())))


def all_live(indices: Iterable[Index]) -> Node:
    return logic.all_of(*map(live, sorted(indices, key=lambda index: index.serial)))


def _needs_of_args(node: Node, need: Need) -> Iterator[tuple[Node, Need]]:
    match node.op, node.args:
        case Op.SELECT, (condition, a, b):
            yield condition, need
            yield a, (*need, *logic.parts_of(condition))
            yield b, (*need, logic.negate(condition))
        case Op.REDUCE, (count, keep, term, position):
            yield from ((count, need), (keep, need), (position, need))
            yield term, (*need, *logic.parts_of(keep))
        case Op.ALL, parts:
            yield from ((part, (*need, *parts[:position])) for position, part in enumerate(parts))
        case _:
            yield from ((arg, need) for arg in node.args)
