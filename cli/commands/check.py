"""`kernspec check`: report every mistake in specs, without running anything from them."""

from dataclasses import asdict

import typer

from kernspec.cli.console import count, note, print_json, print_warnings, progress
from kernspec.cli.flags.common import Json, Ops, find_paths
from kernspec.codegen.errors import Problem, SpecError
from kernspec.codegen.loader import load_spec
from kernspec.codegen.trial_build import cliffs_in, warnings_of


def check(ops: Ops = None, as_json: Json = False) -> None:
    """Validate specs, and report each mistake with its file, line and column. Nothing in them is run."""
    paths = find_paths(ops)
    problems: list[Problem] = []
    warnings: list[Problem] = []
    for path in progress(paths, "Checking"):
        try:
            spec = load_spec(path)
            warnings += [*warnings_of(spec), *cliffs_in(spec)]
        except SpecError as error:
            problems += error.problems
    print_warnings(warnings)
    if as_json:
        print_json([{**asdict(problem.where), "message": problem.message} for problem in problems])
    else:
        for problem in problems:
            print(problem)
        counts = [
            count(len(found), noun) for noun, found in (("problem", problems), ("warning", warnings)) if found
        ]
        note(f"checked {count(len(paths), 'spec')}: {', '.join(counts) or 'fine'}")
    if problems:
        raise typer.Exit(1)
