"""Draw a whole spec: its arguments, its defined values and its stages."""

import ast
import copy
from dataclasses import replace

from tests.fuzz.case import FAMILIES, Argument, Spec, Stage, names_in
from tests.fuzz.grammar import host, mistakes, reductions, statements, steps, targets  # noqa: F401 (for their rules)
from tests.fuzz.grammar.author import MOST_REPEATS, Index, Scope, depth_for, rule
from tests.fuzz.grammar.expressions import KINDS, sort_of

ALWAYS_STATIC = ("table",)

_SHAPES = (
    *(("rows", "width"), ("rows", "width"), ("rows",), ("width",), ("depth",), ()),
    *(("rows", "2 * width"), ("rows + 1",), ("depth", "width"), ("rows", "width", "3")),
)
_OVERS = (
    *[("rows", "width")] * 6,
    *[("rows", "depth")] * 3,
    *[("rows",), ("rows",), ("width",), ("depth",), ("width", "rows"), ("1",), ("rows", "width", "3")],
    *[
        ("rows", "4"),
        ("rows", "16"),
        ("rows + 1",),
        ("rows", "width // 2"),
        ("rows", "2 * width"),
        ("rows", "max(width - 3, 0)"),
    ],
)


def declare_inputs(author):
    """The names that templates use, such as `shift` and `table`, are declared here."""

    def declare(name, dtype, shape=None, is_readable=True, **keys):
        author.arguments[name] = Argument(name, dtype, shape, **keys)
        if shape is not None and is_readable:
            author.readable.append(author.arguments[name])

    integers = [each for each in KINDS["int"] if each != "bool"]
    author.types = {
        "Whole": author.random.sample(integers, 2),
        "Real": author.random.sample(KINDS["float"], 2),
    }
    for sort, variable in ("int", "Whole"), ("float", "Real"):
        common = ("int32", "int64") if sort == "int" else ("float32", "float32", "float64")
        declare(author.fresh("a"), author.pick(common), ("rows", "depth"))
        declare(author.fresh("a"), variable, ("width", "depth"))
        for shape in [("rows", "width"), *author.random.sample(_SHAPES, 2)]:
            declare(author.fresh("a"), author.pick(KINDS[sort]), shape)
        declare(author.fresh("maybe"), author.pick(KINDS[sort]), author.pick(_SHAPES[:5]), is_optional=True)
    declare("table", author.pick(["int32", "int64", "int8"]), ("count",))
    declare("edges", author.pick(["int32", "int64", "uint8", "float32", "float16", "float64"]), ("bins",))
    if "vast" in author.sizes[0]:
        declare("endless", "int16", ("vast",))
    declare("shift", author.pick(["int8", "int32", "int64"]))
    declare("bits", author.pick(["uint8", "int32", "int64", "uint32"]))
    for name, dtype in {"big": "int64", "mask": "uint64", "flag": "bool"}.items():
        declare(name, dtype)
    declare("scale", author.pick([*KINDS["float"], "float32", "Real"]))
    declare("gain", author.pick(["float32", "float64", "int32"]), is_optional=True)
    declare("pack.level", author.pick(["int16", "float32"]))
    declare("pack.items", author.pick(["int32", "float32"]), ("width",))


def _on_the_host(author, depth):
    return Scope((1,) * len(author.sizes), depth)


def declare_defines(author):
    for sort, stem in [("define", "int")] * 3 + [("host float", "float")] * 2:
        text = author.draw(sort, _on_the_host(author, 3 if sort == "define" else 2))
        author.define[author.fresh(f"{stem}_value")] = _tidied(text)


def requirements(author):
    return tuple(author.draw("requires", _on_the_host(author, 1)) for _ in range(author.pick([0, 0, 1, 2])))


def _tidied(text):
    return ast.unparse(ast.parse(text))


def _points(author, extents):
    indices = tuple(Index(name, author.counts(n), n) for name, n in zip("rcz", extents, strict=False))
    scope = Scope((1,) * len(author.sizes), 3).seeing_only(indices)
    return replace(scope, depth=min(depth_for(scope.repeats), author.pick([2, 3, 3])))


