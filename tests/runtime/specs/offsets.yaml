name: offsets
doc: A scan, whose program needs buffers of its own for a long `x`.
inputs: {x: "int32[n]"}
outputs: {y: "int32[n]"}
reference: y = np.cumsum(x) - x
kernel: {template: scan, over: {i: n}, body: "y[i] = prefix_sum(x[i])"}
