"""How many threads share a contiguous row, and which part of it each one takes.

A group is part of a warp, several warps, or, for a few long rows, several blocks.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kernspec.codegen.cuda.kernel import Job
from kernspec.codegen.cuda.placement import Sweep
from kernspec.codegen.families.packs import BLOCK, TINY_ROW, Box, unflatten, unrolled
from kernspec.codegen.ir import host_values, integers, logic
from kernspec.codegen.ir.effects import nodes_of
from kernspec.codegen.ir.host_values import SM_COUNT, next_power_of_2, passed_in
from kernspec.codegen.ir.kernel_effects import WARP, KernelEffect, State, merge_in_block, repeat
from kernspec.codegen.ir.nodes import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Index,
    IndexValue,
    Node,
    Run,
    ThreadIndex,
    constant,
)
from kernspec.codegen.ir.tensors import reads_written

_UNROLL = 4
SMALL_BLOCK, USUAL_BLOCK, _LARGEST_BLOCK = 128, 256, 1024
_LONG_ROW = _LARGEST_BLOCK * _UNROLL  # packs; a longer row does not fit in one block's registers
_HOLDING_BLOCK = 512  # a larger one whose size the call decides would have too few registers
_STREAMED_STEPS = 2  # through a row, unless that needs more than the largest block
_BLOCKS_PER_SM = 4  # with fewer rows than this, long rows are split
_BUSY_SM = 192  # threads
BUNDLE = 4


@dataclass(frozen=True)
class RowGroup:
    job: Job
    rows: Node
    threads: int  # of a block, at most
    in_block: Node  # the group's threads in one block: a power of two, unless they are all of `block`
    blocks: Node = ONE
    when: Node = TRUE
    bundle: int = 1  # neighbouring rows that it takes together, loading once what they have in common
    block: Node | None = None  # the threads of a block, if the call decides
    is_held: bool = False  # its threads take the row in one step, so what they load stays in registers
    is_streamed: bool = False  # each pass starts where the last one ended, which is still in the cache

    @property
    def is_split(self) -> bool:
        return self.blocks != ONE

    @property
    def unroll(self) -> int:
        return unroll_of(self.job)

    @cached_property
    def rows_per_block(self) -> Node:
        per_block = integers.quotient(self.block or constant(self.threads), self.in_block)
        return self.job.named(passed_in(per_block), "block_rows")

    @property
    def grid(self) -> Node:
        return integers.ceil_div(integers.multiply(self.rows, self.blocks), self.rows_per_block)

    @property
    def row(self) -> Node:
        first = integers.multiply(integers.quotient(BLOCK, self.blocks), self.rows_per_block)
        in_block = integers.quotient(ThreadIndex(self.threads), self.in_block)
        return self.job.named(integers.add(first, in_block), "row")

    @property
    def has_row(self) -> Node:
        if host_values.divides(self.rows_per_block, self.rows):
            return TRUE
        return self.job.named(integers.less(self.row, self.rows), "is_real_row")

    @property
    def part(self) -> Node:
        """Which of the group's blocks this is."""
        return integers.remainder(BLOCK, self.blocks)

    @property
    def member_in_block(self) -> Node:
        return integers.remainder(ThreadIndex(self.threads), self.in_block)

    @property
    def member(self) -> Node:
        return self.job.named(
            integers.add(integers.multiply(self.part, self.in_block), self.member_in_block), "member"
        )

    def place_in_tile(self, slot: Node) -> Node:
        """Of this thread's pack in `slot`, among those that the group takes in one step."""
        return integers.add(
            self.member, integers.multiply(slot, integers.multiply(self.in_block, self.blocks))
        )

    def readable_row(self) -> tuple[Node, Node]:
        """The row that it reads, and whether it may."""
        if self.has_row == TRUE or reads_written(nodes_of(self.job.formula.effects)):
            return self.row, self.has_row
        # A spare group repeats the last row and stores nothing, so that no load needs a condition.
        row = integers.assume_below(integers.smaller(self.row, integers.subtract(self.rows, ONE)), self.rows)
        return self.job.named(row, "row_read"), TRUE

    def row_sweeps(self, rows: Box, in_bundle: Node) -> list[Sweep]:
        """The indices of the row at place `in_bundle` of this group's bundle."""
        (row, is_readable), indices, counts = self.readable_row(), rows.indices, rows.counts
        values = unflatten(row, indices, bundled(counts, self.bundle))
        sweeps = [Sweep({}, self.has_row), Sweep(values, is_readable)]
        if self.bundle > 1:
            last = integers.add(integers.scale(values.pop(indices[-1]), self.bundle), in_bundle)
            in_range = [integers.less(in_bundle, constant(self.bundle))]
            if not host_values.divides(constant(self.bundle), counts[-1]):
                in_range.append(integers.less(last, counts[-1]))
            value = integers.assume_below(last, counts[-1])
            sweeps.append(Sweep({indices[-1]: value}, logic.all_of(is_readable, *in_range)))
        return sweeps

    def sweeps(self, box: Box, around: Sequence[Sweep], is_backwards: bool = False) -> list[Sweep]:
        """Equal extents give equal sweeps, so what a reduction has loaded is still there for the stores."""
        named, unroll = self.job.named, self.unroll
        if not box.indices:
            return [Sweep({}, named(integers.equal(self.member, ZERO), "is_first"))]
        packs, size = box.packs, integers.multiply(self.in_block, self.blocks)
        steps, tile = unroll if self.is_held else -(-packs.high // size.low), integers.scale(size, unroll)
        slot, loops = unrolled(Run.UNROLLED, unroll if self.is_split else min(steps, unroll))
        first, limit = ZERO, ZERO
        if steps > unroll:
            start = Index("start", packs, Run.LOOP, tile)
            before: Node = IndexValue(start)
            if is_backwards:
                last = integers.multiply(integers.quotient(integers.subtract(packs, ONE), tile), tile)
                before = integers.assume_below(integers.subtract(last, before), packs)
            first, limit, loops = before, packs, (start, *loops)
        pack = named(integers.add(first, self.place_in_tile(slot)), "pack")
        is_even = packs.is_constant and host_values.divides(tile, packs) and not self.is_held
        is_live = TRUE if is_even else named(integers.less(pack, packs), "is_real")
        return box.sweeps(pack, is_live, loops, limit, around)

    def merge(self, states: Sequence[State]) -> list[KernelEffect]:
        """Leave the result of the group's threads in this block in all of them."""
        effects = []
        for indices in dict.fromkeys(state.of.indices for state in states):
            alike = [state for state in states if state.of.indices == indices]
            effects += repeat(indices, merge_in_block(alike, self.in_block, fills_block=bool(self.block)))
        return effects


def groups_for(job: Job, rows: Node, longest: Node, is_reused: bool, stored: Node | None) -> list[RowGroup]:
    """The groups of which each call picks one, for rows of `longest` packs that one pass or several read.

    Their points, if they have any, are `stored` packs.
    """
    if longest.is_constant and longest.integer <= _LONG_ROW:
        return [_for_short_rows(job, rows, longest.integer, stored)]
    wanted = integers.ceil_div(longest, constant(unroll_of(job)))
    threads, crowd = job.knobs.get("threads") or USUAL_BLOCK, integers.scale(SM_COUNT, _BLOCKS_PER_SM)
    if is_reused:
        is_long = integers.less(constant(_HOLDING_BLOCK), wanted)
        is_split = logic.all_of(integers.less(constant(_LARGEST_BLOCK), wanted), leaves_sms_idle(rows))
        largest = job.knobs.get("threads") or _LARGEST_BLOCK
        # A block whose size the call decides would cost more in offsets than it saves in idle threads.
        size = -(-wanted.integer // _STREAMED_STEPS) if wanted.is_constant else largest
        streamed = replace(fitted(job, rows, constant(max(size, 2 * WARP)), largest), is_streamed=True)
        whole = [replace(streamed, when=logic.all_of(is_long, logic.negate(is_split)))]
        if is_long != TRUE:
            whole.insert(
                0,
                replace(fitted(job, rows, wanted, _HOLDING_BLOCK), when=logic.negate(is_long), is_held=True),
            )
    else:
        is_split = logic.all_of(integers.less(constant(_LONG_ROW), longest), integers.less(rows, crowd))
        whole = [replace(fitted(job, rows, wanted, threads), when=logic.negate(is_split))]
    parts = integers.smaller(
        integers.ceil_div(wanted, constant(threads)), integers.ceil_div(integers.scale(crowd, 2), rows)
    )
    split = RowGroup(
        job, rows, threads, constant(threads), job.passed(parts, "row_blocks", 1, 2**20), is_split
    )
    return [group for group in (*whole, split) if group.when != FALSE]


def for_tiny_rows(job: Job, rows: Node, longest: Node, are_all_tiny: bool) -> list[RowGroup]:
    """For rows that are too short for packs. Some other reduction or row of points may yet be long."""
    job = job.with_default("unroll", 2 * _UNROLL)
    wanted = integers.ceil_div(longest, constant(unroll_of(job)))
    if not are_all_tiny:
        return [of_about(job, rows, wanted)]
    most = -(-TINY_ROW // unroll_of(job))
    return [replace(fitted(job, rows, integers.smaller(wanted, constant(most)), USUAL_BLOCK), is_held=True)]


def leaves_sms_idle(blocks: Node) -> Node:
    return integers.less(integers.scale(blocks, 4), integers.scale(SM_COUNT, 3))


def alone(job: Job, rows: Node) -> RowGroup:
    """Not a map, whose points would each redo the sums, after others have stored."""
    return RowGroup(job, rows, SMALL_BLOCK, ONE)


def of_unknown_length(job: Job, rows: Node, likely: Node | None) -> RowGroup:
    """For rows whose length is in the data, and `likely` about so many packs."""
    idle = integers.quotient(integers.scale(SM_COUNT, 1024), rows)
    least = constant(WARP)
    if likely and job.family != "reduce":
        least = integers.smaller(integers.ceil_div(likely, constant(unroll_of(job))), least)
    return of_about(job, rows, integers.larger(idle, least))


def of_about(job: Job, rows: Node, wanted: Node) -> RowGroup:
    threads = job.knobs.get("threads") or USUAL_BLOCK
    size = next_power_of_2(integers.smaller(wanted, constant(threads)))
    return RowGroup(job, rows, threads, job.named(size, "row_threads"))


def fitted(job: Job, rows: Node, wanted: Node, most: int) -> RowGroup:
    """As few threads as can be: part of a warp in a small block, or else a block of whole warps."""
    small = job.knobs.get("threads") or SMALL_BLOCK
    is_small = integers.less(wanted, constant(WARP + 1))
    warps = integers.smaller(integers.scale(integers.ceil_div(wanted, constant(WARP)), WARP), constant(most))
    part = next_power_of_2(integers.smaller(wanted, constant(WARP)))
    size = job.passed(logic.choose(is_small, part, warps), "row_threads", 1, max(most, WARP))
    block = logic.choose(integers.less(constant(WARP), size), size, constant(small))
    is_plain = size.is_constant and size.integer.bit_count() == 1
    return RowGroup(job, rows, block.high, size, block=None if is_plain else block)


def with_bundles(group: RowGroup, counts: Sequence[Node], is_futile: Node) -> list[RowGroup]:
    """`group`, and one that takes bundles of rows in calls with enough of them to keep the GPU busy."""
    if not group.in_block.is_constant or group.is_split or group.in_block.integer < BUNDLE:
        return [group]
    size = min(group.in_block.integer, WARP)
    bundles = host_values.total(bundled(counts, BUNDLE))
    stay_apart = logic.any_of(
        is_futile,
        integers.less(counts[-1], constant(BUNDLE - 1)),
        integers.less(integers.scale(bundles, size), integers.scale(SM_COUNT, _BUSY_SM)),
    )
    threads = group.job.knobs.get("threads") or SMALL_BLOCK
    when = logic.all_of(group.when, logic.negate(stay_apart))
    together = RowGroup(group.job, bundles, threads, constant(size), when=when, bundle=BUNDLE)
    apart = replace(group, when=logic.all_of(group.when, stay_apart))
    return [each for each in (apart, together) if each.when != FALSE]


def bundled(counts: Sequence[Node], bundle: int) -> list[Node]:
    return [*counts[:-1], *(integers.ceil_div(count, constant(bundle)) for count in counts[-1:])]


def unroll_of(job: Job) -> int:
    return job.knobs.get("unroll") or _UNROLL


def _for_short_rows(job: Job, rows: Node, packs: int, stored: Node | None) -> RowGroup:
    # Four threads fill a sector between them. With fewer packs to store, each would read the row again.
    least = 1 if stored and stored.high < min(packs, 4) else min(packs, 4)
    wanted = max(-(-packs // unroll_of(job)), least, 1)
    size = min(1 << (wanted - 1).bit_length(), _LARGEST_BLOCK)
    return RowGroup(job, rows, max(size, job.knobs.get("threads") or SMALL_BLOCK), constant(size))
