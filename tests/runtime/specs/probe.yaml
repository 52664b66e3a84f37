name: probe
doc: Report what a hand-written kernel was given, with parameters of every size.
inputs:
  x: int32[n]
  tiny: int8 = -3
  wide: uint64 = 5
  fraction: float16 = 0.5
  flag: bool = True
  precise: float64 = 0.1
  words: int32 = 0
  blocks: int32 = 0
outputs:
  seen: float64[8]
tune:
  threads: [32, 64]
reference: |
  seen = np.array([x.sum(), tiny, wide >> 60, fraction, flag, precise, 0, 0])
kernel:
  template: probe.cu.j2
  grid: blocks if blocks else resident_blocks
  block: threads
  shared_bytes: 4 * words
  cooperative: true
