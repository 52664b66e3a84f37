"""The values that a formula's `range` goes through."""

from __future__ import annotations

from dataclasses import dataclass

from kernspec.codegen.ir import functions, integers, logic
from kernspec.codegen.ir.casts import convert
from kernspec.codegen.ir.integers import Linear
from kernspec.codegen.ir.nodes import ONE, TRUE, ZERO, Index, Node, constant
from kernspec.codegen.model.dtypes import INT64, UINT64

_LONGEST = INT64.limits[1]


@dataclass(frozen=True)
class Steps:
    index: Index
    start: Node
    stride: Node
    is_taken: Node = TRUE  # else the range is empty, whatever the count of its index

    def value(self, position: Node) -> Node:
        return integers.add(self.start, integers.multiply(position, self.stride))

    def rising(self) -> Steps:
        """The same values, from the lowest up."""
        is_falling = integers.less(self.stride, ZERO)
        last = self.value(integers.subtract(self.index.count, ONE))
        stride = logic.choose(is_falling, integers.scale(self.stride, -1), self.stride)
        return Steps(self.index, logic.choose(is_falling, last, self.start), stride, self.is_taken)


def length(start: Node, stop: Node, stride: Node) -> tuple[Node, Node]:
    """How many values a range has, which is 0 or less for an empty one, and a condition that must hold too.

    That condition keeps `range(first, first + 4)` at a constant length, though its end could wrap.
    """
    is_rising = integers.less(ZERO, stride)
    is_ahead = logic.choose(is_rising, integers.less(start, stop), integers.less(stop, start))
    span, (low, high) = integers.subtract(stop, start), Linear.of((stop, 1), (start, -1), exact=True).bounds
    if low >= -_LONGEST and high <= _LONGEST:
        if stride == constant(-1):  # so that the count is seen to be linear
            return integers.scale(span, -1), TRUE
        return integers.ceil_div(span, stride), TRUE
    if max(-span.low, span.high) < 2**62 and not (start.is_constant and stop.is_constant):
        return integers.ceil_div(span, stride), is_ahead
    if stride == ONE:  # no loop ends after 2^63 steps, so a longer one may as well be that long
        capped = logic.choose(integers.less(span, ZERO), constant(_LONGEST), span)
        return logic.choose(is_ahead, capped, ZERO), TRUE
    distance, size = (
        convert(logic.choose(is_rising, each, integers.scale(each, -1)), UINT64) for each in (span, stride)
    )
    count = convert(functions.minimum(functions.ceil_div(distance, size), constant(_LONGEST)), INT64)
    return logic.choose(is_ahead, count, ZERO), TRUE
