name: gemma4_ple_gather
doc: |
  Split each token's row of a per-layer embedding table over the layers of a buffer, in place.

  A layer's result lies densely at the start of its slab: position (b, s) is row `b * seq_len + s` of
  `output_buffer[layer].reshape(-1, hidden)`, and the rest of the slab stays as it is. A placeholder, or an id
  that is out of range, gives zeros. A negative placeholder id matches nothing.
types:
  Id: [int32, int64]
  T: [float16, bfloat16]
static: [layers, hidden]
inputs:
  input_ids: Id[batch, seq_len]
  ple_table: T[vocab, layers * hidden]
  output_buffer: T[layers, max_batch, max_seq, hidden]
  image_token_id: int64 = -1
  audio_token_id: int64 = -1
mutates: [output_buffer]
requires:
  - that: batch <= max_batch and seq_len <= max_seq
    message: output_buffer must have room for input_ids on both axes
  - that: image_token_id < 0 or image_token_id != audio_token_id
    message: image_token_id and audio_token_id must differ
reference: |
  tokens = input_ids.astype(np.int64).ravel()
  is_text = (tokens >= 0) & (tokens < vocab) & (tokens != image_token_id) & (tokens != audio_token_id)
  rows = np.zeros((len(tokens), layers, hidden), T)
  rows[is_text] = ple_table[tokens[is_text]].reshape(is_text.sum(), layers, hidden)
  slabs = output_buffer.reshape(layers, max_batch * max_seq, hidden).copy()
  slabs[:, : len(tokens)] = rows.swapaxes(0, 1)
  output_buffer[...] = slabs.reshape(output_buffer.shape)
kernel:
  template: map
  over: {layer: layers, b: batch, s: seq_len, h: hidden}  # in this order the stores are sequential
  body: |
    token = input_ids[b, s]
    place = b * seq_len + s
    value = 0 if token in (image_token_id, audio_token_id) else ple_table[token, layer * hidden + h]
    output_buffer[layer, place // max_seq, place % max_seq, h] = value
tests:
  ranges:
    input_ids: [-2, vocab + 2]
    image_token_id: [-1, vocab + 2]
    audio_token_id: [-1, vocab + 2]
  cases:
    gemma: {batch: 2, seq_len: 3, max_batch: 3, max_seq: 4, vocab: 9, layers: 35, hidden: 256}
    # Rows this short go through tiles, and these sequences fill several.
    short_rows: &short {batch: 2, seq_len: 520, max_batch: 2, max_seq: 4200, vocab: 9, layers: 3, hidden: 7}
    short_rows_odd: {<<: *short, seq_len: 521}
    single_columns: {<<: *short, seq_len: 4104, layers: 2, hidden: 1}
    single_columns_odd: {<<: *short, seq_len: 4105, layers: 2, hidden: 1}
    worked:
      input_ids: [[1], [0]]
      ple_table: [[1, 2], [3, 4]]
      output_buffer: [[[[9], [9]], [[9], [9]]], [[[9], [9]], [[9], [9]]]]
      image_token_id: -1
      audio_token_id: -1
      expect: {output_buffer: [[[[3], [1]], [[9], [9]]], [[[4], [2]], [[9], [9]]]]}
workloads:
  prefill:
    Id: int32
    T: float16
    batch: 1
    seq_len: 4096
    max_batch: 1
    max_seq: 4096
    vocab: 131072
    layers: 35
    hidden: 256
    image_token_id: -1
    audio_token_id: -1
    ranges: {input_ids: [0, vocab - 1]}
    moved_bytes: 4 * batch * seq_len * layers * hidden
