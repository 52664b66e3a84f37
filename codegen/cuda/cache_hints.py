"""What a schedule knows of the caches, for the loads and stores that it has placed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from kernspec.codegen.ir import integers
from kernspec.codegen.ir.chunks import Chunk
from kernspec.codegen.ir.nodes import IndexValue, Node, walk
from kernspec.codegen.ir.reductions import Reduce
from kernspec.codegen.ir.rewrite import substituted
from kernspec.codegen.ir.tensors import Load


@dataclass(frozen=True)
class CacheHints:
    kept: frozenset[Node] = frozenset()  # loads that should stay in the cache
    last: frozenset[Node] = frozenset()  # loads of what no later pass needs; with any, stores leave it too
    ahead: frozenset[Node] = frozenset()  # loads whose next step should be on its way
    fills_registers: bool = False  # with what it loads, so a mask is better worked out again than kept


def streaming_loads(roots: Iterable[Node]) -> frozenset[Node]:
    """Those that `roots` make themselves, of tensors with as many axes as any of them."""
    nodes = walk(roots, lambda each: not isinstance(each, Reduce))
    loads = [node for node in nodes if isinstance(node, Load | Chunk)]
    most = max((len(each.tensor.shape) for each in loads), default=0)
    return frozenset(each for each in loads if len(each.tensor.shape) == most)


def next_step(offset: Node, active: Node) -> tuple[Node, Node] | None:
    """An access one step later in its loop, unless that would take a load of its own."""
    loops = [index for index in offset.indices if index.step]
    if len(loops) != 1 or not (step := loops[0].step):
        return None
    if any(node.is_fetched and loops[0] in node.indices for node in walk([offset, active])):
        return None
    later = {loops[0]: integers.add(IndexValue(loops[0]), step)}
    return substituted(offset, later), substituted(active, later)
