"""Integer literals, and what is made of them alone. They fold with Python's integers, of any size."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from kernspec.codegen.ir import casts, logic, operators
from kernspec.codegen.ir.mixed import Typed
from kernspec.codegen.ir.nodes import ZERO, Node, constant
from kernspec.codegen.ir.operators import OperandError
from kernspec.codegen.model.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType

MAX_BITS = 2**16  # it keeps 9**9**9 from running for hours

Operation = type[ast.AST] | str  # an operator, or the name of a function

_COMPARISONS: Mapping[Operation, Callable[[int, int], int]] = {
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt},
    **{ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
}
_WRAPPING: Mapping[Operation, Callable[[int, int], int]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
}


@dataclass(frozen=True)
class Exact:
    number: int

    @property
    def is_large(self) -> bool:
        return not INT64.limits[0] <= self.number <= INT64.limits[1]

    def node(self) -> Node:
        if not INT64.limits[0] <= self.number <= UINT64.limits[1]:
            raise OperandError(
                f"{self} does not fit in 64 bits; write it as a float, or wrap it with '& (2**64 - 1)'"
            )
        return self.wrapped()

    def wrapped(self) -> Node:
        is_unsigned = INT64.limits[1] < self.number <= UINT64.limits[1]
        return constant(
            self.number, BOOL if isinstance(self.number, bool) else UINT64 if is_unsigned else INT64
        )

    def as_float(self, dtype: DType) -> Node:
        """As a float literal, for arithmetic in `dtype`."""
        if not self.is_large:
            return self.node()
        number = self._rounded()
        if math.isinf(number if dtype is FLOAT64 else casts.to_float32(number)):
            raise OperandError(f"{self} does not fit in {dtype}, in which this is worked out")
        return constant(number, FLOAT32)

    def converted(self, dtype: DType) -> Node:
        if dtype is BOOL:
            return constant(self.number != 0, BOOL)
        if dtype.is_float and not INT64.limits[0] <= self.number <= UINT64.limits[1]:
            return casts.convert(constant(self._rounded(), FLOAT64), dtype)
        return casts.convert(self.wrapped(), dtype)

    def _rounded(self) -> float:
        try:
            return float(self.number)
        except OverflowError:
            return math.inf if self.number > 0 else -math.inf

    def __str__(self) -> str:
        bits = self.number.bit_length()
        return f"the integer {self.number}" if bits <= 128 else f"this integer of {bits} bits"


def fold(operation: Operation, *operands: Exact) -> Exact | Node | None:
    """None where Python has no such constant, so that a kernel's rules apply."""
    if operation not in _FOLDS:
        return None
    try:
        result = _FOLDS[operation](*(each.number for each in operands))
    except ZeroDivisionError:
        return None
    except OverflowError:
        raise OperandError("this constant does not fit in a float") from None
    if isinstance(result, float):
        return constant(result, FLOAT32)
    _check_size(result.bit_length())
    return Exact(result)


def with_large(
    operation: Operation, function: Callable[..., Typed], a: Node | Exact, b: Node | Exact
) -> Typed:
    """An operation on a constant that does not fit in int64 and an integer that is not a constant."""
    large, other = (a, b) if isinstance(a, Exact) else (b, a)
    assert isinstance(large, Exact) and isinstance(other, Node)
    (other,) = casts.promote(other)
    is_first, is_positive = large is a, large.number > 0
    if operation is ast.Sub and not is_first and large.number == 2**63:
        return operators.add(other, constant(-large.number))
    if operation in _WRAPPING or (operation is ast.LShift and is_first):
        return function(large.wrapped(), other) if is_first else function(other, large.wrapped())
    lies_beyond_other = other.dtype is INT64 or not 0 < large.number <= UINT64.limits[1]
    if lies_beyond_other:
        is_negative = operators.is_below_zero(other)
        if operation in _COMPARISONS:
            return constant(
                _COMPARISONS[operation](*((large.number, 0) if is_first else (0, large.number))), BOOL
            )
        if operation in ("min", "max"):
            return other if is_positive == (operation == "min") else large.node()
        if is_positive and not is_first and operation is ast.FloorDiv:
            return logic.choose(is_negative, constant(-1), ZERO)
        if is_positive and not is_first and operation == "ceil_div":
            return casts.convert(operators.less(ZERO, other), INT64)
        if 0 < large.number <= 2**64 and not is_first and operation is ast.Mod:
            unsigned = casts.convert(other, UINT64)
            return logic.choose(is_negative, operators.add(unsigned, large.wrapped()), unsigned)
    return function(large.node(), other) if is_first else function(other, large.node())


def _check_size(bits: int) -> None:
    if bits > MAX_BITS:
        raise OperandError(f"this constant is past the limit of {MAX_BITS} bits")


def _power(base: int, exponent: int) -> int | float:
    _check_size((abs(base).bit_length() - 1) * exponent)
    result: int | float = base**exponent
    return result


def _shift_left(value: int, count: int) -> int:
    _check_size(count if value else 0)
    return value << count if value and count >= 0 else 0


_FOLDS: Mapping[Operation, Callable[..., int | float]] = {
    **_COMPARISONS,
    **_WRAPPING,
    ast.Div: operator.truediv,
    ast.FloorDiv: lambda a, b: a // b if b else 0,
    ast.Mod: lambda a, b: a % b if b else 0,
    ast.Pow: _power,
    ast.LShift: _shift_left,
    ast.RShift: lambda value, count: value >> count if count >= 0 else -(value < 0),
    **{ast.UAdd: operator.pos, ast.USub: operator.neg, ast.Not: operator.not_},
    ast.Invert: lambda value: -1 - value,
    **{"abs": abs, "min": min, "max": max, "round": int, "floor": int, "ceil": int},
    "ceil_div": lambda a, b: -(-a // b) if b else 0,
}
