"""An operation's Python signature, and the classes that go with it."""

from __future__ import annotations

import collections
import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from kernspec.codegen.errors import ArgumentError
from kernspec.codegen.model.spec import Argument, Record, Role, Spec
from kernspec.codegen.text import describe
from kernspec.runtime.numbers.scalars import type_words

# No module holds these classes, so a pickle describes its class, and the same description gives the same one.
_classes: dict[object, Any] = {}


@functools.lru_cache(maxsize=1024)
def signature(spec: Spec) -> inspect.Signature:
    positional, keyword = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter(
            each.name, keyword if each.keyword_only else positional, default=describe.default_of(each)
        )
        for each in spec.parameters
    ]
    parameters += [inspect.Parameter(name, keyword, default=None) for name in (*chosen_types(spec), "stream")]
    return inspect.Signature(parameters)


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
        if value is None and describe.default_of(parameter) is not None:
            raise ArgumentError(f"'{parameter.name}' cannot be None")
    return flat


def unflatten(spec: Spec, flat: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments under the spec's names as the keywords of a call, with each record put together."""
    keywords = {name: value for name, value in flat.items() if "." not in name}
    for parameter in spec.parameters:
        fields = {
            each.name.partition(".")[2]: flat[each.name] for each in parameter.arguments if each.name in flat
        }
        if parameter.record and fields:
            keywords[parameter.name] = _record_class(parameter.record)(**fields)
    return keywords


def record_classes(spec: Spec) -> dict[str, type]:
    records = {each.record.name: each.record for each in spec.parameters if each.record}
    return {name: _record_class(record) for name, record in records.items()}


def results_class(spec: Spec) -> Any:
    name = "".join(word.capitalize() for word in spec.name.split("_")) + "Outputs"
    return _results_class(name, tuple(argument.name for argument in spec.with_role(Role.OUTPUT)))


def unpickle_results(name: str, values: Mapping[str, Any]) -> Any:
    """Pickles name this function, so it keeps its place and its parameters."""
    return _results_class(name, tuple(values))(*values.values())


def unpickle_record(name: str, defaults: Mapping[str, Any], values: Mapping[str, Any]) -> Any:
    """Pickles name this function, so it keeps its place and its parameters."""
    return _dataclass(name, defaults)(*values.values())


def _field(record: Record, argument: Argument, value: Any) -> Any:
    parameter, _, field = argument.name.partition(".")
    try:
        return getattr(value, field)
    except AttributeError:
        raise ArgumentError(
            f"'{parameter}' must be a {record.name}, but got {type_words(value)} that has no field '{field}'"
        ) from None


def _results_class(name: str, fields: tuple[str, ...]) -> Any:
    if (name, fields) not in _classes:
        made = collections.namedtuple(name, fields)  # type: ignore[misc]
        _keep((name, fields), made, lambda self: (unpickle_results, (name, self._asdict())))
    return _classes[name, fields]


def _record_class(record: Record) -> type:
    made = _dataclass(record.name, {each.name: each.default for each in record.fields})
    made.__doc__ = describe.record_docstring(record)
    return made


def _dataclass(name: str, defaults: Mapping[str, Any]) -> type:
    """`defaults` has every field, with None for one that has no default."""
    key = name, repr(defaults)  # as text, since NaN != NaN and 1 == True
    if key not in _classes:
        fields = [
            (each, Any, dataclasses.field() if default is None else dataclasses.field(default=default))
            for each, default in defaults.items()
        ]
        made = dataclasses.make_dataclass(name, fields, frozen=True)
        _keep(
            key,
            made,
            lambda self: (
                unpickle_record,
                (name, defaults, {each: getattr(self, each) for each in defaults}),
            ),
        )
    found: type = _classes[key]
    return found


def _keep(key: object, made: Any, reduce: Callable[[Any], Any]) -> None:
    def reduce_unless_subclassed(self: Any, protocol: int) -> Any:
        return reduce(self) if type(self) is made else object.__reduce_ex__(self, protocol)

    made.__reduce_ex__ = reduce_unless_subclassed
    _classes.setdefault(key, made)
