"""Carry the user's file and line through text that is still being put together."""

from __future__ import annotations

import re

from kernspec.codegen.errors import Location
from kernspec.codegen.syntax import GENERATED

_MARK = re.compile("\0([0-9]+)\0")


class Origins:
    """Marks travel inside the text and are taken out at the end, so no path reaches the cache's key."""

    def __init__(self) -> None:
        self._places: list[Location] = []

    def mark(self, where: Location | None) -> str:
        if where is None or where.file == GENERATED.file:
            return ""
        self._places.append(where)
        return f"\0{len(self._places) - 1}\0"

    def resolve(self, text: str) -> tuple[str, dict[int, Location]]:
        """The text without its marks, and the place that each marked line came from."""
        marks = ((number, _MARK.search(line)) for number, line in enumerate(text.split("\n"), 1))
        return _MARK.sub("", text), {number: self._places[int(mark[1])] for number, mark in marks if mark}
