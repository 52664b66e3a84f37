"""Run a case in each of its forms, and collect what disagrees with the oracle."""

import re
import traceback
from collections import Counter
from dataclasses import dataclass, field

import kernspec
from tests.fuzz import judging, layouts
from tests.fuzz.case import spec_text
from tests.fuzz.oracle.dtypes import NUMPY
from tests.fuzz.oracle.outcome import outcome, shape_of
from tests.fuzz.product import Compiled
from tests.fuzz.schedules import schedules_of


@dataclass(frozen=True)
class Finding:
    kind: str  # a smaller case shows the same fault if it gives the same kind
    message: str
    call: int
    forms: tuple
    tensor: str | None = None


@dataclass
class Result:
    findings: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)  # by (group, name)
    formulas: int = 0  # the stages that stored something in one call, both with static values and without


class Trial:
    def __init__(self, case, device="cpu", rewrite=None):
        self.case, self.device, self.rewrite = case, device, rewrite
        self.result = Result()
        self.outcomes = {}
        self.earlier = {}  # (call, tensor) -> the first form that gave it rightly, and its result
        self.busy = {}  # (call, stage) -> the numbers of static names in the forms that ran it

    def run(self):
        for number, form in enumerate(self.case.forms):
            compiled = None
            for call in form.calls:
                expected, arguments = self._expected(call, form), self._arguments(call, form)
                before = {name: each.memory.copy() for name, each in _tensors(arguments)}
                error = None
                try:
                    text = spec_text(self.case.spec, form)
                    compiled = compiled or Compiled(text, self.device, form.sm_count, self.rewrite)
                    compiled.launched.clear()
                    compiled.call(arguments)
                except Exception as raised:  # whatever the compiler raises is a finding, unless it is due
                    error = raised
                self._judge(number, call, expected, arguments, before, error)
                if error is None:
                    self._count(form, call, expected, arguments, compiled.launched)
                elif not isinstance(error, kernspec.ArgumentError | kernspec.DeviceError):
                    break  # the other calls would fail alike
        self.result.formulas = len({stage for (_, stage), statics in self.busy.items() if len(statics) > 1})
        return self.result

    def _expected(self, call, form):
        """A form matters only through a static tensor in a power, or a refusal that static operands lift."""
        spec = self.case.spec
        with_powers = "".join(each.body for each in spec.stages if "**" in each.body)
        key = call, frozenset(name for name in form.static if f"{name}[" in with_powers)
        if key not in self.outcomes or self.outcomes[key].refusal:
            self.outcomes[key] = outcome(spec, self.case.calls[call], form.static)
            for tensor in self.outcomes[key].tensors.values():
                self._add("elements", judging.certainty(tensor))
        return self.outcomes[key]

    def _arguments(self, number, form):
        call, arguments = self.case.calls[number], {}
        for name, argument in self.case.spec.arguments.items():
            value = call.inputs.get(name)
            if (argument.is_input and value is None) or (
                argument.role == "scratch" and not form.passes_scratch
            ):
                continue
            if argument.shape is None:
                arguments[name] = value
            elif name in form.static:
                arguments[name] = value.tolist()
            elif name not in call.aliased:
                dtype, layout = NUMPY[call.dtype_of(argument)], form.layouts.get(name, "dense")
                arguments[name] = layouts.place(shape_of(argument, call), dtype, layout, value)
        return arguments | {output: arguments[source] for output, source in call.aliased.items()}

    def _judge(self, form, call, expected, arguments, before, error):
        def found(kind, message, tensor=None, forms=(form,)):
            if all((each.kind, each.tensor) != (kind, tensor) for each in self.result.findings):
                self.result.findings.append(Finding(kind, message, call, forms, tensor))

        raised = error and type(error).__name__
        if raised != expected.refusal and not (raised == "ArgumentError" and expected.may_refuse):
            if error is None:
                return found(f"no {expected.refusal}", f"a refusal is due: {expected.why}")
            return found(_kind_of(error), _message_of(error))
        self._add("calls", [f"refused with {raised}" if error else "run"])
        written = [] if error else [arguments.get(name) for name in expected.tensors]
        for name, placed in _tensors(arguments):
            if placed.differs_from(before[name], any(placed is each for each in written)):
                found("stray store", f"memory in or around {name} was changed", name)
        for name, tensor in () if error else expected.tensors.items():
            if name not in arguments:
                continue
            got = arguments[name].view()
            if message := judging.wrong_element(tensor, got):
                found("wrong value", name + message, name)
                continue
            first, other = self.earlier.setdefault((call, name), (form, (tensor, got)))
            if message := judging.unequal_element(other, (tensor, got)):
                found("forms disagree", name + message, name, (first, form))
        return None

    def _count(self, form, call, expected, arguments, launched):
        for stage in expected.busy_stages:
            self.busy.setdefault((call, stage), set()).add(len(form.static))
        self._add("schedules", schedules_of(launched))
        self._add("layouts", (form.layouts.get(name, "dense") for name, _ in _tensors(arguments)))
        self._add("families", form.families)
        self._add("knobs", (name for each in form.schedules for name in each))
        this = self.case.calls[call]
        traits = {
            "with an empty axis": 0 in map(this.dims.get, ("rows", "width", "depth")),
            "aliased": this.aliased,
        }
        traits["with a dim of 2^31 or more"] = max(this.dims.values(), default=0) >= 2**31
        self._add("calls", (name for name, holds in traits.items() if holds))

    def _add(self, group, names):
        self.result.counts.update({(group, name): count for name, count in Counter(names).items()})


def _tensors(arguments):
    return [(name, each) for name, each in arguments.items() if isinstance(each, layouts.Placed)]


def _kind_of(error):
    """The error's class and its first words, without the names and numbers that shrinking changes."""
    text = re.sub(r"^\S+: ", "", str(error).partition("\n")[0])
    words = re.findall(r"\b[a-z]{2,}\b", re.sub(r"'[^']*'", "", text))
    return " ".join([type(error).__name__, *words[:3]])


def _message_of(error):
    if isinstance(error, kernspec.KernspecError):
        return f"{type(error).__name__}: {error}"
    return "".join(traceback.format_exception(error, limit=-3))
