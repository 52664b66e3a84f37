"""What a thread does in a kernel, in order. A family lists these, and `cuda/writer.py` spells them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from kernspec.codegen.ir import integers
from kernspec.codegen.ir.effects import Effect, Store
from kernspec.codegen.ir.nodes import FALSE, ONE, TRUE, ZERO, Index, Node, constant
from kernspec.codegen.ir.recurrences import Recurrence
from kernspec.codegen.ir.reductions import Combined, Reduce, Running
from kernspec.codegen.ir.tensors import Tensor
from kernspec.codegen.model.dtypes import FLOAT32, INT32
from kernspec.codegen.program import Buffer

WARP = 32  # threads, and also the most warps that a block has


@dataclass(frozen=True)
class State:
    """A variable with the running state of a reduction or a scan."""

    of: Combined
    role: str = "so_far"  # it tells apart the states of one node, and ends the variable's name
    is_of_tile: bool = False  # it holds the terms of one tile at most, so a count fits in 32 bits


@dataclass(frozen=True)
class Shared:
    """An array in shared memory, with a state for each warp of the block unless it says otherwise."""

    state: State
    count: int = WARP
    loops: tuple[Index, ...] = ()  # unrolled ones, whose every step has `count` states
    role: str = "of_warp"  # it ends the array's name

    @property
    def size(self) -> int:
        """In bytes, at most."""
        steps = math.prod(index.count.integer for index in self.loops)
        return steps * self.count * state_bytes(self.state.of)


@dataclass(frozen=True)
class Leave:
    condition: Node


@dataclass(frozen=True)
class Fetch:
    """Start the loads that these values need, as far as the open loops allow."""

    values: tuple[Node, ...]


@dataclass(frozen=True)
class Stores:
    effects: tuple[Effect, ...]
    points: tuple[Index, ...]  # the loops in which a thread goes through its points


@dataclass(frozen=True)
class Repeat:
    loops: tuple[Index, ...]
    limit: Node  # where a loop ends that is not unrolled
    body: tuple[KernelEffect, ...]


@dataclass(frozen=True)
class When:
    condition: Node
    body: tuple[KernelEffect, ...]


@dataclass(frozen=True)
class Barrier:
    reason: str
    between: Index | None = None  # it stands between the steps of this loop, so the first skips it


@dataclass(frozen=True)
class Begin:
    """Declare a state with no terms. A scan has one for each step of `loops`."""

    state: State
    loops: tuple[Index, ...] = ()


@dataclass(frozen=True)
class Accumulate:
    """Begin reductions that have the same loops, and add this thread's terms."""

    reductions: tuple[Reduce, ...]


@dataclass(frozen=True)
class AddTerms:
    """Add the terms of this thread's points to the states of scans, in no set order."""

    states: tuple[State, ...]
    points: tuple[Index, ...]


@dataclass(frozen=True)
class MergeInWarp:
    """Each run of `threads` lanes, or the whole warp, merges its states in no set order."""

    states: tuple[State, ...]
    threads: Node


@dataclass(frozen=True)
class Publish:
    """Write the warp's state to shared memory."""

    shared: Shared


@dataclass(frozen=True)
class Collect:
    """Read shared memory, so that each run of `warps` lanes holds the states of its group's warps."""

    shared: Shared
    warps: Node | None  # None for all the block's, however many


@dataclass(frozen=True)
class PutState:
    """Write this thread's own state to shared memory."""

    shared: Shared
    position: Node


@dataclass(frozen=True)
class Fold:
    """The block merges the first `count` states in shared memory into the first `kept`, in no set order."""

    shared: Shared
    count: Node
    kept: Node


@dataclass(frozen=True)
class GetState:
    """Read this thread's state from shared memory."""

    shared: Shared
    position: Node


@dataclass(frozen=True)
class LeavePartial:
    """Hand the block's state to the next kernel."""

    state: State
    buffer: Buffer


@dataclass(frozen=True)
class TakePartials:
    """Share the states that `count` blocks of an earlier kernel left among this block's threads."""

    states: tuple[State, ...]
    buffers: tuple[Buffer, ...]
    first: Node
    count: Node


@dataclass(frozen=True)
class LeaveState:
    """Hand this thread's state to the next kernel, if it is `active`."""

    state: State
    buffer: Buffer
    position: Node
    active: Node


@dataclass(frozen=True)
class TakeState:
    """Merge one state that an earlier kernel left into this thread's."""

    state: State
    buffer: Buffer
    position: Node


@dataclass(frozen=True)
class Finish:
    """From here on, the result of the reduction's state is its value."""

    reduction: Reduce


@dataclass(frozen=True)
class Tile:
    """A thread's points in a scan: `slots` vectors of `width` elements."""

    points: tuple[Index, ...]
    position: Node  # of a point among them
    slots: int
    width: int


@dataclass(frozen=True)
class ScanWarp:
    """Scan the warp's part of a tile in order, and write its total to shared memory."""

    shared: Shared
    tile: Tile


@dataclass(frozen=True)
class ScanBlock:
    """Read the warps' totals. From here on the scan has its value, and `carry` holds this tile too."""

    shared: Shared
    tile: Tile
    carry: State


