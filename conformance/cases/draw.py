"""Draw the inputs of a case or of a scenario."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernspec.codegen.errors import KernspecError, SpecError
from kernspec.codegen.host.evaluate import evaluate
from kernspec.codegen.host.solve_dims import Solve, resolve, shape_of, solve
from kernspec.codegen.model.spec import Argument, Role, Scenario, Spec
from kernspec.codegen.model.syntax import Expr, Text
from kernspec.codegen.variants.combinations import plainest
from kernspec.conformance.cases.argument_roles import usage_of
from kernspec.conformance.cases.case import Case, ViewKind
from kernspec.conformance.cases.conditions import holds, required_of, shape_if_any, unmet_words
from kernspec.conformance.cases.domains import domain_of
from kernspec.conformance.cases.draw_elements import draw_array
from kernspec.conformance.cases.draw_sizes import as_data, choose_values, cost_of
from kernspec.conformance.cases.numpy_blocks import flat_arguments, run_script, scope_of
from kernspec.runtime.numbers.numpy_casts import cast

ATTEMPTS = 6


class NoValidCaseError(KernspecError):
    """No inputs were found that meet a spec's conditions."""


@dataclass(frozen=True)
class Inputs:
    """The inputs of one call. `*rows` is one axis, and a record's field is named `record.field`."""

    spec: Spec
    arguments: Mapping[str, Any]  # arrays and numbers, for the inputs that are passed
    values: Mapping[str, Any]  # dims, scalars, defined values and DTypes, ready for `host.evaluate`

    @property
    def tensors(self) -> dict[str, Any]:
        return {name: each for name, each in self.arguments.items() if self.spec.arguments[name].is_tensor}


def draw_inputs(spec: Spec, scenario: Scenario, seed: int = 0) -> Inputs:
    """Ordinary inputs for a workload or a worked example. What it leaves out is drawn."""
    return draw_case(spec, Case(scenario.name, completed(spec, scenario), (seed,)))


def completed(spec: Spec, scenario: Scenario) -> Scenario:
    """`scenario` with every type variable chosen, and with all the optional inputs that it passes."""
    best = plainest(spec, scenario.dtypes, scenario.passed(spec))
    if best is None:
        raise SpecError.at(
            scenario.where, f"'requires' allows no call with the dtypes and arguments of '{scenario.name}'"
        )
    return dataclasses.replace(scenario, dtypes=best.dtypes, given=best.given)


def draw_case(spec: Spec, case: Case) -> Inputs:
    unmet = ""
    for attempt in range(1 if case.conditions else ATTEMPTS):  # a launch may well be out of reach
        rng = np.random.default_rng([attempt, *case.seed])
        values = choose_values(spec, case, rng)
        if unmet := _unmet_before_setup(spec, case, values):
            continue
        inputs = _set_up(Inputs(spec, _draw_arguments(spec, case, values, rng), values), case, rng)
        unmet = _first_unmet(spec, required_of(spec, case), inputs.values)
        if not unmet:
            return inputs
    raise NoValidCaseError(f"{spec.name}: found no inputs for case {case.name} that meet {unmet}")


def can_draw(spec: Spec, case: Case) -> bool:
    try:
        draw_case(spec, case)
    except NoValidCaseError:
        return False
    return True


def _present(spec: Spec, case: Case) -> list[Argument]:
    return [
        each for each in spec.with_role(Role.INPUT) if not each.optional or each.name in case.scenario.given
    ]


def _first_unmet(spec: Spec, conditions: Iterable[Expr], values: Mapping[str, Any]) -> str:
    return next((unmet_words(each, spec) for each in conditions if not holds(each, values)), "")


def _unmet_before_setup(spec: Spec, case: Case, values: Mapping[str, Any]) -> str:
    """What rules `values` out. `tests.setup` may still mend `requires`, so that waits when there is one."""
    has_setup = case.breaks is None and (spec.tests.setup or case.scenario.setup)
    if unmet := _first_unmet(
        spec, [*case.conditions, *(() if has_setup else required_of(spec, case))], values
    ):
        return unmet
    for argument in _present(spec, case):
        shape = shape_if_any(argument, values)
        listed = case.scenario.values.get(argument.name)
        if shape is None or (listed is not None and np.size(listed) != math.prod(shape)):
            return f"the shape of '{argument.name}'"
    for output, twin in case.aliased.items():
        if shape_of(spec.arguments[output], values) != shape_of(spec.arguments[twin], values):
            return f"equal shapes for '{output}' and '{twin}'"
    if case.largest and cost_of(spec, values) > case.largest:
        return f"the limit of {case.largest} elements"
    return ""


def _draw_arguments(
    spec: Spec, case: Case, values: Mapping[str, Any], rng: np.random.Generator
) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for argument in _present(spec, case):
        name, dtype = argument.name, argument.dtype_in(values)
        listed = case.scenario.values.get(name) if argument.is_tensor else values[name]
        if argument.shape is None:
            arguments[name] = listed
        elif listed is not None:
            arguments[name] = cast(np.array(listed, object), dtype).reshape(shape_of(argument, values))
        else:
            domain = domain_of(spec, case, argument, values)
            arguments[name] = draw_array(rng, shape_of(argument, values), domain, case.style)
            if name in usage_of(spec).ascending:
                arguments[name].sort()
            if case.views.get(name) is ViewKind.BROADCAST and argument.shape:
                arguments[name][1:] = arguments[name][:1]
    return arguments


def _set_up(inputs: Inputs, case: Case, rng: np.random.Generator) -> Inputs:
    """Run the setup scripts. They may rebind an input, so the dims are solved again afterwards."""
    spec = inputs.spec
    for script in (spec.tests.setup, case.scenario.setup) if case.breaks is None else ():
        if script is None:
            continue
        scope = {"rng": rng, **scope_of(spec, inputs.arguments, inputs.values)}
        run_script(script, scope, "the setup")
        left = flat_arguments(scope, inputs.arguments)
        arguments = {name: _declared(inputs, name, value, script) for name, value in left.items()}
        if script is spec.tests.setup and (listed := arguments.keys() & case.scenario.values.keys()):
            as_listed = _draw_arguments(spec, case, inputs.values, rng)
            arguments |= {name: as_listed[name] for name in listed}
        inputs = Inputs(spec, arguments, _solved(spec, case, arguments))
    return inputs


def _declared(inputs: Inputs, name: str, value: Any, script: Text) -> Any:
    """What a setup left in an input, in the input's own dtype."""
    argument = inputs.spec.arguments[name]
    rank = len(argument.shape or ())
    if value is None or np.ndim(value) != rank:
        found = "None" if value is None else f"{np.ndim(value)} axes"
        raise SpecError.at(script.where, f"'{name}' must have {rank} axes, and the setup left it {found}")
    if argument.shape is None:
        return as_data(value)
    return np.require(cast(value, argument.dtype_in(inputs.values)), requirements=["C", "W"])


def _solved(spec: Spec, case: Case, arguments: Mapping[str, Any]) -> dict[str, Any]:
    known = {name: as_data(value) for name, value in arguments.items() if not spec.arguments[name].is_tensor}
    known |= case.scenario.dtypes
    for step in solve(spec, case.scenario.given):
        if isinstance(step, Solve):
            length = arguments[step.argument].shape[step.axis]
            if not step.is_plain:
                values = resolve(spec, known, case.scenario.given)
                coefficient = evaluate(step.coefficient, values)
                length = (length - evaluate(step.offset, values)) // coefficient if coefficient else 0
            known[step.dim] = length
    return resolve(spec, known, case.scenario.given)
