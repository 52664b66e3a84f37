"""Compile the mutants of a program into one library, where a variable says which of them is on."""

from __future__ import annotations

import ctypes
import dataclasses
import re
from collections.abc import Sequence

from kernspec.codegen.errors import CompileError
from kernspec.codegen.program import Program
from kernspec.codegen.render import render
from kernspec.conformance.mutation.sites import Fault, Mutant, Site
from kernspec.runtime import cpu

_UNCHANGED = 3  # in ks_cpu_reached: it ran, and the faulty condition always agreed with the original
_EFFECT = re.compile(r"(?<!_t)(?<=[\w>])\(|\+\+|--|[^<>=!]=[^=]")  # a call that is no cast, or an assignment
_ERROR_LINE = re.compile(r"^line (\d+) of the generated CUDA", re.MULTILINE)


class Switch:
    """It holds those of `mutants` that can stand beside the original, as the two arms of a conditional."""

    def __init__(self, program: Program, mutants: Sequence[Mutant]) -> None:
        self.module, held = _compiled(program, list(mutants))
        self._numbers = {mutant.site: number for number, mutant in enumerate(held)}
        self._current = ctypes.c_int.in_dll(self.module.library, "ks_cpu_mutant")
        self._reached = (ctypes.c_ubyte * len(held)).in_dll(self.module.library, "ks_cpu_reached")

    def turn_on(self, mutant: Mutant) -> None:
        self._current.value = self._numbers[mutant.site]

    def take_reached(self) -> dict[Site, bool]:
        """The sites that have run since the last time, and whether the fault might have changed a value."""
        reached = {
            site: self._reached[number] != _UNCHANGED
            for site, number in self._numbers.items()
            if self._reached[number]
        }
        ctypes.memset(self._reached, 0, len(self._numbers))
        return reached


def planted(program: Program, fault: Fault) -> Program:
    """`program` with one fault for good."""
    source = f"{program.source[: fault.start]}({fault.text}){program.source[fault.end :]}"
    return dataclasses.replace(program, source=source, origins={})


def _compiled(program: Program, mutants: list[Mutant]) -> tuple[cpu.Module, list[Mutant]]:
    while True:
        head = render("mutation/switch.h.j2", count=len(mutants))
        source = head + _woven(program.source, [mutant.fault for mutant in mutants])
        try:
            return cpu.load(dataclasses.replace(program, source=source, origins={}), checked=True), mutants
        except CompileError as error:
            if not mutants:
                raise
            lines = {int(line) - head.count("\n") for line in _ERROR_LINE.findall(str(error))}
            kept = [each for each in mutants if lines.isdisjoint(_lines(program.source, each))]
            mutants = kept if len(kept) < len(mutants) else []


def _lines(source: str, mutant: Mutant) -> range:
    return range(mutant.line, mutant.line + source.count("\n", mutant.fault.start, mutant.fault.end) + 1)


def _woven(source: str, faults: Sequence[Fault]) -> str:
    """Each fault as `(on ? fault : original)`. They come outermost first, and every line keeps its number."""
    edits = []
    for number, fault in enumerate(faults):
        if fault.is_truth and not _EFFECT.search(fault.text):
            truth = f"bool({fault.text})"
            opening = f"(KS_MUTANT({number}) ? {truth} : ks_cpu_noted({number}, {truth}, bool("
            closing = ")))"
        else:
            opening, closing = f"(KS_MUTANT({number}) ? ({fault.text}) : (", "))"
        edits += [(fault.start, 1, number, opening), (fault.end, 0, -number, closing)]
    pieces, done = [], 0
    for position, _, _, text in sorted(edits):
        pieces += [source[done:position], text]
        done = position
    return "".join([*pieces, source[done:]])
