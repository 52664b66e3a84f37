"""The flags that choose variants and architectures, for `show`, `compile` and `export`."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any

import typer

from kernspec.cli.console import UsageError, hint
from kernspec.cli.flags.common import parse_value
from kernspec.codegen.errors import CompileError
from kernspec.codegen.model.dtypes import DType, find_dtype
from kernspec.codegen.model.spec import Role, Spec
from kernspec.codegen.model.variant import Layout
from kernspec.runtime.cuda import driver, nvrtc
from kernspec.runtime.selection import Selection


def _repeated(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False)


Words = list[str] | None
Settings = Annotated[
    Words,
    _repeated(
        "--set",
        "NAME=VALUE",
        "A dtype (T=float16) or a static value (hidden=4096). Repeat a name for several values. "
        "OP:NAME in place of NAME means one operation alone, also in --given, --without and --layout.",
    ),
]
Given = Annotated[Words, _repeated("--given", "NAME", "Only calls that pass this optional argument.")]
Without = Annotated[
    Words, _repeated("--without", "NAME", "Only calls that leave this optional argument out.")
]
Layouts = Annotated[
    Words,
    _repeated(
        "--layout",
        "NAME=LAYOUT",
        "How a tensor lies in memory: dense (the default), unaligned, pitched or strided.",
    ),
]
Architectures = Annotated[
    Words,
    _repeated(
        "--arch",
        "ARCH",
        "A GPU architecture, such as sm_87; repeat it for several. The default is this machine's.",
    ),
]
TunedFor = Annotated[
    str | None,
    typer.Option(
        metavar="GPU",
        help="Use the knobs that `kernspec tune` found on the GPU of this name, such as 'NVIDIA H200'.",
    ),
]


def selections(
    specs: Sequence[Spec], settings: Words, given: Words, without: Words, layouts: Words
) -> dict[Spec, Selection]:
    """What the flags choose for each spec. A name applies to every spec that has it."""
    values = _by_spec(specs, "--set", settings, "dtype variable or static value", _settable, has_value=True)
    classes = _by_spec(specs, "--layout", layouts, "tensor", _tensors, has_value=True)
    passed = _by_spec(specs, "--given", given, "optional argument", _optional)
    absent = _by_spec(specs, "--without", without, "optional argument", _optional)
    return {
        spec: Selection(
            dtypes={
                name: [_dtype(spec, name, text) for text in texts]
                for name, texts in values[spec].items()
                if name in spec.types
            },
            statics={
                name: [parse_value(name, text) for text in texts]
                for name, texts in values[spec].items()
                if name not in spec.types
            },
            layouts={name: list(map(_layout, texts)) for name, texts in classes[spec].items()},
            given=_arguments(spec, passed[spec]),
            without=_arguments(spec, absent[spec]),
        )
        for spec in specs
    }


def architectures(words: Words) -> list[str]:
    """Those that `--arch` names, or else those of this machine's GPUs."""
    if not words:
        gpus = [] if driver.problem() else map(driver.gpu, range(driver.count()))
        return list(dict.fromkeys(gpu.arch for gpu in gpus))
    chosen = [re.sub(r"^(?:sm_?)?(\d+)\.?(\d)$", r"sm_\1\2", word.lower()) for word in words]
    nvrtc.version()  # so that a missing NVRTC is not taken for wrong usage
    for arch in chosen:
        try:
            nvrtc.check_architecture(arch)
        except CompileError as error:
            raise UsageError(str(error)) from None
    return list(dict.fromkeys(chosen))


def _by_spec(
    specs: Sequence[Spec],
    flag: str,
    words: Words,
    kind: str,
    names_of: Callable[[Spec], Collection[str]],
    has_value: bool = False,
) -> dict[Spec, dict[str, list[str]]]:
    found: dict[Spec, dict[str, list[str]]] = {spec: {} for spec in specs}
    for word in dict.fromkeys(words or []):
        target, equals, value = word.partition("=")
        op, _, name = target.rpartition(":")
        if bool(equals) != has_value:
            raise UsageError(f"{flag} takes {'NAME=VALUE' if has_value else 'a name'}, and got '{word}'")
        meant = [spec for spec in specs if op in ("", spec.name)]
        if not meant:
            raise UsageError(f"{flag} {word}: '{op}' is not among the operations of this command")
        known = sorted({each for spec in meant for each in names_of(spec)})
        if name not in known:
            raise UsageError(f"{flag} {word}: there is no {kind} '{name}'{hint(name, known)}")
        for spec in meant:
            if name in names_of(spec):
                found[spec].setdefault(name, []).append(value)
    return found


def _settable(spec: Spec) -> list[str]:
    return [*spec.types, *spec.static]


def _tensors(spec: Spec) -> list[str]:
    return [name for name, each in spec.arguments.items() if each.is_tensor and each.role is not Role.SCRATCH]


def _optional(spec: Spec) -> list[str]:
    return [each.name for each in spec.parameters if each.arguments[0].optional]


def _arguments(spec: Spec, parameters: Collection[str]) -> frozenset[str]:
    return frozenset(
        one.name for each in spec.parameters if each.name in parameters for one in each.arguments
    )


def _dtype(spec: Spec, name: str, text: str) -> DType:
    dtype, choices = find_dtype(text), spec.types[name].choices
    if dtype not in choices:
        raise UsageError(f"{name} of {spec.name} is one of {', '.join(map(str, choices))}, and not '{text}'")
    return dtype


def _layout(text: str) -> Layout:
    try:
        return Layout(text)
    except ValueError:
        classes = ", ".join(layout.value for layout in Layout)
        raise UsageError(f"a layout is one of {classes}, and not '{text}'") from None
