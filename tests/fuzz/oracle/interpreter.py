"""Run a formula's text, one point after another. New syntax needs a case in `execute` or `value`.

Both branches of a conditional are worked out, and a loop of no steps takes a dry one that stores nothing.
That gives the types of the branches that are not taken, the mistakes in them, and every point's term of a
prefix sum.
"""

import ast
import functools
import itertools
import math
import operator
from dataclasses import dataclass, replace

from tests.fuzz.oracle import dtypes, functions, lists, loops, operators, reductions, values
from tests.fuzz.oracle.lists import Listed
from tests.fuzz.oracle.memory import Accesses, Reader, Tensor
from tests.fuzz.oracle.values import (
    FREE,
    HOST,
    INDEX,
    INT64,
    REFUSED_POWER,
    STEPPED,
    TENSOR,
    MeaninglessError,
    MistakeError,
    Value,
    boolean,
    exact,
    literal,
    truth,
    typed,
    undetermined,
)

MOST_STEPS = 50_000  # of one range
ABSENT = object()  # what the name of an optional argument that was not passed stands for
_ALWAYS, _NEVER = boolean(True, 0), boolean(False, 0)
_CONSTANTS = {
    "inf": literal(math.inf),
    "nan": literal(math.nan),
    **{name: name for name in (*dtypes.NUMPY, dtypes.FOUR_BITS)},
}
# Two flags that a scope holds beside its variables, under keys that no variable can have.
_SKIPS, _STOPS = "the rest of the step is skipped", "the rest of the loop is skipped"
_UPDATES = {
    "fetch_add": operators.add,
    "fetch_max": functions.FUNCTIONS["max"],
    "fetch_min": functions.FUNCTIONS["min"],
    "fetch_or": operators.BINARY[ast.BitOr],
}


@dataclass(eq=False)
class Helper:
    node: ast.Lambda
    scope: dict
    variables: frozenset  # the names in it that statements assign

    def seen_from(self, scope):
        """The grammar gives no parameter or index the name of a variable, so the caller has their latest."""
        return self.scope | {name: scope[name] for name in self.variables if name in scope}


