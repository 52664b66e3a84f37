"""A drawn spec as plain data, with the calls to make and the forms in which to compile it."""

import functools
import re
from dataclasses import dataclass, field, replace

import numpy as np
import yaml

FAMILIES = ("map", "reduce", "scan", None)  # None leaves `template` out


@functools.lru_cache(maxsize=4096)
def names_in(text):
    """Every name in a piece of a spec. A record's field is one name, as in `pack.scale`."""
    return frozenset(re.findall(r"\b[A-Za-z]\w*(?:\.\w+)?", text))


@dataclass(frozen=True)
class Argument:
    name: str
    dtype: str  # or a dtype variable
    shape: tuple | None = None  # host expressions; None for a scalar
    role: str = "input"  # or mutated, output, scratch
    is_optional: bool = False
    fill: float | None = None
    may_alias: str | None = None

    @property
    def is_input(self):
        return self.role in ("input", "mutated")

    @property
    def declaration(self):
        axes = "" if self.shape is None else f"[{', '.join(self.shape)}]"
        text = self.dtype + axes + (" = None" if self.is_optional else "")
        keys = {key: value for key in ("fill", "may_alias") if (value := getattr(self, key)) is not None}
        return {"type": text, **keys} if keys else text


@dataclass(frozen=True)
class Stage:
    over: dict
    body: str
    families: tuple = FAMILIES  # that can take it
    when: str | None = None

    @property
    def text(self):
        return "\n".join([*self.over.values(), self.body, self.when or ""])


@dataclass(frozen=True)
class Spec:
    arguments: dict
    stages: tuple
    types: dict = field(default_factory=dict)
    define: dict = field(default_factory=dict)
    requires: tuple = ()


@dataclass(frozen=True)
class Call:
    dims: dict
    inputs: dict  # numbers and arrays; an absent one is left out
    dtypes: dict = field(default_factory=dict)  # of the variables
    aliased: dict = field(default_factory=dict)  # output -> the input whose memory it is

    def dtype_of(self, argument):
        return self.dtypes.get(argument.dtype, argument.dtype)

    def __reduce__(self):
        """An array with a dim past 2^31 repeats one row, which a pickle would write out each time."""
        vast = {name: each for name, each in self.inputs.items() if np.size(each) >= 2**31}
        inputs = self.inputs | {name: each[0] for name, each in vast.items()}
        shapes = {name: each.shape for name, each in vast.items()}
        return _unpickled_call, (replace(self, inputs=inputs).__dict__, shapes)


def _unpickled_call(fields, shapes):
    vast = {name: np.broadcast_to(fields["inputs"][name], shape) for name, shape in shapes.items()}
    return Call(**fields | {"inputs": fields["inputs"] | vast})


@dataclass(frozen=True)
class Form:
    """The choices that must not change a result."""

    families: tuple  # one for each stage
    schedules: tuple  # likewise
    calls: tuple  # which of the case's calls it makes
    static: tuple = ()
    layouts: dict = field(default_factory=dict)  # of the tensors that are not dense
    passes_scratch: bool = False
    sm_count: int = 4


@dataclass(frozen=True)
class Case:
    spec: Spec
    calls: tuple
    forms: tuple


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data):
        return True

    def represent_text(self, text):
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def spec_text(spec, form):
    """The YAML file of `spec` in one form."""
    sections, records = {"inputs": {}, "outputs": {}, "scratch": {}}, {}
    for name, argument in spec.arguments.items():
        section = sections["inputs" if argument.is_input else argument.role.replace("output", "outputs")]
        record, _, member = name.rpartition(".")
        if record:
            section[record] = record.title()
            records.setdefault(record.title(), {"fields": {}})["fields"][member] = argument.declaration
        else:
            section[name] = argument.declaration
    stages = [
        _filled(template=family, when=stage.when, schedule=schedule)
        | {"over": stage.over, "body": stage.body + "\n"}
        for stage, family, schedule in zip(spec.stages, form.families, form.schedules, strict=True)
    ]
    document = _filled(
        name="drawn",
        types=spec.types,
        records=records,
        static=list(form.static),
        **sections,
        mutates=[name for name, each in spec.arguments.items() if each.role == "mutated"],
        define=spec.define,
        requires=list(spec.requires),
        reference=" = ".join([*sections["outputs"], "None"]),  # the oracle takes its place
        kernel=stages,
    )
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=110)


def _filled(**keys):
    return {key: value for key, value in keys.items() if value}
