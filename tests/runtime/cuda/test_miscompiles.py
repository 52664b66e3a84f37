"""What ptxas would get wrong is built without its optimiser, and the generator's own text avoids it."""

import warnings

import numpy as np
import pytest

import kernspec
from kernspec.codegen.program import Program
from kernspec.runtime.cuda import miscompiles, nvrtc
from kernspec.runtime.launch.loaded import program_for
from kernspec.runtime.operation import check_call
from tests.formulas import on, write_spec

SOURCE = """
extern "C" __global__ void clamp(int* x, int bound) {
  const int clamped = max(min(x[threadIdx.x], bound), 0), is_hit = clamped %s bound;
  x[99] = clamped, x[98] = is_hit ? bound : 7;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %%0, 0; @p st.global.b32 [%%1], %%0; }"
               :: "r"(is_hit), "l"(x));
}
"""


def compiled(program):
    """The image for sm_90, and whether it came with the warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        image = nvrtc.compile_program(program, "sm_90").image
    return image, any("would miscompile" in str(each.message) for each in caught)


def test_a_fused_test_of_a_clamp_never_reaches_the_gpu():
    program = Program("clamp", SOURCE % "==", ())
    optimised, _ = nvrtc._compile(program, ["--gpu-architecture=sm_90", *nvrtc.OPTIONS])
    is_faulty = miscompiles.has_fused_clamp_test(optimised, "sm_90")
    assert is_faulty or not nvrtc.version().startswith("13.0.")
    for _ in "new", "cached":
        image, is_warned = compiled(program)
        assert (miscompiles.has_fused_clamp_test(image, "sm_90"), is_warned) == (False, is_faulty)


def test_another_test_of_a_clamp_keeps_the_optimiser():
    assert not compiled(Program("clamp", SOURCE % "<", ()))[1]


def test_the_end_of_a_ragged_row_keeps_the_optimiser():
    op, pitched = kernspec.load("generate_multimodal_indices"), np.zeros((2, 2, 48), np.int32)[..., :33]
    variant = check_call(op, pitched[0], multimodal_indices=pitched[1]).variant
    assert not compiled(program_for(op.spec, variant))[1]


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:NVIDIA's assembler")
def test_a_formula_that_tests_a_clamp_is_right(tmp_path):
    body = "clamped = max(min(x[i], bound), 0)\ny[i] = clamped\nif clamped == bound:\n    hit[i] = 1"
    outputs = {"y": "int32[n]", "hit": {"type": "int8[n]", "fill": 0}}
    path = write_spec(tmp_path, body, {"x": "int32[n]", "bound": "int32"}, outputs, {"i": "n"})
    x = np.arange(-3, 10, dtype=np.int32)
    np.testing.assert_array_equal(on("cuda", path)(x, 4).hit, x >= 4)
