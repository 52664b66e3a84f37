"""Inputs for which every order of a sum gives the same bits."""

import numpy as np


def whole(*shape, dtype=np.float32, most=9):
    """Small whole numbers, seeded by the shape."""
    return np.random.default_rng(shape).integers(-most, most + 1, shape).astype(dtype)
