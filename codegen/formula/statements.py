"""Turn a stage's body into a Formula: its stores, each with the condition under which it happens."""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernspec.codegen.dtypes import FLOAT32
from kernspec.codegen.formula import casts, logic
from kernspec.codegen.formula.bindings import Bindings
from kernspec.codegen.formula.demand import with_demand
from kernspec.codegen.formula.expressions import MAX_UNROLLED, Expressions, Helper, Local, Scope, Unusable
from kernspec.codegen.formula.graph import FALSE, TRUE, ZERO, Node, constant, index_value
from kernspec.codegen.formula.hazards import refuse_reads_after_stores
from kernspec.codegen.formula.memory import Effect, Formula, Loop, Store
from kernspec.codegen.formula.required import Required
from kernspec.codegen.model import FormulaStage


def stored_names(stage: FormulaStage) -> frozenset[str]:
    nodes = (node for statement in stage.body.statements for node in ast.walk(statement))
    return frozenset(
        ast.unparse(node.value).partition("[")[0]  # y[r][c] gets its own message later
        for node in nodes
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
    )


def lower(stage: FormulaStage, bindings: Bindings, required: Required) -> Formula:
    expressions = Expressions(stage, bindings, stored_names(stage))
    scope: Scope = ChainMap({index.name: index_value(index) for index in expressions.over})
    effects = _Statements(expressions).block(stage.body.statements, scope, MAX_UNROLLED)
    formula = with_demand(Formula(expressions.over, tuple(effects), expressions.notes))
    refuse_reads_after_stores(formula, bindings, stage.where)
    return required.simplified(formula)


