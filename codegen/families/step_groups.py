"""What the threads of a stepwise group share, and how many they are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kernspec.codegen.cuda.kernel import Job
from kernspec.codegen.families.spreading import FEW_TERMS, MOST_HELD
from kernspec.codegen.ir import host_values, integers, logic, selections
from kernspec.codegen.ir.accesses import Access, reads_in
from kernspec.codegen.ir.effects import Effect, Loop, Store, flatten, made_by, nodes_of, stores_of
from kernspec.codegen.ir.host_values import SM_COUNT, power_of_2
from kernspec.codegen.ir.kernel_effects import WARP
from kernspec.codegen.ir.lists import ListOf, TopK
from kernspec.codegen.ir.nodes import FALSE, TRUE, Index, Node, constant, walk
from kernspec.codegen.ir.recurrences import Carried, Recurrence
from kernspec.codegen.ir.reductions import Reduce
from kernspec.codegen.ir.tensors import Read
from kernspec.codegen.lower.hazards import own_axes
from kernspec.codegen.model.variant import ALIGNMENT

_SHARE, _BLOCK_SHARE = 8, 16  # elements for each thread
_HEAVY_SHARE = 2  # the same, where each holds a reduction or is ranked
_CARRIED_SHARE = 32  # the same, where each step of a recurrence has a cost of its own to spread
_MEDIUM, _LARGEST = 256, 1024
_IN_WARP = 512  # elements; up to here a warp's registers beat a block's barriers
_BYTES_AHEAD, _MOST_AHEAD = 192, 16  # that a thread loads for the coming steps; steps
_WIDEST = 8
_WORTH_SPREADING = 16  # steps of a loop around stores, each with a reduction of its own


@dataclass(frozen=True)
class Plan:
    job: Job
    outer: Sequence[Index]  # a group has one value of each, and shares the other points
    spread: frozenset[Index]  # of the loops around stores whose steps it shares

    @cached_property
    def nodes(self) -> list[Node]:
        return list(walk(nodes_of(self.job.formula.effects)))

    @property
    def inner(self) -> list[Index]:
        return [index for index in self.job.formula.over if index not in self.outer]

    @cached_property
    def together(self) -> frozenset[Index]:
        return frozenset(
            [*self.outer, *(each.loops[0] for each in self.nodes if isinstance(each, Recurrence))]
        )

    @cached_property
    def shared(self) -> list[ListOf | TopK | Reduce]:
        return [
            each
            for each in self.nodes
            if isinstance(each, ListOf | TopK | Reduce) and _is_long(each) and each.indices <= self.together
        ]

    @cached_property
    def across(self) -> list[Index]:
        """The indices that its threads go through side by side."""
        return [*(each.loops[0] for each in self.shared), *self.inner[-1:], *self.spread]

    @cached_property
    def widest(self) -> int:
        stores = map(Access.of, stores_of(self.job.formula.effects))
        accesses = (
            each for each in (*reads_in(self.nodes), *stores) if any(map(each.runs_along, self.across))
        )
        # One instruction then covers a run of memory with no gaps, for the largest elements too.
        return min(
            ALIGNMENT // max((each.tensor.dtype.size for each in accesses), default=ALIGNMENT), _WIDEST
        )

    def agree(self, groups: int) -> bool:
        """Whether so many neighbouring groups always take the same steps."""
        differing = set[Index]()
        for index in reversed(self.outer):
            if groups > 1:
                differing.add(index)
                groups = (
                    1 if index.count.multiple % groups == 0 else groups // _even_part(index.count, groups)
                )
        loops = [each for each in self.nodes if isinstance(each, Recurrence)]
        return all(differing.isdisjoint(each.count.indices | each.stops.indices) for each in loops)

    def steps_ahead(self, threads: int) -> dict[Index, int]:
        """For each recurrence that gains from it, how many steps' loads start at once."""
        recurrences = [each for each in self.nodes if isinstance(each, Recurrence)]
        found = {}
        for node in recurrences:
            (index,) = node.loops
            if node.stops != FALSE or any(index in each.indices for each in recurrences):
                continue
            sizes = [self._bytes_of(read, threads) for read in _early_reads(self.nodes, index)]
            # A count that the data decide is often small, and the steps past it are not free.
            most = min(_MOST_AHEAD // (1 if host_values.host_knows(node.count) else 2), node.count.high)
            if sizes and (ahead := min(_BYTES_AHEAD // sum(sizes), most)) > 1:
                found[index] = 1 << ahead.bit_length() - 1
        return found

    def _bytes_of(self, read: Read, threads: int) -> int:
        elements = 1
        for index in read.indices - self.together:
            elements *= -(-index.count.high // (threads if index in self.across else 1))
        return max(elements * read.dtype.size, 4)


def _even_part(count: Node, groups: int) -> int:
    return count.integer if count.is_constant and groups % count.integer == 0 else 1


def _early_reads(nodes: Sequence[Node], index: Index) -> Iterator[Read]:
    """Those of each step that wait for none of the variables."""
    waiting: set[Node] = set()
    for node in nodes:
        if (isinstance(node, Carried) and node.loop == index) or not waiting.isdisjoint(node.args):
            waiting.add(node)
        elif isinstance(node, Read) and index in node.indices:
            yield node


def _is_long(node: ListOf | TopK | Reduce) -> bool:
    return not isinstance(node, Reduce) or (node.combiner.commutes and node.count.high > FEW_TERMS)


def planned(job: Job) -> Plan:
    """A loop around stores becomes a recurrence where its steps need the whole group."""
    formula, spread = job.formula, set[Index]()

    def sorted_out(effects: Sequence[Effect]) -> tuple[Effect, ...]:
        return tuple(each if isinstance(each, Store) else of_loop(each) for each in effects)

    def of_loop(loop: Loop) -> Loop:
        if not loop.recurrence:
            parts = [each for each in walk(loop.nodes) if loop.index in each.indices]
            is_ordered = any(map(made_by, flatten([loop]))) or any(
                isinstance(each, Recurrence) for each in parts
            )
            shares = [each for each in parts if isinstance(each, ListOf | TopK | Reduce) and _is_long(each)]
            are_serial = loop.count.high >= _WORTH_SPREADING and all(
                isinstance(each, Reduce) for each in shares
            )
            if not is_ordered and _has_own_elements(loop) and (are_serial or not shares):
                spread.add(loop.index)
                return loop
            if not (is_ordered or shares or any(isinstance(each, Loop) for each in loop.effects)):
                return loop
            loop = replace(loop, recurrence=Recurrence((loop.index,), (loop.count, FALSE, TRUE)))
        return replace(loop, effects=sorted_out(loop.effects))

    job = replace(job, formula=replace(formula, effects=sorted_out(formula.effects)))
    if any(map(made_by, job.formula.effects)) or spread:
        return Plan(job, formula.over, frozenset(spread))
    nodes = (each for each in walk(nodes_of(formula.effects)) if isinstance(each, ListOf | TopK | Recurrence))
    used = {index for each in nodes for index in each.indices}
    return Plan(job, [index for index in formula.over if index in used], frozenset())


def _has_own_elements(loop: Loop) -> bool:
    """Whether no two of its steps can store to the same element."""
    stores = stores_of([loop])
    places = {(each.tensor.memory, each.position) for each in stores}
    return len(places) == len({memory for memory, _ in places}) == len(
        {each.tensor.name for each in stores}
    ) and all(
        isinstance(each, Store) and loop.index in own_axes(each.position, frozenset([loop.index]))
        for each in loop.effects
    )


def sizes_of(plan: Plan) -> list[tuple[int, Node]]:
    """The sizes of group of which each call picks one, each with its condition."""
    counts = [each.loops[0].count for each in plan.shared]
    counts += [
        host_values.total(index.count for index in plan.inner),
        *(each.count for each in sorted(plan.spread, key=str)),
    ]
    if plan.job.threads_alone or max(each.high for each in counts) <= _SHARE:
        return [(1, TRUE)]
    least = max(map(_least_threads, plan.shared), default=1)
    if all(each.high <= _LARGEST * MOST_HELD or each.is_constant for each in counts):
        return [(max(least, _for_length(plan, max(each.high for each in counts))), TRUE)]
    if all(map(host_values.host_knows, counts)):
        longest = host_values.largest(counts)
        is_short = integers.less(longest, constant(WARP * MOST_HELD + 1))
        is_long = integers.less(constant(_MEDIUM * 2 * MOST_HELD), longest)
    else:
        groups = host_values.total(index.count for index in plan.outer)
        is_short = integers.less(integers.scale(SM_COUNT, 16), groups)
        is_long = integers.less(groups, integers.scale(SM_COUNT, 2))
    sizes: dict[int, Node] = {}
    is_medium = logic.negate(logic.any_of(is_short, is_long))
    for threads, when in (WARP, is_short), (_MEDIUM, is_medium), (_LARGEST, is_long):
        sizes[max(threads, least)] = logic.any_of(sizes.get(max(threads, least), FALSE), when)
    return [(threads, when) for threads, when in sizes.items() if when != FALSE]


def _least_threads(node: ListOf | TopK | Reduce) -> int:
    if isinstance(node, TopK):
        return selections.least_threads(node.length)
    if not isinstance(node, ListOf):
        return 1
    return power_of_2(-(-node.length // (MOST_HELD if node.length <= _IN_WARP else _BLOCK_SHARE)))


def _for_length(plan: Plan, length: int) -> int:
    if share := plan.job.knobs.get("unroll"):
        return min(power_of_2(-(-length // share)), _LARGEST)
    is_heavy = any(
        isinstance(part, Reduce) and node.loops[0] in part.indices
        for node in plan.shared
        for part in walk(node.args)
    )
    if length <= _IN_WARP:
        carried = sum(each.length or 0 for each in plan.nodes if isinstance(each, Carried))
        share = max(_CARRIED_SHARE * length // carried, _SHARE) if carried >= max(length, 64) else _SHARE
        is_heavy |= any(isinstance(each, TopK) for each in plan.shared)
        return min(power_of_2(-(-length // (_HEAVY_SHARE if is_heavy else share))), WARP)
    is_ranked = all(isinstance(each, TopK) or each.loops[0].count.high <= _IN_WARP for each in plan.shared)
    share = _HEAVY_SHARE if is_heavy else MOST_HELD if is_ranked else _BLOCK_SHARE
    return min(power_of_2(-(-length // share)), _LARGEST)
