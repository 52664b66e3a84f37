"""Check the rules that every pass must keep. A breach is a fault of the generator, never of a spec."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from kernspec.codegen.ir import printer
from kernspec.codegen.ir.chunks import Chunk, Element
from kernspec.codegen.ir.effects import Effect, Formula, Loop, nodes_of, stores_of
from kernspec.codegen.ir.kernel_effects import (
    Barrier,
    Collect,
    Fold,
    GetState,
    KernelEffect,
    Leave,
    MergeInWarp,
    Multiply,
    Publish,
    PutState,
    PutSums,
    Repeat,
    RunInBlock,
    RunInWarp,
    ScanBlock,
    ScanWarp,
    Shared,
    Stores,
    When,
    nested_effects,
)
from kernspec.codegen.ir.nodes import (
    All,
    Arithmetic,
    Assume,
    Binary,
    BlockIndex,
    Index,
    Live,
    Node,
    Not,
    Run,
    Select,
    Sum,
    ThreadIndex,
    walk,
)
from kernspec.codegen.ir.reductions import Pick, Reduce
from kernspec.codegen.ir.tensors import Bisect, Load, Read, Search, Tensor
from kernspec.codegen.model.dtypes import BOOL, FLOAT32, INT64

_UNPLACED = Read | Search | Live


class MalformedError(AssertionError):
    """The generator has made IR that breaks its own rules."""


def verify_formula(formula: Formula) -> None:
    _verify_stores(formula.effects, frozenset(formula.over), is_placed=False)
    _verify_nodes(nodes_of(formula.effects), is_placed=False)


def verify_kernel(effects: Sequence[KernelEffect]) -> None:
    for effect in nested_effects(effects):
        if isinstance(effect, Stores):
            _verify_stores(effect.effects, None, is_placed=True)
        elif isinstance(effect, MergeInWarp) and not all(each.of.combiner.commutes for each in effect.states):
            raise MalformedError("states that do not commute are merged in no set order")
    _verify_nodes(printer.values_in(effects), is_placed=True)
    _SharedMemory().run(effects, is_uniform=True, repeating=frozenset())


def _verify_stores(effects: Iterable[Effect], open_indices: frozenset[Index] | None, is_placed: bool) -> None:
    for effect in effects:
        if isinstance(effect, Loop):
            inside = None if open_indices is None else open_indices | {effect.index}
            _verify_stores(effect.effects, inside, is_placed)
            continue
        name = effect.tensor.name
        if len(effect.position) != (1 if is_placed else len(effect.tensor.shape)):
            raise MalformedError(f"a store to {name} has {len(effect.position)} indices")
        if effect.active.dtype is not BOOL or any(each.dtype is not INT64 for each in effect.position):
            raise MalformedError(f"a store to {name} needs int64 indices and a bool condition")
        is_added_wide = effect.is_atomic and effect.tensor.dtype.is_small_float
        if effect.value.dtype is not (FLOAT32 if is_added_wide else effect.tensor.dtype):
            raise MalformedError(f"{effect.value.dtype} is stored to {name}, of {effect.tensor.dtype}")
        if open_indices is not None and not all(each.indices <= open_indices for each in effect.nodes):
            raise MalformedError(f"a store to {name} uses an index outside its loop")


def _verify_nodes(roots: Iterable[Node], is_placed: bool) -> None:
    for node in walk(roots):
        if problem := next(_problems(node, is_placed), None):
            raise MalformedError(f"the last of these values {problem}:\n{printer.values_text([node])}")


def _problems(node: Node, is_placed: bool) -> Iterator[str]:
    if node.low > node.high:
        yield "has its bounds swapped"
    if is_placed and (isinstance(node, _UNPLACED) or any(each.run is Run.OPEN for each in node.indices)):
        yield "has not been given to a thread"
    if not is_placed and isinstance(node, Load | Chunk | Bisect | Pick | BlockIndex | ThreadIndex):
        yield "belongs to a thread"
    if isinstance(node, Element) and not all(each.is_unrolled for each in node.position.indices):
        yield "takes an element that is not known when it is compiled"
    integers, conditions, alike = _operands(node)
    if any(each.dtype is not INT64 for each in integers):
        yield "has an operand that should be int64"
    if any(each.dtype is not BOOL for each in conditions):
        yield "has an operand that should be bool"
    if len({each.dtype.name for each in alike}) > 1:
        yield "has operands of two dtypes"


def _operands(node: Node) -> tuple[Sequence[Node], Sequence[Node], Sequence[Node]]:
    """Those that must be int64, those that must be bool, and those that must have one dtype."""
    match node:
        case Sum() | Binary() | Assume():
            return node.args, (), ()
        case Not() | All():
            return (), node.args, ()
        case Select():
            return (), [node.condition], [node.if_true, node.if_false]
        case Arithmetic():
            return (), (), node.args
        case Read():
            return node.position, [node.inside, node.wanted], ()
        case Load():
            return [node.offset], [node.active], ()
        case Chunk():
            return [node.row, node.column], [node.active], ()
        case Search():
            return [node.length], [node.wanted], ()
        case Bisect():
            return [node.length, node.stride], (), ()
        case Reduce():
            return (
                [node.count, node.position],
                [node.keep],
                () if node.combiner.gives_position else [node, node.term],
            )
    return (), (), ()


class _SharedMemory:
    """A barrier must lie between a write and a read of an array, either way round, and all must reach it."""

    def __init__(self) -> None:
        self.written: set[Shared | Tensor] = set()  # since the last barrier
        self.read: set[Shared | Tensor] = set()
        self.filled: set[Shared | Tensor] = set()
        self.has_left = False

    def run(self, effects: Iterable[KernelEffect], is_uniform: bool, repeating: frozenset[Index]) -> None:
        """`repeating` has the loops that are past their first step."""
        for effect in effects:
            match effect:
                case Leave():
                    self.has_left = True
                case Barrier(between=loop):
                    if self.has_left or not is_uniform:
                        raise MalformedError("some threads may not reach a barrier")
                    if loop is None or loop in repeating:
                        self.written, self.read = set(), set()
                case Fold(shared):
                    self._read(shared)
                    self.read.discard(shared)  # each thread writes only where it has read
                    self._write(shared)
                case Publish(shared) | PutState(shared) | ScanWarp(shared) | RunInWarp(shared):
                    self._write(shared)
                case Collect(shared) | GetState(shared) | ScanBlock(shared) | RunInBlock(shared):
                    self._read(shared)
                case Multiply(sums):
                    self._load(printer.values_in(effect))
                    for each in sums:
                        self._write(each.target)
                case PutSums(targets):
                    for target in targets:
                        self._write(target)
                case Stores(stores):
                    self._load(nodes_of(stores))
                    for store in stores_of(stores):
                        if store.tensor.is_shared:
                            self._write(store.tensor)
                case When(condition, body):
                    written, read = set(self.written), set(self.read)
                    self.run(body, is_uniform and _is_uniform(condition), repeating)
                    self.written |= written
                    self.read |= read
                case Repeat(loops, limit, body):
                    for past_first in repeating, repeating.union(loops):
                        self.run(body, is_uniform and _is_uniform(limit), past_first)

    def _load(self, roots: Iterable[Node]) -> None:
        for node in walk(roots):
            if isinstance(node, Load) and node.tensor.is_shared:
                self._read(node.tensor)

    def _write(self, array: Shared | Tensor) -> None:
        if array in self.read:
            raise MalformedError("shared memory is written with no barrier since it was read")
        self.written.add(array)
        self.filled.add(array)

    def _read(self, array: Shared | Tensor) -> None:
        if array in self.written or array not in self.filled:
            raise MalformedError("shared memory is read with no write and barrier before it")
        self.read.add(array)


def _is_uniform(value: Node) -> bool:
    """Whether all the threads of a block have the same."""
    return not any(isinstance(each, ThreadIndex) or each.is_fetched for each in walk([value]))
