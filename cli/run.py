"""`kernspec run`: one call, from files to a file."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from kernspec import to_device
from kernspec.cli import array_files
from kernspec.cli.console import note
from kernspec.cli.options import Device, Op, UsageError, load_one_spec, parse_value
from kernspec.codegen.describe import keyword_types
from kernspec.codegen.errors import suggestion
from kernspec.codegen.model import Argument, Role, Spec
from kernspec.conformance.calls import keywords
from kernspec.runtime import driver
from kernspec.runtime.casts import numpy_dtype
from kernspec.runtime.operation import Operation, check_call
from kernspec.runtime.scalars import convert


def run(
    op: Op,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A .npy, .npz or .safetensors file for the results.")
    ],
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=VALUE",
            help="An argument, as in x=x.npy, x=arrays.npz:key, x=model.safetensors:tensor, eps=1e-5 or "
            "ids=[[1,2]]. A file alone passes each array in it that is named like an input.",
        ),
    ] = None,
    device: Annotated[
        Device | None, typer.Option(help="Where to run. The default is the GPU, if there is one.")
    ] = None,
) -> None:
    """Call an operation once, and save its outputs and the inputs that it writes in place."""
    spec = load_one_spec(op)
    results = [each.name for each in spec.arguments.values() if each.is_result]
    sources = _sources(spec, inputs or [])
    results = [name for name in results if name in sources or not spec.arguments[name].optional]
    _check_destination(out, results, sources)
    arguments = {name: _value(spec, name, source) for name, source in sources.items()}
    operation = Operation(spec)
    check_call(operation, **keywords(operation, arguments))  # before anything is copied to a GPU
    device = device or (Device.CPU if driver.problem() else Device.CUDA)
    if device is Device.CUDA:
        arguments |= {
            name: to_device(each) for name, each in arguments.items() if isinstance(each, np.ndarray)
        }
    returned = operation(**keywords(operation, arguments))
    outputs = [each.name for each in spec.with_role(Role.OUTPUT)]
    arguments |= zip(outputs, returned if len(outputs) > 1 else [returned], strict=False)
    arrays = {name: arguments[name].numpy() if device is Device.CUDA else arguments[name] for name in results}

    array_files.write(out, arrays)
    for name, array in arrays.items():
        print(f"{name}: {array.dtype}{list(array.shape)}")
    note(f"ran {spec.name} on the {'GPU' if device is Device.CUDA else 'CPU'}, and wrote {out}")


def _sources(spec: Spec, words: Iterable[str]) -> dict[str, str]:
    """Where each argument comes from. One that is named wins over one that a whole file offers."""
    known = [*spec.arguments, *(variable.name for variable in keyword_types(spec))]
    offered: dict[str, str] = {}
    named: dict[str, str] = {}
    for word in words:
        name, equals, source = word.partition("=")
        if equals and name not in known:
            raise UsageError(f"{spec.name} has no argument '{name}'{suggestion(name, known)}")
        if name in named:
            raise UsageError(f"{name} is passed twice")
        if equals:
            named[name] = source
            continue
        file = array_files.split_source(word)
        if not file or file[1]:
            raise UsageError(f"'{word}' is neither NAME=VALUE nor a {', '.join(array_files.SUFFIXES)} file")
        inputs = {each.name for each in spec.with_role(Role.INPUT)}.intersection(
            array_files.names_in(file[0])
        )
        if not inputs:
            raise UsageError(f"no array in {word} is named like an input of {spec.name}; write NAME={word}")
        offered |= dict.fromkeys(inputs, word)
    sources = offered | named
    if missing := [name for name in _needed(spec, sources) if name not in sources]:
        raise UsageError(f"{spec.name} needs {', '.join(f'{name}=...' for name in missing)}")
    return sources


def _needed(spec: Spec, passed: Collection[str]) -> Iterator[str]:
    """The required inputs, and the required fields of each record that is passed in part."""
    for parameter in spec.parameters:
        first, names = parameter.arguments[0], [each.name for each in parameter.arguments]
        if (first.role is Role.INPUT and not first.optional) or any(name in passed for name in names):
            declared = parameter.record.fields if parameter.record else parameter.arguments
            yield from (name for name, each in zip(names, declared, strict=True) if each.default is None)


def _check_destination(out: Path, results: list[str], sources: Mapping[str, str]) -> None:
    if out.suffix not in array_files.SUFFIXES or out.is_dir():
        raise UsageError(f"--out must be a file that ends in {', '.join(array_files.SUFFIXES)}, and is {out}")
    if out.suffix == ".npy" and len(results) != 1:
        raise UsageError(f"a .npy file cannot hold {' and '.join(results)}; use .npz or .safetensors")
    for name, source in sources.items():
        file = array_files.split_source(source)
        is_update = out.suffix == ".npy" and name in results
        if file and file[0].resolve() == out.resolve() and not is_update:
            raise UsageError(f"--out would replace {out}, which {name} is read from")


def _value(spec: Spec, name: str, source: str) -> Any:
    """A tensor as a NumPy array, and all else as Python values."""
    if name in spec.types:
        return source
    argument = spec.arguments[name]
    if file := array_files.split_source(source):
        array = array_files.read(file[0], _name_in(*file, name))
        return array if argument.is_tensor else array.tolist()
    value = parse_value(name, source, "a number, a list, or a .npy, .npz or .safetensors file")
    return _tensor(spec, argument, value) if argument.is_tensor else value


def _name_in(path: Path, asked: str | None, argument: str) -> str:
    names = array_files.names_in(path)
    name = asked or (names[0] if len(names) == 1 else argument)
    if name not in names:
        listed = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
        hint = suggestion(name, names) or f"; write {argument}={path}:NAME with one of: {listed}"
        raise UsageError(f"{path} has no array '{name}'{hint}")
    return name


def _tensor(spec: Spec, argument: Argument, value: Any) -> array_files.Array:
    """Numbers from the command line, in the first dtype that the argument can have."""
    dtype = spec.dtypes_of(argument)[0]
    numbers = np.array(value, dtype=object)
    element = Argument(argument.name, argument.role, dtype)
    checked = [convert(element, dtype, number) for number in numbers.flat]
    return np.array(checked, numpy_dtype(dtype)).reshape(numbers.shape)
