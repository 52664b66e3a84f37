"""The pieces from which a schedule lays the points of a formula over its threads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kernspec.codegen.cuda.kernel import Job
from kernspec.codegen.cuda.placement import ELEMENT, Placement, Sweep, ThreadLayout
from kernspec.codegen.ir import host_values, integers, logic
from kernspec.codegen.ir.accesses import Access
from kernspec.codegen.ir.chunks import InPack
from kernspec.codegen.ir.integers import Linear
from kernspec.codegen.ir.nodes import (
    TRUE,
    ZERO,
    Apply,
    BlockIndex,
    Index,
    IndexValue,
    Node,
    Run,
    constant,
)
from kernspec.codegen.model.dtypes import INT32, INT64

BLOCK = BlockIndex()
TINY_ROW = 32  # elements; a shorter row of ragged packs would be mostly its two ends
_NEAR = 2**22


def unrolled(run: Run, count: int) -> tuple[Node, tuple[Index, ...]]:
    """The value of a short loop's index, and the loop. One of a single step is no loop."""
    if count <= 1:
        return ZERO, ()
    index = Index(ELEMENT if run is Run.VECTOR else "slot", constant(count), run)
    return IndexValue(index), (index,)


def within(job: Job, first: Node, ahead: Node, total: Node) -> Node:
    """Whether first + ahead < total, for a small `ahead`, in a form that needs only 32 bits for each."""
    left = integers.subtract(total, first)
    if ahead == ZERO:
        return job.named(integers.less(first, total), "is_real")
    if not left.fits(INT32):
        left = integers.larger(integers.smaller(left, constant(ahead.high + 1)), ZERO)
    return job.named(integers.less(ahead, job.named(left, "left")), "is_real")


def unflatten(
    position: Node, indices: Sequence[Index], counts: Sequence[Node], element: Node = ZERO
) -> dict[Index, Node]:
    """The indices of the pack at `position`, in row-major order, and of one element in it."""
    values = {}
    for axis in reversed(range(len(indices))):
        count = counts[axis]
        values[indices[axis]] = integers.assume_below(
            integers.remainder(position, count) if axis else position, count
        )
        position = integers.quotient(position, count)
    if element != ZERO:
        values[indices[-1]] = integers.add(integers.scale(values[indices[-1]], element.high + 1), element)
    return values


def unflatten_point(position: Node, indices: Sequence[Index], counts: Sequence[Node]) -> dict[Index, Node]:
    """The indices of a point that may lie outside the box, in a form that an offset can join again."""
    values = {}
    for index, count in zip(indices[:0:-1], counts[:0:-1], strict=True):
        values[index], position = integers.remainder(position, count), integers.quotient(position, count)
    return values | dict.fromkeys(indices[:1], position)


@dataclass(frozen=True)
class Ragged:
    """Trailing indices that count as one run, whose first and last packs may be live only in part."""

    indices: tuple[Index, ...]
    anchor: Access | None = None  # packs start where its elements are aligned


@dataclass(frozen=True)
class Width:
    """How many neighbouring elements a thread takes at once, and in which calls."""

    elements: int = 1
    indices: frozenset[Index] = frozenset()  # those that move by `elements`
    when: Node = TRUE
    sizes: Mapping[Node, Node] = field(default_factory=dict)  # dynamic dims as multiples of `elements`
    suffix: str = ""  # for the kernel's name
    ragged: Mapping[Index, Ragged] = field(default_factory=dict)  # by the last index of each
    is_rare: bool = False  # it serves only very short rows, so one plain kernel will do


