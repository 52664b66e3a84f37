"""Decide what becomes of a power that may be a fraction where an integer is needed: it is never silent."""

from __future__ import annotations

from collections.abc import Iterator

from kernspec.codegen.cuda.kernel import Job
from kernspec.codegen.errors import Problem
from kernspec.codegen.ir import host_values, logic
from kernspec.codegen.ir.nodes import FALSE
from kernspec.codegen.program import Refusal

_REFUSAL = "the exponent of this power is negative, which makes it a fraction where an integer is needed"
_WARNING = (
    "where the exponent of this power of integers is negative, its fraction is cut off, so 2 ** -1 gives 0; "
    "write 2.0 ** e for the fraction, or max(e, 0) for an exponent that is never negative"
)


def verdicts(job: Job) -> Iterator[Refusal | Problem]:
    """A refusal of the call where the host can tell the exponent's sign, and otherwise a warning."""
    for fraction in job.formula.fractions:
        if logic.all_of(*fraction.guards, fraction.is_negative) == FALSE:
            continue
        if host_values.host_knows(fraction.is_negative) and not fraction.is_from_tensor:
            guards = (part for guard in fraction.guards for part in logic.parts_of(guard))
            when = job.condition(logic.all_of(*filter(host_values.host_knows, guards), fraction.is_negative))
            yield Refusal(when, Problem(fraction.where, _REFUSAL))
        else:
            yield Problem(fraction.where, _WARNING)
