"""Run a spec's reference again with other roundings: with none below float64, and with each one shaken."""

from __future__ import annotations

import ast
import functools
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernspec.codegen.errors import SpecError
from kernspec.codegen.host.solve_dims import shape_of
from kernspec.codegen.model.dtypes import DTYPES, FLOAT32, FLOAT64, DType, find_dtype
from kernspec.codegen.model.spec import Argument, Spec
from kernspec.codegen.model.syntax import Text
from kernspec.conformance.cases.draw import Inputs
from kernspec.conformance.cases.draw_elements import Array
from kernspec.conformance.cases.numpy_blocks import flat_arguments, run_script, scope_of
from kernspec.conformance.rounding.float_spans import is_short
from kernspec.runtime.numbers.numpy_casts import cast, numpy_dtype, spec_dtype

_NARROW = frozenset(dtype for dtype in DTYPES.values() if dtype.is_float and dtype.size < 8)

_STEPS = "_steps"  # no name of a spec starts with an underscore
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv"}
_ARITHMETIC |= {ast.Pow: "pow", ast.MatMult: "matmul"}
_COMPARISONS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"}
# The functions that round: those that nearly always do, and those whose result may well be exact.
_INEXACT = re.compile(r"(arc|a)?(sin|cos|tan)h?2?|exp(m1|it)?|erfc?|log(1p|10|addexp|sumexp)?|<lambda>.*")
_ROUNDING = re.compile(
    r"(nan)?(cum)?(sum|prod|mean|var|std)|(v|tensor)?dot|matmul|einsum|inner|outer|average|norm|hypot|sqrt|cbrt"
    r"|exp2|log2|pow(er)?|square|add|subtract|multiply|(true_)?divide|reciprocal|convolve|interp"
)
_MAKERS = re.compile(r"astype|(as|ascontiguous)?array|(zeros|ones|empty|full)(_like)?|arange|linspace|eye")
_OPAQUE = re.compile(r"\b(view|frombuffer|tobytes|nextafter|spacing|pack)\(|\b(torch|jax)\b")


def working_dtypes(inputs: Inputs) -> frozenset[DType]:
    """The floats to which a cast is a mere rounding. One to any other, as in a quantiser, is meant."""
    dtypes = (each.dtype_in(inputs.values) for each in inputs.spec.arguments.values())
    return frozenset([FLOAT32, FLOAT64, *(each for each in dtypes if each.is_float and each.size > 1)])


@dataclass(frozen=True)
class _Steps:
    """Stands in for the reference's operators and calls, and does them in float64."""

    skipped: Collection[DType]  # a cast to one of these gives a float64
    declared: Mapping[str, np.dtype[Any]]
    noise: float  # how far a step that rounds is moved, as a share of itself, and which way
    seed: int

    def binary(self, name: str, site: int, a: Any, b: Any) -> Any:
        result = getattr(operator, name)(self.wide(a), self.wide(b))
        if not self.noise or not _is_float(result):
            return result
        is_exact = is_short(result)
        if name in ("add", "sub"):  # a term may have been lost altogether
            is_exact &= (np.abs(result) != np.abs(a)) | (b == 0)
            is_exact &= (np.abs(result) != np.abs(b)) | (a == 0)
        return self._shaken(result, is_exact, site)

    def compare(self, name: str, a: Any, b: Any) -> Any:
        """A kernel holds a threshold as a float32, and cannot tell it from the numbers that round to that."""
        if isinstance(a, float | int) != isinstance(b, float | int):
            number, array = (a, b) if isinstance(a, float | int) else (b, a)
            if isinstance(array, np.ndarray | np.generic) and _is_float(array):
                array = array.astype(np.float64)
                array = np.where(array.astype(np.float32) == np.float32(number), float(number), array)
                a, b = (number, array) if number is a else (array, number)
        return getattr(operator, name)(a, b)

    def call(self, site: int, function: Callable[..., Any], /, *operands: Any, **keywords: Any) -> Any:
        name = str(getattr(function, "__name__", ""))
        is_cast = _narrow_dtype(function) is not None
        if is_cast:
            function = self._dtype(function)
        elif _MAKERS.fullmatch(name) or _ROUNDING.fullmatch(name):
            operands = tuple(map(self._dtype, operands))
            keywords = {key: self._dtype(each) for key, each in keywords.items()}
        result = function(*operands, **keywords)
        if is_cast or name == "astype":
            return self.wide(result)
        if self.noise and _is_float(result) and (_INEXACT.fullmatch(name) or _ROUNDING.fullmatch(name)):
            return self._shaken(result, is_short(result) & (_INEXACT.fullmatch(name) is None), site)
        return result

    def wide(self, value: Any) -> Any:
        is_narrow = isinstance(value, np.ndarray | np.generic) and spec_dtype(value.dtype) in _NARROW
        return value.astype(np.float64) if is_narrow else value

    def _dtype(self, operand: Any) -> Any:
        return np.float64 if _narrow_dtype(operand) in self.skipped else operand

    def _shaken(self, result: Any, is_exact: Array, site: int) -> Any:
        """Equal numbers move alike, so that a tie stays one."""
        wide = np.asarray(result, np.float64)
        mixed = wide.view(np.uint64) + np.uint64(hash((site, self.seed)) % 2**64)
        for _ in range(2):
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        share = (mixed >> np.uint64(40)) / 2**24 - 0.5
        dtype = np.asarray(result).dtype
        noise = math.copysign(max(abs(self.noise), 4 * float(np.finfo(dtype).eps)), self.noise)
        moved = np.where(is_exact, wide, wide * (1 + noise * (share + np.copysign(0.5, share)))).astype(dtype)
        return moved if isinstance(result, np.ndarray) else type(result)(moved)


