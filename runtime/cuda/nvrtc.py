"""Compile a program to a cubin with NVRTC, which needs no GPU and no driver."""

from __future__ import annotations

import ctypes
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernspec.codegen.errors import CompileError
from kernspec.codegen.program import Program
from kernspec.runtime.cuda import miscompiles, nvrtc_library
from kernspec.runtime.store import cache

OPTIONS = (
    "--std=c++17",
    "--fmad=false",  # products round as they do on the CPU; sums fuse explicitly
    "-Xcudafe=--signed_chars",  # as on x86 and in the CPU run; on aarch64 a plain char would be unsigned
    "--minimal",  # quicker, for want of textures and the device-side runtime, which the CPU run lacks too
    "--ptxas-options=-v",
)

_FILE = "kernspec.cu"
_PLACE = re.compile(rf"{re.escape(_FILE)}\((\d+)\)")
_OLDEST_GPU = 75  # NVRTC 12 knows older ones, which lack instructions that the templates use
_CACHES_FROM = (12, 9)
_STATIC_SHARED_BYTES = 48 * 1024


@dataclass(frozen=True)
class Resources:
    registers: int
    shared_bytes: int  # static; a launch may add more
    spill_bytes: int
    stack_bytes: int


@dataclass(frozen=True)
class Cubin:
    image: bytes
    resources: Mapping[str, Resources]
    cached: bool  # it came from the disk cache


def check_program(program: Program, arch: str) -> None:
    """Raise CompileError unless it compiles. It skips the optimiser, which is slow on a large kernel."""
    try:
        compile_program(program, arch, ["--Ofast-compile=max"])
    except CompileError:  # some code is only valid once its constants are folded
        compile_program(program, arch)


def compile_program(program: Program, arch: str, more_options: Sequence[str] = ()) -> Cubin:
    """The cache's key holds nothing about this machine, so one with no GPU can fill it for another."""
    check_architecture(arch)
    options = [f"--gpu-architecture={arch}", *OPTIONS, *more_options]
    # NVRTC's own cache lives in the driver, and compiling must not start that.
    if nvrtc_library.chosen().release >= _CACHES_FROM:
        options.append("--no-cache")
    built = []

    def build() -> bytes:
        image, log = _compile(program, options)
        _check_static_shared(program, arch, _resources(log))
        built.append(True)
        return json.dumps(log).encode() + b"\n" + image

    log, _, image = cache.fetch(["nvrtc", version(), *options, program.source], build).partition(b"\n")
    if miscompiles.REMEDY not in options and miscompiles.has_fused_clamp_test(image, arch):
        warnings.warn(miscompiles.WARNING.format(name=program.name, arch=arch), RuntimeWarning, stacklevel=2)
        return compile_program(program, arch, [*more_options, miscompiles.REMEDY])
    return Cubin(image, _resources(json.loads(log)), cached=not built)


def version() -> str:
    """Such as 12.6.85: two builds of one minor version may give different code."""
    major, minor = ctypes.c_int(), ctypes.c_int()
    _call("nvrtcVersion", ctypes.byref(major), ctypes.byref(minor))
    return ".".join(map(str, (major.value, minor.value, *nvrtc_library.chosen().release[2:])))


def architectures() -> tuple[str, ...]:
    count = ctypes.c_int()
    _call("nvrtcGetNumSupportedArchs", ctypes.byref(count))
    numbers = (ctypes.c_int * count.value)()
    _call("nvrtcGetSupportedArchs", numbers)
    return tuple(f"sm_{number}" for number in numbers if number >= _OLDEST_GPU)


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(nvrtc_library.opened(), function)(*arguments):
        raise CompileError(f"{function} failed with {_status_name(status)}")


def _status_name(status: int) -> str:
    name = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int)(("nvrtcGetErrorString", nvrtc_library.opened()))
    return str(name(status).decode())


def check_architecture(arch: str) -> None:
    known = architectures()
    match = re.fullmatch(r"(sm_(\d{2,4}))[af]?", arch)
    if match and match[1] in known:
        return
    if not match:
        remedy = "Write an architecture like sm_90"
    elif int(match[2]) < min(int(each.removeprefix("sm_")) for each in known):
        remedy = "kernspec, like CUDA 13, has dropped GPUs this old"
    elif nvrtc_library.chosen().major == 12:
        remedy = f"NVRTC 13 may know it: set {nvrtc_library.SETTING}=13"
    else:
        remedy = "A newer NVRTC may know it: run `pip install --upgrade nvidia-cuda-nvrtc`"
    raise CompileError(f"NVRTC {version()} cannot compile for '{arch}', only {', '.join(known)}. {remedy}")


def _compile(program: Program, options: list[str]) -> tuple[bytes, str]:
    library, handle = nvrtc_library.opened(), ctypes.c_void_p()
    _call("nvrtcCreateProgram", ctypes.byref(handle), program.source.encode(), _FILE.encode(), 0, None, None)
    try:
        words = (ctypes.c_char_p * len(options))(*(each.encode() for each in options))
        status = library.nvrtcCompileProgram(handle, len(words), words)
        log = _fetch(handle, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            raise CompileError(_at_origins(log.strip() or _status_name(status), program))
        return _fetch(handle, "CUBIN"), log
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(handle))


def _check_static_shared(program: Program, arch: str, resources: Mapping[str, Resources]) -> None:
    """NVRTC 12.6 lets this pass for sm_90, where later ones refuse it. The likes of sm_90a allow more."""
    for kernel, used in resources.items():
        if used.shared_bytes > _STATIC_SHARED_BYTES and arch[-1].isdigit():
            raise CompileError(
                f"{program.name} does not compile: {kernel} has {used.shared_bytes} bytes of static shared "
                f"memory, and the limit is {_STATIC_SHARED_BYTES}; use dynamic shared memory"
            )


def _fetch(handle: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    _call(f"nvrtcGet{what}Size", handle, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    _call(f"nvrtcGet{what}", handle, buffer)
    return buffer.raw


def _at_origins(log: str, program: Program) -> str:
    """The log, with each place in the generated text given as the line that the user wrote."""

    def place(match: re.Match[str]) -> str:
        origin = program.origins.get(int(match[1]))
        return f"{origin.file}:{origin.line}" if origin else f"<generated {program.name}.cu>:{match[1]}"

    return f"{program.name} does not compile:\n{_PLACE.sub(place, log)}"


def _resources(log: str) -> dict[str, Resources]:
    def figure(pattern: str, report: str) -> int:
        match = re.search(pattern, report)
        return int(match[1]) if match else 0

    _, *parts = re.split(r"Compiling entry function '(\w+)'", log)
    return {
        kernel: Resources(
            registers=figure(r"Used (\d+) registers", report),
            shared_bytes=figure(r"(\d+) bytes smem", report),
            spill_bytes=figure(r"(\d+) bytes spill stores", report),
            stack_bytes=figure(r"(\d+) bytes stack frame", report),
        )
        for kernel, report in zip(parts[::2], parts[1::2], strict=True)
    }
