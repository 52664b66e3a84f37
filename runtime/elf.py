"""Read a 64-bit shared object or cubin: its code, its variables, and the line of an address.

Every load reads one. pyelftools takes 50 ms to import, and then 15 times as long as this for a small kernel.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

_OBJECT, _THREAD_LOCAL = 1, 6  # symbol types
_WRITABLE, _LOADED = 1, 2  # section flags


class _ElfSection(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int


@dataclass(frozen=True)
class Symbol:
    name: str
    value: int  # an offset in the image, or in the thread's storage
    size: int
    is_thread_local: bool
    is_writable: bool


class Image:
    def __init__(self, content: bytes) -> None:
        self._content = content
        (table,) = struct.unpack_from("<Q", content, 40)
        entry_size, count, names = struct.unpack_from("<3H", content, 58)
        self._sections = [
            _ElfSection(*struct.unpack_from("<2I4Q", content, table + entry_size * index))
            for index in range(count)
        ]
        self._named = {self._text(self._sections[names], each.name): each for each in self._sections}

    @property
    def loaded_bytes(self) -> int:
        return max(each.address + each.size for each in self._sections if each.flags & _LOADED)

    def code(self) -> Iterator[bytes]:
        return (self._read(name) for name in self._named if name.startswith(".text"))

    def variables(self) -> Iterator[Symbol]:
        for name, info, _, section, value, size in struct.iter_unpack("<IBBHQQ", self._read(".symtab")):
            if info & 15 in (_OBJECT, _THREAD_LOCAL) and size and 0 < section < len(self._sections):
                writable = bool(self._sections[section].flags & _WRITABLE)
                text = self._text(self._named[".strtab"], name)
                yield Symbol(text, value, size, info & 15 == _THREAD_LOCAL, writable)

    def lines(self) -> list[tuple[int, int]]:
        """Each address at which a line begins, in order, with that line. Line 0 ends a run of code."""
        data = self._read(".debug_line") if ".debug_line" in self._named else b""
        rows: list[tuple[int, int]] = []
        while data:
            end = 4 + int.from_bytes(data[:4], "little")
            rows += _line_rows(data[:end])
            data = data[end:]
        return sorted(rows, key=lambda row: (row[0], row[1] != 0))

    def _read(self, name: str) -> bytes:
        section = self._named[name]
        return self._content[section.offset : section.offset + section.size]

    def _text(self, strings: _ElfSection, offset: int) -> str:
        start = strings.offset + offset
        return self._content[start : self._content.index(0, start)].decode(errors="replace")


def _line_rows(unit: bytes) -> Iterator[tuple[int, int]]:
    """Run one unit's DWARF line program."""
    (version,) = struct.unpack_from("<H", unit, 4)
    at = 8 if version >= 5 else 6
    header_bytes, step = struct.unpack_from("<IB", unit, at)
    fields = at + (7 if version >= 4 else 6)
    line_base, line_range, first_special = struct.unpack_from("<bBB", unit, fields)
    operand_counts = unit[fields + 2 : fields + 2 + first_special]
    stream = iter(unit[at + 4 + header_bytes :])
    address, line = 0, 1
    for opcode in stream:
        if opcode >= first_special:
            advance, line_advance = divmod(opcode - first_special, line_range)
            address, line = address + step * advance, line + line_base + line_advance
            yield address, line
        elif opcode == 0:
            extended = bytes(next(stream) for _ in range(_leb128(stream)))
            if extended[0] == 1:  # DW_LNE_end_sequence
                yield address, 0
                address, line = 0, 1
            elif extended[0] == 2:  # DW_LNE_set_address
                address = int.from_bytes(extended[1:], "little")
        elif opcode == 1:  # DW_LNS_copy
            yield address, line
        elif opcode == 2:  # DW_LNS_advance_pc
            address += step * _leb128(stream)
        elif opcode == 3:  # DW_LNS_advance_line
            line += _leb128(stream, signed=True)
        elif opcode == 8:  # DW_LNS_const_add_pc
            address += step * ((255 - first_special) // line_range)
        elif opcode == 9:  # DW_LNS_fixed_advance_pc
            address += next(stream) + 256 * next(stream)
        else:
            for _ in range(operand_counts[opcode]):
                _leb128(stream)


def _leb128(stream: Iterator[int], *, signed: bool = False) -> int:
    value = shift = 0
    for byte in stream:
        value, shift = value | (byte & 127) << shift, shift + 7
        if byte < 128:
            break
    return value - (1 << shift) if signed and value >> (shift - 1) else value
