"""`kernspec check`: report every mistake in specs, without running anything from them."""

from dataclasses import asdict
from pathlib import Path

import typer

from kernspec.cli.console import count, note, print_json, progress
from kernspec.cli.options import Json, Ops, find_paths
from kernspec.codegen.errors import Problem, SpecError
from kernspec.codegen.loader import check_spec


def check(ops: Ops = None, as_json: Json = False) -> None:
    """Validate specs, and report each mistake with its file, line and column. Nothing in them is run."""
    paths = find_paths(ops)
    problems = [problem for path in progress(paths, "Checking") for problem in _problems(path)]
    if as_json:
        print_json([{**asdict(problem.where), "message": problem.message} for problem in problems])
    else:
        for problem in problems:
            print(problem)
        note(
            f"checked {count(len(paths), 'spec')}: {count(len(problems), 'problem') if problems else 'fine'}"
        )
    if problems:
        raise typer.Exit(1)


def _problems(path: Path) -> tuple[Problem, ...]:
    try:
        check_spec(path)
    except SpecError as error:
        return error.problems
    return ()
