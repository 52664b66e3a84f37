"""Turn a stage's body into a Formula: its stores, each with the condition under which it happens."""

from __future__ import annotations

import ast
import functools
import itertools
from collections import ChainMap
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernspec.codegen.ir import integers, logic, mixed, values
from kernspec.codegen.ir.effects import Effect, Formula, Store
from kernspec.codegen.ir.exact import Exact
from kernspec.codegen.ir.nodes import FALSE, ONE, TRUE, ZERO, IndexValue, Node, constant
from kernspec.codegen.ir.recurrences import OldValue
from kernspec.codegen.ir.tensors import Tensor
from kernspec.codegen.ir.values import Value
from kernspec.codegen.lower import ordering
from kernspec.codegen.lower.assume_requires import Required
from kernspec.codegen.lower.expressions import MAX_UNROLLED, Expressions, Helper, Local, Locals
from kernspec.codegen.lower.flow import SKIPS, STOPS, Flow, Part
from kernspec.codegen.lower.hazards import refuse_reads_after_stores
from kernspec.codegen.lower.lists import described
from kernspec.codegen.lower.loops import ForLoop
from kernspec.codegen.lower.predicate import with_demand
from kernspec.codegen.lower.running import with_scans
from kernspec.codegen.lower.symbols import Symbols
from kernspec.codegen.model.asserts import FAILURES, asserts_of
from kernspec.codegen.model.dtypes import FLOAT32
from kernspec.codegen.model.spec import FormulaStage
from kernspec.codegen.model.statements import FETCHES, stored_tensors


def stored_names(stage: FormulaStage) -> frozenset[str]:
    # y[r][c] gets its own message later.
    return frozenset(ast.unparse(target).partition("[")[0] for target in stored_tensors(stage.body.nodes))


def _reads(nodes: Sequence[ast.AST], tensors: frozenset[str]) -> bool:
    names = {node for node in nodes if isinstance(node, ast.Name)} - set(stored_tensors(nodes))
    return not tensors.isdisjoint(map(ast.unparse, names))


def lower(stage: FormulaStage, symbols: Symbols, required: Required, finds_scans: bool = True) -> Formula:
    stored = stored_names(stage)
    is_in_place = _reads(stage.body.nodes, stored) or bool(symbols.variant.aliased)
    expressions = Expressions(stage, symbols, stored, is_in_place)
    scope: Locals = ChainMap({index.name: IndexValue(index) for index in expressions.over})
    statements = _Statements(expressions, stored)
    effects = statements.block(stage.body.statements, scope, MAX_UNROLLED)
    warnings = (*statements.flow.history.warnings.values(), *dict.fromkeys(expressions.warnings))
    formula = Formula(
        expressions.over, tuple(effects), expressions.notes, warnings, tuple(expressions.fractions)
    )
    formula = with_demand(with_scans(formula) if finds_scans else formula)
    refuse_reads_after_stores(formula, symbols, stage.where)
    return ordering.with_followers(required.simplified(formula))


