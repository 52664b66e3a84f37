"""Write a value for all the elements of a pack, with one instruction for several where the GPU has one."""

from __future__ import annotations

from kernspec.codegen.cuda.emitter import Emitter
from kernspec.codegen.cuda.placement import vector_index
from kernspec.codegen.cuda.spelling import Code
from kernspec.codegen.ir.chunks import Element
from kernspec.codegen.ir.nodes import (
    Apply,
    Arithmetic,
    Constant,
    Convert,
    Index,
    IndexValue,
    Node,
    Operator,
    Select,
    walk,
)
from kernspec.codegen.model.dtypes import BFLOAT16, FLOAT8_E8M0FNU, FLOAT16, FLOAT32, DType

_LEAST_DIVIDED = 4  # elements that are worth one reciprocal
_MANTISSAS = {BFLOAT16: 2**7, FLOAT16: 2**10}  # the values that each holds


def as_float(value: Node) -> Node | None:
    """The float32 that `value` rounds to a narrower float, which the GPU can do in pairs."""
    is_narrowing = (
        isinstance(value, Convert) and value.dtype.is_small_float and value.operand.dtype is FLOAT32
    )
    return value.args[0] if is_narrowing else None


def pack_of(out: Emitter, value: Node, element: Index, wish: str, depth: int = 8) -> Code:
    """The vector of `value`. A copy stays whole, also through a choice that is the same all along it."""
    pack_type = f"ks::Pack<{value.dtype.c_name}, {element.count.integer}>"
    if pack := _loaded(out, value, element):
        return pack
    if isinstance(value, Constant) and repr(value.value) in ("0", "0.0"):
        return Code(f"{pack_type}{{}}")
    if isinstance(value, Select) and depth and not vector_index(value.condition):
        a, b = (pack_of(out, branch, element, wish, depth - 1) for branch in (value.if_true, value.if_false))
        return Code(f"ks::choose({out.code(value.condition)}, {a}, {b})")
    if wide := as_float(value):
        return _in_pairs(out, wide, value.dtype, element) or Code(
            f"ks::narrow<{value.dtype.c_name}>({pack_of(out, wide, element, wish, 0)})"
        )
    if quotients := _divide_together(out, value, element):
        return quotients
    name = out.names.of(object(), wish)
    out.line(f"{pack_type} {name};")
    with out.loops([element]):
        out.line(f"{name}{out.subscripts([element])} = {out.code(value)};", value)
    return Code(name)


def _loaded(out: Emitter, value: Node, element: Index) -> Code | None:
    is_whole_run = isinstance(value, Element) and value.run.width == element.count.integer
    if is_whole_run and value.args[1] == IndexValue(element):
        return out.code(value.args[0])
    return out.scopes.pack(value)


def _in_pairs(out: Emitter, wide: Node, dtype: DType, element: Index) -> Code | None:
    """A product of two values that `dtype` holds. It is exact as a float32, so this rounds it the same."""
    if not (dtype in _MANTISSAS and isinstance(wide, Arithmetic) and wide.operator is Operator.MULTIPLY):
        return None
    whole, shared = dict[Node, Code](), dict[Node, Node]()
    for each in wide.args:
        own = each.operand if isinstance(each, Convert) and each.operand.dtype is dtype else None
        if own and element not in own.indices and not shared:
            shared[each] = own
        elif own and (pack := _loaded(out, own, element)):
            whole[each] = pack
        elif not _is_field(each, dtype, element):
            return None
    packs = [
        whole.get(each) or _fields_as(out, each, dtype, element) for each in wide.args if each not in shared
    ]
    factors = [*packs, *map(out.code, shared.values())]
    return Code(f"ks::multiplied({', '.join(each.text for each in factors)})")


def _is_field(value: Node, dtype: DType, element: Index) -> bool:
    """Whether it is some bits of a word, plus a constant, that fit the mantissa of `dtype`."""
    if not (isinstance(value, Apply) and value.function == "field_as_float" and element in value.indices):
        return False
    *_, mask, offset = value.args
    return max(mask.integer + 1, abs(offset.integer)) <= _MANTISSAS[dtype]


def _fields_as(out: Emitter, value: Node, dtype: DType, element: Index) -> Code:
    (word, shift, mask, offset), name = value.args, out.names.of(object(), "fields")
    out.line(f"ks::Pack<ks::Field, {element.count.integer}> {name};")
    with out.loops([element]):
        out.line(
            f"{name}{out.subscripts([element])} = {{uint32_t({out.code(word)}), {out.code(shift)}}};", value
        )
    return Code(f"ks::fields_as<{dtype.c_name}>({name}, {out.code(mask)}, {out.code(offset)})")


def _divide_together(out: Emitter, value: Node, element: Index) -> Code | None:
    """Work out the quotients in `value` whose divisor the elements share. If it is one, give its vector."""
    quotients = None
    for node in walk(
        [value], lambda each: element in each.indices and not each.is_fetched and not out.scopes.value(each)
    ):
        is_quotient = (
            isinstance(node, Arithmetic) and node.operator is Operator.DIVIDE and node.dtype is FLOAT32
        )
        if not is_quotient or element not in node.indices or element in node.args[1].indices:
            continue
        if (
            out.scopes.value(node)
            or out.closed(node.indices) != [element]
            or element.count.integer < _LEAST_DIVIDED
        ):
            continue
        dividends, name = (
            pack_of(out, node.args[0], element, "dividends", 0),
            out.names.of(object(), "quotients"),
        )
        function, divisor = "divided", node.args[1]
        if isinstance(divisor, Convert) and divisor.operand.dtype is FLOAT8_E8M0FNU:
            function, divisor = "unscaled", divisor.operand
        out.line(f"const auto {name} = ks::{function}({dividends}, {out.code(divisor)});", node)
        out.scopes.open[-1].values[node] = Code(name + out.subscripts([element]))
        quotients = Code(name) if node == value else None
    return quotients
