"""The flags that choose workloads and limit their time, for `bench` and `tune`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from kernspec.cli.console import UsageError, hint, note
from kernspec.codegen.model.spec import Spec

Names = Annotated[
    list[str] | None,
    typer.Option(
        "--workload", metavar="NAME", help="Only this workload; repeat it for several. The default is all."
    ),
]
Timeout = Annotated[
    int,
    typer.Option(
        metavar="SECONDS",
        min=1,
        max=86_400,
        help="Give up on a kernel after this long. Drawing its inputs and running its reference count too.",
    ),
]


def chosen_workloads(specs: Sequence[Spec], names: Sequence[str] | None) -> dict[Spec, list[str]]:
    """The specs that have any of these workloads, with their names. It is wrong usage when none has."""
    bare = [spec for spec in specs if not spec.workloads]
    if len(bare) == len(specs):
        sizes = ", ".join(f"{dim}: 1024" for dim in bare[0].dims)
        raise UsageError(
            f"{bare[0].name} has no workloads. Add the sizes to time to {bare[0].path}, for example:\n"
            f"workloads:\n  large: {{{sizes}}}"
        )
    known = {name for spec in specs for name in spec.workloads}
    for name in names or ():
        if name not in known:
            raise UsageError(f"there is no workload '{name}'{hint(name, sorted(known))}")
    for spec in bare:
        note(f"{spec.name} has no workloads, and is skipped")
    chosen = {spec: [name for name in spec.workloads if name in (names or known)] for spec in specs}
    return {spec: each for spec, each in chosen.items() if each}