class _Statements:
    def __init__(self, expressions: Expressions, stored: frozenset[str]) -> None:
        self.expressions = expressions
        self.body = expressions.body
        self.spec = expressions.symbols.spec
        self.flow = Flow(expressions)
        self._stored = stored
        self._may_keep_state = {each for each in self.body.nodes if isinstance(each, ast.For)}
        if not _reads(self.body.nodes, stored):
            self._may_keep_state.clear()
        self._serials = itertools.count()

    def block(self, statements: Sequence[ast.stmt], scope: Locals, room: int) -> list[Effect]:
        effects: list[Effect] = []
        for done, statement in enumerate(statements, 1):
            self.expressions.spend_step(statement)
            effects += self._statement(statement, scope, room)
            if (skips := scope.get(SKIPS, FALSE)) != FALSE and statements[done:]:
                assert isinstance(skips, Node)
                parts = self._knowing(TRUE, ()), self._knowing(FALSE, statements[done:])
                return [*effects, *self.flow.choice(skips, *parts, scope, room)]
        return effects

    def _knowing(self, skips: Node, statements: Sequence[ast.stmt]) -> Part:
        def part(scope: Locals, room: int) -> list[Effect]:
            self.flow.assign(SKIPS, skips, scope)
            return self.block(statements, scope, room)

        return part

    def _statement(self, statement: ast.stmt, scope: Locals, room: int) -> list[Effect]:
        match statement:
            case ast.Expr(ast.Call() as call) if self._is_fetch(call, scope):
                return [self._fetch(call, scope, gives_value=False)[0]]
            case ast.Assign(targets, ast.Call() as call) if self._is_fetch(call, scope):
                update, old = self._fetch(call, scope, gives_value=True)
                return [update, *self._assign_all(targets, old, scope)]
            case ast.Assign([ast.Subscript() as target], value):
                return [self._store(target, value, scope)]
            case ast.AugAssign(ast.Subscript() as target, ast.Add(), value):
                return [self._store(target, value, scope, is_atomic=True)]
            case ast.Assign(targets, value):
                return self._assign_all(targets, self._local(value, scope), scope)
            case ast.AugAssign(ast.Name(name) as target, op, value):
                self._check_name(target)
                before = ast.copy_location(ast.Name(name, ast.Load()), target)
                updated = self._local(ast.copy_location(ast.BinOp(before, op, value), statement), scope)
                return self._assign_all([target], updated, scope)
            case ast.AugAssign():
                raise self.body.error(
                    statement,
                    "the only update of an element is '+=', which is atomic; there are also fetch_max, "
                    "fetch_min and fetch_or",
                )
            case ast.If(test, body, orelse):
                with self.flow.reading():
                    condition = self.expressions.test(test, scope)
                if isinstance(condition, Exact):
                    return self.block(body if condition.number else orelse, scope, room)
                parts = functools.partial(self.block, body), functools.partial(self.block, orelse)
                return self.flow.choice(condition, *parts, scope, room)
            case ast.For(orelse=[]):
                return self._loop(statement, scope, room)
            case ast.For(orelse=[first, *_]):
                raise self.body.error(first, "a 'for' has no 'else'; set a variable before the 'break'")
            case ast.Break() | ast.Continue():
                if SKIPS not in scope:
                    raise self.body.error(statement, f"'{ast.unparse(statement)}' belongs in a 'for'")
                for name in (SKIPS, STOPS) if isinstance(statement, ast.Break) else (SKIPS,):
                    self.flow.assign(name, TRUE, scope)
                return []
            case ast.Assert():
                return self._assert(statement, scope)
            case ast.Pass():
                return []
        raise self.body.error(statement, "this value is never used; assign it or store it")

    def _loop(self, statement: ast.For, scope: Locals, room: int) -> list[Effect]:
        with self.flow.reading():
            iteration = self.expressions.iteration(statement.target, statement.iter, scope)
        helpers = (each for each in self.body.nodes if isinstance(each, ast.Lambda))
        nodes = [node for each in (statement, *helpers) for node in ast.walk(each)]
        reads_stored = _reads(nodes, self._stored) or bool(self.expressions.symbols.variant.aliased)
        body = functools.partial(self.block, statement.body)
        loop = ForLoop(self.flow, statement, iteration, body, scope, reads_stored)
        effects = loop.lowered(room)
        if statement in self._may_keep_state:
            self._may_keep_state.remove(statement)
            loop.refuse_state()
        return effects

    def _local(self, value: ast.expr, scope: Locals) -> Local:
        if not isinstance(value, ast.Lambda):
            with self.flow.reading():
                return self.expressions.result(value, scope)
        parameters = value.args
        stars = parameters.vararg or parameters.kwarg or parameters.kwonlyargs
        if parameters.defaults or parameters.posonlyargs or stars:
            raise self.body.error(value, "a helper takes plain parameters, with no defaults, stars or '/'")
        return Helper(value, scope)

    def _assign_all(self, targets: Iterable[ast.expr], local: Local, scope: Locals) -> list[Effect]:
        effects: list[Effect] = []
        for target, part in (pair for each in targets for pair in self.expressions.unpacked(each, local)):
            if not isinstance(target, ast.Subscript):
                self.flow.assign(self._check_name(target), part, scope)
            elif isinstance(part, Value):
                effects.append(self._store(target, part, scope))
            else:
                what = "a helper" if isinstance(part, Helper) else described(part)  # type: ignore[arg-type]
                raise self.body.error(target, f"an element takes one number, and this is {what}")
        return effects

    def _check_name(self, target: ast.expr) -> str:
        if not isinstance(target, ast.Name) or "." in target.id:
            raise self.body.error(target, "only a plain name can be assigned here")
        name = target.id
        if name in self.expressions.symbols:
            is_tensor = name in self.spec.arguments and self.spec.arguments[name].is_tensor
            remedy = f"store an element with {name}[...] = ..." if is_tensor else "choose another name"
            raise self.body.error(target, f"'{name}' is declared by the spec; {remedy}")
        return name

    def _element(self, target: ast.Subscript, scope: Locals) -> tuple[Tensor, tuple[Node, ...]]:
        with self.flow.reading():
            tensor, position = self.expressions.element(target, scope)
        if not self.spec.arguments[tensor.name].is_written:
            raise self.body.error(
                target, f"'{tensor.name}' is an input; list it under 'mutates' to store to it"
            )
        return tensor, position

    def _store(
        self, target: ast.Subscript, source: ast.expr | Value, scope: Locals, is_atomic: bool = False
    ) -> Store:
        tensor, position = self._element(target, scope)
        dtype = tensor.dtype
        if is_atomic and dtype.size == 1:
            raise self.body.error(target, f"'+=' is atomic, which a {dtype} cannot be; use a wider dtype")
        if is_atomic and dtype.is_float and dtype.size == 2:
            dtype = FLOAT32
        with self.flow.reading():
            value = self.expressions.value(source, scope) if isinstance(source, ast.expr) else source
        store = Store(
            tensor, position, values.convert(value, dtype), TRUE, is_atomic, self.body.locate(target)
        )
        self.flow.history.add([store])
        return store

    def _is_fetch(self, call: ast.Call, scope: Locals) -> bool:
        name = ast.unparse(call.func)
        return name in FETCHES and name not in scope and name not in self.expressions.symbols

    def _fetch(self, call: ast.Call, scope: Locals, gives_value: bool) -> tuple[Store, Node]:
        name = ast.unparse(call.func)
        if len(call.args) != 2 or not isinstance(target := call.args[0], ast.Subscript):
            raise self.body.error(call, f"write {name}(tensor[...], value)")
        dtype = self._element(target, scope)[0].dtype
        if dtype.size < 4:
            raise self.body.error(
                target, f"{name} updates an element of 32 or 64 bits, and this is a {dtype}"
            )
        with self.flow.reading():
            value = self.expressions.value(call.args[1], scope)
        if name == "fetch_or" and (
            dtype.is_float or (not isinstance(value, Exact) and mixed.has_float(value))
        ):
            value = self.expressions.integer(call.args[1], value)
            if dtype.is_float or mixed.has_float(values.typed(value)):
                raise self.body.error(
                    call, "fetch_or takes integers, and got a float; cast it, or use bitcast"
                )
        store = self._store(target, value, scope, is_atomic=True)
        if name == "fetch_add" and not gives_value:
            return store, constant(0, dtype)
        old = OldValue(next(self._serials), dtype, self.flow.indices)
        self.expressions.notes.places[old] = self.body.locate(call)
        return replace(store, update=name, old=old), old

    def _assert(self, statement: ast.Assert, scope: Locals) -> list[Effect]:
        """In a spec that collects failures, it stores the number of its point, counted from 1."""
        if isinstance(statement.test, ast.Tuple):
            raise self.body.error(
                statement, 'write assert condition, "message", with no brackets around both'
            )
        if FAILURES not in self.spec.arguments:
            with self.expressions.unnoted():
                self.expressions.condition(statement.test, scope)
            return []
        with self.flow.reading():
            fails = logic.negate(self.expressions.condition(statement.test, scope))
        tensor = self.expressions.symbols.meaning(FAILURES, [FAILURES])
        assert isinstance(tensor, Tensor)
        point = ZERO
        for index in self.expressions.over:
            point = integers.add(integers.multiply(point, index.count), IndexValue(index))
        number = [each for _, each in asserts_of(self.spec)].index(statement)
        where = self.body.locate(statement)
        return [Store(tensor, (constant(number),), integers.add(point, ONE), fails, where=where)]
