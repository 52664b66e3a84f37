"""The values that a formula's `range` goes through."""

from __future__ import annotations

from dataclasses import dataclass

from kernspec.codegen.dtypes import INT64
from kernspec.codegen.formula import integers, logic
from kernspec.codegen.formula.graph import ONE, ZERO, Index, Node


@dataclass(frozen=True)
class Steps:
    index: Index
    start: Node
    stride: Node

    def value(self, position: Node) -> Node:
        return integers.add(self.start, integers.multiply(position, self.stride))

    def rising(self) -> Steps:
        """The same values, from the lowest up."""
        is_falling = integers.less(self.stride, ZERO)
        last = self.value(integers.subtract(self.index.count, ONE))
        stride = logic.choose(is_falling, integers.scale(self.stride, -1), self.stride)
        return Steps(self.index, logic.choose(is_falling, last, self.start), stride)


def length(start: Node, stop: Node, stride: Node) -> Node:
    """How many values a range has. It is 0 or less for an empty one, however far apart its ends are."""
    span = integers.subtract(stop, start)
    if span.wraps or (stride != ONE and span.low == INT64.limits[0]):  # ceil_div negates it
        is_rising = integers.less(ZERO, stride)
        is_ahead = logic.choose(is_rising, integers.less(start, stop), integers.less(stop, start))
        span = logic.choose(is_ahead, span, ZERO)
    return integers.ceil_div(span, stride)
