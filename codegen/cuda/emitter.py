"""Write the values of a placed formula as C++, each hoisted to the outermost scope that has its indices.

What comes from memory is kept in an array over the unrolled loops, which a loop of its own fills. So a thread
has all its loads in flight at once, and a row that is used twice is read once.
"""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from kernspec.codegen.cuda import spelling
from kernspec.codegen.cuda.cache_hints import CacheHints, next_step
from kernspec.codegen.cuda.placement import ELEMENT, pack_start, vector_index
from kernspec.codegen.cuda.scopes import Names, Scopes
from kernspec.codegen.cuda.source_map import Origins
from kernspec.codegen.cuda.spelling import Code, c_type, state_type
from kernspec.codegen.ir import host_values, integers, logic
from kernspec.codegen.ir.chunks import AtStep, Chunk, Element, InPack, Joined
from kernspec.codegen.ir.effects import Notes
from kernspec.codegen.ir.integers import Linear
from kernspec.codegen.ir.kernel_effects import State
from kernspec.codegen.ir.nodes import (
    ONE,
    TRUE,
    ZERO,
    Apply,
    Arithmetic,
    BlockIndex,
    Convert,
    Equal,
    FromHost,
    Index,
    IndexValue,
    Less,
    Node,
    Operator,
    Quotient,
    Remainder,
    Run,
    ThreadIndex,
    walk,
)
from kernspec.codegen.ir.reductions import Pick, Reduce
from kernspec.codegen.ir.tensors import Bisect, Load, Tensor
from kernspec.codegen.model.dtypes import FLOAT32, INT32, INT64, UINT64
from kernspec.codegen.model.syntax import Expr
from kernspec.codegen.program import Buffer, Param, Pointer, Stride, Value

_LONGEST_REPEATED = 96  # operations
_LONGEST_UNNAMED = 90  # characters