class _Statements:
    def __init__(self, expressions: Expressions) -> None:
        self.expressions = expressions
        self.body = expressions.body
        self.spec = expressions.bindings.spec

    def block(self, statements: Iterable[ast.stmt], scope: Scope, room: int) -> list[Effect]:
        effects: list[Effect] = []
        for statement in statements:
            self.expressions.spend_step(statement)
            match statement:
                case ast.Assign([ast.Subscript() as target], value):
                    effects.append(self._store(target, value, scope, is_atomic=False))
                case ast.AugAssign(ast.Subscript() as target, ast.Add(), value):
                    effects.append(self._store(target, value, scope, is_atomic=True))
                case ast.Assign([ast.Name() as target], value):
                    self._assign(target, self._local(value, scope), scope)
                case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                    for name, local in zip(
                        targets, [self._local(each, scope) for each in values], strict=True
                    ):
                        self._assign(name, local, scope)
                case ast.AugAssign(ast.Name()):
                    raise self.body.error(statement, "a value is assigned once; add up with sum(... for ...)")
                case ast.AugAssign():
                    raise self.body.error(statement, "the only update of an element is '+=', which is atomic")
                case ast.If():
                    effects += self._branches(statement, scope, room)
                case ast.For(orelse=[]):
                    effects += self._loop(statement, scope, room)
                case ast.Pass():
                    pass
                case _:
                    raise self.body.error(
                        statement, "write 'name = value', 'tensor[...] = value', 'if' or 'for'"
                    )
        return effects

    def _local(self, value: ast.expr, scope: Scope) -> Local:
        if not isinstance(value, ast.Lambda):
            return self.expressions.value(value, scope)
        parameters = value.args
        if parameters.defaults or parameters.vararg or parameters.kwarg or parameters.kwonlyargs:
            raise self.body.error(value, "a helper takes plain parameters, with no defaults or stars")
        return Helper(value, scope)

    def _assign(self, target: ast.expr, local: Local, scope: Scope) -> None:
        if not isinstance(target, ast.Name) or "." in target.id:
            raise self.body.error(target, "only a plain name can be assigned here")
        name = target.id
        if name in self.expressions.bindings:
            is_tensor = name in self.spec.arguments and self.spec.arguments[name].is_tensor
            remedy = f"store an element with {name}[...] = ..." if is_tensor else "choose another name"
            raise self.body.error(target, f"'{name}' is declared by the spec; {remedy}")
        if name in scope and not isinstance(scope[name], Unusable):
            raise self.body.error(target, f"'{name}' already has a value, and a name is assigned once")
        scope[name] = local
        if isinstance(local, Node) and local.args:
            self.expressions.notes.names.setdefault(local, name)

    def _store(self, target: ast.Subscript, source: ast.expr, scope: Scope, is_atomic: bool) -> Store:
        tensor, position = self.expressions.element(target, scope)
        if not self.spec.arguments[tensor.name].is_written:
            raise self.body.error(
                target, f"'{tensor.name}' is an input; list it under 'mutates' to store to it"
            )
        dtype = tensor.dtype
        if is_atomic and dtype.size == 1:
            raise self.body.error(target, f"'+=' is atomic, which a {dtype} cannot be; use a wider dtype")
        if is_atomic and dtype.is_float and dtype.size == 2:
            dtype = FLOAT32
        value = casts.convert(self.expressions.value(source, scope), dtype)
        return Store(tensor, position, value, TRUE, is_atomic, self.body.locate(target))

    def _branches(self, statement: ast.If, scope: Scope, room: int) -> list[Effect]:
        condition = self.expressions.condition(statement.test, scope)
        if condition.is_constant:
            return self.block(statement.body if condition.data else statement.orelse, scope, room)
        scopes = scope.new_child(), scope.new_child()
        taken = self.block(statement.body, scopes[0], room)
        others = self.block(statement.orelse, scopes[1], room)
        first, second = (each.maps[0] for each in scopes)
        for name in {**first, **second}:
            a, b = first.get(name), second.get(name)
            if isinstance(a, Node) and isinstance(b, Node):
                self._assign(
                    ast.copy_location(ast.Name(name), statement), casts.select(condition, a, b), scope
                )
            else:
                scope[name] = Unusable("is not assigned in every branch of the 'if' above")
        return _merged(condition, taken, others)

    def _loop(self, statement: ast.For, scope: Scope, room: int) -> list[Effect]:
        steps = self.expressions.steps(statement.target, statement.iter, scope)
        index, count = steps.index, steps.index.count

        def body(position: Node, room: int) -> list[Effect]:
            return self.block(statement.body, scope.new_child({index.name: steps.value(position)}), room)

        if count.is_constant and 0 < count.data <= room:
            return [
                effect for step in range(count.data) for effect in body(constant(step), room // count.data)
            ]
        effects = body(index_value(index), room)
        return [Loop(index, count, tuple(effects))] if count.high > 0 and effects else []


def _merged(condition: Node, taken: Sequence[Effect], others: Sequence[Effect]) -> list[Effect]:
    """The effects of two branches. Stores to one element become a single store of a chosen value."""
    unmatched = dict(enumerate(others))
    by_target = {_target(effect): key for key, effect in unmatched.items() if isinstance(effect, Store)}
    effects: list[Effect] = []
    for effect in taken:
        key = by_target.pop(_target(effect), None) if isinstance(effect, Store) else None
        other = None if key is None else unmatched.pop(key)
        if isinstance(effect, Store) and isinstance(other, Store):
            value = logic.choose(condition, effect.value, other.value)
            effects.append(
                replace(effect, value=value, active=logic.choose(condition, effect.active, other.active))
            )
        else:
            effects.append(_only_if(condition, effect))
    effects += [_only_if(logic.negate(condition), effect) for effect in unmatched.values()]
    return [effect for effect in effects if isinstance(effect, Loop) or effect.active != FALSE]


def _target(store: Store) -> object:
    return store.tensor.name, store.position, store.is_atomic


def _only_if(condition: Node, effect: Effect) -> Effect:
    if isinstance(effect, Store):
        return replace(effect, active=logic.all_of(condition, effect.active))
    return replace(effect, count=logic.choose(condition, effect.count, ZERO))
