"""Run a spec's cases on the mutants of its kernels, in the checked CPU run."""

from __future__ import annotations

import dataclasses
import enum
import functools
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from kernspec.codegen.errors import ArgumentError, CompileError, KernspecError
from kernspec.codegen.model.spec import Spec
from kernspec.codegen.program import Program
from kernspec.codegen.render import TEMPLATES
from kernspec.conformance.cases.draw_sizes import largest_tensor
from kernspec.conformance.cases.split import parts_of
from kernspec.conformance.check.checked_runs import Patience, can_be_checked
from kernspec.conformance.check.suite import Settings, trials_of
from kernspec.conformance.check.trial import Trial
from kernspec.conformance.mutation.isolation import each_isolated
from kernspec.conformance.mutation.sites import Mutant, Site, mutants_of
from kernspec.conformance.mutation.switch import Switch, planted
from kernspec.runtime import cpu
from kernspec.runtime.launch.loaded import program_for
from kernspec.runtime.operation import Operation
from kernspec.runtime.options import Options

# The shared helpers that hold a family's logic. The others stand in for single instructions of a GPU.
MUTATED_HELPERS = ("search", "accumulators", "groups", "scan")
PATIENCE = cpu.PATIENCE // 25  # many mutants loop for ever, and the cases here are small
SMALL_CASES = 6
ROUNDS = 8  # times `--cases`: the cases that a mutant survives before it is given up
COMPILES_EACH = 4  # the batches of cases on which a mutant that needs a compile of its own is tried


class Verdict(enum.Enum):
    CAUGHT = "caught"
    SURVIVED = "survived"
    BROKEN = "does not compile"


@dataclass(frozen=True)
class Finding:
    mutant: Mutant
    where: str  # the user's line, if the site came from one
    line: str  # of the CUDA text
    verdict: Verdict


@dataclass
class _Variant:
    program: Program
    is_listed: bool  # under `tests.cases`
    trials: list[Trial] = field(default_factory=list)
    seconds: float = 0.0  # that its trials take with no fault


class _Runs:
    """Trials on one module, which reports a hang early."""

    def __init__(self, spec: Spec, module: cpu.Module) -> None:
        self.patience = Patience(PATIENCE)
        lent = self.patience.lent_to(module)
        self.operation = functools.cache(lambda sms: Operation(spec, Options(True, sms, load=lambda _: lent)))

    def run(self, trial: Trial) -> None:
        self.patience.suit(trial.inputs)
        trial.run(self.operation(trial.case.sm_count), "cpu")

    def verdict(self, trials: Sequence[Trial]) -> Verdict:
        try:
            for trial in trials:
                self.run(trial)
        except ArgumentError:
            raise
        except KernspecError:
            return Verdict.CAUGHT
        return Verdict.SURVIVED


def findings(spec: Spec, settings: Settings, shard: int = 0, shards: int = 1) -> list[Finding]:
    """The verdict on each mutant of one shard. The cases must pass with no fault planted."""
    campaign = _Campaign(spec, settings.cases, shard, shards)
    for variant in _variants(spec, settings):
        campaign.try_switched(variant)
    campaign.try_the_rest()
    return list(campaign.findings.values())


def _variants(spec: Spec, settings: Settings) -> Iterator[_Variant]:
    op = Operation(spec)
    for part in parts_of(spec):
        found: dict[str, _Variant] = {}
        for trial in trials_of(spec, part, settings, []):
            if trial.case.breaks is None and can_be_checked(trial.inputs) and not trial.refusable:
                program = program_for(spec, trial.variant(op))
                found.setdefault(program.source, _Variant(program, bool(part.scenario))).trials.append(trial)
        for variant in found.values():
            variant.trials.sort(key=lambda trial: largest_tensor(spec, trial.inputs.values))
            # Each site that can be switched slows the kernel, so the small cases thin them out first.
            for trials in filter(None, (variant.trials[:SMALL_CASES], variant.trials[SMALL_CASES:])):
                yield dataclasses.replace(variant, trials=trials)