def rerun(
    inputs: Inputs, noise: float = 0.0, seed: int = 0, scalars_as_passed: bool = False
) -> dict[str, Array] | None:
    """The reference's results, or None if it reads bits, or rounds where its text does not show it."""
    spec, values = inputs.spec, inputs.values
    if _OPAQUE.search(spec.reference.text):
        return None
    declared = {name: numpy_dtype(each.dtype_in(values)) for name, each in spec.arguments.items()}
    scope = _scope(inputs, _Steps(working_dtypes(inputs), declared, noise, seed), scalars_as_passed)
    try:
        run_script(_instrumented(spec), scope, "the reference")
        names = [name for name, each in spec.arguments.items() if each.is_result]
        left = flat_arguments(scope, (name for name in names if scope[name.partition(".")[0]] is not None))
        with np.errstate(all="ignore"):
            return {name: _as_result(each, spec.arguments[name], values) for name, each in left.items()}
    except (SpecError, TypeError, ValueError, OverflowError):
        return None


def _as_result(value: Any, argument: Argument, values: Mapping[str, Any]) -> Array:
    return np.broadcast_to(cast(value, argument.dtype_in(values)), shape_of(argument, values))


def _scope(inputs: Inputs, steps: _Steps, scalars_as_passed: bool) -> dict[str, Any]:
    spec = inputs.spec
    copies = {name: np.array(each) for name, each in inputs.arguments.items() if spec.arguments[name].mutated}
    scope = scope_of(spec, {**inputs.arguments, **copies}, inputs.values)
    for name, argument in spec.arguments.items():
        record, _, own = name.rpartition(".")
        holder = vars(scope[record] or SimpleNamespace()) if record else scope
        if isinstance(holder.get(own), np.ndarray):
            holder[own] = steps.wide(holder[own]).view()
            holder[own].flags.writeable &= argument.is_written
        elif scalars_as_passed and isinstance(holder.get(own), float):
            holder[own] = float(inputs.values[name])
    return scope | {_STEPS: steps}


def _is_float(value: Any) -> bool:
    return isinstance(value, float) or (
        isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f" and value.dtype.itemsize > 1
    )


def _narrow_dtype(operand: Any) -> DType | None:
    if isinstance(operand, str):
        found = {"f4": FLOAT32, "single": FLOAT32}.get(operand) or find_dtype(operand)
    elif isinstance(operand, np.dtype) or (isinstance(operand, type) and issubclass(operand, np.generic)):
        found = find_dtype(operand.name if isinstance(operand, np.dtype) else operand.__name__)
    else:
        return None
    return found if found in _NARROW else None


@functools.lru_cache(maxsize=64)
def _instrumented(spec: Spec) -> Text:
    return Text(ast.unparse(_Instrument(spec).visit(ast.parse(spec.reference.text))), spec.reference.where)


class _Instrument(ast.NodeTransformer):
    def __init__(self, spec: Spec) -> None:
        self.tensors = {name for name, each in spec.arguments.items() if each.shape is not None}
        self.sites = 0

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if (name := _ARITHMETIC.get(type(node.op))) is None:
            return node
        return _step("binary", [ast.Constant(name), self._site(), node.left, node.right])

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) > 1 or (name := _COMPARISONS.get(type(node.ops[0]))) is None:
            return node
        return _step("compare", [ast.Constant(name), node.left, *node.comparators])

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return _step("call", [self._site(), node.func, *node.args], node.keywords)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        """`np.finfo(x.dtype)` must not change with the width of `x`."""
        if node.attr == "dtype" and (name := ast.unparse(node.value)) in self.tensors:
            return ast.parse(f"{_STEPS}.declared[{name!r}]", mode="eval").body
        return self.generic_visit(node)

    def _site(self) -> ast.expr:
        self.sites += 1
        return ast.Constant(self.sites)


def _step(method: str, operands: list[ast.expr], keywords: list[ast.keyword] | None = None) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name(_STEPS), method), operands, keywords or [])
