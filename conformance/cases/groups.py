"""Derive a spec's cases, in groups that each share one compiled variant, since compiles cost most."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from kernspec.codegen.errors import SpecError
from kernspec.codegen.families.handwritten import with_any_strides
from kernspec.codegen.host.solve_dims import known_names
from kernspec.codegen.model.spec import FormulaStage, Role, Scenario, Spec
from kernspec.codegen.variants.combinations import Combination, example_variants
from kernspec.conformance.cases.argument_roles import size_names, through_defines
from kernspec.conformance.cases.case import Case, ViewKind
from kernspec.conformance.cases.draw_elements import Style
from kernspec.conformance.cases.draw_sizes import choose_values
from kernspec.conformance.cases.scenarios import scenarios_of

DEFAULT_CASES = 12
FIRST_GROUPS = 2  # dense, with whole vectors and without: they take the recipes and the costly launches

_EDGE_SIZES = (7, 257, 33, 9, 255, 31)  # one either side of a vector, a warp and a block
_OTHER_SIZES = (32, 1025, 8, 129, 64, 17, 256, 1023, 16, 127, 1024, 15, 65, 63, 513, 128, 2049)
_SEVERAL_BLOCKS = 4099  # however short a row is
_ALLOCATING = 8  # the case whose outputs the call allocates. They are not poisoned, so it is an ordinary one
_STYLES = (Style.EDGES, Style.DOMINANT, Style.SPECIAL, Style.EXTREMES, Style.TIES, Style.PLAIN, Style.EDGES)
_STRIDED = (ViewKind.STEPPED, ViewKind.TRANSPOSED, ViewKind.REVERSED, ViewKind.BROADCAST)
_MIXED = (ViewKind.DENSE, ViewKind.PITCHED, ViewKind.STEPPED, ViewKind.DENSE, ViewKind.MISALIGNED)

# A static size, and the views that the tensors take in turn.
Shape: TypeAlias = tuple[int, Sequence[ViewKind]]
_SHAPES: Sequence[Shape] = (
    (64, ()),
    (33, ()),
    (8, _STRIDED),
    (2056, ()),
    (256, (ViewKind.PITCHED,)),
    (7, ()),
    (32, (ViewKind.MISALIGNED,)),
    (257, ()),
    (16, _MIXED),
    (31, _STRIDED),
    (255, ()),
    (9, _MIXED),
)
_TINY_SHAPES: Sequence[Shape] = ((1, ()), (0, ()))
_ALIASED_SHAPES = (*_SHAPES[:2], _SHAPES[3], _SHAPES[9])


@dataclass(frozen=True)
class CaseGroup:
    """What its cases share: dtypes, optional arguments, static values, views and aliasing."""

    number: int
    scenario: Scenario  # without the static sizes, which `settled` draws
    static_size: int
    views: Mapping[str, ViewKind]
    aliased: Mapping[str, str]


@functools.lru_cache(maxsize=64)
def groups_of(spec: Spec) -> list[CaseGroup]:
    scenarios = scenarios_of(spec)
    rows: list[tuple[Scenario, Shape, dict[str, str]]]
    rows = [(*each, {}) for each in _spread(scenarios, _SHAPES, every=True)]
    rows += [(*each, {}) for each in _spread(scenarios[::-1], _TINY_SHAPES)]
    for aliased in _aliasings(spec):
        if fitting := [each for each in scenarios if _can_alias(spec, each, aliased)]:
            rows += [(*each, aliased) for each in _spread(fitting, _ALIASED_SHAPES, every=len(fitting) <= 8)]
    groups = []
    for number, (scenario, (size, views), aliased) in enumerate(rows):
        chosen = _views(spec, views, number, aliased)
        # A refusal would leave the group's sizes untried.
        refused = _refusing_gaps(spec, scenario) if chosen else set()
        refused |= {name for pair in aliased.items() if refused.intersection(pair) for name in pair}
        chosen |= dict.fromkeys(refused.intersection(_tensors(spec)), ViewKind.MISALIGNED)
        groups.append(CaseGroup(number, scenario, size, chosen, aliased))
    if scenarios and _refusing_gaps(spec, scenarios[0]).intersection(_tensors(spec)):  # one group asks for it
        groups.append(CaseGroup(len(groups), scenarios[0], 8, _views(spec, _STRIDED, len(groups), {}), {}))
    return groups


def settled(spec: Spec, group: CaseGroup, seed: int) -> Case:
    """A case with the group's static values pinned, from which its other cases are made."""
    statics = sorted(spec.static & known_names(spec, group.scenario.given))
    sizes = _turned([name for name in size_names(spec) if name in statics], group.number)
    for is_written in (False, True):  # last axes come first, as it is along them that accesses are widened
        tensors = [
            each for each in spec.arguments.values() if each.is_tensor and each.is_written == is_written
        ]
        inner = through_defines(
            spec, (name for each in tensors if each.shape for name in each.shape[-1].names)
        )
        sizes = [name for name in sizes if name in inner] + [name for name in sizes if name not in inner]
    # The other static sizes stay small, and are whole vectors just when the first is.
    size = group.static_size
    others = (1, 2) if size < 2 else (8, 16, 24) if size % 8 == 0 else (3, 2, 5)
    wishes = {
        name: others[(at + group.number) % len(others)] if at else size for at, name in enumerate(sizes)
    }
    style = Style.EXTREMES if group.number % 3 == 2 else Style.EDGES
    case = Case(str(group.number), group.scenario, (seed, group.number), style, wishes, aliased=group.aliased)
    values = choose_values(spec, case, np.random.default_rng(case.seed))
    scenario = dataclasses.replace(group.scenario, values={name: values[name] for name in statics})
    return dataclasses.replace(case, scenario=scenario, wishes={}, views=group.views)


