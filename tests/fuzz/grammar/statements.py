"""The rules for statements. Each gives its lines, and the scope that follows them."""

from dataclasses import replace

from tests.fuzz.case import names_in
from tests.fuzz.grammar import targets
from tests.fuzz.grammar.author import MOST_REPEATS, Index, Name, depth_for, rule
from tests.fuzz.grammar.expressions import read, sort_of

_NAMED_SORTS = ("int", "int", "int", "float", "float", "bool", "number", "number", "wide")


def indented(lines):
    return ["    " + line for line in lines]


def _nested(scope):
    return replace(scope, nesting=scope.nesting + 1, depth=min(scope.depth, 2))


def block(author, scope, count, first=None):
    """`count` statements, the first by the rule named `first`. An unused name gets its own store."""
    lines, outer = [], scope
    for number in range(count):
        more, after = author.draw("statement", scope.deeper(-1), None if number else first)
        lines, scope = lines + more, replace(after, depth=outer.depth)
    for name in scope.names[len(outer.names) :]:
        if not any(name.text in names_in(line.partition("=")[2] or line) for line in lines):
            value = name.text
            if name.parameters is not None:
                value += f"({', '.join(author.draw(each, scope.deeper()) for each in name.parameters)})"
            lines.append(f"{_witness(author, scope, name.sort)} = {value}")
    return lines


def _witness(author, scope, sort):
    """An element of a new tensor that shows every digit."""
    (shape, own), dtype = targets.points(scope), "int64" if sort in ("int", "bool") else "float64"
    if scope.level:
        shape, own = [*shape, targets.ROW], [*own, f"{scope.indices[-1].name} % {targets.ROW}"]
    target = targets.declare(author, shape, own, "mutated", dtype)
    return target.element(author, scope)


def store(author, scope, target=None, symbol=None):
    target = target or author.pick(scope.targets)
    sort = "number" if author.chance(0.35) else sort_of(author, target.argument)
    value = author.draw("wide" if author.chance(0.02) else sort, scope)
    return f"{target.element(author, scope.deeper())} {symbol or author.pick(target.symbols)} {value}"


def covering(author, scope, target):
    """Lines that store the target's element whichever way they go."""
    if scope.nesting > 1 or author.chance(0.7):
        return [store(author, scope, target, "=")]
    inner = _nested(scope)
    first, second = (covering(author, inner, target) + _stores(author, inner, 0, 1) for _ in range(2))
    return [author.fill("if {test}:", scope.deeper()), *indented(first), "else:", *indented(second)]


def _stores(author, scope, least=1, most=2):
    return block(author, scope, author.random.randint(least, most))


@rule("statement", "store", 14)
def _store(author, scope):
    return [store(author, scope)], scope


@rule("statement", "plain copy", 1)
def _copy(author, scope):
    tensor = author.pick(each for each in author.readable if not each.is_optional)
    target = targets.declare(author, *targets.points(scope), "mutated", tensor.dtype)
    value = author.pick(["{x}", "{x} if {test} else {number}", "{number} if {test} else {x}"])
    value = author.fill(value, scope.deeper(), x=read(author, scope, sort_of(author, tensor), [tensor]))
    return [f"{target.element(author, scope)} = {value}"], scope


@rule("statement", "pass", 0.2)
def _pass(author, scope):
    return ["pass"], scope


def _declare_branches(name, weight, *heads):
    @rule("statement", name, weight)
    def branches(author, scope):
        if scope.nesting > 1:
            return None
        lines = []
        for head in heads:
            lines += [author.fill(head, scope.deeper()), *indented(_stores(author, _nested(scope)))]
        return lines, scope


_declare_branches("if", 4, "if {test}:")
_declare_branches("if, else", 3, "if {test}:", "else:")
_declare_branches("if, elif", 1, "if {test}:", "elif {test}:")
_declare_branches("if, elif, else", 1.5, "if {test}:", "elif {test}:", "else:")


@rule("statement", "repeated stores to one element", 3)
def _repeated(author, scope):
    """Cheap values under several tests, so that only the order of the stores decides what remains."""
    if scope.nesting:
        return None
    target, leaves = author.pick(scope.targets), replace(scope, depth=0)
    element = target.element(author, leaves)

    def lines(nesting):
        found = []
        for _ in range(author.random.randint(1, 2)):
            if nesting == 2 or (nesting and author.chance(0.6)):
                found.append(author.fill(f"{element} {author.pick(target.symbols)} {{int}}", leaves))
            else:
                found += [author.fill("if {bool}:", leaves), *indented(lines(nesting + 1))]
                found += ["else:", *indented(lines(nesting + 1))] if author.chance(0.7) else []
        return found

    return lines(0), scope


