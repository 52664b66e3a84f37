"""The `__shared__` and `__device__` variables of a compiled program."""

from __future__ import annotations

import re
from dataclasses import dataclass

from kernspec.runtime.cpu import abi
from kernspec.runtime.elf import Image, Symbol

DYNAMIC_SHARED = "ks_cpu_dynamic_shared"

_GUARDS = ("_ZGV", "__tls_guard")


@dataclass(frozen=True)
class Variable:
    name: str
    start: int  # from the anchor if it is shared, else from the start of the image
    size: int
    is_shared: bool


@dataclass(frozen=True)
class Variables:
    static: tuple[Variable, ...]
    dynamic_start: int | None  # of the `extern __shared__` memory, from the anchor
    place: int  # of threadIdx and its kin, from the anchor
    kernels: int  # of the table of kernels, from the start of the image

    @classmethod
    def of(cls, image: Image) -> Variables:
        symbols = [(_plain_name(symbol), symbol) for symbol in image.variables()]
        # A spec's constants, which may have any name, are in a namespace.
        own = {name: symbol.value for name, symbol in symbols if not symbol.name.startswith(("_ZN", "_ZZ"))}
        anchor = own["ks_cpu_anchor"]
        static = tuple(
            Variable(name, each.value - anchor * each.is_thread_local, each.size, each.is_thread_local)
            for name, each in symbols
            if each.is_writable
            and "ks_cpu" not in name
            and not (each.is_thread_local and each.value == own.get(DYNAMIC_SHARED))
        )
        dynamic = own[DYNAMIC_SHARED] - anchor if DYNAMIC_SHARED in own else None
        return cls(static, dynamic, own.get("ks_cpu_place", anchor) - anchor, own["ks_cpu_kernels"])

    def at_launch(self, shared_bytes: int) -> tuple[Variable, ...]:
        if self.dynamic_start is None:
            return self.static
        return (*self.static, Variable(DYNAMIC_SHARED, self.dynamic_start, shared_bytes, True))


def area_of(variable: Variable, image_address: int) -> abi.Area:
    if variable.is_shared:
        space = abi.Space.GUARD if variable.name.startswith(_GUARDS) else abi.Space.SHARED
        return abi.Area(variable.start, variable.size, space, 4, True)
    return abi.Area(image_address + variable.start, variable.size, abi.Space.GLOBAL_VARIABLE, 4, True)


def _plain_name(symbol: Symbol) -> str:
    """A mangled name ends with the variable's own, after its length: `_ZZ6kernelE3row`."""
    name = symbol.name.partition(".")[0]
    if name.startswith("_Z") and not name.startswith(_GUARDS):
        for length in reversed(list(re.finditer(r"[1-9]\d*(?=[A-Za-z_])", name))):
            for skipped in range(len(length[0])):
                end = length.end() + int(length[0][skipped:])
                if end <= len(name) and re.fullmatch(r"E?(_\d|__\d+_)?", name[end:]):
                    return name[length.end() : end]
    return name
