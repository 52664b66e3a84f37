"""Pick static values that `requires` accepts, to generate a kernel when no call supplies them."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from kernspec.codegen.dtypes import INT64, DType
from kernspec.codegen.errors import SpecError
from kernspec.codegen.model import Data, Number, Requirement, Spec
from kernspec.codegen.partial import Gap, decide, derive, presence, value_of
from kernspec.codegen.shapes import known_names
from kernspec.codegen.syntax import Expr, free_names

MAX_TRIES = 512  # for each broken requirement
MAX_ELEMENTS = 4096

_DIMS = (64, 8, 1, 2, 3, 4, 16, 32, 128, 256, 1024)
_SCALARS = (4, 1, 2, 3, 8, 16, 64, 0)


def example_statics(spec: Spec, dtypes: Mapping[str, DType], given: frozenset[str]) -> dict[str, Data]:
    """Those of the first workload or test case that suits, with small numbers for what it leaves out."""
    search = _Search(spec, dtypes, given)
    for values in [*(each.values for each in (*spec.workloads.values(), *spec.tests.cases)), {}]:
        statics = search.complete({name: value for name, value in values.items() if name in search.names})
        if not isinstance(statics, Requirement):
            return statics
    assert isinstance(statics, Requirement)
    message = "found no static values that meet this condition; add a workload or a test case that gives some"
    raise SpecError.at(statics.condition.where, message)


class _Search:
    def __init__(self, spec: Spec, dtypes: Mapping[str, DType], given: frozenset[str]) -> None:
        self.spec = spec
        self.dtypes = dtypes
        self.facts = presence(spec, given) | dict(dtypes)
        self.names = spec.static & known_names(spec, given)
        self.arrays = {name for name in self.names if name in spec.arguments and spec.arguments[name].shape}

    def complete(self, fixed: Mapping[str, Data]) -> dict[str, Data] | Requirement:
        """`fixed` and values for the other static names, or else the requirement that none meet."""
        fixed = {**fixed, **dict(self._lengths(fixed))}
        free = sorted(self.names - self.arrays - fixed.keys())
        numbers = {name: self._candidates(name)[0] for name in free}
        statics, broken = self._try(fixed, numbers)
        while broken is not None:
            target, condition = broken, self.spec.requires[broken].condition
            involved = sorted(self._sources(condition).intersection(numbers))
            sides = self._sides(condition, statics)
            choices = [self._candidates(name, sides) for name in involved]
            for attempt in itertools.islice(itertools.product(*choices), MAX_TRIES):
                numbers |= zip(involved, attempt, strict=True)
                statics, broken = self._try(fixed, numbers)
                if broken is None or broken > target:
                    break
            else:
                return self.spec.requires[target]
        return statics

    def _try(
        self, fixed: Mapping[str, Data], numbers: Mapping[str, Data]
    ) -> tuple[dict[str, Data], int | None]:
        statics = {**fixed, **numbers}
        facts = derive(self.spec, self.facts | statics)
        if missing := sorted(self.arrays - fixed.keys()):
            statics |= {name: self._array(name, facts) for name in missing}
            facts = derive(self.spec, facts | statics)
        truths = (decide(each.condition.tree, facts) for each in self.spec.requires)
        return statics, next((position for position, truth in enumerate(truths) if truth is False), None)

    def _lengths(self, fixed: Mapping[str, Data]) -> Iterator[tuple[str, int]]:
        for name in sorted(self.arrays & fixed.keys()):
            rows = fixed[name]
            for axis in self.spec.arguments[name].shape or ():
                assert isinstance(rows, tuple)
                if axis.text in self.names:
                    yield axis.text, len(rows)
                rows = rows[0] if rows else ()

    def _array(self, name: str, facts: Mapping[str, Any]) -> Data:
        axes = self.spec.arguments[name].shape or ()
        lengths = [value_of(axis.tree, facts) for axis in axes]
        array: Data = self._candidates(name)[0]
        room = MAX_ELEMENTS
        for length in reversed([2 if each is Gap.UNKNOWN else each for each in lengths]):
            if length > room:
                message = f"the static array '{name}' is past the limit of {MAX_ELEMENTS} elements"
                raise SpecError.at(axes[0].where, f"{message}; pass it as a tensor, or give a workload")
            array, room = (array,) * length, room // max(length, 1)
        return array

    def _candidates(self, name: str, hints: tuple[Number, ...] = ()) -> list[Number]:
        """Values of the name's type, those inside its test range first."""
        argument = self.spec.arguments.get(name)
        dtype = INT64 if argument is None else argument.dtype
        dtype = self.dtypes[dtype] if isinstance(dtype, str) else dtype
        ends = [value_of(end.tree, self.facts) for end in self.spec.tests.ranges.get(name, ())]
        ends = [] if Gap.UNKNOWN in ends else ends
        default = [] if argument is None or argument.default is None else [argument.default]
        pool = [*default, *(_SCALARS if argument else _DIMS), *ends, *hints]
        if dtype.is_float:
            pool = [float(each) for each in [*pool, 0.5] if abs(each) < 2**64]
        else:
            low, high = dtype.limits if argument else (0, INT64.limits[1])
            pool = [(bool if dtype.kind == "bool" else int)(each) for each in pool if low <= each <= high]
        return sorted(dict.fromkeys(pool), key=lambda each: bool(ends) and not ends[0] <= each <= ends[1])

    def _sides(self, condition: Expr, statics: Mapping[str, Data]) -> tuple[Number, ...]:
        """The numbers that the condition compares or divides by, and their neighbours."""
        facts = derive(self.spec, self.facts | dict(statics))
        sides: list[ast.expr] = []
        for node in ast.walk(condition.tree):
            if isinstance(node, ast.Compare):
                sides += [node.left, *node.comparators]
            elif isinstance(node, ast.Constant):
                sides.append(node)
        known = (value_of(side, facts) for side in sides if free_names(side) <= facts.keys())
        return tuple(value + step for value in known if isinstance(value, int | float) for step in (0, 1, -1))

    def _sources(self, expr: Expr) -> set[str]:
        """The names that `expr` depends on, through defined values and the shapes of static arrays."""
        found = set(expr.names)
        for name in self.arrays & found:
            found = found.union(*(axis.names for axis in self.spec.arguments[name].shape or ()))
        for name, value in reversed(list(self.spec.defines.items())):
            if name in found:
                found |= value.names
        return found
