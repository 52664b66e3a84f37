"""Launch sizes: worked out as nodes, so that static parts fold, then written as host expressions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from kernspec.codegen.ir import integers
from kernspec.codegen.ir.nodes import (
    ZERO,
    All,
    Apply,
    Arithmetic,
    Assume,
    Constant,
    Convert,
    Equal,
    FromHost,
    Larger,
    Less,
    Node,
    Not,
    Operator,
    Product,
    Quotient,
    Remainder,
    Select,
    Smaller,
    Sum,
    constant,
    walk,
)
from kernspec.codegen.model.dtypes import INT32, INT64
from kernspec.codegen.model.syntax import Expr
from kernspec.codegen.program import Value

MAX_SIZE = 2**62

# With an underscore, a function is one that none of a spec's names can hide.
_FORMS: Mapping[type[Node], str] = {
    Product: "({0} * {1})",
    Quotient: "({0} // {1})",
    Remainder: "({0} % {1})",
    Smaller: "_min({0}, {1})",
    Larger: "_max({0}, {1})",
    Less: "({0} < {1})",
    Equal: "({0} == {1})",
    Not: "(not {0})",
    Select: "({1} if {0} else {2})",
    Assume: "{0}",
}
_BITWISE = {Operator.AND: "&", Operator.OR: "|", Operator.XOR: "^"}
_WRAPPING = ("integer_power", "shift_left", "shift_right")  # the host has each as a kernel does
_OPPOSITES: Mapping[type[Node], str] = {Less: "({0} >= {1})", Equal: "({0} != {1})"}
_MAX_NODES = 24
_MAX_TERMS = 256  # of the text, which repeats every part that is used twice


def from_host(expr: Expr, bounds: tuple[int, int] = (0, MAX_SIZE), multiple: int = 1) -> Node:
    """An integer that the host works out at each call."""
    is_narrow = INT32.limits[0] <= bounds[0] and bounds[1] <= INT32.limits[1]
    param = Value(expr, INT32 if is_narrow else INT64)
    return FromHost(param, INT64, bounds, multiple)


SM_COUNT = from_host(Expr("sm_count"), (1, 2**16))


def total(counts: Iterable[Node]) -> Node:
    """The number of points in a box, which is empty if any count is negative."""
    points = integers.product(integers.larger(count, ZERO) for count in counts)
    return integers.assume_below(points, constant(MAX_SIZE)) if points.wraps else points


def largest(counts: Iterable[Node]) -> Node:
    """In a balanced tree, since a host expression may nest only so deep."""
    distinct = list(dict.fromkeys(counts))
    if not (half := len(distinct) // 2):
        return distinct[0]
    return integers.larger(largest(distinct[:half]), largest(distinct[half:]))


def divides(part: Node, whole: Node) -> bool:
    """Whether `whole` is a multiple of `part` in every call, so that no thread is left over."""
    return part.is_constant and whole.multiple % part.integer == 0


def host_knows(node: Node) -> bool:
    """Whether a value of the formula is a short expression that the host can work out."""
    nodes = list(walk([node]))
    if len(nodes) > _MAX_NODES or not all(map(_has_host_form, nodes)):
        return False
    terms: dict[Node, int] = {}
    for each in nodes:
        terms[each] = 1 + sum(terms[arg] for arg in each.args)
    return terms[node] <= _MAX_TERMS


def on_host(node: Node) -> Expr:
    texts: dict[Node, str] = {}
    for each in walk([node]):
        texts[each] = _text(each, texts)
    return Expr(texts[node])


def passed_in(node: Node) -> Node:
    """The same value, worked out once by the host and not by every thread."""
    return node if node.is_constant else from_host(on_host(node), node.bounds, node.multiple)


def power_of_2(number: int) -> int:
    """The least that is no smaller."""
    return 1 << max(number - 1, 0).bit_length()


def next_power_of_2(node: Node) -> Node:
    """At least 1."""
    low, high = map(power_of_2, node.bounds)
    return (
        constant(low) if low == high else from_host(Expr(f"_next_power_of_2({on_host(node)})"), (low, high))
    )


def _has_host_form(node: Node) -> bool:
    if node.dtype.is_float:
        return False
    if isinstance(node, Convert):
        return node.operand.fits(node.dtype) and not node.operand.dtype.is_float
    if isinstance(node, Apply):
        return node.function in _WRAPPING and all(each.dtype is INT64 for each in node.args)
    if isinstance(node, Arithmetic):
        return node.operator in _BITWISE and node.dtype is INT64
    return (
        isinstance(node.param, Value)
        if isinstance(node, FromHost)
        else type(node) in (*_FORMS, Constant, Sum, All)
    )


def _text(node: Node, texts: Mapping[Node, str]) -> str:
    args = [texts[arg] for arg in node.args]
    match node:
        case Constant():
            return f"({node.value})" if node.value < 0 else str(node.value)
        case FromHost(param=Value(value)):
            text = value.text
            return text if text.replace(".", "_").isidentifier() else f"({text})"
        case Convert():
            return args[0]
        case Apply():
            return f"_wrapping_{node.function}({', '.join(args)})"
        case Arithmetic():
            return f"({args[0]} {_BITWISE[node.operator]} {args[1]})"
        case All():
            return f"({' and '.join(args)})"
        case Not(operand=Less(left=left, right=right)) if left.is_constant:
            return f"({texts[right]} <= {texts[left]})"
        case Not() if type(node.operand) in _OPPOSITES:
            return _OPPOSITES[type(node.operand)].format(*(texts[arg] for arg in node.operand.args))
        case Less() if node.left.is_constant:
            return f"({args[1]} > {args[0]})"
        case Quotient(left=Sum() as left, right=right) if (
            right.is_constant and left.offset == right.low - 1 > 0
        ):
            return _rounded_up(left.terms, 0, right, texts)
        case Sum():
            return _sum(node.terms, node.offset, texts)
    return _FORMS[type(node)].format(*args)


def _sum(terms: Iterable[tuple[Node, int]], offset: int, texts: Mapping[Node, str]) -> str:
    parts = []
    for term, factor in terms:
        text = texts[term]
        if factor < 0 and isinstance(term, Quotient) and isinstance(left := term.left, Sum):
            negated = [(each, -coefficient) for each, coefficient in left.terms]
            if all(coefficient > 0 for _, coefficient in negated):
                text, factor = _rounded_up(negated, -left.offset, term.right, texts), -factor
        parts.append(
            f"{'-' if factor < 0 else '+'} {text if abs(factor) == 1 else f'{abs(factor)} * {text}'}"
        )
    parts += [f"{'-' if offset < 0 else '+'} {abs(offset)}"] if offset else []
    return f"({' '.join(parts).removeprefix('+ ')})"


def _rounded_up(
    terms: Sequence[tuple[Node, int]], offset: int, divisor: Node, texts: Mapping[Node, str]
) -> str:
    """The host's integers are exact, so a common factor cancels even where a kernel's might have wrapped."""
    if not divisor.is_constant:
        return f"_ceil_div({_sum(terms, offset, texts)}, {texts[divisor]})"
    common = math.gcd(divisor.integer, offset, *(factor for _, factor in terms))
    dividend = _sum([(term, factor // common) for term, factor in terms], offset // common, texts)
    return dividend if divisor.integer == common else f"_ceil_div({dividend}, {divisor.integer // common})"
