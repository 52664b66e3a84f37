"""An embedding lookup in Triton, for the cost of its launch and of its first call."""

import triton
import triton.language as tl
from torch import Tensor

BLOCK = 1024


@triton.jit
def _lookup(ids, table, output, hidden: tl.constexpr, block: tl.constexpr):
    position = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * block + tl.arange(0, block)
    token = tl.load(ids + position).to(tl.int64)
    row = tl.load(table + token * hidden + columns, mask=columns < hidden)
    tl.store(output + position * hidden + columns, row, mask=columns < hidden)


def embedding_lookup(ids: Tensor, table: Tensor, output: Tensor) -> None:
    hidden = table.shape[1]
    _lookup[ids.numel(), -(-hidden // BLOCK)](ids, table, output, hidden, BLOCK)
