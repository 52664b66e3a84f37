"""`kernspec run`: one call, from files to a file."""

import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from kernspec import to_device
from kernspec.cli import array_files
from kernspec.cli.console import UsageError, note
from kernspec.cli.flags.common import Device, Op, load_one_spec, parse_value
from kernspec.cli.literals import with_tensors
from kernspec.cli.sources import sources_of
from kernspec.codegen.errors import suggestion
from kernspec.codegen.model.spec import Role, Spec
from kernspec.runtime.call.signature import unflatten
from kernspec.runtime.cuda import driver
from kernspec.runtime.operation import Operation, check_call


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
    sources = sources_of(spec, inputs or [])
    present = (each for name, each in spec.arguments.items() if name in sources or not each.optional)
    results = [each.name for each in present if each.is_result]
    if not results:
        raise UsageError(f"{spec.name} writes only to optional inputs, and none is passed")
    out = array_files.path_of(out)
    _check_destination(out, results, sources)
    arguments = with_tensors(spec, {name: _value(spec, name, source) for name, source in sources.items()})
    operation = Operation(spec)
    call = check_call(operation, **unflatten(spec, arguments))  # before anything is copied to a GPU
    for name, shape in call.shapes.items():
        if math.prod(filter(None, shape)) * call.dtype_of(spec.arguments[name]).size > sys.maxsize:
            raise UsageError(f"'{name}' would have the shape {list(shape)}, which no memory can hold")
    device = device or (Device.CPU if driver.problem() else Device.CUDA)
    if device is Device.CUDA:
        arguments |= {
            name: to_device(each) for name, each in arguments.items() if isinstance(each, np.ndarray)
        }
    returned = operation(**unflatten(spec, arguments))
    outputs = [each.name for each in spec.with_role(Role.OUTPUT)]
    arguments |= zip(outputs, returned if len(outputs) > 1 else [returned], strict=False)
    arrays = {name: arguments[name].numpy() if device is Device.CUDA else arguments[name] for name in results}

    array_files.write(out, arrays)
    for name, array in arrays.items():
        print(f"{name}: {array.dtype}{list(array.shape)}")
    note(f"ran {spec.name} on the {'GPU' if device is Device.CUDA else 'CPU'}, and wrote {out}")


def _check_destination(out: Path, results: list[str], sources: Mapping[str, str]) -> None:
    if out.suffix not in array_files.SUFFIXES or out.is_dir():
        raise UsageError(f"--out must be a file that ends in {', '.join(array_files.SUFFIXES)}, and is {out}")
    if out.suffix == ".npy" and len(results) > 1:
        raise UsageError(f"a .npy file cannot hold {' and '.join(results)}; use .npz or .safetensors")
    if not out.exists():
        return
    if not (out.is_file() and out.stat().st_mode & 0o222):  # a rename would replace it all the same
        raise UsageError(f"--out would replace {out}, which is read-only or no ordinary file")
    for name, source in sources.items():
        file = array_files.split_source(source)
        is_update = out.suffix == ".npy" and name in results
        parts = array_files.parts_of(file[0]) if file and not is_update else []
        if any(each.exists() and each.samefile(out) for each in parts):
            raise UsageError(f"--out would replace {out}, which {name} is read from")


def _value(spec: Spec, name: str, source: str) -> Any:
    """A tensor from a file as a NumPy array, and all else as Python values."""
    if name in spec.types:
        return source
    if file := array_files.split_source(source):
        array = array_files.read(file[0], _name_in(*file, name))
        return array if spec.arguments[name].is_tensor else array.tolist()
    return parse_value(name, source, f"a number, a list, or {array_files.KINDS}")


def _name_in(path: Path, asked: str | None, argument: str) -> str:
    names = array_files.names_in(path)
    name = asked or (names[0] if len(names) == 1 else argument)
    if not names:
        raise UsageError(f"{path} holds no arrays")
    if name not in names:
        listed = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
        hint = suggestion(name, names) or f"; write {argument}={path}:NAME with one of: {listed}"
        raise UsageError(f"{path} has no array '{name}'{hint}")
    return name