class _Campaign:
    """A site that several variants share is one mutant, which is tried in each until a case catches it."""

    def __init__(self, spec: Spec, cases: int, shard: int, shards: int) -> None:
        self.spec, self.cases, self.shard, self.shards = spec, cases, shard, shards
        self.tries = Counter[Site]()  # the cases that each mutant has survived
        self.findings: dict[Site, Finding] = {}
        self.unreached: defaultdict[Site, list[tuple[_Variant, Mutant]]] = defaultdict(list)

    def try_switched(self, variant: _Variant) -> None:
        every, in_helpers = mutants_in(variant.program.source)
        pending = [each for each in every if self._is_mine(each) and self._is_open(each, variant)]
        if not pending:
            return
        switch = Switch(variant.program, pending)
        runs = _Runs(self.spec, switch.module)
        reaching: defaultdict[Site, list[Trial]] = defaultdict(list)
        started = time.monotonic()
        for trial in variant.trials:
            runs.run(trial)
            for site, may_differ in switch.take_reached().items():
                reaching[site] += [trial] * may_differ
        variant.seconds = time.monotonic() - started

        def verdict(mutant: Mutant) -> Verdict:
            switch.turn_on(mutant)
            return runs.verdict(reaching[mutant.site])

        reached = [each for each in pending if each.site in reaching]
        for mutant, found in zip(reached, _isolated(verdict, reached, variant), strict=True):
            self._record(variant, mutant, found)
            self.tries[mutant.site] += len(reaching[mutant.site])
        for mutant in pending:
            if mutant.site not in reaching and mutant.site not in in_helpers:
                self.unreached[mutant.site].append((variant, mutant))

    def try_the_rest(self) -> None:
        """Compile alone each mutant that no switch reached: it is in a constant, or it never ran."""
        for site, places in self.unreached.items():
            for variant, mutant in places[:COMPILES_EACH] if site not in self.findings else ():
                if not self._is_caught(site):
                    self._record(variant, mutant, self._try_alone(variant, mutant))

    def _try_alone(self, variant: _Variant, mutant: Mutant) -> Verdict:
        try:
            runs = _Runs(self.spec, cpu.load(planted(variant.program, mutant.fault), checked=True))
        except CompileError:
            return Verdict.BROKEN
        (verdict,) = _isolated(lambda _: runs.verdict(variant.trials), [mutant], variant)
        return verdict

    def _is_mine(self, mutant: Mutant) -> bool:
        return zlib.crc32(repr(mutant.site).encode()) % self.shards == self.shard

    def _is_open(self, mutant: Mutant, variant: _Variant) -> bool:
        """Survivors cost nearly all the time, so one gets only so many drawn cases, and every listed one."""
        has_turns = self.tries[mutant.site] < ROUNDS * self.cases or variant.is_listed
        return has_turns and not self._is_caught(mutant.site)

    def _is_caught(self, site: Site) -> bool:
        return site in self.findings and self.findings[site].verdict is Verdict.CAUGHT

    def _record(self, variant: _Variant, mutant: Mutant, verdict: Verdict) -> None:
        known = self.findings.get(mutant.site)
        if known is None or verdict is Verdict.CAUGHT or known.verdict is Verdict.BROKEN:
            origin = variant.program.origins.get(mutant.line)
            where = f"{origin.file}:{origin.line}" if origin else ""
            line = variant.program.source.split("\n")[mutant.line - 1].strip()
            self.findings[mutant.site] = Finding(mutant, where, line, verdict)


def mutants_in(source: str) -> tuple[list[Mutant], set[Site]]:
    """The mutants, and the sites among them in shared helpers, which count only where a case runs them."""
    found = ((name, text, source.find(text)) for name, text in _helpers().items())
    spans = {name: range(start, start + len(text)) for name, text, start in found if start >= 0}
    fixed = [span for name, span in spans.items() if name not in MUTATED_HELPERS]
    mutants = [each for each in mutants_of(source) if not any(each.fault.start in span for span in fixed)]
    return mutants, {
        each.site for each in mutants if any(each.fault.start in span for span in spans.values())
    }


@functools.cache
def _helpers() -> dict[str, str]:
    return {path.stem: path.read_text(encoding="utf-8") for path in (TEMPLATES / "device").glob("*.cuh")}


def _isolated(
    function: Callable[[Mutant], Verdict], mutants: Sequence[Mutant], variant: _Variant
) -> Iterator[Verdict]:
    return each_isolated(function, mutants, seconds=10 + 30 * variant.seconds, if_lost=Verdict.CAUGHT)
