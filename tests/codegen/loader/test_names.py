"""A name that the loader accepts works, also when C, CUDA or the generator has a use of its own for it."""

import re

import numpy as np
import pytest

import kernspec
from kernspec.codegen.build import build_program
from kernspec.codegen.variants.combinations import example_variants
from kernspec.runtime.cuda import nvrtc
from tests import names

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


def spec_of(write, chosen, kind):
    """y[i] is x[i] plus 1 for each name, which is a scalar or a value of the formula."""
    lines = ["the_total0 = the_x[the_i]"]
    for at, name in enumerate(chosen):
        if kind == "local":
            lines += [f"{name} = the_total{at} + 1", f"the_total{at + 1} = {name}"]
        else:
            lines += [f"the_total{at + 1} = the_total{at} + {name}"]
    lines += [f"the_y[the_i] = the_total{len(chosen)}"]
    scalars = "".join(f", {name}: float32 = 1" for name in chosen if kind != "local")
    return write(
        f"types:\ninputs: {{the_x: 'float32[the_n]'{scalars}}}\noutputs: {{the_y: 'float32[the_n]'}}\n"
        "reference: the_y = 0\nkernel:\n  template: map\n  over: {the_i: the_n}\n  body: |\n    "
        + "\n    ".join(lines)
    )


@pytest.mark.parametrize("kind", ["scalar", "local"])
def test_nvrtcs_macros_and_the_cpu_runs_own_names_work_in_a_formula(write, kind):
    own = [name for name in names.identifiers_in("cpu/shim") if re.match("ks_|mem|clock", name)]
    chosen = ["std", *names.nvrtc_macros(), *own]
    assert {"CUDART_VERSION", "NV_IS_DEVICE", "ks_cpu_place"} <= set(chosen)
    op = kernspec.load(spec_of(write, chosen, kind))
    assert op(np.array([0, 0.5], np.float32)).tolist() == [len(chosen), len(chosen) + 0.5]
    nvrtc.check_program(build_program(op.spec, example_variants(op.spec)[0]), "sm_90")


@pytest.mark.parametrize(
    "name",
    ["float8_e5m2", "float8_e8m0fnu", "float4_e2m1fn", "uniform", "topk", "len", "fetch_add", "popcount"],
)
def test_a_specs_own_name_hides_a_dtype_or_a_function(tmp_path, name):
    path = tmp_path / "own.yaml"
    path.write_text(
        f"name: own\ninputs: {{x: 'int32[{name}]'}}\noutputs: {{y: 'int32[{name}]'}}\n"
        f"reference: y = x + {name}\nkernel: {{over: {{i: {name}}}, body: 'y[i] = x[i] + {name}'}}"
    )
    op, x = kernspec.load(path), np.int32([1, 2])
    assert op(x).tolist() == op.reference(x).tolist() == [3, 4]
