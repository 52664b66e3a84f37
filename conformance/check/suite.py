"""Run a spec's cases on one device."""

from __future__ import annotations

import dataclasses
import functools
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from kernspec.codegen.errors import ArgumentError, CompileError, DeviceError, KernspecError
from kernspec.codegen.model.spec import Scenario, Spec
from kernspec.codegen.model.variant import Variant
from kernspec.codegen.program import Program
from kernspec.conformance.cases.case import Case
from kernspec.conformance.cases.draw import Inputs, NoValidCaseError
from kernspec.conformance.cases.groups import DEFAULT_CASES, CaseGroup, settled, varied
from kernspec.conformance.cases.launch_cases import listed_launch_cases
from kernspec.conformance.cases.shrink import shrink
from kernspec.conformance.cases.split import Part, group_cases, listed_case, refusal_case
from kernspec.conformance.check.checked_runs import Patience, can_be_checked
from kernspec.conformance.check.failure import Failure, describe_case, replay_command
from kernspec.conformance.check.trial import Trial
from kernspec.runtime import cpu
from kernspec.runtime.cuda import nvrtc
from kernspec.runtime.launch.loaded import program_for
from kernspec.runtime.operation import Operation
from kernspec.runtime.options import Options

NVRTC_ARCH = "sm_90"


@dataclass(frozen=True)
class Settings:
    device: str  # "cpu" or "cuda"
    seed: int = 0
    cases: int = DEFAULT_CASES  # drawn for each variant
    only: str | None = None  # the name of one case, or of one part
    with_nvrtc: bool = False  # on the CPU, also compile each variant for a GPU
    knobs: Mapping[str, int] | None = None

    def selects(self, name: str) -> bool:
        """Whether a part or a case is `only`, holds it or lies in it."""
        return self.only is None or _lies_in(name, self.only) or _lies_in(self.only, name)


@dataclass
class Outcome:
    passed: int = 0  # the valid cases that gave the right result
    refused: int = 0  # the cases that broke `requires`, and were refused
    variants: set[int] = field(default_factory=set)  # a checksum of each one's source
    kernels: set[str] = field(default_factory=set)  # those of the variants that ran on the CPU
    launched: set[str] = field(default_factory=set)  # those among them that some case ran
    undrawn: list[str] = field(default_factory=list)  # why a group, or a way to break `requires`, has no case
    failure: Failure | None = None
    device_lost: bool = False  # a kernel faulted on the GPU, which this process can then use no more

    def add(self, other: Outcome) -> None:
        self.passed += other.passed
        self.refused += other.refused
        self.variants |= other.variants
        self.kernels |= other.kernels
        self.launched |= other.launched
        self.undrawn += other.undrawn
        self.failure = self.failure or other.failure


def run_part(spec: Spec, part: Part, settings: Settings) -> Outcome:
    """Run the cases of `part`, up to the first that fails."""
    outcome = Outcome()
    runner = _Runner(spec, settings, outcome)
    for trial in trials_of(spec, part, settings, outcome.undrawn):
        if error := runner.error_of(trial):
            outcome.failure = runner.shrunk_failure(trial, error)
            break
        outcome.passed += trial.case.breaks is None
        outcome.refused += trial.case.breaks is not None
    return outcome


def first_failure(spec: Spec, device: str, knobs: Mapping[str, int], like: Inputs) -> Failure | None:
    """Try `knobs` on the cases of the variant with the dtypes, arguments and static values of `like`."""
    given = spec.given_in(like.values)
    statics = {name: like.values[name] for name in spec.static if like.values[name] is not None}
    scenario = Scenario("", {name: like.values[name] for name in spec.types}, statics, given)
    part = Part("0", CaseGroup(0, scenario, static_size=0, views={}, aliased={}))
    outcome = run_part(spec, part, Settings(device, knobs=knobs))
    if not outcome.passed and not outcome.failure:
        raise NoValidCaseError(no_valid_case(spec, outcome))
    return outcome.failure and dataclasses.replace(outcome.failure, replay=None)


def no_valid_case(spec: Spec, outcome: Outcome) -> str:
    reason = f" ({outcome.undrawn[0]})" if outcome.undrawn else ""
    return (
        f"{spec.name}: no valid case could be drawn{reason}; "
        "say what is valid in tests.ranges or tests.setup, or list a case in tests.cases"
    )


def trials_of(spec: Spec, part: Part, settings: Settings, undrawn: list[str]) -> Iterator[Trial]:
    """The cases of `part` that can be drawn. An entry of `tests.cases` that cannot be is an error."""
    if part.scenario:
        yield from _listed_trials(spec, part.scenario, settings)
        return
    for case in _cases_of(spec, part, settings, undrawn):
        if settings.selects(case.name):
            try:
                trial = Trial(spec, case)
            except NoValidCaseError:
                continue  # the group's static values rule out this size or this launch
            yield trial


