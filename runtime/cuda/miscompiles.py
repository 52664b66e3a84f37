"""Recognise a mistake of NVIDIA's assembler in the machine code that it has made.

For sm_90 to sm_103, ptxas fuses `max(min(a, b), 0)` and a test of that for equality with `a` or `b` into one
VIMNMX.RELU that also sets a predicate. Both tests get the same instruction, so one of them is wrong.
"""

from __future__ import annotations

import re
import struct

from kernspec.runtime.elf import Image

_AFFECTED = re.compile(r"sm_(90|10\d)[af]?")
_OPCODE_BITS, _VIMNMX = 0x1FF, 0x48  # in the low half of an instruction
_RELU, _NO_PREDICATES = 1 << 12, 0x3F << 17  # in the high half

REMEDY = "--ptxas-options=-O0"  # every other level does it
WARNING = (
    "NVIDIA's assembler would miscompile {name} for {arch}, so it runs without its optimiser. That is "
    "slow. The cause is a test such as max(min(a, b), 0) == b; test a and b themselves instead"
)


def has_fused_clamp_test(cubin: bytes, arch: str) -> bool:
    return bool(_AFFECTED.fullmatch(arch)) and any(
        low & _OPCODE_BITS == _VIMNMX and high & _RELU and ~high & _NO_PREDICATES
        for code in Image(cubin).code()
        for low, high in struct.iter_unpack("<2Q", code)
    )
