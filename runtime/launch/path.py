"""Generate a path: straight-line Python that checks, sizes and launches any call of one variant."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from kernspec.codegen.host.call_steps import share_leading_axes
from kernspec.codegen.model.spec import Argument, Role
from kernspec.codegen.render import define, render
from kernspec.runtime.call import signature
from kernspec.runtime.call.full_check import Call
from kernspec.runtime.cuda import streams
from kernspec.runtime.device import Kernels
from kernspec.runtime.launch.check_steps import Checks
from kernspec.runtime.launch.launch_steps import Launches
from kernspec.runtime.launch.script import Script, as_tuple, is_number, local, product
from kernspec.runtime.view import HOST, Workspace

# It takes the spec's arguments, the dtype keywords and a stream, and gives MISSED for any other call.
# A direct one reads the caller's arrays, launches, and gives what the call returns. The other kind reads a
# View of each tensor, and gives the list of outputs and a function of a stream that launches.
Path: TypeAlias = Callable[..., Any]

_POISON = 0xFE  # in each byte, it makes a float that is huge or NaN


def generate(
    call: Call, values: Mapping[str, Any], kernels: Kernels, knobs: Mapping[str, int], is_direct: bool
) -> Path:
    """The path for calls like the one with `values`, whatever their addresses, sizes and other scalars."""
    spec, passed, script = call.spec, call.passed, Script(call.spec)
    checks = Checks(script, call, values, is_direct)
    launches = Launches(checks, kernels, knobs)
    outputs = [local(each.name) for each in spec.with_role(Role.OUTPUT)]
    if not is_direct:
        result = f"[{', '.join(outputs)}]"
    elif len(outputs) > 1:
        result = script.constant(signature.results_class(spec), "results") + as_tuple(outputs)
    else:
        result = outputs[0] if outputs else "None"
    source = render(
        "python/path.py.j2",
        parameters=[*map(local, spec.arguments), *signature.chosen_types(spec)],
        lines=script.lines,
        allocations=list(_allocations(call, checks)),
        launches=launches,
        marks=list(_marks(call, script)) if is_direct else [],
        views=_views(launches, checks) if kernels.checked else "",
        is_direct=is_direct,
        result=result,
    )
    reserve = passed.library.workspace(passed.device) if launches.offsets else None
    helpers = {
        "_Exception": Exception,
        "_IndexError": IndexError,
        "_handle": _unused_handle if passed.device == HOST else streams.handle,
        "_current_stream": passed.library.current_stream(passed.device),
        "_reserve": _poisoning(reserve) if reserve and kernels.checked else reserve,
        "_idle": kernels.idle,
        "_new_packet": kernels.packet,
        "_retry": kernels.retry,
    }
    path: Path = define(source, f"path of {spec.name}", script.namespace | helpers)["path"]
    return path


def _allocations(call: Call, checks: Checks) -> Iterator[str]:
    script, passed = checks.script, call.passed
    for output in call.spec.with_role(Role.OUTPUT):
        if tensor := checks.fresh.get(output.name):
            shape = _full_shape(output, tensor.lengths, checks)
            steps = [each if is_number(each) and each != "0" else f"{each} or 1" for each in shape]
            strides = as_tuple(product(steps[axis + 1 :]) for axis in range(len(shape)))
            allocate = passed.library.allocator(tensor.dtype, passed.device)
            made = script.call(allocate, as_tuple(shape), strides, "_stream")
            yield f"{local(output.name)}, {tensor.address} = {made}"


def _marks(call: Call, script: Script) -> Iterator[str]:
    libraries = call.passed.libraries
    for library in dict.fromkeys(libraries.values()):
        own = [name for name, each in libraries.items() if each is library]
        written = [local(name) for name in own if call.spec.arguments[name].is_written]
        if written and library.mark_written:
            yield script.call(library.mark_written, as_tuple(written))


def _full_shape(output: Argument, lengths: list[str], checks: Checks) -> list[str]:
    """With the axes behind `*rows`, as the first tensor before it with that `*rows` has them."""
    for other in itertools.takewhile(lambda each: each is not output, checks.spec.arguments.values()):
        if other.name in checks.passed and share_leading_axes(output, other):
            return checks.passed[other.name].leading + lengths[1:]
    return lengths


def _views(launches: Launches, checks: Checks) -> str:
    outputs = {each.name for each in checks.spec.with_role(Role.OUTPUT)}
    views = (
        f"{name!r}: {tensor.view()}"
        for name, tensor in launches.tensors.items()
        if name in checks.passed or name in outputs or tensor.address in launches.offsets
    )
    return f"{{{', '.join(views)}}}"


def _unused_handle(stream: Any) -> int:
    """Host arrays have no use for a stream, but it must be one."""
    streams.handle(stream)
    return 0


def _poisoning(reserve: Workspace) -> Workspace:
    """Host memory that was just freed often still holds the right values, from the call before."""

    def reserve_poisoned(size: int, stream: int | None) -> tuple[Any, int]:
        workspace, start = reserve(size, stream)
        ctypes.memset(start, _POISON, size)
        return workspace, start

    return reserve_poisoned
