name: host_values
doc: Store what the launcher works out on the host.
inputs:
  anchor: int32[1]
  a: int32
  b: int32
  half_value: float16 = 0.0
  brain_value: bfloat16 = 0.0
  tiny_value: float8_e4m3fn = 0.0
outputs:
  whole: int64[14]
  real: float64[5]
define:
  d0: a // b
  d1: a % b
  d2: ceil_div(a, b)
  d3: min(a, b, 3) * max(a, -b)
  d4: next_power_of_2(a)
  d5: a >> abs(b) % 70
  d6: (a << abs(b) % 20) ^ ~b | a & 5
  d7: round(a / 4) + floor(a / 3) + ceil(b / 3)
  d8: sum(k * a for k in range(b % 9, -3, -2) if k != 1)
  d9: 1 if -5 < a <= b or not b else 2
  d10: 1 if a in (0, 7, b) else 0
  d11: (a % 5) ** (b % 4)
  d12: xor(k for k in range(a % 11))
  d13: 1 if any(k == a for k in range(4)) and all(k != b for k in range(2)) else 0
  cube: a ** 3 if b == 777 else 0
  r0: sqrt(abs(a)) + log2(abs(b) + 1) * rsqrt(4)
  r1: a / 4 % 1.5 + b / 4 // 0.5
reference: |
  whole = [d0, d1, d2, d3, d4, d5, d6, d7, d8, d9, d10, d11, d12, d13]
  real = [r0, r1, half_value, brain_value, tiny_value]
tune:
  threads: [32, 64]
kernel:
  template: host_values.cu.j2
  grid: min(resident_blocks, 100) + (0 if a != 12345 else 1)
  block: threads if a != 54321 else 2048
  shared_bytes: 60000
  cooperative: true
