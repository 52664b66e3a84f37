"""What code needs that torch.compile may trace. It imports no PyTorch, since every call comes by here."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

found = SimpleNamespace(is_dynamo_compiling=None)  # once `has_torch` has said so


def constant(function: Function) -> Function:
    """What torch.compiler.assume_constant_result does, less its import of the compiler, which takes seconds.

    The function takes and gives only strings, numbers and bare tuples.
    """
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


@constant  # to trace it would go through sys.modules, which other threads may be changing
def has_torch() -> bool:
    if found.is_dynamo_compiling is None and "torch" in sys.modules:
        found.is_dynamo_compiling = sys.modules["torch"].compiler.is_dynamo_compiling
    return found.is_dynamo_compiling is not None
