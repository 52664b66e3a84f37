"""Run a Program's CUDA text on the CPU, plain or checked. The C++ half is in templates/cpu."""

from kernspec.runtime.cpu.compiler import find_compiler
from kernspec.runtime.cpu.faults import KernelFault
from kernspec.runtime.cpu.module import PATIENCE, SM_COUNT, Module, load
from kernspec.runtime.cpu.regions import Region

__all__ = ["PATIENCE", "SM_COUNT", "KernelFault", "Module", "Region", "find_compiler", "load"]
