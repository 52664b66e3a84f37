"""Print the schedules of a spec's workloads, for `kernspec show --schedule`."""

from dataclasses import replace

from kernspec.cli.console import UsageError, hint
from kernspec.cli.flags import variant_flags as flags
from kernspec.cli.flags.common import parse_value
from kernspec.codegen.explain.samples import SM_COUNT, Sample
from kernspec.codegen.explain.schedule_text import schedule_text
from kernspec.codegen.model.spec import Data, Scenario, Spec
from kernspec.runtime.cuda import driver
from kernspec.runtime.selection import variants_of


def print_schedules(
    spec: Spec,
    names: flags.Words,
    settings: flags.Words,
    given: flags.Words,
    without: flags.Words,
    layouts: flags.Words,
) -> None:
    """What the flags choose takes the place of each workload's own."""
    for name in names or ():
        if name not in spec.workloads:
            raise UsageError(f"{spec.name} has no workload '{name}'{hint(name, spec.workloads)}")
    sizes, others = _sizes(spec, settings or [])
    chosen = flags.selections([spec], others, given, without, layouts)[spec]
    sm_count = SM_COUNT if driver.problem() else driver.gpu(0).sm_count
    optional = {name for name, each in spec.arguments.items() if each.optional}
    workloads = [spec.workloads[name] for name in names or spec.workloads] or [Scenario("")]
    for number, workload in enumerate(workloads):
        passed = (workload.passed(spec) | chosen.given) - chosen.without
        statics = {name: [value] for name, value in workload.values.items() if name in spec.static}
        selection = replace(
            chosen,
            dtypes={**{name: [dtype] for name, dtype in workload.dtypes.items()}, **chosen.dtypes},
            statics={**statics, **chosen.statics},
            given=passed,
            without=frozenset(optional - passed) if workload.name else chosen.without,
        )
        variant = next(variants_of(spec, selection))
        sample = Sample.of(spec, variant, {**workload.values, **sizes}, sm_count)
        facts = [f"{name}={sample.values[name]}" for name in spec.types]
        facts += [
            f"{name}={sample.values[name]}" for name in spec.dims if isinstance(sample.values[name], int)
        ]
        title = f"Workload {workload.name}" if workload.name else "With no workload"
        if number:
            print()
        print(f"{title} ({', '.join(facts)}), on {sm_count} SMs")
        print(schedule_text(spec, variant, sample))


def _sizes(spec: Spec, settings: list[str]) -> tuple[dict[str, Data], list[str]]:
    """The dims among `settings` that are not static, and the other settings."""
    sizes, others = dict[str, Data](), []
    for word in settings:
        name, has_value, text = word.partition("=")
        if name not in spec.dims or name in spec.static or not has_value:
            others.append(word)
        elif isinstance(size := parse_value(name, text), int) and size >= 0:
            sizes[name] = size
        else:
            raise UsageError(f"--set {word}: '{name}' is a dim, and takes a whole number from 0 up")
    return sizes, others
