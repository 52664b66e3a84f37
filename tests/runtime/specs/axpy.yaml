name: axpy
doc: Scale `x` and add `y`.
types:
  T: [float32, float16, bfloat16]
inputs:
  x: T[*rows, width]
  y: T[*rows, width]
  alpha: float32 = 2
outputs:
  out: {type: "T[*rows, width]", may_alias: x}
reference: |
  out = np.float32(alpha) * x.astype(np.float32) + y.astype(np.float32)
kernel:
  template: map
  over: {r: rows, c: width}
  body: |
    out[r, c] = alpha * x[r, c] + y[r, c]