def drawn_cases(spec: Spec, base: Case, count: int) -> Iterator[Case]:
    """Cases that differ in their dynamic sizes and their values. More of them only adds to the end."""
    number = base.seed[-1]
    dims = dynamic_sizes(spec, base)
    axes = [axis for stage in spec.stages if isinstance(stage, FormulaStage) for axis in stage.over.values()]
    axes = axes or [axis for each in spec.arguments.values() if each.is_written for axis in each.shape or ()]
    shaping = through_defines(spec, (name for axis in axes for name in axis.names))
    of_points = [dim for dim in dims if dim in shaping]
    drawn = 0
    for index in range(count):
        wishes = {}
        # A view of 0 or 1 elements is dense whatever its strides, which would be another variant.
        may_be_tiny = not base.views and index // 6 < min(len(dims), 2)
        if may_be_tiny and index == 3:
            wishes = dict.fromkeys(dims, 1)
        elif may_be_tiny and index % 3 == 1:
            wishes = {_turned(dims, number + index // 6)[0]: index % 2}
        elif index % DEFAULT_CASES == DEFAULT_CASES - 1 and of_points:
            wishes = {_turned(of_points, number + index // DEFAULT_CASES)[0]: _SEVERAL_BLOCKS}
        elif dims:
            # Each group goes on from about where the last one stopped, so that every dim meets every size.
            sizes = _OTHER_SIZES if drawn % 2 else _EDGE_SIZES
            laps, step = divmod(drawn // 2 + 4 * number, len(sizes))
            wishes = {_turned(dims, laps + step)[0]: sizes[step]}
            drawn += 1
        yield varied(base, str(index), index, wishes=wishes)


def varied(base: Case, suffix: str, index: int, **changes: Any) -> Case:
    """`base` under a name and a seed of its own, with the style and the way of calling that `index` picks."""
    turn = index + base.seed[-1]
    return dataclasses.replace(
        base,
        name=f"{base.name}.{suffix}",
        seed=(*base.seed, *suffix.encode()),
        style=_STYLES[turn % len(_STYLES)],
        leading_axes=(1, 2, 0)[turn % 3],
        passes_outputs=bool(base.views or base.aliased) or index % DEFAULT_CASES != _ALLOCATING,
        passes_scratch=turn % 2 == 1,
        sm_count=(None, 1, None, 2, 1)[turn % 5],
        **changes,
    )


def dynamic_sizes(spec: Spec, case: Case) -> list[str]:
    known = known_names(spec, case.scenario.given)
    return [name for name in size_names(spec) if name in known and name not in case.scenario.values]


def _turned(items: Sequence[Any], steps: int) -> list[Any]:
    steps %= max(len(items), 1)
    return [*items[steps:], *items[:steps]]


def _refusing_gaps(spec: Spec, scenario: Scenario) -> set[str]:
    """The tensors whose strides a hand-written kernel does not take, at likely static values."""
    if not spec.is_hand_written:
        return set()
    try:
        (variant,) = example_variants(spec, [Combination(scenario.dtypes, scenario.given)])
        variant = dataclasses.replace(variant, statics={**variant.statics, **scenario.values})
        layouts = with_any_strides(spec, variant).layouts
    except SpecError:  # the first case reports it
        return set(spec.arguments)
    return {name for name, layout in layouts.items() if layout.is_contiguous}


def _tensors(spec: Spec) -> list[str]:
    return [name for name, each in spec.arguments.items() if each.is_tensor and each.role is not Role.SCRATCH]


def _spread(
    scenarios: Sequence[Scenario], shapes: Sequence[Shape], every: bool = False
) -> Iterator[tuple[Scenario, Shape]]:
    """Pair the two lists so that each shape occurs, and with `every` each scenario."""
    count = len(scenarios)
    # A stride with no factor in common with the count keeps neighbouring choices from moving in step.
    stride = next(step for step in itertools.count(count // 3 + 1) if math.gcd(step, count) == 1)
    for at in range(max(len(shapes), count if every else 0) if count else 0):
        yield scenarios[(at * stride + at // count * (count % 2 == 0)) % count], shapes[at % len(shapes)]


def _aliasings(spec: Spec) -> list[dict[str, str]]:
    """Each permitted pair alone, and then as many together as can be."""
    pairs = [(each.name, twin) for each in spec.with_role(Role.OUTPUT) for twin in each.may_alias]
    together: dict[str, str] = {}
    for output, twin in pairs:
        if twin not in together.values():
            together.setdefault(output, twin)
    return [dict([pair]) for pair in pairs] + [together] * (len(together) > 1)


def _can_alias(spec: Spec, scenario: Scenario, aliased: Mapping[str, str]) -> bool:
    known = known_names(spec, scenario.given)
    dtypes = {name: argument.dtype_in(scenario.dtypes) for name, argument in spec.arguments.items()}
    return all(twin in known and dtypes[twin] == dtypes[output] for output, twin in aliased.items())


def _views(
    spec: Spec, views: Sequence[ViewKind], number: int, aliased: Mapping[str, str]
) -> dict[str, ViewKind]:
    tensors = [spec.arguments[name] for name in _tensors(spec)]
    chosen = {}
    for argument, view in zip(tensors, itertools.cycle(_turned(views, number))):
        is_written = argument.is_written or argument.name in aliased.values()
        chosen[argument.name] = ViewKind.STEPPED if view is ViewKind.BROADCAST and is_written else view
    chosen |= {output: chosen[twin] for output, twin in aliased.items() if chosen}
    return {name: view for name, view in chosen.items() if view is not ViewKind.DENSE}
