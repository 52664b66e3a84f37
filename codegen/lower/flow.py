"""Follow a formula's variables through its branches: what each name holds, and what is reached when."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, MutableMapping
from typing import NamedTuple, TypeAlias

from kernspec.codegen.ir import logic
from kernspec.codegen.ir.effects import Effect
from kernspec.codegen.ir.mixed import Mixed
from kernspec.codegen.ir.nodes import TRUE, Index, Node
from kernspec.codegen.ir.operators import OperandError
from kernspec.codegen.lower import ordering
from kernspec.codegen.lower.expressions import Expressions, Helper, Local, Locals, Unusable
from kernspec.codegen.lower.history import History
from kernspec.codegen.lower.lists import Listed

# Variables that no formula can name: whether the rest of a loop's step is skipped, and whether its rest is.
SKIPS, STOPS = "skips step", "stops loop"

# It lowers statements, with room to unroll so many steps.
Part: TypeAlias = Callable[[Locals, int], list[Effect]]


class _Assignment(NamedTuple):
    frame: MutableMapping[str, Local]
    name: str
    before: Local | None


def nothing(scope: Locals, room: int) -> list[Effect]:
    return []


class Flow:
    """A name is assigned in the frame that has it, where the helpers that close over it will look."""

    def __init__(self, expressions: Expressions) -> None:
        self.expressions = expressions
        self.history = History(expressions.over)
        self.is_reached: Node = TRUE
        self.indices = frozenset(expressions.over)  # those of `over`, and of the loops that are not unrolled
        self._log: list[_Assignment] = []

    def assign(self, name: str, local: Local, scope: Locals) -> None:
        is_new = name not in scope or isinstance(scope[name], Unusable)
        frame = scope.maps[0] if is_new else next(each for each in scope.maps if name in each)
        self._log.append(_Assignment(frame, name, frame.get(name)))
        frame[name] = local
        if not is_new:
            self.expressions.forget_calls()
        named = local.as_float if isinstance(local, Mixed) else local
        named = named.node if isinstance(named, Listed) else named
        if isinstance(named, Node) and named.args:
            self.expressions.notes.names.setdefault(named, name)

    @contextlib.contextmanager
    def apart(self, scope: Locals) -> Iterator[tuple[Locals, dict[str, Local]]]:
        """A scope whose assignments are undone at the end, and what they had come to by then."""
        first, inner, changes = len(self._log), scope.new_child(), dict[str, Local]()
        try:
            yield inner, changes
            changes.update((name, inner[name]) for name in self._assigned_since(first, inner))
        finally:
            while len(self._log) > first:
                frame, name, before = self._log.pop()
                if before is not None:
                    frame[name] = before
                    self.expressions.forget_calls()
                elif any(frame is each for each in scope.maps):
                    del frame[name]

    @contextlib.contextmanager
    def within(self, condition: Node = TRUE, index: Index | None = None) -> Iterator[None]:
        kept = self.is_reached, self.indices
        self.is_reached = logic.all_of(self.is_reached, condition)
        self.indices |= {index} if index else set()
        try:
            yield
        finally:
            self.is_reached, self.indices = kept

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """The reads in here come after the stores so far."""
        first = len(self.expressions.reads)
        yield
        self.history.check(self.expressions.reads[first:])

    @contextlib.contextmanager
    def unrecorded(self) -> Iterator[None]:
        """For statements that are lowered once more, or that never run."""
        kept, self.history = self.history, History(self.expressions.over)
        try:
            yield
        finally:
            self.history = kept

    def choice(self, condition: Node, taken: Part, other: Part, scope: Locals, room: int) -> list[Effect]:
        if condition.is_constant:
            taken, other = (taken, other) if condition.integer else (other, taken)
            return self._settled(taken, other, scope, room)
        (effects, first), (others, second) = (
            self._branch(*each, scope, room)
            for each in ((condition, taken), (logic.negate(condition), other))
        )
        self.history.add([*effects, *others])
        for name in {**first, **second}:
            a, b = first.get(name, scope.get(name)), second.get(name, scope.get(name))
            if a is None and b is not None and first.get(SKIPS) == TRUE:
                self.assign(name, b, scope)
            elif b is None and a is not None and second.get(SKIPS) == TRUE:
                self.assign(name, a, scope)
            else:
                self.assign(name, self._chosen(condition, a, b), scope)
        return ordering.merged(condition, effects, others)

    def _branch(
        self, condition: Node, part: Part, scope: Locals, room: int
    ) -> tuple[list[Effect], dict[str, Local]]:
        with (
            self.history.apart(),
            self.expressions.under(condition),
            self.within(condition),
            self.apart(scope) as (inner, changes),
        ):
            return part(inner, room), changes

    def _settled(self, taken: Part, untaken: Part, scope: Locals, room: int) -> list[Effect]:
        """A choice that static values decide. Its names get the types that they would have if none did."""
        others: dict[str, Local] = {}
        if self.expressions.needs_untaken:
            with self.expressions.trial(), self.unrecorded(), self.apart(scope) as (inner, others):
                untaken(inner, 0)
        first = len(self._log)
        effects = taken(scope, room)
        before = {each.name: each.before for each in reversed(self._log[first:])}
        for name in dict.fromkeys([*self._assigned_since(first, scope), *others]):
            local, other = scope.get(name), others.get(name, before.get(name))
            if local is not None and not isinstance(local, Helper | Unusable):
                other = None if isinstance(other, Helper | Unusable) else other
                with contextlib.suppress(OperandError):  # a constant past 64 bits stays one
                    self.assign(name, self.expressions.beside(local, other), scope)
        return effects

    def _assigned_since(self, first: int, scope: Locals) -> list[str]:
        frames = set(map(id, scope.maps))
        return list(dict.fromkeys(each.name for each in self._log[first:] if id(each.frame) in frames))

    def _chosen(self, condition: Node, a: Local | None, b: Local | None) -> Local:
        if isinstance(a, Helper) or isinstance(b, Helper):
            return Unusable("is a helper, which cannot leave the 'if' above; put the choice inside it")
        if a is None or b is None or isinstance(a, Unusable) or isinstance(b, Unusable):
            return Unusable("is not assigned in every branch of the 'if' above")
        try:
            return self.expressions.lists.chosen(condition, a, b)
        except OperandError as error:
            return Unusable(f"cannot leave the 'if' above, as {error}")
