"""What every family works with: a stage to schedule, and the kernels that come of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kernspec.codegen.cuda import spelling
from kernspec.codegen.cuda.cache_hints import CacheHints
from kernspec.codegen.cuda.scopes import Names
from kernspec.codegen.cuda.source_map import Origins
from kernspec.codegen.cuda.stepwise_emitter import StepwiseEmitter
from kernspec.codegen.cuda.wrapping import wrapped
from kernspec.codegen.cuda.writer import Writer
from kernspec.codegen.errors import Location, SpecError
from kernspec.codegen.ir import host_values, logic, naming
from kernspec.codegen.ir.effects import Formula, nodes_of
from kernspec.codegen.ir.kernel_effects import (
    Accumulate,
    Begin,
    Fetch,
    Finish,
    GetState,
    Iterate,
    KernelEffect,
    Leave,
    LeavePartial,
    LeaveState,
    Multiply,
    PutState,
    Repeat,
    RunInThread,
    Shared,
    Stores,
    TakeState,
    Update,
    nested_effects,
    shared_arrays,
)
from kernspec.codegen.ir.nodes import TRUE, Index, Node
from kernspec.codegen.ir.printer import values_in
from kernspec.codegen.ir.reductions import Reduce
from kernspec.codegen.ir.rewrite import Rewriter
from kernspec.codegen.ir.tensors import Tensor
from kernspec.codegen.ir.verifier import verify_kernel
from kernspec.codegen.model.syntax import GENERATED, Expr
from kernspec.codegen.program import Buffer, Launch, Param, Pointer, Stride
from kernspec.codegen.render import render

SHARED_BYTES = 48 * 1024  # that a kernel may declare
_OF_ONE_THREAD = (Leave, Fetch, Stores, Repeat, Accumulate, Finish, Begin, RunInThread, Iterate, Update)


@dataclass(frozen=True)
class Kernel:
    text: str
    launch: Launch
    buffers: tuple[Buffer, ...] = ()
    effects: tuple[KernelEffect, ...] = ()  # none for a hand-written one
    job: Job | None = None
    schedule: str = ""  # its name, as the manual has it
    about: str = ""


@dataclass(frozen=True)
class Job:
    """One formula to turn into kernels."""

    name: str
    formula: Formula
    spec_names: tuple[str, ...]
    origins: Origins
    where: Location = GENERATED
    when: Expr | None = None  # the stage's own
    serves: Node = TRUE  # the calls that its kernels are for
    knobs: Mapping[str, int] = field(default_factory=dict)  # the family chooses one that is absent or 0
    family: str | None = None  # if the spec names one
    threads_alone: bool = False  # where it can, the family gives no thread another to wait for
    may_lack: frozenset[str] = frozenset()  # outputs that are stored only if the call passes them
    group_indices: Sequence[Index] = ()  # in the stepwise schedule, those of which a group has one value

    def named(self, node: Node, name: str) -> Node:
        if not node.is_constant:
            self.formula.notes.names.setdefault(node, name)
        return node

    def with_own_names(self) -> Job:
        """The names that it gives stay out of other kernels, where the same value may mean something else."""
        notes = self.formula.notes
        return replace(self, formula=replace(self.formula, notes=replace(notes, names=dict(notes.names))))

    def passed(self, node: Node, name: str, low: int, high: int) -> Node:
        """A value that the host works out, and that lies from `low` to `high` wherever the kernel runs."""
        if node.is_constant:
            return node
        bounds = max(low, node.low), min(high, max(node.high, low))
        return self.named(
            host_values.from_host(host_values.on_host(node), bounds, max(node.multiple, 1)), name
        )

    def condition(self, when: Node) -> Expr | None:
        """For the host: that this stage runs and `when` holds. None if that is always so."""
        when = logic.without_needless(logic.all_of(self.serves, when))
        conditions = [each.text for each in (self.when, when != TRUE and host_values.on_host(when)) if each]
        return Expr(" and ".join(f"({each})" for each in conditions)) if conditions else None

    def if_it_runs(self, size: Expr) -> Expr:
        """A buffer's size, which is 0 in the calls that this job does not serve."""
        when = self.condition(TRUE)
        return Expr(f"{size} if {when} else 0") if when else size

    def with_default(self, knob: str, value: int) -> Job:
        return self if self.knobs.get(knob) else replace(self, knobs={**self.knobs, knob: value})

    def only_when(self, when: Node) -> Job:
        return replace(self, serves=logic.all_of(self.serves, when))

    def rewritten(self, rewriter: Rewriter, over: Iterable[Index] | None = None) -> Job:
        formula = replace(self.formula, effects=rewriter.effects(self.formula.effects))
        return replace(self, formula=formula if over is None else replace(formula, over=tuple(over)))

    def in_order(self, over: Iterable[Index]) -> Job:
        return replace(self, formula=replace(self.formula, over=tuple(over)))

    def kernel(
        self,
        effects: Sequence[KernelEffect],
        *,
        schedule: str,
        suffix: str,
        about: str,
        blocks: Node,
        threads: int,
        block: Node | None = None,
        resident: int = 1,
        when: Node = TRUE,
        hints: CacheHints | None = None,
        has_groups: bool = False,
        in_lockstep: bool = False,
    ) -> Kernel:
        """A `block` that the call sizes has at most `threads`.

        `resident` blocks must fit in an SM's registers. With 0 the compiler saves registers as it sees fit,
        even by starting a load only when others are back.
        """
        verify_kernel(effects)
        self._check_room(shared_arrays(effects))
        every = list(nested_effects(effects))
        out = self._emitter(every, hints or CacheHints())
        out.in_lockstep = in_lockstep
        Writer(out).kernel(effects)
        name = f"{self.name}{suffix}_kernel"
        params = sorted(
            out.params, key=lambda param: (not isinstance(param, Pointer), self._place(out.params[param]))
        )
        text = render(
            "families/kernel.cu.j2",
            name=name,
            about=" ".join(about.split()),
            bounds=[threads, resident] if resident else [threads],
            params=[declaration(param, out.params[param]) for param in params],
            tables={each: (table.dtype.c_name, entries_of(table)) for each, table in out.tables.items()},
            arrays={each: (array.dtype.c_name, array.shape[0].integer) for each, array in out.arrays.items()},
            lines=out.scopes.open[0].lines,
        )
        launch = Launch(
            name,
            tuple(params),
            grid=(host_values.on_host(blocks),),
            block=(host_values.on_host(block) if block else Expr(str(threads)),),
            when=self.condition(when),
            early_start=True,
            either_store_wins=True,
            independent_threads=not has_groups and all(isinstance(each, _OF_ONE_THREAD) for each in every),
        )
        buffers = tuple(each.buffer for each in every if isinstance(each, LeavePartial | LeaveState))
        return Kernel(
            "\n".join(piece for line in text.split("\n") for piece in wrapped(line)),
            launch,
            buffers,
            tuple(effects),
            self,
            schedule,
            " ".join(about.split()),
        )

    def _emitter(self, effects: Sequence[KernelEffect], hints: CacheHints) -> StepwiseEmitter:
        stores = [store for each in effects if isinstance(each, Stores) for store in each.effects]
        stores += [each.store for each in effects if isinstance(each, Update)]
        roots = [each.condition for each in effects if isinstance(each, Leave)] + nodes_of(stores)
        for each in effects:
            if isinstance(each, LeavePartial | LeaveState):
                node = each.state.of
                roots += [node] if isinstance(node, Reduce) else node.args
        roots += [each.recurrence for each in effects if isinstance(each, Iterate)]
        multiplies = [each for each in effects if isinstance(each, Multiply)]
        roots += values_in(multiplies)
        sums = [product for each in multiplies for product in each.sums]
        uses = [
            *((each.of_column.value, "of_column") for each in sums),
            *((each.of_row.value, "of_row") for each in sums),
            *((each.corner, "corner") for each in sums),
        ]
        notes = self.formula.notes
        wishes = naming.wishes(stores, values_in(effects), notes.names, uses)
        for each in effects:
            if isinstance(each, PutState | GetState | LeaveState | TakeState):
                wishes[each.position] = "place"
        return StepwiseEmitter(roots, notes, wishes, Names(self.spec_names), self.origins, hints)

    def _check_room(self, arrays: Sequence[Shared]) -> None:
        if (size := sum(each.size for each in arrays)) > SHARED_BYTES:
            count = len({each.state.of for each in arrays})
            raise SpecError.at(
                self.where,
                f"the threads of this stage share {count} sums, which is past the limit of "
                f"{count * SHARED_BYTES // size}; make a loop's index one of 'over', or use two stages",
            )

    def _place(self, name: str) -> int:
        return self.spec_names.index(name) if name in self.spec_names else len(self.spec_names)


def declaration(param: Param, name: str) -> str:
    if isinstance(param, Pointer):
        return f"{'' if param.written else 'const '}{param.dtype.c_name}* {name}"
    return f"int64_t {name}" if isinstance(param, Stride) else f"{param.dtype.c_name} {name}"


def entries_of(table: Tensor) -> str:
    return ", ".join(spelling.initializer(entry, table.dtype) for entry in table.entries or ())
