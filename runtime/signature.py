"""An operation's Python signature, and the classes that go with it."""

from __future__ import annotations

import collections
import dataclasses
import functools
import inspect
from collections.abc import Mapping
from typing import Any

from kernspec.codegen import describe
from kernspec.codegen.errors import ArgumentError
from kernspec.codegen.model import Argument, Parameter, Record, Role, Spec
from kernspec.runtime.scalars import type_words

_REQUIRED = inspect.Parameter.empty


def signature(spec: Spec) -> inspect.Signature:
    positional, keyword = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter(
            each.name,
            keyword if each.keyword_only or each.role is not Role.INPUT else positional,
            default=_default(each),
        )
        for each in spec.parameters
    ]
    parameters += [inspect.Parameter(name, keyword, default=None) for name in (*chosen_types(spec), "stream")]
    return inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind))


@functools.lru_cache(maxsize=1024)
def chosen_types(spec: Spec) -> tuple[str, ...]:
    """The type variables that no input settles, which are keyword arguments."""
    return tuple(variable.name for variable in describe.keyword_types(spec))


def flatten(spec: Spec, passed: Mapping[str, Any]) -> dict[str, Any]:
    """The value of each argument, under its name in the spec, with records taken apart."""
    flat = {}
    for parameter in spec.parameters:
        value = passed[parameter.name]
        for argument in parameter.arguments:
            if parameter.record is None or value is None:
                flat[argument.name] = value
            else:
                flat[argument.name] = _field(parameter.record, argument, value)
        if value is None and _default(parameter) is not None:
            raise ArgumentError(f"'{parameter.name}' cannot be None")
    return flat


def record_classes(spec: Spec) -> dict[str, type]:
    records = {each.record.name: each.record for each in spec.parameters if each.record}
    return {name: _record_class(record) for name, record in records.items()}


@functools.lru_cache(maxsize=1024)
def results_class(spec: Spec) -> Any:
    name = "".join(word.capitalize() for word in spec.name.split("_")) + "Outputs"
    return collections.namedtuple(name, [argument.name for argument in spec.with_role(Role.OUTPUT)])


def docstring(spec: Spec) -> str:
    lines = [spec.doc.strip()] if spec.doc.strip() else []
    for role, heading in (Role.INPUT, "Inputs"), (Role.OUTPUT, "Outputs"), (Role.SCRATCH, "Scratch"):
        if arguments := spec.with_role(role):
            lines += ["", f"{heading}:", *(f"    {_summary(argument)}" for argument in arguments)]
    if spec.types:
        lines += [
            "",
            "Types:",
            *(f"    {name}: {describe.choices(each)}" for name, each in spec.types.items()),
        ]
    if spec.requires:
        lines += ["", "Requires:", *(f"    {each}" for each in describe.requirements(spec))]
    return "\n".join(lines).strip()


def _default(parameter: Parameter) -> Any:
    if parameter.role is not Role.INPUT or all(argument.optional for argument in parameter.arguments):
        return None
    default = parameter.arguments[0].default
    return _REQUIRED if parameter.record or default is None else default


def _field(record: Record, argument: Argument, value: Any) -> Any:
    parameter, _, field = argument.name.partition(".")
    try:
        return getattr(value, field)
    except AttributeError:
        raise ArgumentError(
            f"'{parameter}' must be a {record.name}, but got {type_words(value)} that has no field '{field}'"
        ) from None


def _record_class(record: Record) -> type:
    fields: list[Any] = []
    after_default = False
    for each in record.fields:
        if each.optional or each.default is not None:
            fields.append((each.name, Any, dataclasses.field(default=each.default)))
            after_default = True
        else:
            fields.append((each.name, Any, dataclasses.field(kw_only=after_default)))
    doc = "\n".join([record.doc.strip(), "", *map(_summary, record.fields)]).strip()
    return dataclasses.make_dataclass(record.name, fields, frozen=True, namespace={"__doc__": doc})


def _summary(argument: Argument) -> str:
    return f"{argument.name}: {describe.about(argument)}"
