"""What an expression comes to, and the operators and functions on any kind of it."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterable
from typing import TypeAlias

from kernspec.codegen.ir import casts, exact, logic, mixed, operators
from kernspec.codegen.ir.exact import Exact, Operation
from kernspec.codegen.ir.functions import FUNCTIONS
from kernspec.codegen.ir.mixed import Mixed, Typed
from kernspec.codegen.ir.nodes import Node, constant
from kernspec.codegen.model.dtypes import BOOL, FLOAT4_E2M1FN, FLOAT8_E8M0FNU, FLOAT32, FLOAT64, INT64, DType

Value: TypeAlias = Node | Mixed | Exact


def typed(value: Value) -> Typed:
    return value.node() if isinstance(value, Exact) else value


def beside(value: Value, other: Value | None, keeps_types: bool) -> Typed:
    """The branch that is taken, where the condition is static. The `other` one may not be known."""
    if keeps_types and other is not None:
        untaken = other.wrapped() if isinstance(other, Exact) else other
        if mixed.is_wider(untaken, typed(value)):
            return mixed.select(operators.unfolded_sign(constant(-1)), typed(value), untaken)
    return mixed.beside(typed(value), other) if isinstance(other, Node | Mixed) else typed(value)


def convert(value: Value, dtype: DType) -> Node:
    return value.converted(dtype) if isinstance(value, Exact) else mixed.convert(value, dtype)


def cast(value: Value, dtype: DType) -> Node:
    return casts.cast(convert(value, dtype), dtype)


def bitcast(value: Value, dtype: DType) -> Node:
    def of_node(source: Node) -> Node:
        # A read of this dtype is a wider 0 outside its tensor, and only that where it is sure to be outside.
        if dtype.size == 1 and (casts.may_copy(source, FLOAT8_E8M0FNU) or source == constant(0, FLOAT32)):
            source = casts.convert(source, FLOAT8_E8M0FNU)
        is_other_size = source.dtype.size != dtype.size or (
            dtype.is_float and (source.dtype is FLOAT4_E2M1FN) != (dtype is FLOAT4_E2M1FN)
        )
        if source.dtype.is_float and is_other_size:
            raise operators.OperandError(f"a {source.dtype} has not the size of a {dtype}; cast it first")
        return casts.bitcast(source, dtype)

    return mixed.apply_to_bits(of_node, value.wrapped() if isinstance(value, Exact) else value)


def all_of(conditions: Iterable[Value]) -> Value:
    parts = list(conditions)
    constants = [bool(each.number) for each in parts if isinstance(each, Exact)]
    if not all(constants) or len(constants) == len(parts):
        return Exact(all(constants))
    return logic.all_of(*(convert(each, BOOL) for each in parts))


def apply(operation: Operation, *operands: Value) -> Value:
    """An operator or a function, on as many operands as it takes."""
    if isinstance(operation, str) and (first := FUNCTIONS[operation].after):
        return FUNCTIONS[operation].apply(convert(apply(first, *operands), INT64))
    if len(operands) > 2:
        return functools.reduce(functools.partial(apply, operation), operands)
    constants = [each for each in operands if isinstance(each, Exact)]
    if len(constants) == len(operands) and (folded := exact.fold(operation, *constants)):
        return folded
    function = _function(operation)
    if operation is ast.Pow and isinstance(operands[1], Exact) and operands[1].number < 0:
        function = operators.float_power
    if any(each.is_large for each in constants):
        return _with_large(operation, function, operands)
    if operation in (ast.USub, ast.UAdd):
        return mixed.apply_to_digits(operators.UNARY[operation], typed(operands[0]))
    if operation is ast.Not:
        return function(convert(operands[0], BOOL))
    return mixed.apply(function, *map(typed, operands))


def _function(operation: Operation) -> Callable[..., Typed]:
    if isinstance(operation, str):
        return FUNCTIONS[operation].apply
    if operation is ast.Pow:
        return operators.power
    return operators.UNARY[operation] if operation in operators.UNARY else operators.BINARY[operation]


def _with_large(operation: Operation, function: Callable[..., Typed], operands: tuple[Value, ...]) -> Typed:
    others = [each for each in operands if not isinstance(each, Exact)]

    def of_nodes(*nodes: Node) -> Typed:
        found = [each if isinstance(each, Exact) else nodes[0] for each in operands]
        if not nodes or nodes[0].dtype.is_float or operation is ast.Div:
            dtype = FLOAT64 if any(map(mixed.is_float64, others)) else FLOAT32
            return function(*(each.as_float(dtype) if isinstance(each, Exact) else each for each in found))
        return exact.with_large(operation, function, *found)

    return mixed.apply(of_nodes, *others)
