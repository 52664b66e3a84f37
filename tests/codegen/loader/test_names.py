"""A name that the loader accepts works, also when C, CUDA or the generator has a use of its own for it."""

import numpy as np
import pytest

import kernspec
from kernspec.codegen.choices import example_variants
from kernspec.codegen.kernels import build_program
from kernspec.runtime import nvrtc

SCALARS = ("max", "fmaf", "memcpy", "lane", "tile", "i", "k", "len", "type", "args", "half", "uint", "inf")


@pytest.mark.parametrize(("name", "family"), [("main", "map"), ("exp", "reduce"), ("printf", "scan")])
def test_familiar_names_work_for_an_operation_and_its_arguments(write, name, family):
    inputs = "".join(f"\n  {each}: int32" for each in SCALARS)
    op = kernspec.load(
        write(
            f"name: {name}\ntypes:\ninputs:\n  x: int32[rows, width]{inputs}\noutputs:\n  y: int32[rows]\n"
            f"kernel:\n  template: {family}\n  over: {{r: rows}}\n"
            f"  body: y[r] = sum(x[r, c] for c in range(width)) + {' + '.join(SCALARS)}"
        )
    )
    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    y = op(x, **{each: 100 << bit for bit, each in enumerate(SCALARS)})
    assert y.tolist() == [819_103, 819_112]
    assert nvrtc.compile_program(build_program(op.spec, example_variants(op.spec)[0]), "sm_90").image
