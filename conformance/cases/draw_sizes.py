"""Choose the dims, scalars and static arrays of a case so that its conditions hold.

The search starts from the wished sizes, and mends one broken condition at a time by the smallest change.
"""

from __future__ import annotations

import ast
import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from kernspec.codegen.host.solve_dims import known_names, resolve
from kernspec.codegen.model.spec import Argument, Role, Spec
from kernspec.codegen.model.syntax import Expr
from kernspec.conformance.cases.argument_roles import size_names, through_defines
from kernspec.conformance.cases.case import Case
from kernspec.conformance.cases.conditions import conditions_of, holds, shape_if_any, try_evaluate
from kernspec.conformance.cases.domains import domain_of
from kernspec.conformance.cases.draw_elements import Domain, Style, draw_array, draw_edge, plant_constants
from kernspec.conformance.cases.work import work_of

# The elements of a tensor that a wish may lead to: a dynamic size, and one that is static or for a launch.
BUDGET, WIDE_BUDGET = 40_000, 2**16
_OVERRUN = 2
LARGEST_SIZE = 2**20
_LADDER = (*range(10), *(2**bits + step for bits in range(4, 20) for step in (0, 1)))


def choose_values(spec: Spec, case: Case, rng: np.random.Generator) -> dict[str, Any]:
    """Resolved values for `case`. When the search fails, they are those that came nearest."""
    values = _Search(spec, case, rng).run()
    # Mending `n == m` makes both sizes large, where the budget had room for one.
    while excess := _excess(spec, case, values):
        wishes = {name: min(size, _halved(values[name] or 0)) for name, size in case.wishes.items()}
        if wishes == case.wishes:
            break
        case = dataclasses.replace(case, wishes=wishes)
        smaller = _Search(spec, case, rng).run()
        if _excess(spec, case, smaller) >= excess:
            break
        values = smaller
    return values


def _excess(spec: Spec, case: Case, values: Mapping[str, Any]) -> int:
    past_limit = cost_of(spec, values) - case.largest if case.largest and case.wishes else 0
    return max(max(_work_costs(spec, values)) - _OVERRUN * WIDE_BUDGET, past_limit, 0)


def largest_tensor(spec: Spec, values: Mapping[str, Any]) -> int:
    """The elements of the largest tensor that `values` give a shape to."""
    return max(_tensor_sizes(spec, values), default=0)


def cost_of(spec: Spec, values: Mapping[str, Any]) -> int:
    """In elements. Loops, and a box of points, may take far longer than the largest tensor suggests."""
    return max(_costs(spec, values), default=0)


def _costs(spec: Spec, values: Mapping[str, Any]) -> list[int]:
    return [*_tensor_sizes(spec, values), *_work_costs(spec, values)]


