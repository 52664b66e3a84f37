"""Name the values that the author did not, after what they are for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from kernspec.codegen.ir.chunks import Chunk, InPack
from kernspec.codegen.ir.effects import Effect, Formula, Loop, flatten, nodes_of
from kernspec.codegen.ir.nodes import Assume, Convert, Node, walk
from kernspec.codegen.ir.reductions import Combined, Scan
from kernspec.codegen.ir.tensors import FromTensor, Load
from kernspec.codegen.model.dtypes import BOOL


def name_reductions(formula: Formula) -> None:
    """Before a family takes them apart, so that each has one name in every kernel."""
    names = formula.notes.names
    for node, wish in wishes(formula.effects, (), names).items():
        if isinstance(node, Combined):
            names.setdefault(node, wish)


def wishes(
    effects: Iterable[Effect],
    roots: Iterable[Node],
    names: Mapping[Node, str],
    uses: Iterable[tuple[Node, str]] = (),
) -> dict[Node, str]:
    """A name for each value: the author's, or one from its nearest user that has a name, or a tensor's."""
    effects = list(effects)
    found = {node: (use, use) for node, use in uses}  # the name, and the stem for those of its operands
    for effect in flatten(effects):
        for node, wish in _of_effect(effect):
            found.setdefault(node, wish)
    named = {}
    for node in reversed(list(walk([*nodes_of(effects), *roots]))):
        name, stem = found.get(node, ("own", "own"))
        if node in names:
            name = stem = names[node]
        elif isinstance(node, InPack):
            name = "is_live"
        elif isinstance(node, Scan) and node.term.dtype is BOOL:
            name = f"{names.get(node.term, stem)}_count"
        elif isinstance(node, Combined):
            name = f"{stem.removesuffix(f'_{node.combiner.name}')}_{node.combiner.name}"
        named[node] = name
        if isinstance(node, Assume | Convert):  # it is often spelled as its operand
            found[node.operand] = (name, stem) if node in names else found.get(node.operand, (name, stem))
        for operand, wish in _of_operands(node, name, stem):
            found.setdefault(operand, wish)
    return named


def _of_effect(effect: Effect) -> Iterator[tuple[Node, tuple[str, str]]]:
    if isinstance(effect, Loop):
        yield effect.count, (f"{effect.index.name}_count", effect.index.name)
        return
    tensor = effect.tensor.label or effect.tensor.name
    yield from ((each, (f"{tensor}_offset", f"{tensor}_index")) for each in effect.position)
    yield effect.active, (f"stores_{tensor}", tensor)
    yield effect.value, (f"new_{tensor}", tensor)


def _of_operands(node: Node, name: str, stem: str) -> Iterator[tuple[Node, tuple[str, str]]]:
    if isinstance(node, FromTensor):
        stem = node.tensor.label or node.tensor.name
    if isinstance(node, Load):
        yield node.offset, (f"{stem}_offset", f"{stem}_index")
        yield node.active, (f"reads_{stem}", stem)
    elif isinstance(node, Chunk):
        yield node.column, (f"{stem}_offset", f"{stem}_index")
        yield node.active, (f"reads_{stem}", stem)
    elif isinstance(node, Combined):
        yield node.term, (f"{name}_term", name)
    for operand in node.args:
        ending = "_test" if operand.dtype is BOOL else "" if stem.endswith("_index") else "_part"
        yield operand, (stem + ending, stem)
