name: awkward
doc: |
  Records, static arrays, solved dims, scratch, aliasing, and names that C has a use for. */ """ {{ x }} ??/
  A line that ends in a backslash \
types:
  T: [float16, int32]
  Out: [float32, int64]
records:
  Window:
    fields: {I: int32, table: "uint64[entries]", step: int16 = 2}
  Extra:
    fields: {gain: float16, bias: "T[text]"}
static: [window]
inputs:
  x: T[*rows, 2 * text + 1]
  window: Window
  extra: Extra = None
  call: float32 = 0.5
  BUFSIZ: uint64 = None
outputs:
  y: {type: "T[*rows, 2 * text + 1]", may_alias: x}
  total: Out[*rows, span]
define:
  span: text + entries
  INT8_MAX: 127
  M_LOG2E: 1 / 0.6931
scratch:
  kept: T[rows]
requires:
  - that: all(window.table[k] > 0 for k in range(entries))
    message: 'no "zero" entries %s \'
  - call >= 0.1
reference: |
  first = x[:, :1].astype(np.float32)
  y = x.copy()
  total = np.zeros((rows, span), np.float32) + first * np.float32(call) + np.float32(window.I * window.step)
  total[:, :entries] += np.asarray(window.table, np.uint64) % 7
  if extra is not None:
      total[:, :text] += extra.bias.astype(np.float32) * np.float32(np.float16(extra.gain))
  if BUFSIZ is not None:
      total += np.float32(BUFSIZ >> 60)
kernel:
  - template: map
    over: {r: rows}
    body: |
      kept[r] = x[r, 0]
  - template: map
    over: {r: rows, c: span}
    body: |
      plain = kept[r] * call + window.I * window.step + window.table[c] % 7
      biased = plain + (extra.bias[c] * extra.gain if given(extra.gain) else 0)
      total[r, c] = biased + (BUFSIZ >> 60 if given(BUFSIZ) else 0)
  - template: map
    when: not aliased(y, x)
    over: {r: rows, c: 2 * text + 1}
    body: |
      y[r, c] = x[r, c]