@rule("statement", "if given", 0.7)
def _if_given(author, scope):
    if scope.nesting > 1:
        return None
    name = author.pick(name for name, each in author.arguments.items() if each.is_optional)
    inner = replace(_nested(scope), given=scope.given | {name})
    return [f"if given({name}):", *indented(_stores(author, inner))], scope


@rule("statement", "store into an optional input", 0.4)
def _optional_result(author, scope):
    target = targets.mutated(author, scope)
    name = target.argument.name
    author.arguments[name] = replace(target.argument, is_optional=True)
    return [f"if given({name}):", *indented([store(author, scope, target)])], scope


def loop_head(author, scope):
    bounds, index = author.draw(
        "range", replace(scope.without_own_reads(), may_reduce=author.chance(0.3) and scope.may_reduce)
    )
    return f"for {index.name} in range({bounds}):", _nested(scope.without_own_reads().inside(index))


@rule("statement", "for", 4)
def _for(author, scope):
    if scope.nesting > 1:
        return None
    head, inner = loop_head(author, scope)
    return [head, *indented(_stores(author, inner))], scope


@rule("statement", "for that updates a row in place", 0.7)
def _update_in_place(author, scope):
    """A step reads its own element, or in a short literal loop one that another step stores."""
    if scope.nesting or not scope.affords((5,) * len(scope.repeats)):
        return None
    target, k = targets.row(author, scope, "mutated"), f"k{scope.level}"
    bounds, other = author.pick(
        [("bits % 6", k), ("5", k), ("5", f"{k} - 1"), ("4", f"{k} + 1"), ("5", f"4 - {k}")]
    )
    inner = scope.without_own_reads().inside(Index(k, (5,) * len(scope.repeats), targets.ROW)).deeper()
    new, old = (f"{target.argument.name}[{', '.join([*target.own, each])}]" for each in (k, other))
    return [f"for {k} in range({bounds}):", author.fill(f"    {new} = {old} + {{number}}", inner)], scope


@rule("statement", "for whose steps may store from the old value", 0.5)
def _old_value_in_a_loop(author, scope):
    if scope.nesting:
        return None
    element = targets.mutated(author, scope).element(author, scope)
    head, inner = loop_head(author, scope)
    tensors = [each for each in author.readable if each.role == "input" and not each.is_optional]
    value = read(author, replace(inner, depth=0), "int", [each for each in tensors if each.name[0] == "a"])
    test = f"({value} + {inner.indices[-1].name}) % 11 < 6"
    return [
        head,
        f"    if {test}:",
        author.fill(f"        {element} = {element} + {{number}}", inner.deeper()),
    ], scope


@rule("statement", "name", 5)
def _name(author, scope):
    name, sort = author.fresh("v"), author.pick(_NAMED_SORTS)
    value = author.draw(sort, scope)
    return [f"{name} = {value}"], scope.naming(name, sort, value)


@rule("statement", "tuple of names", 1)
def _names(author, scope):
    sorts = {author.fresh("v"): author.pick(_NAMED_SORTS) for _ in range(author.random.randint(2, 3))}
    values = [f"({author.draw(sort, scope.deeper())})" for sort in sorts.values()]
    line = f"{', '.join(sorts)} = {', '.join(values)}"
    for (name, sort), value in zip(sorts.items(), values, strict=True):
        scope = scope.naming(name, sort, value)
    return [line], scope


@rule("statement", "name from each branch", 2)
def _name_in_branches(author, scope):
    if scope.nesting > 1:
        return None
    name, sort, inner = author.fresh("v"), author.pick(["int", "float", "number", "number"]), _nested(scope)
    lines = []
    for head in author.pick([("if {test}:", "else:"), ("if {test}:", "elif {test}:", "else:")]):
        body = [
            f"{name} = {author.draw(sort, inner)}",
            *([store(author, inner)] if author.chance(0.3) else []),
        ]
        lines += [author.fill(head, scope.deeper()), *indented(body)]
    return lines, scope.naming(name, sort, "\n".join(lines))


