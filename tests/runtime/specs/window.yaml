name: window
doc: Records, a static array, a mutated input, scratch, several outputs and a dtype that is a keyword.
types:
  Out: [float32, float16]
records:
  Window: {doc: The part to read., fields: {start: int32, length: int32, weights: "uint64[taps]"}}
  Space: {fields: {staged: "int64[batch, window.length]"}}
static: [window.weights]
inputs:
  x: int32[batch, seq_len]
  calls: int32[batch]
  window: Window
  bias: int32[batch] = None
mutates: [calls]
outputs:
  picked: int64[batch, window.length]
  halves: Out[batch, window.length]
scratch:
  space: Space
requires:
  - that: window.start >= 0 and window.start + window.length <= seq_len
    message: the window must lie inside x
  - taps >= 1
reference: |
  part = x[:, window.start : window.start + window.length].astype(np.int64)
  if bias is not None:
      part = part + bias[:, None]
  picked = part ^ np.bitwise_xor.reduce(window.weights).astype(np.int64)
  halves = part.astype(np.float32) / 2
  calls += 1
kernel:
  - template: map
    over: {b: batch, i: window.length}
    body: |
      space.staged[b, i] = x[b, window.start + i] + (bias[b] if given(bias) else 0)
  - template: map
    over: {b: batch, i: window.length}
    body: |
      picked[b, i] = space.staged[b, i] ^ xor(window.weights[k] for k in range(taps))
      halves[b, i] = space.staged[b, i] / 2
  - template: map
    over: {b: batch}
    body: |
      calls[b] = calls[b] + 1
