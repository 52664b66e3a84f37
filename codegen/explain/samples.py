"""Sizes at which to look at a spec's kernels, and the numbers that a kernel's values take there."""

from __future__ import annotations

import contextlib
import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from kernspec.codegen.host import partial
from kernspec.codegen.host.evaluate import evaluate
from kernspec.codegen.ir.evaluate import evaluator
from kernspec.codegen.ir.nodes import Apply, FromHost, Index, IndexValue, Node, walk
from kernspec.codegen.model.spec import Data, Spec
from kernspec.codegen.model.syntax import Expr
from kernspec.codegen.model.variant import Variant
from kernspec.codegen.program import Launch, Stride

SM_COUNT = 132  # an H100's and an H200's
USUAL_DIM = 256
_UNKNOWN_LENGTH = 32
_STRIDE = 2**16


@dataclass(frozen=True)
class Sample:
    values: Mapping[str, Any]

    @classmethod
    def of(cls, spec: Spec, variant: Variant, given: Mapping[str, Data], sm_count: int = SM_COUNT) -> Sample:
        """A dim that is not `given` is USUAL_DIM, and a scalar has its default, or is 1."""
        facts = partial.presence(spec, variant.given) | dict(variant.dtypes)
        facts |= {name: given.get(name, USUAL_DIM) for name in spec.dims}
        for name, each in spec.arguments.items():
            if each.shape is None and variant.has(each):
                facts[name] = given.get(name, 1 if each.default is None else each.default)
        knobs = {name: variant.knobs.get(name, choices[0]) for name, choices in spec.tune.items()}
        return cls({**partial.derive(spec, facts | dict(variant.statics)), **knobs, "sm_count": sm_count})

    def host(self, expr: Expr) -> int:
        """0 if these sizes do not give it a value."""
        with contextlib.suppress(ArithmeticError, TypeError, ValueError):
            return int(evaluate(expr, self.values))
        return 0

    def launches(self, launch: Launch) -> bool:
        if launch.when and not self.host(launch.when):
            return False
        return launch.asks_for_resident_blocks or all(self.host(axis) > 0 for axis in launch.grid)

    def guess(self, node: Node, args: list[int]) -> int:
        """For what is not index arithmetic. Data looks random, and a function moves as its operands do."""
        if isinstance(node, FromHost):
            return _STRIDE if isinstance(node.param, Stride) else self.host(node.param.value)
        if isinstance(node, Apply) and node.function == "elements_between":
            return (1 << args[1]) - (1 << args[0])
        if node.is_fetched:
            return zlib.crc32(repr(args).encode()) % 4096
        return sum(args)

    def length(self, count: Node) -> int:
        """The steps of a loop, with the indices around it halfway."""

        def other(node: Node, args: list[int]) -> int:
            if isinstance(node, IndexValue):
                return self.length(node.index.count) // 2
            return self.guess(node, args)

        if any(node.is_fetched for node in walk([count])):
            return min(_UNKNOWN_LENGTH, max(count.high, 0))
        return max(evaluator(count, lambda _: True)(other), 0)

    def points(self, indices: Iterable[Index]) -> int:
        return math.prod(self.length(index.count) for index in indices)
