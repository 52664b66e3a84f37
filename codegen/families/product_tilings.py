"""The shape of a block's tile of some products, and of each warp's part in it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from kernspec.codegen.families.products import DotProduct, Products
from kernspec.codegen.ir.kernel_effects import WARP
from kernspec.codegen.model.dtypes import FLOAT32
from kernspec.codegen.model.variant import ALIGNMENT

LINES = 8  # rows or columns in one slot of a warp, and also the terms in a lane's pack
HOLDERS = WARP // LINES  # lanes that share a line
_LONGEST_RUN = 32  # terms
PACKS_IN_FLIGHT = 16  # of one thread
_PADDING = 4  # floats after each row of sums, so that a warp's lanes write to different banks
_MOST_SHARED_BYTES = 40 * 1024
_RESIDENT_THREADS = 512


def is_across(products: Products) -> bool:
    """Whether the columns lie side by side in memory, so that a wide load has one term of several."""
    reads = (each.main_read for each in products.members)
    return all(read and read.step(products.columns[-1]) == 1 for read in reads)


def terms_in_run(members: Iterable[DotProduct]) -> int:
    return max(map(_terms_in_run, members))


def _terms_in_run(product: DotProduct) -> int:
    """How many neighbouring terms a lane takes, so that it loads 16 bytes of narrow weights too."""
    read = product.main_read
    if read is None or not any(map(read.runs_along, product.loops)):
        return LINES
    inner = math.prod(each.integer for each in product.counts[1:])
    step = read.step_bytes(product.loops[0]) or ALIGNMENT
    run = min(max(1 << int(ALIGNMENT * inner / step).bit_length() >> 1, LINES), _LONGEST_RUN)
    return run if not product.terms.is_constant else max(math.gcd(run, product.terms.integer), LINES)


@dataclass(frozen=True)
class Tiling:
    column_slots: int  # of each warp
    row_slots: int
    column_warps: int = 1
    term_warps: int = 1
    steps: int = 1  # whose loads start at once
    has_all_rows: bool = False
    is_staged: bool = False  # each warp works out one slot of the rows, for all of them

    @property
    def rows(self) -> int:
        return LINES * self.row_slots

    @property
    def own_rows(self) -> int:
        """Those that one warp works out. Shared memory holds the sums of as many at once."""
        return LINES if self.is_staged else self.rows

    @property
    def columns(self) -> int:
        return LINES * self.column_slots * self.column_warps

    @property
    def pitch(self) -> int:
        return self.columns + _PADDING

    @property
    def threads(self) -> int:
        return WARP * self.column_warps * self.term_warps

    @property
    def resident(self) -> int:
        return 1 if self.is_staged else max(_RESIDENT_THREADS // self.threads, 1)

    def fitted(self, products: Products, threads: int, steps: int | None, most_steps: int) -> Tiling:
        """With as many warps along the terms as they, and shared memory, have room for."""
        members = products.members
        run, terms = terms_in_run(members), max(each.terms.high for each in members)
        strides = -(-terms // (HOLDERS * run))
        room = _MOST_SHARED_BYTES // (FLOAT32.size * len(members) * self.rows * self.pitch)
        warps = min(threads // WARP, room, strides)
        warps = 1 << max(warps, 1).bit_length() >> 1
        packs = len(members) * self.column_slots + self.row_slots * run // LINES
        steps = steps or min(PACKS_IN_FLIGHT // packs, most_steps)
        return replace(
            self, term_warps=warps, steps=1 << max(min(steps, strides // warps), 1).bit_length() >> 1
        )
