"""Name a spec, or a part of one, by what it means: moving it or editing its docs changes no digest."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_WITHOUT_MEANING = ("where", "path", "doc")


def of_spec(part: Any) -> str:
    """A hand-written kernel counts with its text."""
    return of_json(_plain(part))


def of_json(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _plain(node: Any) -> Any:
    if dataclasses.is_dataclass(node):
        names = [each.name for each in dataclasses.fields(node) if each.name not in _WITHOUT_MEANING]
        return {name: _plain(getattr(node, name)) for name in names}
    if isinstance(node, Mapping):
        return [[name, _plain(value)] for name, value in node.items()]
    if isinstance(node, tuple | list):
        return [_plain(item) for item in node]
    if isinstance(node, frozenset):
        return sorted(node)
    if isinstance(node, Path):
        return node.read_text(errors="replace") if node.is_file() else node.name
    return node