class Box:
    """Some indices, with the last ones cut into packs. A thread may know the `first` one's extent better."""

    def __init__(self, job: Job, width: Width, indices: Sequence[Index], first: Node | None = None) -> None:
        self.job, self.width, self.indices = job, width, tuple(indices)
        place = Placement(job.formula, ThreadLayout(known=width.sizes))
        extents = [integers.larger(place(index.count), ZERO) for index in indices[bool(first) :]]
        extents = [first, *extents] if first else extents
        self.elements = width.elements if indices and indices[-1] in width.indices else 1
        self.ragged = width.ragged.get(indices[-1]) if indices else None
        split = max(len(indices) - (len(self.ragged.indices) if self.ragged else 1), 0)
        self._leading, self._run, self._extents = self.indices[:split], self.indices[split:], extents[split:]
        if self.ragged:
            ends = integers.add(host_values.total(self._extents), constant(self._shift([]).high))
            packs = [integers.ceil_div(ends, constant(self.elements))]
        else:
            packs = [integers.quotient(each, constant(self.elements)) for each in self._extents]
        self.counts = [*extents[:split], *packs]
        self.element, self.vector = unrolled(Run.VECTOR, self.elements)

    @property
    def packs(self) -> Node:
        return host_values.total(self.counts)

    def sweeps(
        self,
        position: Node,
        is_live: Node,
        loops: Sequence[Index] = (),
        limit: Node = ZERO,
        around: Sequence[Sweep] = (),
    ) -> list[Sweep]:
        """For the pack at `position`. The last sweep has the loops, and the vector's after them."""
        loops = (*loops, *self.vector)
        if not self.ragged:
            return [
                Sweep(unflatten(position, self.indices, self.counts, self.element), is_live, loops, limit)
            ]
        if not self._leading and position.low >= 0:  # a pack past the run's end has no live element anyway
            return self.in_row(Sweep({}), position, TRUE, loops[: -len(self.vector)], limit, around)
        values = unflatten(position, [*self._leading, self._run[-1]], self.counts)
        pack = values.pop(self._run[-1])
        return self.in_row(Sweep(values, is_live), pack, is_live, loops[: -len(self.vector)], limit, around)

    def in_row(
        self,
        leading: Sweep,
        pack: Node,
        is_live: Node,
        loops: Sequence[Index],
        limit: Node = ZERO,
        around: Sequence[Sweep] = (),
    ) -> list[Sweep]:
        """For a pack of the ragged run, at the values of the `leading` indices."""
        named, total, loops = self.job.named, host_values.total(self._extents), (*loops, *self.vector)
        shift = named(self._shift([*around, leading]), "before_row")
        first = integers.subtract(integers.scale(pack, self.elements), shift)
        point = integers.add(first, self.element)
        # Only what is left of the run matters, and of that only as much as a thread's packs can reach.
        form = Linear.of((first, 1))
        far = Linear(
            {term: each for term, each in form.terms.items() if not -_NEAR < term.low <= term.high < _NEAR}
        )
        near = integers.subtract(first, far.node())
        left, least, most = integers.subtract(total, far.node()), near.low, near.high + self.elements
        if least == 0:  # ptxas miscompiles a test of max(min(a, b), 0)
            left = integers.smaller(integers.larger(left, ZERO), constant(most))
        else:
            left = integers.larger(integers.smaller(left, constant(most)), constant(least))
        left = named(left, "left_in_row")
        end = integers.smaller(integers.larger(integers.subtract(left, near), ZERO), constant(self.elements))
        begin = logic.choose(integers.equal(pack, ZERO), shift, ZERO)
        bits = Apply("elements_between", INT64, (begin, end), bounds=(0, 2**self.elements - 1))
        mask = named(logic.choose(is_live, bits, ZERO), "live_elements")
        has_point = named(integers.less(ZERO, mask), "has_elements")
        is_point = logic.all_of(has_point, InPack(mask, self.element, [has_point]))
        run = unflatten_point(point, self._run, self._extents)
        return [leading, Sweep(run, is_point, loops, limit, (pack, has_point))]

    def _shift(self, around: Sequence[Sweep]) -> Node:
        """How many elements lie in the run's first pack before it."""
        anchor = self.ragged and self.ragged.anchor
        if not anchor:
            return ZERO
        layout = ThreadLayout([*around, Sweep(dict.fromkeys(self._run, ZERO))], self.width.sizes)
        start = Placement(self.job.formula, layout).offset(anchor.tensor, anchor.position)
        multiple, rest = Linear.of((start, 1)).residue(self.elements)
        return (
            constant(rest)
            if multiple == self.elements
            else integers.remainder(start, constant(self.elements))
        )
