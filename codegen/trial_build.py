"""Generate a spec's example variants, to find the mistakes and warnings that only generating can."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping

from kernspec.codegen.build import build_program, kernels_by_stage
from kernspec.codegen.errors import Problem, SpecError
from kernspec.codegen.explain.cliffs import cliffs_of
from kernspec.codegen.explain.samples import Sample
from kernspec.codegen.loader import load_spec
from kernspec.codegen.loader.reader import Reader
from kernspec.codegen.model.spec import Data, Spec
from kernspec.codegen.model.variant import Variant
from kernspec.codegen.variants.combinations import allowed, combinations, covering, example_variants

_MAX_CHECKED, _MAX_SIZED = 64, 4  # variants


def check_spec(name_or_path: str | os.PathLike[str]) -> Spec:
    """Load a spec and generate its example variants, so that one SpecError holds every mistake."""
    spec = load_spec(name_or_path)
    warnings_of(spec)
    return spec


def warnings_of(spec: Spec) -> list[Problem]:
    """Those of its example variants. It raises one SpecError with all their mistakes."""
    reader, warnings = Reader(), set[Problem]()
    every = combinations(spec)
    variants = example_variants(spec, every if len(every) <= _MAX_CHECKED else covering(spec))
    pairs = [
        (each.name, spec.arguments[other]) for each in spec.arguments.values() for other in each.may_alias
    ]
    for output, source in pairs:
        passing = next((variant for variant in variants if variant.has(source)), None)
        if passing:
            variants.append(dataclasses.replace(passing, aliased=frozenset([(output, source.name)])))
    for variant in variants:
        try:
            program = build_program(spec, variant)
            warnings.update(program.warnings, program.advice)
        except SpecError as error:
            reader.problems += error.problems
    reader.finish()
    return sorted(warnings)


def cliffs_in(spec: Spec) -> list[Problem]:
    """Where it would be slow: at the sizes of its workloads, or with none at usual ones. It must be sound."""
    found = set[Problem]()
    for variant, values in _sized_variants(spec):
        with contextlib.suppress(SpecError):  # a workload's own mistakes are for `bench` to report
            sample = Sample.of(spec, variant, values)
            for _, kernels in kernels_by_stage(spec, variant):
                found.update(cliffs_of(kernels, sample))
    return sorted(found)


def _sized_variants(spec: Spec) -> Iterator[tuple[Variant, Mapping[str, Data]]]:
    for workload in spec.workloads.values():
        passed = workload.passed(spec)
        dtypes = {name: [dtype] for name, dtype in workload.dtypes.items()}
        chosen = allowed(spec).having(dtypes, passed, frozenset())
        plainest = sorted(itertools.islice(chosen, _MAX_CHECKED), key=lambda each: len(each.given))[:1]
        for variant in example_variants(spec, plainest):
            statics = {name: workload.values.get(name, value) for name, value in variant.statics.items()}
            yield dataclasses.replace(variant, statics=statics), workload.values
    if not spec.workloads:
        yield from ((variant, {}) for variant in example_variants(spec, covering(spec)[:_MAX_SIZED]))
