"""Generate the function that takes an operation's arguments, and hands them to a path."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from kernspec.codegen.model.asserts import asserts_of
from kernspec.codegen.model.spec import Role, Spec
from kernspec.codegen.render import define, render
from kernspec.runtime.asserts import is_debugging
from kernspec.runtime.call.signature import chosen_types, signature
from kernspec.runtime.launch.script import MISSED, local
from kernspec.runtime.numbers import scalars
from kernspec.runtime.pytorch import dynamo


class Binder(NamedTuple):
    call: Callable[..., Any]  # the operation's `__call__`
    gather: Callable[..., dict[str, Any]]  # takes the same arguments, and gives them by name
    key: Callable[..., Hashable]  # of the spec's arguments and the dtype keywords


class _Name(str):
    """Stands for a default in the text of a signature."""

    __repr__ = str.__str__


@functools.lru_cache(maxsize=1024)
def binder(spec: Spec) -> Binder:
    # An argument may be named like a built-in, and no argument's name starts with an underscore.
    namespace = {
        "_Exception": Exception,
        "_type": type,
        "_is_debugging": is_debugging,
        "_has_torch": dynamo.has_torch,
        "_found": dynamo.found,
        "_MISSED": MISSED,
        "_exact_types": frozenset([int, bool, type(None)]),
        "_scalar_key": scalars.key,
        "_defaults": {name: each.default for name, each in signature(spec).parameters.items()},
    }
    defined = define(_source(spec), f"binder of {spec.name}", namespace)
    functions = Binder(defined["_call"], defined["_gather"], defined["_key"])
    for function in functions:
        function.__name__ = function.__qualname__ = spec.name  # for Python's own errors about arguments
    return functions


def _source(spec: Spec) -> str:
    parameters = signature(spec).parameters
    spelled = inspect.Signature(
        [
            each
            if each.default in (None, each.empty)
            else each.replace(default=_Name(f"_defaults[{name!r}]"))
            for name, each in parameters.items()
        ]
    )
    fields = {
        local(argument.name): f"None if {each.name} is None else " * (parameters[each.name].default is None)
        + argument.name
        for each in spec.parameters
        if each.record
        for argument in each.arguments
    }
    return render(
        "python/binder.py.j2",
        parameters=str(spelled)[1:-1],
        names=list(parameters),
        arguments=[*map(local, spec.arguments), *chosen_types(spec)],
        fields=fields,
        has_asserts=bool(asserts_of(spec)),
        key_parts=_key_parts(spec),
    )


def _key_parts(spec: Spec) -> Iterator[str]:
    """What is quick to read and tells variants apart. It only spares a call from trying many paths."""
    for name, argument in spec.arguments.items():
        value = local(name)
        if name in spec.static:
            yield f"{value} if _type({value}) in _exact_types else _scalar_key({value})"
        elif argument.optional or argument.role is not Role.INPUT:
            yield f"{value} is None"
    yield from chosen_types(spec)
    inputs = [each for each in spec.with_role(Role.INPUT) if each.is_tensor and not each.optional]
    seen: set[object] = set()
    for each in inputs:
        array, shape = local(each.name), each.shape or ()
        if isinstance(each.dtype, str) and each.dtype not in seen and not spec.types[each.dtype].rule:
            seen.add(each.dtype)
            yield f"{array}.dtype"
        for axis, length in list(enumerate(shape))[each.starred :]:
            if length.names <= spec.static and not length.names <= seen:
                seen |= length.names
                yield f"{array}.shape[{axis - len(shape)}]"