def _work_costs(spec: Spec, values: Mapping[str, Any]) -> list[int]:
    """Work, as the elements of a tensor that take the checked run about as long."""
    work = work_of(spec, values)
    return [work.points // 2, work.long_steps // 2, work.total // 64]


def _halved(size: int) -> int:
    """It keeps its distance from a multiple of 8."""
    return size // 16 * 8 + size % 8 if size >= 16 else 2


def _tensor_sizes(spec: Spec, values: Mapping[str, Any]) -> list[int]:
    shapes = (shape_if_any(each, values) for each in spec.arguments.values())
    return [0 if shape is None else math.prod(shape) for shape in shapes]


def as_data(value: Any) -> Any:
    """An array as nested tuples of Python numbers, the form in which host expressions read it."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return tuple(map(as_data, value)) if isinstance(value, list | tuple) else value


class _Search:
    def __init__(self, spec: Spec, case: Case, rng: np.random.Generator) -> None:
        self.spec, self.case, self.rng = spec, case, rng
        scenario = case.scenario
        self.tensors = frozenset(name for name in scenario.given if spec.arguments[name].is_tensor)
        pinned = {name: value for name, value in scenario.values.items() if not self._is_tensor(name)}
        self.settled = {**scenario.dtypes, **pinned}
        free = known_names(spec, scenario.given) - self.settled.keys()
        self.hosted = {
            each.name: each for each in spec.with_role(Role.INPUT) if each.name in free and not each.is_tensor
        }
        self.sizes = [name for name in size_names(spec) if name in free and not self._keeps_default(name)]
        self.conditions = conditions_of(spec, case)
        self.chosen: dict[str, Any] = {}
        self.changes = collections.Counter[str]()

    def run(self) -> dict[str, Any]:
        self.chosen = {name: int(self.rng.integers(2, 6)) for name in self.sizes}
        asked = {name: size for name, size in self.case.wishes.items() if name in self.chosen}
        for name, data in self.case.scenario.values.items():
            if self._is_tensor(name):
                axes = zip(self.spec.arguments[name].shape or (), np.shape(data), strict=False)
                asked |= {axis.text: length for axis, length in axes if axis.text in self.chosen}
        if self.case.wishes and cost_of(self.spec, self._resolved(self.chosen | asked)) > BUDGET:
            self.chosen = dict.fromkeys(self.chosen, 2)
        self.chosen |= asked
        self._fit_budget()
        for name, argument in self.hosted.items():
            if name not in self.sizes:
                self.chosen[name] = self._draw(argument, self._resolved(self.chosen), self.case.style)
        for _ in range(4 + len(self.conditions)):
            broken = self._broken(self.chosen)
            if not broken or not self._mend(broken):
                break
        return self._resolved(self.chosen)

    def _is_tensor(self, name: str) -> bool:
        return name in self.spec.arguments and self.spec.arguments[name].is_tensor

    def _keeps_default(self, name: str) -> bool:
        has_default = name in self.hosted and self.hosted[name].default is not None
        is_asked_for = name in self.case.wishes or name in self.case.scenario.ranges
        return has_default and self.case.style is Style.PLAIN and not is_asked_for

    def _resolved(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        return resolve(self.spec, {**self.settled, **chosen}, self.tensors)

    def _broken(self, chosen: Mapping[str, Any], among: list[Expr] | None = None) -> list[Expr]:
        values = self._resolved(chosen)
        return [condition for condition in among or self.conditions if not holds(condition, values)]

    def _fit_budget(self) -> None:
        """Halve the wishes that matter least."""
        for name in reversed([name for name in self.case.wishes if name in self.chosen]):
            budget = WIDE_BUDGET if name in self.spec.static or self.case.conditions else BUDGET
            while (size := self.chosen[name]) >= 3:
                halved = {**self.chosen, name: _halved(size)}
                now, then = (_costs(self.spec, self._resolved(each)) for each in (self.chosen, halved))
                if not any(before > max(budget, after) for before, after in zip(now, then, strict=True)):
                    break
                self.chosen = halved

    def _draw(self, argument: Argument, values: Mapping[str, Any], style: Style) -> Any:
        if self._keeps_default(argument.name):
            return argument.default
        domain = domain_of(self.spec, self.case, argument, values)
        if domain.dtype.is_float and argument.shape is None:
            return self._draw_float(argument, domain, style)
        if argument.shape is None and style is not Style.PLAIN and self.rng.random() < 0.5:
            return draw_edge(self.rng, domain)
        shape = _clamped_shape(argument, values)
        return as_data(draw_array(self.rng, shape, domain, style))

    def _draw_float(self, argument: Argument, domain: Domain, style: Style) -> Any:
        if argument.default and not domain.bounds:  # an epsilon or a base means nothing when negative
            number = np.array([argument.default * float(self.rng.choice([1, 0.5, 3, 2**14]))])
        else:
            number = draw_array(self.rng, (1,), domain, Style.PLAIN)
        if style is not Style.PLAIN:
            plant_constants(self.rng, number, domain)
        return as_data(number[0])

    def _mend(self, broken: list[Expr]) -> bool:
        """Change one name so that a broken condition holds. False when no change does."""
        for condition in broken:
            mends: list[tuple[int, int, str, dict[str, Any]]] = []
            for name, trial in self._mends(condition):
                newly_broken = len(set(self._broken(trial)) - set(broken))
                # A name that keeps changing is being pulled two ways, so another must give.
                mends.append(
                    (newly_broken + 2 * self.changes[name] if newly_broken else 0, len(mends), name, trial)
                )
                if not newly_broken:
                    break
            if mends:
                _, _, name, self.chosen = min(mends)
                self.changes[name] += 1
                return True
        return False

    def _mends(self, condition: Expr) -> Iterator[tuple[str, dict[str, Any]]]:
        """For each name, a few changes that make `condition` hold. Sizes that were wished for come last."""
        values = self._resolved(self.chosen)
        rank = {name: position for position, name in enumerate(reversed(list(self.case.wishes)), 1)}
        names = sorted(through_defines(self.spec, condition.names) & self.chosen.keys())
        self.rng.shuffle(names)
        marks = [try_evaluate(part, values) for part in _parts(condition)]
        for name in sorted(names, key=lambda name: (name in self.sizes, rank.get(name, 0))):
            changed = ({**self.chosen, name: each} for each in self._candidates(name, marks, values))
            trials = map(self._with_arrays_fitted, changed)
            for trial in itertools.islice(
                (each for each in trials if not self._broken(each, [condition])), 4
            ):
                yield name, trial

    def _candidates(self, name: str, marks: Iterable[Any], values: Mapping[str, Any]) -> list[Any]:
        argument, now = self.hosted.get(name), self.chosen[name]
        if name in self.sizes:
            numbers = {int(mark) for mark in marks if isinstance(mark, int | float) and abs(mark) < math.inf}
            near = {mark + step for mark in numbers for step in (-1, 0, 1)}
            whole = [mark for mark in numbers if mark > 0]
            multiples = {mark * (now // mark + step) for mark in whole for step in (0, 1)}
            ratios = {a * max(now, 1) // b + step for a in whole for b in whole for step in (0, 1)}
            fitting = (n for n in {*near, *multiples, *ratios, *_LADDER} if 0 <= n <= LARGEST_SIZE)
            return sorted(fitting, key=lambda n: (n == 0, abs(n - now), n))
        assert argument is not None
        styles = [self.case.style] * 3 + [Style.PLAIN, Style.EDGES, Style.EXTREMES] * 2
        drawn = [self._draw(argument, values, style) for style in styles]
        if argument.shape is not None:
            return drawn + [as_data(np.full(np.shape(now), each)) for each in (2, 1, 0)]
        dtype = domain_of(self.spec, self.case, argument, values).dtype
        if dtype.kind == "bool":
            return [not now]
        kind, (low, high) = (float, (-math.inf, math.inf)) if dtype.is_float else (int, dtype.limits)
        finite = [mark for mark in marks if isinstance(mark, int | float) and abs(mark) < math.inf]
        beside = [kind(mark + step) for mark in (*finite, 0) for step in (0, -1, 1, 0.5)]
        return drawn + [each for each in beside if low <= each <= high]

    def _with_arrays_fitted(self, chosen: dict[str, Any]) -> dict[str, Any]:
        """A static array follows the dims of its shape."""
        for name, argument in self.hosted.items():
            if argument.shape is not None:
                values = self._resolved(chosen)
                shape = _clamped_shape(argument, values)
                if np.shape(chosen[name]) != shape and math.prod(shape) <= 2**12:
                    chosen[name] = self._draw(argument, values, self.case.style)
        return chosen


def _clamped_shape(argument: Argument, values: Mapping[str, Any]) -> tuple[int, ...]:
    return tuple(max(try_evaluate(axis, values) or 0, 0) for axis in argument.shape or ())


@functools.lru_cache(maxsize=1024)
def _parts(condition: Expr) -> list[Expr]:
    """Each expression inside a condition. A value that mends it tends to lie beside one of theirs."""
    nodes = (node for node in ast.walk(condition.tree) if isinstance(node, ast.expr))
    kinds = ast.Name | ast.Constant | ast.BinOp | ast.Call | ast.Subscript
    return [Expr(text) for text in dict.fromkeys(ast.unparse(n) for n in nodes if isinstance(n, kinds))]
