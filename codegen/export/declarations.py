"""How a spec's names and arguments appear in C."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from kernspec.codegen import describe
from kernspec.codegen.model import Argument, Parameter, Spec

# Names that a spec may use, and that are macros once C's standard headers are in.
_MACRO = re.compile(
    "I|complex|imaginary|BUFSIZ|(BIG|LITTLE)_ENDIAN|BYTE_ORDER|HUGE_VAL[FL]?|E(DOM|RANGE|INVAL)"
    "|M_(E|LOG2E|LOG10E|LN2|LN10|PI|PI_2|PI_4|1_PI|2_PI|2_SQRTPI|SQRT2|SQRT1_2)"
    "|(U?(INT(8|16|32|64|MAX|PTR)?|CHAR|SHRT|L?LONG)|SIZE|PTRDIFF|RAND|FLT|DBL)_(MIN|MAX)|(FLT|DBL)_EPSILON"
)


@dataclass(frozen=True)
class Member:
    type: str
    name: str
    doc: str = ""


@dataclass(frozen=True)
class Struct:
    name: str
    members: tuple[Member, ...]
    doc: str = ""


def c_name(name: str) -> str:
    return f"{name}_" if _MACRO.fullmatch(name) else name


def is_by_pointer(argument: Argument) -> bool:
    """A scalar that may be left out is a pointer, so that a zeroed struct means what a Python call would."""
    return argument.shape is None and (argument.optional or argument.default is not None)


def is_optional_record(parameter: Parameter) -> bool:
    return parameter.record is not None and parameter.arguments[0].optional


def as_members(parameter: Parameter) -> list[Argument]:
    """A parameter's arguments as their struct holds them. A record is optional as a whole, by a pointer."""
    if not parameter.record:
        return list(parameter.arguments)
    pairs = zip(parameter.record.fields, parameter.arguments, strict=True)
    return [replace(used, name=field.name, optional=False, default=field.default) for field, used in pairs]


def record_structs(prefix: str, spec: Spec) -> list[Struct]:
    return [
        Struct(
            f"{prefix}_{each.record.name}",
            tuple(_member(spec, one) for one in as_members(each)),
            each.record.doc,
        )
        for each in spec.parameters
        if each.record
    ]


def arguments_struct(prefix: str, spec: Spec) -> Struct:
    members = []
    for each in spec.parameters:
        if each.record:
            c_type = f"{prefix}_{each.record.name}"
            c_type = f"const {c_type}*" if is_optional_record(each) else c_type
            members.append(Member(c_type, c_name(each.name), each.doc))
        else:
            members.append(_member(spec, each.arguments[0]))
    members += [
        Member("kernspec_dtype", c_name(each.name), f"{describe.choices(each)}; may be left 0")
        for each in describe.keyword_types(spec)
    ]
    return Struct(f"{prefix}_{spec.name}_args", tuple(members))


def _member(spec: Spec, argument: Argument) -> Member:
    if argument.is_tensor:
        c_type = "kernspec_tensor"
    elif argument.shape is not None:
        c_type = (
            f"struct {{ const {_element(spec, argument)}* values; int64_t shape[{len(argument.shape)}]; }}"
        )
    else:
        c_type = f"const {_element(spec, argument)}*" if is_by_pointer(argument) else _element(spec, argument)
    return Member(c_type, c_name(argument.name), describe.about(argument))


def _element(spec: Spec, argument: Argument) -> str:
    """The C type of a host number. Floats are double, so that `requires` sees what it does in Python."""
    dtypes = spec.dtypes_of(argument)
    if any(dtype.is_float for dtype in dtypes):
        return "double"
    if len(dtypes) == 1:
        return dtypes[0].c_name
    return "int64_t" if any(dtype.kind == "int" for dtype in dtypes) else "uint64_t"
