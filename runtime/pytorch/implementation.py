"""What an operator runs on real tensors: generated, so that it goes straight to the operation's binder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch

from kernspec.codegen.errors import ArgumentError
from kernspec.codegen.render import define, render
from kernspec.runtime.arrays.torch_tensors import TORCH
from kernspec.runtime.call import overlap
from kernspec.runtime.pytorch import schema
from kernspec.runtime.pytorch.overloads import Overload
from kernspec.runtime.pytorch.registry import Traceable
from kernspec.runtime.view import default_stream


def implementation(operation: Traceable, overload: Overload) -> Callable[..., Any]:
    namespace = {
        "_call": operation.__call__,
        "_Record": SimpleNamespace,
        "_decoded": schema.decoded,
        "_fields": overload.fields,
    }
    run = define(_source(overload), f"operator of {operation.spec.name}", namespace)["run"]
    pairs = schema.written_and_read(operation.spec, overload.fields)
    return _keeping_apart(run, pairs) if pairs else run


def _source(overload: Overload) -> str:
    values: dict[str, dict[str, str]] = {}
    for at, field in enumerate(overload.fields):
        attributes = values.setdefault(field.parameter, {})
        text = f"_{at}"
        if field.form in schema.ENCODED:
            text = f"_decoded(_fields[{at}], {text}, {attributes.get(field.attribute)})"
        attributes[field.attribute] = text
    records = {name: ", ".join(map("=".join, each.items())) for name, each in values.items()}
    results = [f"_result[{overload.outputs.index(name)}]" for name in overload.returned]
    return render(
        "python/operator.py.j2",
        parameters=[f"_{at}" for at in range(len(overload.fields))],
        keywords=[f"{name}={each.get('') or f'_Record({records[name]})'}" for name, each in values.items()],
        result="_result" if results and len(overload.outputs) == 1 else ", ".join(results) or "None",
    )


def _keeping_apart(run: Callable[..., Any], pairs: Sequence[tuple[int, int, bool]]) -> Callable[..., Any]:
    """Inductor drops the clone in `op(x.clone(), x)`, even where `x` is written. This makes it again."""
    has_happened = False  # until then, no call pays for looking

    def run_apart(*arguments: Any) -> Any:
        nonlocal has_happened
        if has_happened:
            return run(*_copied(arguments, pairs) or arguments)
        try:
            return run(*arguments)
        except ArgumentError:
            if not (apart := _copied(arguments, pairs)):
                raise
        has_happened = True
        return run(*apart)

    return run_apart


def _copied(arguments: Sequence[Any], pairs: Sequence[tuple[int, int, bool]]) -> list[Any] | None:
    """The arguments, with a copy of each input that a write would reach. None if there is no such input."""
    reached = {
        read for written, read, may_alias in pairs if _clash(arguments[written], arguments[read], may_alias)
    }
    return [each.clone() if at in reached else each for at, each in enumerate(arguments)] if reached else None


def _clash(written: Any, read: Any, may_alias: bool) -> bool:
    if written is None or read is None or not torch._C._is_alias_of(written, read):
        return False
    try:
        views = TORCH.view(written, default_stream), TORCH.view(read, default_stream)
    except ArgumentError:  # the call will say which
        return False
    return not (may_alias and overlap.are_the_same(*views)) and overlap.share(*views)