class Emitter:
    def __init__(
        self,
        roots: Iterable[Node],
        notes: Notes,
        wishes: Mapping[Node, str],
        names: Names,
        origins: Origins,
        hints: CacheHints,
    ) -> None:
        self._wishes = dict(wishes)
        self.notes = notes
        self.names = names
        self.origins = origins
        self.scopes = Scopes()
        self.params: dict[Param, str] = {}
        self.tables: dict[str, Tensor] = {}
        self.arrays: dict[str, Tensor] = {}  # in shared memory
        self.hints = hints
        self._state_loops: dict[State, list[Index]] = {}  # those over which a state is an array
        roots = list(roots)
        nodes = list(walk(roots))
        self._uses = Counter([*roots, *(arg for node in nodes for arg in node.args)])
        self._costly = _costly_to_repeat(roots, nodes)
        if not hints.fills_registers:
            self._costly |= _masks_of_slots(nodes)

    def code(self, root: Node) -> Code:
        codes: dict[Node, Code] = {}
        for node in walk([root], lambda each: not self._is_kept(each) and not self.scopes.value(each)):
            if self._is_kept(node):
                self.fetch(node)
            codes[node] = self.scopes.value(node) or self._plain(node, [codes[arg] for arg in node.args])
        return codes[root]

    def fetch(self, node: Node) -> None:
        """Have a value that is kept at hand, for every step of its unrolled loops."""
        if self.scopes.value(node):
            return
        with self.at_home_of(node):
            self.produce(node)

    def at_home_of(self, node: Node) -> contextlib.AbstractContextManager[None]:
        return self.scopes.back_in(self.scopes.home(index for index in node.indices if not index.is_unrolled))

    def produce(self, node: Node) -> None:
        if isinstance(node, Reduce):
            self.accumulate([node])
            self.finish(node)
        elif isinstance(node, Load):
            self._load(node)
        elif isinstance(node, Chunk | Joined):
            self._run(node)
        elif isinstance(node, Pick):
            self._pick(node)
        elif isinstance(node, Bisect):
            self._search(node)
        else:
            self._keep_costly(node)

    def prefetch(self, roots: Iterable[Node]) -> None:
        """Fetch all that `roots` need and that the open loops allow, first what waits for nothing else."""
        waits: dict[Node, int] = {}
        for node in walk(roots, lambda each: not self.scopes.value(each)):
            waits[node] = max((waits.get(arg, 0) for arg in node.args), default=0) + self._is_kept(node)
        kept = sorted(filter(self._is_kept, waits), key=waits.__getitem__)
        for _, nodes in itertools.groupby(kept, waits.__getitem__):
            self.fetch_together([node for node in nodes if all(map(self._is_at_hand, node.indices))])

    def fetch_together(self, nodes: Sequence[Node]) -> None:
        """None of them needs another."""
        for node in nodes:
            self.fetch(node)

    def _is_at_hand(self, index: Index) -> bool:
        return index.is_unrolled or index in self.scopes.indices

    def line(self, text: str, about: Node | None = None) -> None:
        for line in text.split("\n"):
            self.scopes.add(line + self.origins.mark(self.notes.places.get(about) if about else None))

    def name(self, node: Node, suffix: str = "", wish: str | None = None) -> str:
        wish = self.notes.names.get(node) or wish or self._wishes.get(node, "own")
        return self.names.of((node, suffix), wish + suffix)

    def param(self, param: Param, key: str, wish: str) -> str:
        if param not in self.params:
            name = self.names.of(key, wish)
            is_taken = name in self.params.values()  # by the same value in another dtype
            self.params[param] = self.names.of(param, wish) if is_taken else name
        return self.params[param]

    def buffer(self, buffer: Buffer, of: Node, is_written: bool = False) -> str:
        return self.param(
            Pointer(buffer.name, buffer.dtype, is_written), buffer.name, f"{self.name(of)}_partials"
        )

    def address(self, tensor: Tensor, offset: Node) -> str:
        # The start of a pack is made only now, so it has no wish yet.
        self._wishes.setdefault(offset, f"{tensor.label or tensor.name}_offset")
        if tensor.is_shared:
            base = self.names.of(tensor.name, tensor.label)
            self.arrays[base] = tensor
        elif tensor.entries is None:
            base = self.param(
                Pointer(tensor.name, tensor.dtype, tensor.is_written),
                tensor.name,
                tensor.label or tensor.name,
            )
        else:
            base = self.names.of(tensor.name, tensor.label or tensor.name)
            self.tables[base] = tensor
        start, slot = _split_off_slot(offset)
        if start != ZERO:
            self._wishes.setdefault(start, self._wishes[offset])
            base += f" + {self.code(start).at_least(spelling.Precedence.PRODUCT)}"
        return base if slot == ZERO else f"ks::as_base({base}) + {self.code(slot)}"

    def flag(self, active: Node) -> str:
        return "" if active == TRUE else f", {self.code(active)}"

    def closed(self, indices: Iterable[Index]) -> list[Index]:
        """The unrolled loops among `indices` that are not open here, outermost first."""
        found = {index for index in indices if index.is_unrolled} - self.scopes.indices
        return sorted(found, key=lambda index: (index.run is Run.VECTOR, index.name, index.serial))

    def subscripts(self, indices: Iterable[Index]) -> str:
        return "".join(f"[{self.code(IndexValue(index))}]" for index in indices)

    @contextlib.contextmanager
    def loops(self, indices: Iterable[Index], limit: Node = ZERO) -> Iterator[None]:
        """Open each of `indices`. One that is not unrolled ends at `limit`."""
        with contextlib.ExitStack() as stack:
            for index in indices:
                stack.enter_context(self.scopes.inside(index, *self._header(index, limit)))
            yield

    def keep(
        self, name: str, element: str, indices: Sequence[Index], text: Callable[[], str], about: Node
    ) -> Code:
        """A variable that holds `text` for each step of the unrolled loops `indices`."""
        if not indices:
            self.line(f"const {element} {name} = {text()};", about)
            return Code(name)
        self.line(f"{element} {name}{extents(indices)};")
        with self.loops(indices):
            self.line(f"{name}{self.subscripts(indices)} = {text()};", about)
        return Code(name + self.subscripts(indices))

    def state(self, state: State) -> str:
        """Its variable, at the current step of the unrolled loops that a reduction depends on."""
        return self.name(state.of, f"_{state.role}") + self.subscripts(self._state_loops[state])

    def begin(self, state: State, loops: Sequence[Index] = ()) -> None:
        """A reduction has a state for each step of the loops that it depends on, and a scan for `loops`."""
        name, kind = self.name(state.of, f"_{state.role}"), state_type(state)
        loops = self.closed(state.of.indices if isinstance(state.of, Reduce) else loops)
        self._state_loops[state] = loops
        if loops:
            self.keep(name, kind, loops, lambda: f"{kind}::empty()", state.of)
        else:
            self.line(f"auto {name} = {kind}::empty();")

    def accumulate(self, reductions: Sequence[Reduce]) -> None:
        """Run this thread's share of reductions that have the same loops."""
        for reduction in reductions:
            self.begin(State(reduction))
        first = reductions[0]
        rolled = [index for index in first.loops if not index.is_unrolled]
        with self.loops([*self.closed(first.count.indices), *rolled], first.count):
            self.prefetch(part for reduction in reductions for part in reduction.per_step)
            with self.loops(self.closed([*first.indices, *first.loops])):
                for reduction in reductions:
                    self._add_term(reduction)

    def finish(self, reduction: Reduce) -> None:
        result, state = c_type(reduction).c_name, self.state(State(reduction))
        if self.closed(reduction.indices):
            code = Code(f"{result}({state}.result())")
        else:
            code = self.keep(self.name(reduction), result, (), lambda: f"{state}.result()", reduction)
        self.scopes.open[-1].values[reduction] = code

    def _add_term(self, reduction: Reduce) -> None:
        term, combiner = reduction.term, reduction.combiner
        method, operands = "add", [term, reduction.position] if combiner.gives_position else [term]
        is_product = isinstance(term, Arithmetic) and term.operator is Operator.MULTIPLY
        if combiner.fuses_products and is_product and term.dtype is FLOAT32:
            method, operands = "add_product", list(term.args)
        if any(isinstance(each, InPack) for each in logic.parts_of(reduction.keep)):
            parts = [reduction.keep, *([term] if method == "add_product" else operands)]
            keep, *terms = (self.code(each).text for each in parts)
            self.line(f"ks::add_if({keep}, {self.state(State(reduction))}, {', '.join(terms)});", reduction)
            return
        guard = "" if reduction.keep == TRUE else f"if ({self.code(reduction.keep)}) "
        added = ", ".join(self.code(each).text for each in operands)
        self.line(f"{guard}{self.state(State(reduction))}.{method}({added});", reduction)

    def _is_kept(self, node: Node) -> bool:
        return node.is_fetched or node in self._costly

    def _keep_costly(self, node: Node) -> None:
        def text() -> str:
            return self._spelled(node, [self.code(arg) for arg in node.args]).text

        here, name = self.scopes.open[-1], self.name(node)
        here.values[node] = self.keep(name, c_type(node).c_name, self.closed(node.indices), text, node)

    def _spelled(self, node: Node, args: Sequence[Code]) -> Code:
        return self._by_reciprocal(node, args) or spelling.spell(node, args)

    def _plain(self, node: Node, args: Sequence[Code]) -> Code:
        match node:
            case IndexValue(index=index):
                is_common = index.run in (Run.UNROLLED, Run.VECTOR)  # a schedule's own loops never nest alike
                return Code(self.names.of((index.name,) if is_common else index, index.name))
            case FromHost(param=Stride(tensor, axis)):
                return Code(self.param(node.param, f"{tensor} {axis}", f"{tensor}_stride_{axis}"))
            case FromHost(param=Value(value)):
                return Code(self.param(node.param, value.text, self.notes.names.get(node, value.text)))
            case BlockIndex():
                return self._named(node, Code("blockIdx.x"), "block")
            case ThreadIndex():
                return self._named(node, Code("threadIdx.x"), "thread")
            case AtStep():
                return Code(args[0].text.replace(self.subscripts([node.index]), f"[{args[1]}]"))
            case Element():
                return Code(f"{args[0]}[{args[1]}]")
        code = self._spelled(node, args)
        is_widening = (
            isinstance(node, Convert) and node.dtype is FLOAT32 and node.args[0].dtype.is_small_float
        )
        if is_widening and (pack := self.scopes.pack(node.args[0])):
            code = Code(f"ks::widen({pack}, {self.names.of((ELEMENT,), ELEMENT)})")
        elif is_widening and isinstance(element := node.args[0], Element):
            code = Code(f"ks::widen({self.code(element.run)}, {self.code(element.position)})")
        is_cheap = (
            (len(node.args) <= 1 or isinstance(node, Less | Equal))
            and not isinstance(node, Apply)
            and len(code.text) < 40
        )
        is_shared = self._uses[node] > 1 and not is_cheap
        if node in self.notes.names or is_shared or len(code.text) > _LONGEST_UNNAMED:
            return self._named(node, code)
        return code

    def _by_reciprocal(self, node: Node, args: Sequence[Code]) -> Code | None:
        """A division by a size, for which the host has a cheaper way than every thread."""
        if not isinstance(node, Quotient | Remainder):
            return None
        a, b = node.left, node.right
        if b.is_constant or min(a.low, b.low) < 0 or not host_values.host_knows(b):
            return None
        if any(part.wraps for part in walk([b])):  # the host's integers do not
            return None
        bits, divisor = (a.high * b.high).bit_length(), host_values.on_host(b)
        stem = args[1].text if args[1].text.isidentifier() else divisor.text
        if b.low > 0 and a.high << bits < 2**31:
            factor = Value(Expr(f"_ceil_div({1 << bits}, {divisor})"), INT32)
            name = self.param(factor, factor.value.text, f"{stem}_factor")
            whole = Code(f"ks::small_quotient<{bits}>({args[0]}, {name})")
            taken = spelling.infix(whole, "*", args[1])
            return whole if isinstance(node, Quotient) else spelling.infix(args[0], "-", taken)
        reciprocal = Value(Expr(f"{2**64 - 1} // {divisor}"), UINT64)
        name = self.param(reciprocal, reciprocal.value.text, f"{stem}_reciprocal")
        return spelling.cast(
            Code(f"ks::{type(node).__name__.lower()}_by({args[0]}, {args[1]}, {name})"), INT64, c_type(node)
        )

    def _named(self, node: Node, code: Code, wish: str | None = None) -> Code:
        if code.text.isidentifier():
            return code
        home = self.scopes.home(node.indices)
        with self.scopes.back_in(home):
            home.values[node] = self.keep(
                self.name(node, wish=wish), c_type(node).c_name, (), code.__str__, node
            )
        return home.values[node]

    def _header(self, index: Index, limit: Node) -> tuple[str, ...]:
        value = IndexValue(index)
        name = self.code(value)
        if index.is_unrolled:
            return "#pragma unroll", f"for (int {name} = 0; {name} < {index.count.integer}; ++{name})"
        advance = f"{name} += {self.code(index.step)}" if index.step and index.step != ONE else f"++{name}"
        test = spelling.infix(name, "<", self.code(limit))
        opening = f"for ({c_type(value).c_name} {name} = 0; {test}; {advance})"
        return "#pragma unroll 1" if index.step else "#pragma unroll 4", opening

    def _load(self, node: Load) -> None:
        tensor, offset, active = node.tensor, node.offset, node.active
        space = "_shared" if tensor.is_shared else ""
        indices, element, here = self.closed(node.indices), vector_index(node), self.scopes.open[-1]
        if element in indices and element and (start := pack_start(tensor, offset, active)):
            width, space = element.count.integer, "_last" if node in self.hints.last else space
            here.packs[node] = self.keep(
                self.name(node, wish=f"{tensor.label or tensor.name}_pack"),
                f"ks::Pack<{tensor.dtype.c_name}, {width}>",
                indices[:-1],
                lambda: f"ks::load_pack{space}<{width}>({self.address(tensor, start)}{self.flag(active)})",
                node,
            )
            code = Code(here.packs[node].text + self.subscripts([element]))
            self._look_ahead(node, start, active)
        else:
            function = "load_index" if node in self.hints.kept else f"load{space}"
            code = self.keep(
                self.name(node, wish=f"{tensor.label or tensor.name}_value"),
                tensor.dtype.c_name,
                indices,
                lambda: f"ks::{function}({self.address(tensor, offset)}{self.flag(active)})",
                node,
            )
        here.values[node] = spelling.cast(code, tensor.dtype, c_type(node))

    def _run(self, node: Chunk | Joined) -> None:
        def text() -> str:
            if isinstance(node, Joined):
                joined = f"ks::joined({', '.join(self.code(each).text for each in node.chunks)})"
                return (
                    joined if node.skipped == ZERO else f"ks::skipping({self.code(node.skipped)}, {joined})"
                )
            if node.limit is None:
                address = self.address(node.tensor, integers.add(node.row, node.column))
                return f"ks::load_pack<{node.width}>({address}{self.flag(node.active)})"
            args = f"{self.address(node.tensor, node.row)}, {self.code(node.column)}, {self.code(node.limit)}"
            return f"ks::load_within<{node.width}>({args}{self.flag(node.active)})"

        wish = f"{node.tensor.name}_chunk" if isinstance(node, Chunk) else f"{node.chunks[0].tensor.name}_run"
        here, kind = self.scopes.open[-1], f"ks::Pack<{node.dtype.c_name}, {node.width}>"
        here.values[node] = self.keep(self.name(node, wish=wish), kind, self.closed(node.indices), text, node)
        if isinstance(node, Chunk):
            self._look_ahead(node, integers.add(node.row, node.column), node.active)

    def _look_ahead(self, load: Load | Chunk, offset: Node, active: Node) -> None:
        if load in self.hints.ahead and (later := next_step(offset, active)):
            with self.loops(self.closed(later[0].indices | later[1].indices)):
                self.line(f"ks::prefetch({self.address(load.tensor, later[0])}{self.flag(later[1])});", load)

    def _search(self, node: Bisect) -> None:
        length, value, stride = node.length, node.needle, node.stride
        count, compared = c_type(node).c_name, value.dtype.c_name

        def text() -> str:
            args = [self.address(node.tensor, ZERO), *map(str, map(self.code, (stride, length, value)))]
            return f"ks::count_at_most<{count}, {compared}>({', '.join(args)})"

        here = self.scopes.open[-1]
        here.values[node] = self.keep(
            self.name(node, wish=f"{node.tensor.name}_position"), count, self.closed(node.indices), text, node
        )

    def _pick(self, node: Pick) -> None:
        """An array with an index that is not a constant would leave the registers."""
        value, index, wanted = node.value, node.step, node.wanted
        name = self.name(node, wish=f"own_{self.notes.names.get(value, 'value')}")
        self.line(f"{c_type(node).c_name} {name} = 0;")
        with self.loops(index.indices):
            self.line(f"if ({self.code(index)} == {self.code(wanted)}) {name} = {self.code(value)};", value)
        self.scopes.open[-1].values[node] = Code(name)


