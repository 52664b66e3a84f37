"""Render the project's own templates."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

TEMPLATES = Path(__file__).parent.parent / "templates"
OPTIONS: dict[str, Any] = {
    "undefined": jinja2.StrictUndefined,
    "trim_blocks": True,
    "lstrip_blocks": True,
    "keep_trailing_newline": True,
}


@functools.cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), **OPTIONS)


def render(template: str, /, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def define(source: str, label: str, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Run rendered Python, and give its names. A traceback shows `label` as its file."""
    defined = dict(namespace)
    exec(compile(source, f"<kernspec {label}>", "exec"), defined)
    return defined


def macros(template: str) -> Any:
    """The macros of a template, as functions."""
    return _environment().get_template(template).module