def _listed_trials(spec: Spec, scenario: Scenario, settings: Settings) -> Iterator[Trial]:
    listed = Trial(spec, listed_case(spec, scenario, settings.seed))
    if settings.only is None or _lies_in(listed.case.name, settings.only):
        yield listed
    if not listed.case.is_worked_example(spec) and not scenario.setup:
        program = program_for(spec, _variant_of(listed, settings))
        cases = listed_launch_cases(spec, listed.case, listed.inputs.values, program)
        yield from (Trial(spec, case) for case in cases if settings.selects(case.name))


def _cases_of(spec: Spec, part: Part, settings: Settings, undrawn: list[str]) -> Iterator[Case]:
    if part.group is None:
        for position, requirement in enumerate(spec.requires):
            if case := refusal_case(spec, position, settings.seed):
                yield case
            else:
                undrawn.append(f"found no call that breaks only '{requirement.condition}'")
        return
    base = settled(spec, part.group, settings.seed)
    try:
        program = program_for(spec, _variant_of(Trial(spec, varied(base, "0", 0)), settings))
    except NoValidCaseError as error:
        undrawn.append(str(error))
        return
    except ArgumentError:
        program = None  # the first case meets the same refusal, and reports it
    count, index = settings.cases, (settings.only or "").rpartition(f"{part.name}.")[2]
    if index.isdecimal() and settings.only != part.name:  # a replay may name a case past the usual number
        count = max(count, int(index) + 1)
    yield from group_cases(spec, base, program, count)


def _lies_in(name: str, outer: str) -> bool:
    """Names of cases are dotted paths, and each lies in itself too."""
    return f"{name}.".startswith(f"{outer}.")


def _variant_of(trial: Trial, settings: Settings) -> Variant:
    return dataclasses.replace(trial.variant(Operation(trial.spec)), knobs=settings.knobs or {})


class _Runner:
    def __init__(self, spec: Spec, settings: Settings, outcome: Outcome) -> None:
        self.spec, self.settings, self.outcome = spec, settings, outcome
        self.operation: Callable[[int | None, bool], Operation] = functools.cache(self._operation)
        self.modules: dict[tuple[str, bool], cpu.Module] = {}
        self.patience = Patience()

    def error_of(self, trial: Trial) -> KernspecError | None:
        is_checked = self.settings.device == "cpu" and can_be_checked(trial.inputs)
        self.patience.suit(trial.inputs)
        try:
            trial.run(self.operation(trial.case.sm_count, is_checked), self.settings.device)
        except KernspecError as error:
            self.outcome.device_lost |= self.settings.device == "cuda" and isinstance(error, DeviceError)
            return error
        return None

    def shrunk_failure(self, trial: Trial, error: KernspecError) -> Failure:
        found = [(trial, error)]

        def fails(case: Case) -> bool:
            if self.outcome.device_lost:
                return False
            smaller = Trial(self.spec, case)
            again = self.error_of(smaller)
            if is_alike := again is not None and _kind(again) == _kind(error):
                found.append((smaller, again))
            return is_alike

        if not isinstance(error, CompileError):
            shrink(self.spec, trial.case, fails)
        smallest, error = found[-1]
        name, settings = trial.case.name, self.settings
        replay = replay_command(self.spec, settings.device, settings.seed, name)
        return Failure(self.spec.name, name, settings.device, str(error), describe_case(smallest), replay)

    def _operation(self, sm_count: int | None, checked: bool) -> Operation:
        load = functools.partial(self._module, checked=checked)
        return Operation(self.spec, Options(checked, sm_count, self.settings.knobs, self._noted, load))

    def _module(self, program: Program, checked: bool) -> cpu.Module:
        """One for all the numbers of SMs."""
        if (key := (program.source, checked)) not in self.modules:
            self.modules[key] = self.patience.lent_to(cpu.load(program, checked), self.outcome.launched)
            self.outcome.kernels.update(launch.kernel for launch in program.launches)
        return self.modules[key]

    def _noted(self, program: Program) -> Program:
        checksum = zlib.crc32(program.source.encode())
        if self.settings.with_nvrtc and checksum not in self.outcome.variants:
            nvrtc.check_program(program, NVRTC_ARCH)
        self.outcome.variants.add(checksum)
        return program


def _kind(error: KernspecError) -> object:
    return type(error), getattr(error, "kind", None)