def _split_off_slot(offset: Node) -> tuple[Node, Node]:
    """Where an offset in a loop may wrap, the compiler would keep an address for each slot of it."""
    form = Linear.of((offset, 1))
    slots = [e for e in form.terms if isinstance(e, IndexValue) and e.index.run in (Run.UNROLLED, Run.SHORT)]
    if not (slots and offset.wraps and any(index.run is Run.LOOP for index in offset.indices)):
        return offset, ZERO
    slot = Linear({each: form.terms[each] for each in slots}).node()
    return integers.subtract(offset, slot), slot


def _costly_to_repeat(roots: Sequence[Node], nodes: Sequence[Node]) -> set[Node]:
    """The links at which to keep a long chain that several loops need, or each would spell all of it out."""
    users: dict[Node, object] = {}  # the one load, reduction or store that needs a node; None for several
    for root in roots:
        users[root] = None if root in users else object()
    for node in reversed(nodes):
        user = node if node.is_fetched else users[node]
        for arg in node.args:
            users[arg] = user if users.get(arg, user) is user else None
    costly, steps = set(), dict.fromkeys(nodes, 0)
    for node in nodes:
        if node.args and not node.is_fetched and any(index.is_unrolled for index in node.indices):
            steps[node] = 1 + sum(steps[arg] for arg in node.args)
            if steps[node] > _LONGEST_REPEATED and users[node] is None:
                costly.add(node)
                steps[node] = 0
    return costly


def _masks_of_slots(nodes: Sequence[Node]) -> set[Node]:
    """Which elements of each ragged pack are live. Nearly every loop over the slots needs that."""
    masks = (node.mask for node in nodes if isinstance(node, InPack))
    return {each for each in masks if each.args and any(index.is_unrolled for index in each.indices)}


def extents(indices: Iterable[Index]) -> str:
    return "".join(f"[{index.count.integer}]" for index in indices)