class Interpreter:
    """`names` holds the spec's own: values, tensors, and the dtype of each variable by its name."""

    def __init__(self, stage, names):
        self.names, self.families = _CONSTANTS | names, stage.families
        self.tree = ast.parse(stage.body)
        loops.check(self.tree)
        targets = {ast.unparse(each.value) for each in loops.stores_in(self.tree)}
        written = {names[each] for each in targets if isinstance(names.get(each), Tensor)}
        self.accesses = Accesses(written, has_groups=stage.families == ("reduce",))
        self.prefix_sums = {}  # node -> (Sum, the Sum of what its terms are as integers)
        self.reductions = {}  # (node, what it depends on) -> (value, Reader), so that a row is summed once
        self.point = self.reader = None
        self.variables = set()
        self.loop_depth = 0
        self.guards = []  # the values that tell whether what is being worked out is really reached
        # Whether the call is refused for a negative power where an integer is needed.
        self.must_refuse = self.may_refuse = False

    def run(self, over, runs):
        """Gives whether any point stored anything."""
        points = itertools.product(*map(range, over.values()))
        is_empty = not runs or any(extent <= 0 for extent in over.values())
        for self.point in [(0,) * len(over)] if is_empty else points:
            self.reader = Reader({self.point})
            scope = {name: exact(index, INT64, INDEX) for name, index in zip(over, self.point, strict=True)}
            self.block(self.tree.body, scope, _NEVER if is_empty else _ALWAYS)
        self.accesses.finish()
        return bool(self.accesses.updates)

    def block(self, statements, scope, active):
        self.guards.append(active)
        for done, statement in enumerate(statements, 1):
            self.execute(statement, scope, active)
            if statements[done:] and scope.get(_SKIPS, _NEVER) is not _NEVER:
                self.unless(_SKIPS, statements[done:], scope, active)
                break
        self.guards.pop()

    def unless(self, flag, statements, scope, active, names=()):
        """Run statements where the variable `flag` does not hold."""
        test, inner = scope[flag], {**scope, **dict(names), _SKIPS: _NEVER}
        self.block(statements, inner, operators.logic(False, [active, operators.logical_not(test)]))
        for name in scope.keys() - dict(names).keys():
            if inner[name] is not scope[name]:
                scope[name] = self.chosen(test, scope[name], inner[name])
        scope |= {name: inner[name] for name in inner.keys() - scope.keys() if flag is _SKIPS}

    def guarded(self, guard, node, scope):
        self.guards.append(guard)
        value = self.value(node, scope)
        self.guards.pop()
        return value

    def chosen(self, test, first, second):
        """A mistake here is one of a branch, such as a constant that is too large to leave it."""
        self.guards.append(test)
        value = lists.choose(test, first, second)
        self.guards.pop()
        return value

    def execute(self, statement, scope, active):
        """`active` is the value that tells whether this point really gets here."""
        match statement:
            case ast.Expr(ast.Call() as call):
                self.fetch(call, scope, active)
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name(function)) as call) if function in _UPDATES:
                self.assign(name, self.fetch(call, scope, active), scope)
            case ast.Assign([ast.Subscript() as target], value):
                self.store(target, self.value(value, scope), scope, active, is_addition=False)
            case ast.AugAssign(ast.Subscript() as target, ast.Add(), value):
                self.store(target, self.value(value, scope), scope, active, is_addition=True)
            case ast.Assign([ast.Name(name)], ast.Lambda() as helper):
                self.assign(
                    name, Helper(helper, dict(scope), frozenset(self.variables & scope.keys())), scope
                )
            case ast.Assign([ast.Name(name)], value):
                self.assign(name, self.value(value, scope), scope)
            case ast.AugAssign(ast.Name(name) as target, op, value):
                self.assign(name, self.value(ast.BinOp(target, op, value), scope), scope)
            case ast.Assign([ast.Tuple(names)], items):
                for name, value in zip(names, self.value(items, scope), strict=True):
                    self.assign(name.id, value, scope)
            case ast.If(test, body, orelse):
                self.branch(self.value(test, scope), body, orelse, scope, active)
            case ast.For(ast.Name(index), steps, body, []):
                self.loop(index, steps, body, scope, active)
            case ast.Break():
                scope[_SKIPS] = scope[_STOPS] = _ALWAYS
            case ast.Continue():
                scope[_SKIPS] = _ALWAYS
            case ast.Assert(test):
                kept = self.must_refuse, self.may_refuse
                self.value(test, scope)
                self.must_refuse, self.may_refuse = kept
            case ast.Pass():
                pass
            case _:
                raise MeaninglessError(ast.unparse(statement))

    def assign(self, name, value, scope):
        if name in self.names:
            raise MistakeError(f"{name} is the spec's")
        scope[name] = value
        self.variables.add(name)

    def fetch(self, call, scope, active):
        tensor, position, _ = self.place(call.args[0], scope)
        old, value = self.accesses.current(tensor, position, self.point), self.value(call.args[1], scope)
        new = _UPDATES[call.func.id](old, values.cast(value, tensor.dtype))
        self.put(tensor, position, new, active)
        return replace(old, sources=old.sources | STEPPED | TENSOR)

    def store(self, target, value, scope, active, is_addition):
        tensor, position, _ = self.place(target, scope)
        if is_addition:
            self.accesses.check_addition(tensor)
        self.put(tensor, position, value, active, is_addition)

    def put(self, tensor, position, value, active, is_addition=False):
        if truth(active) is None:
            value = tensor.anything(value.sources | active.sources | FREE)
        if truth(active) is not False:
            self.accesses.update(tensor, position, value, self.point, is_addition)

    def branch(self, test, body, orelse, scope, active):
        if test.is_constant:
            self.block(body if truth(test) else orelse, scope, active)
            return
        first, second = dict(scope), dict(scope)
        self.block(body, first, operators.logic(False, [active, test]))
        self.block(orelse, second, operators.logic(False, [active, operators.logical_not(test)]))
        for name in first.keys() & second.keys():
            if not (first[name] is second[name] is scope.get(name)):
                scope[name] = self.chosen(test, first[name], second[name])

    def loop(self, index, call, body, scope, active):
        steps, _, sources = self.range(call, scope)
        self.loop_depth += 1
        if steps is None and truth(active) is not False:
            stored = (self.meaning(each.value, scope) for node in body for each in loops.stores_in(node))
            self.accesses.scrambled.update(each for each in stored if each is not ABSENT)
        carried = {*self.variables & scope.keys() & _assigned(body)}
        inner = {**scope, _SKIPS: _NEVER, _STOPS: _NEVER}
        types = self.settle_types(carried, index, exact(0, INT64, sources), body, inner)
        is_unknown = steps is None
        if not steps or truth(active) is False:
            steps, active = [] if types else [0], _NEVER
        for k in steps:
            if inner[_STOPS] is _NEVER:
                step = {**inner, index: exact(k, INT64, sources), _SKIPS: _NEVER}
                self.block(body, step, active)
                inner |= {name: step[name] for name in (*types, _STOPS)}
            elif truth(inner[_STOPS]) is not True:
                self.unless(_STOPS, body, inner, active, {index: exact(k, INT64, sources)})
            inner |= {name: lists.as_type(inner[name], type_) for name, type_ in types.items()}
        for name in types:
            scope[name] = (
                lists.choose(boolean(None, FREE), inner[name], inner[name]) if is_unknown else inner[name]
            )
        self.loop_depth -= 1

    def settle_types(self, names, index, position, body, scope):
        """Dry steps tell which variables a step changes, and the type of each. `scope` gets them in it."""
        firsts, types = {name: scope[name] for name in names}, None
        wider = {name: lists.type_of(first) for name, first in firsts.items()}
        while names and wider != types:
            is_first, types = types is None, wider
            scope |= firsts | {name: lists.as_type(firsts[name], type_) for name, type_ in types.items()}
            step = {**scope, index: position}
            self.block(body, step, _NEVER)
            changed = (name for name in types if step[name] is not scope[name] or not is_first)
            wider = {name: lists.type_of(scope[name], step[name]) for name in changed}
        return wider

    def range(self, call, scope):
        """The steps, or None if they are undetermined, the sources of the bounds, and those of the index."""
        bounds = [self.index(each, scope) for each in call.args]
        if len(bounds) == 3 and bounds[2].low == 0 and not _names(call.args[2]):
            raise MistakeError("a step of 0")
        of_index = INDEX | _sources(bounds[::2] if bounds[1:] else []) & TENSOR
        if not all(each.is_known for each in bounds):
            return None, _sources(bounds), of_index
        numbers = [dtypes.wrapped(each.low, INT64) for each in bounds]
        steps = range(0) if numbers[2:] == [0] else range(*numbers)
        if steps[MOST_STEPS:]:
            raise MeaninglessError("too long a range")
        return steps, _sources(bounds), of_index

    def integer(self, value):
        """`value`, where an integer is needed."""
        if operators.may_be_float(value):
            raise MistakeError("a float where an integer is needed")
        value = value.whole or value
        if value.sources & REFUSED_POWER:
            self.must_refuse |= all(map(truth, self.guards))
            self.may_refuse |= not any(each.sources == HOST and truth(each) is False for each in self.guards)
        return value

    def index(self, node, scope):
        """An index, or a bound of `range`."""
        value = self.integer(self.value(node, scope))
        if values.is_wide(value):
            raise MistakeError("an index or a bound that does not fit in int64")
        return typed(value)

    def place(self, node, scope):
        """The tensor of a subscript, the position in it, and the sources of that."""
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        indices = [self.index(each, scope) for each in items]
        return self.present(node.value, scope), tuple([each.low for each in indices]), _sources(indices)

    def meaning(self, node, scope):
        name = node.id if isinstance(node, ast.Name) else f"{node.value.id}.{node.attr}"
        found = scope.get(name) or self.names.get(name)
        if found is None:
            raise MeaninglessError(f"{name} is not defined")
        return found

    def present(self, node, scope):
        found = self.meaning(node, scope)
        if found is ABSENT:
            raise MistakeError("a use of an absent argument")
        return found

    def value(self, node, scope):
        match node:
            case ast.Name() | ast.Attribute():
                found = self.present(node, scope)
                if isinstance(found, Tensor) and not found.shape:
                    return self.accesses.read(found, (), 0, self.reader)
                if not isinstance(found, Value | Listed | tuple):
                    raise MeaninglessError(f"{ast.unparse(node)} is no number")
                return found
            case ast.Constant(number):
                if isinstance(number, int) and not dtypes.fits(number, "uint64"):
                    raise MistakeError("a literal of more than 64 bits")
                return literal(number)
            case ast.Tuple(items):
                return tuple(self.value(each, scope) for each in items)
            case ast.List(items):
                return lists.listed([self.value(each, scope) for each in items])
            case ast.ListComp(element, clauses):
                if clauses[0].ifs:
                    raise MistakeError("a filter in a list")
                return self.once(node, scope, lambda: self.comprehension(element, clauses, scope))
            case ast.Subscript(source, position) if not self.is_tensor(source, scope):
                return self.value(source, scope).at(self.index(position, scope))
            case ast.Call(ast.Name("topk"), [source, ast.Constant(k)]):
                return self.once(node, scope, lambda: self.topk(source, k, scope))
            case ast.Subscript():
                return self.accesses.read(*self.place(node, scope), self.reader)
            case ast.BinOp(left, op, right):
                a, b = self.value(left, scope), self.value(right, scope)
                if isinstance(op, operators.NEED_INTEGERS):
                    a, b = self.integer(a), self.integer(b)
                return operators.BINARY[type(op)](a, b)
            case ast.UnaryOp(op, operand):
                a = self.value(operand, scope)
                return operators.UNARY[type(op)](
                    self.integer(a) if isinstance(op, operators.NEED_INTEGERS) else a
                )
            case ast.BoolOp(op, operands):
                return self.logic(isinstance(op, ast.Or), operands, scope)
            case ast.Compare(left, ops, rights):
                return self.comparison([left, *rights], ops, scope)
            case ast.IfExp(test, first, second):
                test = self.value(test, scope)
                if test.is_constant:
                    return self.value(first if truth(test) else second, scope)
                first = self.guarded(test, first, scope)
                return self.chosen(test, first, self.guarded(operators.logical_not(test), second, scope))
            case ast.Call(ast.Name(kind), [ast.GeneratorExp() as generator]):
                return self.once(generator, scope, lambda: self.reduction(kind, generator, scope))
            case ast.Call(ast.Name(name), operands):
                return self.call(name, operands, scope)
        raise MeaninglessError(ast.unparse(node))

    def is_tensor(self, node, scope):
        return isinstance(node, ast.Name | ast.Attribute) and not isinstance(
            self.meaning(node, scope), Listed
        )

    def comprehension(self, element, clauses, scope):
        terms, types, _, _ = self.terms("list", ast.GeneratorExp(element, clauses), scope)
        return lists.listed([term for _, term in terms], undetermined(types, 0))

    def topk(self, source, k, scope):
        if not isinstance(source, ast.GeneratorExp):
            listed = self.value(source, scope)
            return lists.topk(list(enumerate(listed.items)), listed.type, k, True)
        terms, types, _, is_known = self.terms("topk", source, scope)
        return lists.topk(terms, values.widest(types), k, is_known)

    def logic(self, decisive, operands, scope):
        found = []
        for each in operands:
            so_far = operators.logic(decisive, found)
            found.append(self.guarded(operators.logical_not(so_far) if decisive else so_far, each, scope))
            if found[-1].is_constant and truth(found[-1]) == decisive:
                return literal(decisive)
        return operators.logic(decisive, found)

    def comparison(self, nodes, ops, scope):
        if isinstance(nodes[0], ast.Name) and isinstance(dtype := self.meaning(nodes[0], scope), str):
            among = [self.meaning(each, scope) for each in getattr(nodes[1], "elts", nodes[1:])]
            return literal((dtype in among) == isinstance(ops[0], ast.Eq | ast.In))
        if isinstance(ops[0], ast.In | ast.NotIn):
            left = self.value(nodes[0], scope)
            among = (
                self.value(nodes[1], scope).items
                if isinstance(nodes[1], ast.Name)
                else [self.value(each, scope) for each in nodes[1].elts]
            )
            tests = [_NEVER] * isinstance(nodes[1], ast.Name) + [
                operators.compare(operator.eq, left, each) for each in among
            ]
            found = operators.logic(True, tests)
            return found if isinstance(ops[0], ast.In) else operators.logical_not(found)
        pairs = itertools.pairwise(self.value(each, scope) for each in nodes)
        links = [
            operators.compare(operators.RELATIONS[type(op)], *pair)
            for op, pair in zip(ops, pairs, strict=True)
        ]
        return links[0] if len(links) == 1 else operators.logic(False, links)

    def call(self, name, operands, scope):
        match name, operands:
            case "given", [argument]:
                return literal(self.meaning(argument, scope) is not ABSENT)
            case "aliased", [output, source]:
                return literal(self.meaning(output, scope) is self.meaning(source, scope))
            case "bitcast", [value, dtype]:
                return values.bitcast(self.value(value, scope), self.meaning(dtype, scope))
            case "searchsorted", [array, value]:
                array = self.present(array, scope)
                elements = [self.accesses.read(array, (k,), 0, self.reader) for k in range(array.shape[0])]
                return functions.searchsorted(elements, typed(self.value(value, scope)), array.sources)
            case "prefix_sum", [term]:
                return self.prefix_sum(term, scope)
        found = [self.value(each, scope) for each in operands]
        match scope.get(name) or self.names.get(name):
            case Helper(node) as helper:
                parameters = zip((each.arg for each in node.args.args), found, strict=True)
                return self.value(node.body, helper.seen_from(scope) | dict(parameters))
            case str(dtype):
                return values.cast(*found, dtype)
        if isinstance(listed := found[0], Listed):
            if name == "len":
                return exact(len(listed.items), INT64, HOST)
            terms = list(enumerate(listed.items))
            return reductions.reduce(name, terms, values.ONLY[listed.type], STEPPED | INDEX, True)
        if name in functions.NEED_INTEGERS:
            found = list(map(self.integer, found))
        if name not in functions.FUNCTIONS:
            raise MeaninglessError(f"{name} is not defined")
        return functions.FUNCTIONS[name](*found)

    def prefix_sum(self, node, scope):
        if "map" in self.families:
            raise MistakeError("prefix_sum outside the scan family")
        if self.loop_depth:
            raise MeaninglessError("prefix_sum in a loop")
        term = typed(self.value(node, scope))
        if node not in self.prefix_sums:
            self.prefix_sums[node] = reductions.Sum(term.types), reductions.Sum(term.types)
        total, whole = self.prefix_sums[node]
        before = total.value(term.sources & ~FREE | INDEX)
        if before.is_float and not operators.may_be_float(before):
            before.whole = whole.value(before.sources)
        total.add(term)
        whole.add(term.whole or term)
        return before

    def once(self, node, scope, work):
        """For all the points that have the same values for its names."""
        if self.reader.is_reduction:
            return work()
        key = node, _dependencies(node, scope)
        if key not in self.reductions:
            outer, self.reader = self.reader, Reader(is_reduction=True)
            self.reductions[key] = work(), self.reader
            self.reader = outer
        result, reader = self.reductions[key]
        reader.points.add(self.point)
        return result

    def reduction(self, kind, generator, scope):
        if len(generator.generators) > 1 and kind not in ("sum", "prod", "xor", "any", "all"):
            raise MistakeError(f"{kind} with several 'for' clauses")
        return reductions.reduce(kind, *self.terms(kind, generator, scope))

    def terms(self, kind, generator, scope):
        """The (k, term) that count, their types and sources, and whether it is settled which count."""
        terms, types, sources, is_known = [], frozenset(), 0, True
        self.loop_depth += 1
        for k, inner, taken in self.clauses(generator.generators, scope, _ALWAYS):
            self.guards.append(taken)
            term = self.value(generator.elt, inner)
            term = (
                typed(self.integer(term) if kind == "xor" else term) if kind not in ("any", "all") else term
            )
            self.guards.pop()
            types, sources = types | term.types, sources | term.sources | taken.sources
            is_known &= truth(taken) is not None
            if truth(taken):
                terms.append((k, term))
        self.loop_depth -= 1
        return terms, types, sources | INDEX, is_known

    def clauses(self, clauses, scope, taken):
        """Each step of a generator: its last index, its scope, and the value that tells whether it counts."""
        listed = self.value(clauses[0].iter, scope) if isinstance(clauses[0].iter, ast.Name) else None
        steps, sources, of_index = (
            (range(len(listed.items)), STEPPED, INDEX) if listed else self.range(clauses[0].iter, scope)
        )
        taken = operators.logic(False, [taken, boolean(None if steps is None else bool(steps), sources)])
        for k in steps or [0]:
            index = exact(k, INT64, of_index)
            inner = {**scope, clauses[0].target.id: listed.at(index) if listed else index}
            kept = taken
            for test in clauses[0].ifs:
                kept = operators.logic(False, [kept, self.guarded(kept, test, inner)])
            kept = taken if steps is None else kept  # the filters saw only a stand-in for the index
            yield from self.clauses(clauses[1:], inner, kept) if clauses[1:] else [(k, inner, kept)]


def _sources(found):
    sources = 0
    for each in found:
        sources |= each.sources
    return sources


@functools.lru_cache(maxsize=1024)
def _names(node):
    return sorted({each.id for each in ast.walk(node) if isinstance(each, ast.Name)})


def _assigned(statements):
    nodes = (node for statement in statements for node in ast.walk(statement))
    return {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}


def _dependencies(node, scope):
    found = (scope[name] for name in _names(node) if name in scope)
    return tuple(
        _dependencies(each.node, each.seen_from(scope)) if isinstance(each, Helper) else each.key
        for each in found
    )
