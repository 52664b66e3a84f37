name: domino_gru_update
doc: |
  One step of a GRU cell with no bias, whose input projection is a row of a table.

  The gates come in PyTorch's order r, z, n, so with `gru_input_table = embedding @ weight_ih.T` this is
  `torch.nn.GRUCell(bias=False)`. A token id that is out of range reads a row of zeros.
types:
  Id: [int32, int64]
static: [gru_dim]
inputs:
  gru_input_table: float16[vocab, 3 * gru_dim]
  token_ids: Id[batch, token_stride]
  gru_weight_hh: float16[3 * gru_dim, gru_dim]
  h_in: float16[batch, gru_dim]
  token_offset:
    type: int32 = 0
    doc: The column of `token_ids` to read.
outputs:
  h_out: float16[batch, gru_dim]
requires:
  - that: 0 <= token_offset < token_stride
    message: token_offset must be a column of token_ids
reference: |
  tokens = token_ids[:, token_offset]
  known = (tokens >= 0) & (tokens < vocab)
  from_token = np.zeros((batch, 3 * gru_dim))
  from_token[known] = gru_input_table[tokens[known]]
  state = h_in.astype(np.float64)
  xr, xz, xn = np.split(from_token, 3, axis=1)
  yr, yz, yn = np.split(state @ gru_weight_hh.astype(np.float64).T, 3, axis=1)
  r, z = 1 / (1 + np.exp(-xr - yr)), 1 / (1 + np.exp(-xz - yz))
  h_out = (1 - z) * np.tanh(xn + r * yn) + z * state
kernel:
  template: reduce
  over: {g: gru_dim, b: batch}  # neighbouring groups share their rows of the weights
  body: |
    token = token_ids[b, token_offset]
    x = lambda gate: gru_input_table[token, gate * gru_dim + g]
    y = lambda gate: sum(gru_weight_hh[gate * gru_dim + g, k] * h_in[b, k] for k in range(gru_dim))
    r = sigmoid(x(0) + y(0))
    z = sigmoid(x(1) + y(1))
    n = tanh(x(2) + r * y(2))
    h_out[b, g] = (1 - z) * n + z * h_in[b, g]
tests:
  ranges:
    token_ids: [-1, vocab + 1]
    token_offset: [0, token_stride - 1]
    gru_input_table: [-2, 2]
    gru_weight_hh: [-0.25, 0.25]
    h_in: [-1, 1]
  cases:
    real_size: {batch: 2, gru_dim: 1024, vocab: 5, token_stride: 3}
    # A row of infinite weights saturates its own gate. No padded term of the row before may see it.
    saturated: &saturated
      Id: int64
      gru_dim: 33
      batch: 3
      ranges: {h_in: [0.25, 1]}
      setup: gru_weight_hh[1:2 * gru_dim:2] = np.inf
    saturated_12: {<<: *saturated, batch: 12}
    saturated_40: {<<: *saturated, batch: 40}
    saturated_wide: &wide {<<: *saturated, Id: int32, gru_dim: 129}
    saturated_wide_12: {<<: *wide, batch: 12}
    saturated_wide_40: {<<: *wide, batch: 40}
workloads:
  batch_1: &step
    Id: int32
    batch: 1
    gru_dim: 1024
    vocab: 32768
    token_stride: 15
    token_offset: 0
    moved_bytes: 6 * gru_dim * gru_dim + 10 * batch * gru_dim
  batch_8: {<<: *step, batch: 8}
