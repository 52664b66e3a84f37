"""Specs of thin products. The values are small whole numbers, so every order of a sum gives the same bits."""

import numpy as np

from tests.codegen.families import arrays
from tests.formulas import write_spec

PRODUCT = "sum(x[r, k] * w[o, k] for k in range(n))"


def whole(*shape, dtype=np.float16):
    return arrays.whole(*shape, dtype=dtype, most=4)


def product(
    tmp_path, body=f"y[r, o] = {PRODUCT}", dtype="float16", static=("n", "cols"), over=None, **inputs
):
    inputs = {"x": f"{dtype}[rows, n]", "w": f"{dtype}[cols, n]", **inputs}
    over = over or {"r": "rows", "o": "cols"}
    return write_spec(tmp_path, body, inputs, {"y": "float32[rows, cols]"}, over, None, static=list(static))


def exact(x, w):
    return x.astype(np.float64) @ w.astype(np.float64).T
