"""How one thread goes through a loop of the formula that it shares with no other."""

from __future__ import annotations

from dataclasses import replace

from kernspec.codegen.ir import host_values, integers
from kernspec.codegen.ir.accesses import reads_in
from kernspec.codegen.ir.nodes import ONE, ZERO, Index, IndexValue, Node, Run, constant, walk
from kernspec.codegen.ir.reductions import Reduce
from kernspec.codegen.model.variant import ALIGNMENT

_SHORT = 8  # steps of a loop that is unrolled whatever it reads
_MOST_UNROLLED = 32  # steps of a whole nest


def unrolled_steps(reduction: Reduce) -> int:
    """How many terms of it and of the reductions in it a thread has in flight."""
    inner = inner_steps(reduction)
    return inner * reduction.count.integer if _is_unrolled(reduction, inner) else inner


def steps_of(reduction: Reduce, count: Node) -> tuple[Node, tuple[Index, ...]]:
    """The value of its index, and the thread's loops. Where there are two, the value can pass `count`."""
    (index,) = reduction.loops
    if count == ONE:
        return ZERO, ()
    if _is_unrolled(reduction, inner_steps(reduction)) and count.is_constant:
        short = replace(index, count=count, run=Run.SHORT)
        return IndexValue(short), (short,)
    reads = [each for each in reads_in(reduction.per_step) if index in each.indices]
    is_along = bool(reads) and all(each.is_near(index) for each in reads)
    if is_along and host_values.host_knows(index.count) and inner_steps(reduction) == 1:
        width = ALIGNMENT // min(each.tensor.dtype.size for each in reads)
        if width <= count.high < 2**62 and all(each.tensor.layout.is_aligned for each in reads):
            start = replace(
                index, name=f"{index.name}_start", count=count, run=Run.LOOP, step=constant(width)
            )
            ahead = replace(index, name=f"{index.name}_ahead", count=constant(width), run=Run.SHORT)
            return integers.add(IndexValue(start), IndexValue(ahead)), (start, ahead)
    loop = replace(index, count=count, run=Run.LOOP)
    return IndexValue(loop), (loop,)


def inner_steps(reduction: Reduce) -> int:
    """How many terms a thread has in flight for each of this reduction's."""
    (*_, index) = reduction.loops
    nested = walk(reduction.per_step, lambda each: not isinstance(each, Reduce))
    inner = (each for each in nested if isinstance(each, Reduce) and index in each.indices)
    return max(map(unrolled_steps, inner), default=1)


def _is_unrolled(reduction: Reduce, inner: int) -> bool:
    count, index = reduction.count, reduction.loops[0]
    if not count.is_constant or count.integer < 2 or count.integer * inner > _MOST_UNROLLED:
        return False
    reads = [each for each in reads_in(reduction.per_step) if index in each.indices]
    return count.integer <= _SHORT or (bool(reads) and all(each.is_near(index) for each in reads))
