"""Generate the function that takes an operation's arguments. A repeated call runs little else."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from kernspec.codegen.model import Role, Spec
from kernspec.codegen.render import render
from kernspec.runtime import scalars
from kernspec.runtime.arrays import READERS
from kernspec.runtime.signature import chosen_types, signature


class Binder(NamedTuple):
    call: Callable[..., Any]  # the operation's `__call__`
    gather: Callable[..., dict[str, Any]]  # takes the same arguments, and gives them by name


class _Name(str):
    """Stands for a default in the text of a signature."""

    __repr__ = str.__str__


@functools.lru_cache(maxsize=1024)
def binder(spec: Spec) -> Binder:
    # An argument may be named like a built-in, and no argument's name starts with an underscore.
    namespace: dict[str, Any] = {
        "_Exception": Exception,
        "_int": int,
        "_type": type,
        "_modules": sys.modules,
        "_readers": READERS,
        "_scalar_key": scalars.key,
        "_defaults": {name: each.default for name, each in signature(spec).parameters.items()},
    }
    exec(compile(source(spec), f"<kernspec binder of {spec.name}>", "exec"), namespace)
    functions = Binder(namespace["call"], namespace["gather"])
    for function in functions:
        function.__name__ = function.__qualname__ = spec.name  # for Python's own errors about arguments
    return functions


def source(spec: Spec) -> str:
    parameters = signature(spec).parameters
    spelled = inspect.Signature(
        [
            each
            if each.default in (None, each.empty)
            else each.replace(default=_Name(f"_defaults[{name!r}]"))
            for name, each in parameters.items()
        ]
    )
    tensors, host_values = [], []
    for parameter in spec.parameters:
        may_be_left_out = parameters[parameter.name].default is None
        for argument in parameter.arguments:
            text = argument.name
            if parameter.record and may_be_left_out:
                text = f"(None if {parameter.name} is None else {text})"
            if argument.is_tensor:
                tensors.append({"source": text, "may_be_none": may_be_left_out or argument.optional})
            else:
                host_values.append(text)
    return render(
        "python/binder.py.j2",
        parameters=str(spelled)[1:-1],
        names=list(parameters),
        tensors=tensors,
        scalars=host_values,
        chosen_types=chosen_types(spec),
        outputs=[argument.name for argument in spec.with_role(Role.OUTPUT)],
    )
