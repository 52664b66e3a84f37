name: kpool_expand_topk
doc: |
  Expand each row's selected pools into the token positions that they cover, with -1 for a negative pool id.

  With `always_select_tail` a row has `kpool - 1` more columns, for the newest positions that fill no pool yet.
types:
  Length: [uint32, int32]
static: [pool_topk, kpool, always_select_tail, packed]
define:
  pooled: pool_topk * kpool
  width: pooled + (kpool - 1 if always_select_tail else 0)
inputs:
  pool_ids: int32[rows, pool_topk]
  input_row_offsets:
    type: Length[batch + 1]
    doc: The first row of each request, ascending from 0, and then the number of rows.
  cache_lengths:
    type: Length[batch]
    doc: The tokens that each request had cached before these rows.
  kpool:
    type: int32
    doc: The tokens in a pool.
  always_select_tail: bool = False
  packed:
    type: bool = False
    doc: Put the tail just after the last selected slot, for a consumer that reads only the start of a row.
outputs:
  out_indices: int32[rows, width]
requires:
  - that: kpool >= 1
    message: kpool must be positive
  - that: batch >= 1 or rows == 0
    message: the rows of pool_ids must belong to a request
reference: |
  out_indices = np.full((rows, width), -1, np.int64)
  positions = pool_ids.astype(np.int64)[:, :, None] * kpool + np.arange(kpool)
  out_indices[:, :pooled] = np.where(pool_ids[:, :, None] >= 0, positions, -1).reshape(rows, pooled)
  for request in range(batch if always_select_tail else 0):
      first, end = map(int, input_row_offsets[request : request + 2])
      for row in range(first, end):
          visible = int(cache_lengths[request]) + row - first + 1
          tail = np.arange(visible // kpool * kpool, visible)
          selected = np.flatnonzero(pool_ids[row] >= 0)
          start = (selected.max(initial=-1) + 1) * kpool if packed else pooled
          out_indices[row, start : start + len(tail)] = tail
kernel:
  template: reduce
  over: {r: rows, c: width}
  body: |
    pool = pool_ids[r, c // kpool]
    position = pool * kpool + c % kpool if pool >= 0 else -1
    if always_select_tail:
        request = searchsorted(input_row_offsets, r) - 1
        visible = cache_lengths[request] + r - input_row_offsets[request] + 1
        rest = visible % kpool
        slots = max(j + 1 if pool_ids[r, j] >= 0 else 0 for j in range(pool_topk)) if packed and pool_topk else pool_topk
        i = c - slots * kpool
        out_indices[r, c] = position if i < 0 else visible - rest + i if i < rest else -1
    else:
        out_indices[r, c] = position
tests:
  ranges:
    kpool: [1, 9]
    pool_ids: [-6, 9]
    cache_lengths: [0, 100000]
  setup: |
    cuts = np.sort(rng.integers(0, rows + 1, batch + 1))
    cuts[0], cuts[-1] = 0, rows
    input_row_offsets = cuts.astype(Length)
  cases:
    real_size: {rows: 5, batch: 3, pool_topk: 512, kpool: 4, always_select_tail: true, packed: false}
    real_size_packed: {rows: 5, batch: 3, pool_topk: 512, kpool: 4, always_select_tail: true, packed: true}
    few_selected:
      Length: int32
      rows: 300
      batch: 40
      pool_topk: 7
      kpool: 3
      always_select_tail: true
      packed: true
      ranges: {pool_ids: [-4, 0]}
workloads:
  prefill:
    Length: uint32
    rows: 8192
    batch: 8
    pool_topk: 512
    kpool: 4
    always_select_tail: true
    packed: false
    ranges: {pool_ids: [-1, 30000]}