@rule("statement", "helper", 2.5)
def _helper(author, scope):
    name, sort = author.fresh("f"), author.pick(["int", "int", "float", "bool", "number"])
    sorts = tuple(author.pick(["index", "int", "number"]) for _ in range(author.random.randint(0, 2)))
    parameters = dict(zip("pq", sorts, strict=False))
    once = (1,) * len(scope.repeats)
    inner = replace(
        scope.without_own_reads(),
        repeats=(MOST_REPEATS // 4,) * len(once),  # it may be called from anywhere
        depth=min(scope.depth, 2),
        in_reduction=True,
        may_scan=False,
    )
    inner = replace(
        inner,
        indices=(*inner.indices, *(Index(p, once) for p, each in parameters.items() if each == "index")),
        names=(*inner.names, *(Name(p, each) for p, each in parameters.items() if each != "index")),
    )
    body = author.draw(sort, inner)
    if unused := [each for each in parameters if each not in names_in(body) and parameters[each] != "number"]:
        body = f"({body}) {'and' if sort == 'bool' else '+'} {' * '.join(unused)}"
    lines, scope = [f"{name} = lambda {', '.join(parameters)}: {body}"], scope.naming(name, sort, body, sorts)
    if author.chance(0.5):  # other statements seldom happen to call it
        value = author.fill(
            "{call} + {number}", scope.deeper(), call=author.draw(sort, scope.deeper(-1), "call of a helper")
        )
        lines.append(f"{_witness(author, scope, 'number')} = {value}")
    return lines, scope


# The shapes of real formulas, which are also what reaches the schedules for large sizes.


def _may_reduce(scope):
    return scope.may_reduce or scope.is_aimed


def _along(author, scope, indices):
    """The scope of a term in a reduction along `depth` that depends on `indices`, and its clause."""
    index = Index(f"k{scope.level}", author.counts("depth"), "depth")
    inner = replace(scope.seeing_only(indices), in_reduction=True).inside(index)
    inner = replace(inner, depth=depth_for(inner.repeats) - 1, may_reduce=False)
    return inner, f"for {index.name} in range(depth)"


def _matrix(author, first, sort):
    return author.pick(
        each.name
        for each in author.readable
        if each.shape == (first, "depth") and sort_of(author, each) == sort and not each.is_optional
    )


@rule("statement", "statistics of a row", 1)
def _statistics(author, scope):
    """The second reduction needs the result of the first."""
    if scope.level or not _may_reduce(scope) or [each.extent for each in scope.indices[:1]] != ["rows"]:
        return None
    sort, first, second = author.pick(["int", "float"]), author.fresh("v"), author.fresh("v")
    inner, clause = _along(author, scope, scope.indices[:1])
    x = f"{_matrix(author, 'rows', sort)}[{scope.indices[0].name}, {inner.indices[-1].name}]"
    kinds = ["sum", "max", "min", "argmax", "argmin", *(["xor", "any"] if sort == "int" else [])]
    terms = [
        author.pick([x, f"{x} * {{{sort}}}", f"{x} + {{{sort}}}"]),
        author.pick([f"{x} - {first}", f"{x} if {x} < {first} else {{{sort}}}"]),
    ]
    lines = []
    for name, term in zip((first, second), terms, strict=True):
        keep = author.fill(" if {bool}", inner) if author.chance(0.2) else ""
        lines.append(f"{name} = {author.pick(kinds)}(({author.fill(term, inner)}) {clause}{keep})")
        scope = scope.naming(name, sort, lines[-1])
    return lines, scope


@rule("statement", "product with a matrix", 1)
def _product(author, scope):
    if (
        scope.nesting
        or not _may_reduce(scope)
        or [each.extent for each in scope.indices] != ["rows", "width"]
    ):
        return None
    if not scope.affords(author.counts("depth"), 3 * MOST_REPEATS):  # a bundle needs many rows
        return None
    sort, name = author.pick(["int", "float"]), author.fresh("v")
    inner, clause = _along(author, scope, scope.indices)
    x, w = (
        f"{_matrix(author, each.extent, sort)}[{each.name}, {inner.indices[-1].name}]"
        for each in scope.indices
    )
    term = author.pick([f"{x} * {w}", f"{x} * {w}", f"abs({x} - {w})", f"{x} * {w} + {{{sort}}}"])
    line = f"{name} = {author.pick(['sum', 'sum', 'max', 'argmin'])}({author.fill(term, inner)} {clause})"
    return [line], scope.naming(name, sort, line)


@rule("statement", "compaction", 3)
def _compaction(author, scope):
    """The second prefix sum needs the result of the first."""
    if not scope.may_scan:
        return None
    keep, slot, total = (author.fresh("v") for _ in range(3))
    size = " * ".join(f"({each})" for each in targets.points(scope)[0]) or "1"
    target = targets.declare(author, [size], [slot], symbols=("=",), is_private=False)
    lines = [author.fill(f"{keep} = {{bool}}", scope.deeper()), f"{slot} = prefix_sum({keep})"]
    lines += [f"if {keep}:", *indented([store(author, scope.deeper(), target)])]
    lines.append(author.fill(f"{total} = prefix_sum({slot} % 3 * {{int}})", scope.deeper()))
    every = " ".join(each.name for each in scope.indices)
    return lines, scope.naming(slot, "int", every).naming(total, "int", every)
