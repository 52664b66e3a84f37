"""Find cases for each launch that only some sizes get, so that no kernel of a variant goes untried."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kernspec.codegen.model.spec import Spec
from kernspec.codegen.model.syntax import Expr
from kernspec.codegen.program import Launch, Program
from kernspec.conformance.cases.argument_roles import size_names, through_defines
from kernspec.conformance.cases.case import Case
from kernspec.conformance.cases.conditions import holds, ranges_met
from kernspec.conformance.cases.draw import can_draw
from kernspec.conformance.cases.draw_sizes import WIDE_BUDGET, choose_values, cost_of
from kernspec.conformance.cases.groups import FIRST_GROUPS, dynamic_sizes, varied
from kernspec.runtime import cpu

_SM_COUNTS = (1, 128)  # a small call keeps the first busy, and a large one leaves the second idle
_WELL_INSIDE = (1000, 4096 + 515, 3 * 4096 + 8)
_LARGEST_FIRST = 2**20  # elements, in the first groups
_GROWTH = 4  # times the usual cost, or a listed case's, to reach a launch


def drawn_launch_cases(spec: Spec, base: Case, program: Program) -> Iterator[Case]:
    """For a group: sizes at the brink of each launch's condition, and well inside it."""
    dims, number = dynamic_sizes(spec, base), base.seed[-1]
    is_first = number < FIRST_GROUPS
    # Static sizes of 1 give kernels that no other group has, and cost little.
    statics = [base.scenario.values[name] for name in size_names(spec) if name in base.scenario.values]
    takes_all = is_first or min(statics, default=0) == 1
    for position, (when, launch) in enumerate(_conditional(program).items() if dims else ()):
        largest = _LARGEST_FIRST if is_first else _GROWTH * WIDE_BUDGET
        brink = _launching(
            spec, varied(base, f"launch{position}a", position + number, largest=largest), launch
        )
        if brink is None:
            continue
        yield brink
        involved = [dim for dim in dims if dim in when.names] or dims
        roomy = _roomy(spec, brink, dims)
        # The other sizes matter too: a launch for `n == 0` still has rows to go through.
        spanned = [dim for dim in roomy if any(dim in axis.names for axis in launch.grid)] or roomy or dims
        others = [dim for dim in spanned if dim not in involved] or spanned
        for step, (size, among) in enumerate(zip(_WELL_INSIDE, (involved, others, spanned), strict=True), 1):
            if takes_all or step == 1 + number % len(_WELL_INSIDE):
                index = position + step + number
                case = varied(base, f"launch{position}{'abcd'[step]}", index, largest=WIDE_BUDGET)
                # At the last step all are large, since a short table can hide what a long row computes.
                wishes = dict.fromkeys([among[index % len(among)], *(roomy if step == 3 else ())], size)
                yield dataclasses.replace(
                    case, wishes=wishes, conditions=brink.conditions, sm_count=brink.sm_count
                )


def _roomy(spec: Spec, brink: Case, dims: Sequence[str]) -> list[str]:
    """The dims that the conditions of a launch let be large."""
    values = choose_values(spec, brink, np.random.default_rng([0, *brink.seed]))
    return [
        dim
        for dim in dims
        if any(all(holds(each, values | {dim: size}) for each in brink.conditions) for size in _WELL_INSIDE)
    ]


def listed_launch_cases(
    spec: Spec, listed: Case, values: Mapping[str, Any], program: Program
) -> Iterator[Case]:
    """For an entry of `tests.cases` with these `values`: the nearest sizes for each launch that it misses."""
    statics = {name: values[name] for name in spec.static if values[name] is not None}
    largest = max(_GROWTH * cost_of(spec, values), WIDE_BUDGET)
    for position, (when, launch) in enumerate(_conditional(program).items()):
        if holds(when, {**values, "sm_count": cpu.SM_COUNT}):
            continue
        freed = through_defines(spec, when.names).intersection(size_names(spec)) - spec.static
        kept = {name: value for name, value in listed.scenario.values.items() if name not in freed}
        case = dataclasses.replace(
            listed,
            name=f"{listed.name}.launch{position}",
            scenario=dataclasses.replace(listed.scenario, values=statics | kept),
            conditions=ranges_met(spec, listed, values),
            largest=largest,
        )
        if found := _launching(spec, case, launch):
            yield found


def _conditional(program: Program) -> dict[Expr, Launch]:
    return {launch.when: launch for launch in program.launches if launch.when}


def _launching(spec: Spec, case: Case, launch: Launch) -> Case | None:
    """`case` with the conditions under which `launch` runs, if some sizes and number of SMs meet them."""
    # A grid that names something else, such as a knob, is taken to have blocks.
    known = {*spec.arguments, *spec.dims, *spec.defines, "sm_count"}
    texts = [str(launch.when), *(f"({axis}) > 0" for axis in launch.grid if axis.names <= known)]
    for sm_count in _SM_COUNTS if any("sm_count" in Expr(text).names for text in texts) else _SM_COUNTS[:1]:
        conditions = tuple(Expr(re.sub(r"\bsm_count\b", str(sm_count), text)) for text in texts)
        found = dataclasses.replace(case, conditions=(*case.conditions, *conditions), sm_count=sm_count)
        if can_draw(spec, found):
            return found
    return None
