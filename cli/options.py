"""The arguments and flags that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from kernspec.codegen.model import Spec

Op = Annotated[str, typer.Argument(metavar="OP", help="A built-in's name or a spec file.")]
Ops = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[OP]...",
        help="Built-ins' names, spec files or folders of specs. The default is every built-in.",
        show_default=False,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="Choose a dtype (T=float16) or a static value (hidden=4096). Repeat a name for several values.",
    ),
]
Given = Annotated[
    list[str] | None,
    typer.Option("--given", metavar="NAME", help="Keep only calls that pass this optional argument."),
]
Without = Annotated[
    list[str] | None,
    typer.Option("--without", metavar="NAME", help="Keep only calls that leave this optional argument out."),
]


class UsageError(Exception):
    """The command line is wrong. The message is printed, and the exit status is 2."""


def find_paths(ops: Sequence[str] | None) -> list[Path]:
    """The spec files that the OP arguments name, each once."""
    from kernspec.codegen.errors import KernspecError
    from kernspec.codegen.loader import builtin_names, find_specs

    try:
        paths = [path for op in ops or builtin_names() for path in find_specs(op)]
    except KernspecError as error:
        raise UsageError(str(error)) from None
    return list({path.resolve(): path for path in paths}.values())


def load_specs(ops: Sequence[str] | None) -> "list[Spec]":
    from kernspec.codegen.loader import load_spec

    return [load_spec(path) for path in find_paths(ops)]


def load_one_spec(op: str) -> "Spec":
    specs = load_specs([op])
    if len(specs) != 1:
        raise UsageError(f"{op} holds {len(specs)} specs, and this command takes one")
    return specs[0]
