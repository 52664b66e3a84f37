"""Print tables, JSON and progress. Results go to standard output, and all else to standard error."""

import json
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from kernspec.codegen.errors import Problem, suggestion

Item = TypeVar("Item")


class UsageError(Exception):
    """The command line is wrong. The message is printed, and the exit status is 2."""


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_table(rows: Sequence[Mapping[str, object]], as_json: bool = False) -> None:
    """One row to a line, never wrapped or cut, so that it can be piped. The keys are the headings."""
    if as_json:
        print_json(rows)
        return
    if not rows:
        return
    columns = []
    for key in rows[0]:
        cells = [key.replace("_", " ").upper(), *("-" if row[key] is None else str(row[key]) for row in rows)]
        is_numeric = all(isinstance(row[key], int | float | None) for row in rows)
        align = str.rjust if is_numeric else str.ljust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


def note(message: str) -> None:
    print(message, file=sys.stderr)


def print_warnings(warnings: Iterable[Problem]) -> None:
    for warning in warnings:
        note(f"{warning.where}: warning: {warning.message}")


def hint(word: str, known: Collection[str]) -> str:
    """The end of a message about a word that is none of `known`."""
    return suggestion(word, known) or f"; there are: {', '.join(known) or 'none'}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def progress(items: Sequence[Item], description: str) -> Iterator[Item]:
    """The items, with a bar while they are worked through if there is a terminal to show it."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, soft_wrap=True)
    with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        yield from bar.track(items, description=description)
