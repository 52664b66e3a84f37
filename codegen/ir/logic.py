"""Conditions, and the choice between two values of one dtype."""

from __future__ import annotations

import math
from collections.abc import Iterable

from kernspec.codegen.ir.integers import Linear
from kernspec.codegen.ir.nodes import FALSE, TRUE, All, Less, Node, Not, Select, constant
from kernspec.codegen.model.dtypes import BOOL

_MAX_PARTS = 32  # a longer conjunction counts as one part, which keeps a chain of them linear in time


def negate(condition: Node) -> Node:
    if condition.is_constant:
        return constant(not condition.integer, BOOL)
    return condition.operand if isinstance(condition, Not) else Not(condition, BOOL)


def parts_of(condition: Node) -> tuple[Node, ...]:
    """Conditions that together are `condition`."""
    if isinstance(condition, All) and len(condition.args) <= _MAX_PARTS:
        return condition.args
    return () if condition == TRUE else (condition,)


def all_of(*conditions: Node) -> Node:
    parts = _strongest(part for condition in conditions for part in parts_of(condition))
    if FALSE in parts or any(isinstance(part, Not) and part.operand in parts for part in parts):
        return FALSE
    return All(parts) if len(parts) > 1 else next(iter(parts), TRUE)


def _strongest(conditions: Iterable[Node]) -> dict[Node, None]:
    """`conditions` in order, with only the tightest of those that bound one sum from the same side."""
    kept: dict[object, tuple[int, Node]] = {}
    for condition in conditions:
        key: object = condition
        tightness, test = 0, condition.operand if isinstance(condition, Not) else condition
        if isinstance(test, Less):
            sign = 1 if test is condition else -1
            difference = Linear.of((test.left, sign), (test.right, -sign), exact=True)
            key, tightness = frozenset(difference.terms.items()), difference.offset - (sign < 0)
        if key not in kept or tightness > kept[key][0]:
            kept[key] = tightness, condition
    return dict.fromkeys(condition for _, condition in kept.values())


def without_needless(condition: Node) -> Node:
    """Less each `not (a and b)` whose `a` or `b` another part rules out."""
    parts = parts_of(condition)

    def is_needless(part: Node) -> bool:
        inner = negate(part)
        return isinstance(inner, All) and any(negate(each) in parts for each in inner.args)

    return all_of(*(part for part in parts if not is_needless(part)))


def any_of(*conditions: Node) -> Node:
    return negate(all_of(*map(negate, conditions)))


def choose(condition: Node, a: Node, b: Node) -> Node:
    if condition.is_constant or a == b:
        return b if condition == FALSE else a
    if isinstance(condition, Not):
        return choose(condition.operand, b, a)
    if a.dtype is BOOL and b.is_constant:
        return any_of(negate(condition), a) if b.integer else all_of(condition, a)
    if a.dtype is BOOL and a.is_constant:
        return any_of(condition, b) if a.integer else all_of(negate(condition), b)
    bounds = min(a.low, b.low), max(a.high, b.high)
    return Select(condition, a, b, bounds, math.gcd(a.multiple, b.multiple))