def _any_points(author):
    while True:
        scope = _points(author, author.pick(_OVERS))
        if max(scope.repeats) <= (MOST_REPEATS // 2 if author.chance(0.2) else 600):
            return scope


def _stage(scope, lines, families=None, when=None):
    body = _tidied("\n".join(lines))
    families = families or (("scan", None) if "prefix_sum" in names_in(body) else FAMILIES)
    return Stage({each.name: each.extent for each in scope.indices}, body, families, when)


def general(author, scope, first=None, when=None):
    """A stage of any statements, of which the first is by the rule named `first`."""
    kinds = ["output with a fill" if when else None] * author.pick([1, 1, 2])
    scope = replace(scope, targets=tuple(author.draw("target", scope, each) for each in kinds))
    reads = (each.own_read(author, scope) for each in scope.targets)
    scope, lines = replace(scope, names=tuple(filter(None, reads))), []
    for target in scope.targets:
        lines += statements.covering(author, scope, target) if target.starts_unset else []
    lines += statements.block(author, scope, author.pick([1, 2] if lines else [1, 2, 2, 3]), first)
    for target in scope.targets:
        if not any(line.lstrip().startswith(f"{target.argument.name}[") for line in lines):
            lines.append(statements.store(author, scope, target))
    author.readable += [each.argument for each in scope.targets if each.is_private or "+=" in each.symbols]
    return _stage(scope, lines, when=when)


def anchor(author, extents, first):
    scope = replace(_points(author, extents), may_scan=first == "compaction", may_reduce=False, is_aimed=True)
    return general(author, scope, first)


@rule("stage", "any family", 10)
def _any_family(author, scope):
    return general(author, _any_points(author))


@rule("stage", "may scan", 2)
def _scanning(author, scope):
    return general(author, replace(_any_points(author), may_scan=True))


@rule("stage", "when", 1)
def _conditional(author, scope):
    when = _tidied(author.fill(author.pick(["{host bool}", "{host bool} or flag"]), _on_the_host(author, 1)))
    return general(author, _any_points(author), when=when)


@rule("stage", "row in place, which only a group may do", 0.8)
def _in_place(author, scope):
    """Each point reads the whole row that the points store, so it is a race in every family but `reduce`."""
    extent = author.pick(["width", "depth"])
    scope = replace(_points(author, ("rows", extent)), may_reduce=False)
    if max(scope.repeats) > MOST_REPEATS:
        return None
    target = author.pick([targets.aliasing, targets.mutated])(author, scope)
    own, name = target.own_read(author, scope), author.fresh("v")
    term = replace(
        scope.seeing_only(scope.indices[:1]).inside(Index("k0", author.counts(extent), extent)), depth=0
    )
    x, kind = own.text.replace(", c]", ", k0]"), author.pick(["sum", "max", "min", "argmax"])
    value = f"{own.text} {author.pick('+-*')} {name} * {{{sort_of(author, target.argument)}}}"
    lines = [
        author.fill(f"{name} = {kind}({author.pick([x, x + ' * {int}'])} for k0 in range({extent}))", term),
        author.fill(f"{target.element(author, scope)} = {value}", scope.deeper()),
    ]
    return _stage(scope, lines, ("reduce",))


def any_stage(author):
    return author.draw("stage", _on_the_host(author, 1))


def mistaken_stage(author):
    scope = replace(_points(author, author.pick([("rows",), ("rows", "width")])), depth=2)
    return _stage(scope, [author.draw("mistake", scope)], FAMILIES)


def spec_of(author, stages, requires=()):
    return Spec(dict(author.arguments), tuple(stages), author.types, dict(author.define), requires)


def fork(author):
    """An author that can try a stage without changing this one. They share their random numbers."""
    other = copy.copy(author)
    other.arguments = author.arguments.copy()
    other.readable = author.readable.copy()
    other.drawn = author.drawn.copy()
    return other
