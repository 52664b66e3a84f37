"""Drop the tests that `requires` has settled before any kernel runs."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from kernspec.codegen import partial
from kernspec.codegen.formula.bindings import Bindings
from kernspec.codegen.formula.graph import FALSE, ONE, TRUE, Node, Op
from kernspec.codegen.formula.integers import Linear
from kernspec.codegen.formula.memory import Formula
from kernspec.codegen.formula.rewrite import Rewriter


def with_requires(formula: Formula, bindings: Bindings) -> Formula:
    settling = _Settling(formula, bindings)
    return replace(formula, effects=settling.effects(formula.effects)) if settling.most else formula


class _Settling(Rewriter):
    def __init__(self, formula: Formula, bindings: Bindings) -> None:
        super().__init__(formula.notes)
        self.most: dict[frozenset[tuple[Node, int]], int] = {}  # the highest value of each sum of terms
        for a, b, gap in _orderings(bindings):
            difference = Linear.of((a, 1), (b, -1), (ONE, gap), exact=True)
            terms = frozenset(difference.terms.items())
            self.most[terms] = min(-difference.offset, self.most.get(terms, -difference.offset))

    def visit(self, node: Node) -> Node:
        node = super().visit(node)
        if node.op is Op.LESS and not node.indices:
            a, b = node.args
            return TRUE if self._proves(a, b, gap=1) else FALSE if self._proves(b, a, gap=0) else node
        return node

    def _proves(self, a: Node, b: Node, gap: int) -> bool:
        """Whether a + gap <= b in every call."""
        difference = Linear.of((a, 1), (b, -1), (ONE, gap), exact=True)
        most = self.most.get(frozenset(difference.terms.items()))
        return most is not None and most + difference.offset <= 0


def _orderings(bindings: Bindings) -> Iterator[tuple[Node, Node, int]]:
    """Each (a, b, gap) for which `requires` says that a + gap <= b."""
    for requirement in bindings.spec.requires:
        for part in partial.conjuncts(requirement.condition.tree, bindings.facts):
            if not isinstance(part, ast.Compare):
                continue
            a, b = bindings.exact(part.left), bindings.exact(part.comparators[0])
            if a is None or b is None:
                continue
            if isinstance(part.ops[0], ast.Lt | ast.LtE | ast.Eq):
                yield a, b, isinstance(part.ops[0], ast.Lt)
            if isinstance(part.ops[0], ast.Gt | ast.GtE | ast.Eq):
                yield b, a, isinstance(part.ops[0], ast.Gt)