@dataclass(frozen=True)
class RunInWarp:
    """Scan a running reduction's terms within each run of `lanes`, and write the totals to shared memory.

    Each step of the loops of `shared`, and each of the warp's `columns`, is a scan of its own.
    """

    shared: Shared
    tile: Tile
    lanes: Node
    columns: Node


@dataclass(frozen=True)
class RunInBlock:
    """Read the totals of `warps` warps. From here on it has its value, and `carry` holds this tile too."""

    shared: Shared
    tile: Tile
    carry: State
    warps: Node
    columns: Node


@dataclass(frozen=True)
class RunInThread:
    """Add one term to a running reduction that this thread has to itself. From here on it has its value."""

    running: Running


@dataclass(frozen=True)
class Iterate:
    """Run a recurrence, with `body` in each step. From here on its variables have their last values."""

    recurrence: Recurrence
    body: tuple[KernelEffect, ...]


@dataclass(frozen=True)
class Update:
    """An atomic update. From here on each of the group's `threads` has its old value."""

    store: Store
    threads: int


@dataclass(frozen=True)
class Sync:
    """A barrier for one group."""

    threads: int
    reason: str


@dataclass(frozen=True)
class Factor:
    """A lane's 16-bit values on one side of a product: a pack along `element` for each of its slots."""

    value: Node
    slots: tuple[Index, ...]  # none if there is one slot
    element: Index

    @property
    def count(self) -> int:
        return math.prod(index.count.integer for index in self.slots)


@dataclass(frozen=True)
class ProductSum:
    """It ends in shared memory, in rows of `pitch` from `corner` on. With none, both factors are a row's."""

    of_column: Factor
    of_row: Factor
    target: Tensor
    corner: Node
    pitch: int | None


@dataclass(frozen=True)
class Multiply:
    """The warp adds up products on its tensor cores."""

    sums: tuple[ProductSum, ...]
    loops: tuple[Index, ...]
    limit: Node  # where a loop ends that is not unrolled


@dataclass(frozen=True)
class MultiplyStaged(Multiply):
    """Each warp works out one of the block's `row_slots`, and all read them from shared memory.

    The products have one factor of the rows, and their sums stay in registers until `PutSums`.
    """

    row_slots: int


@dataclass(frozen=True)
class PutSums:
    """Write the sums of one slot of rows, which starts at row `first`, to shared memory."""

    targets: tuple[Tensor, ...]
    corner: Node
    pitch: int
    first: Node


KernelEffect: TypeAlias = (
    (Iterate | Update | Sync | Multiply | PutSums)
    | (Leave | Fetch | Stores | Repeat | When | Barrier)
    | (Begin | Accumulate | AddTerms | Finish)
    | (MergeInWarp | Publish | Collect | LeavePartial | TakePartials | ScanWarp | ScanBlock)
    | (PutState | Fold | GetState | LeaveState | TakeState | RunInWarp | RunInBlock | RunInThread)
)


def state_bytes(node: Combined) -> int:
    """At most."""
    is_narrow = node.term.dtype is FLOAT32 and node.high < INT32.limits[1]
    return node.combiner.state_bytes // (2 if is_narrow else 1)


def nested_effects(effects: Iterable[KernelEffect]) -> Iterator[KernelEffect]:
    for effect in effects:
        yield effect
        if isinstance(effect, Repeat | When | Iterate):
            yield from nested_effects(effect.body)


def shared_arrays(effects: Iterable[KernelEffect]) -> list[Shared]:
    return list(
        dict.fromkeys(
            each.shared
            for each in nested_effects(effects)
            if isinstance(each, Publish | PutState | ScanWarp | RunInWarp)
        )
    )


def when(condition: Node, body: Sequence[KernelEffect]) -> Sequence[KernelEffect]:
    return (
        body
        if condition == TRUE
        else ()
        if condition == FALSE or not body
        else [When(condition, tuple(body))]
    )


def repeat(loops: Iterable[Index], body: Iterable[KernelEffect], limit: Node = ZERO) -> list[KernelEffect]:
    loops, body = tuple(loops), tuple(body)
    return [Repeat(loops, limit, body)] if loops and body else list(body)


def merge_in_block(states: Sequence[State], threads: Node, fills_block: bool = False) -> list[KernelEffect]:
    """Leave each group's result in all its threads. A group is a power of two of neighbouring threads,
    unless one of several warps always `fills_block`.

    Each state has an array of its own, which saves the barrier that would guard its reuse.
    """
    if not states or threads == ONE:
        return []
    arrays, warps = list(map(Shared, states)), integers.quotient(threads, constant(WARP))
    across_warps: list[KernelEffect] = [
        *map(Publish, arrays),
        Barrier("every warp has published its result"),
        *(Collect(each, None if fills_block else warps) for each in arrays),
        MergeInWarp(tuple(states), constant(WARP) if fills_block else warps),
    ]
    return [MergeInWarp(tuple(states), threads), *when(integers.less(constant(WARP), threads), across_warps)]
