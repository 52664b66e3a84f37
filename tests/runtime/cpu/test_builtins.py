"""CUDA's built-in functions give the values that CUDA documents."""

import math

import numpy as np
import pytest

INTEGERS = {
    "__popc(0xf0f0)": 8,
    "__popcll(~0ull)": 64,
    "__clz(0)": 32,
    "__clz(1)": 31,
    "__clzll(0)": 64,
    "__ffs(0)": 0,
    "__ffs(8)": 4,
    "__ffsll(1ll << 40)": 41,
    "__brev(6)": 0x60000000,
    "__umulhi(0xffffffff, 0xffffffff)": 0xFFFFFFFE,
    "__mulhi(-2, 3)": -1,
    "__umul64hi(1ull << 63, 6)": 3,
    "__mul64hi(-(1ll << 62), 8)": -2,
    "__mul24(-3, 0x1000005)": -15,
    "__byte_perm(0x33221100, 0x77665544, 0x0572)": 0x00557722,
    "__funnelshift_l(0x80000000, 1, 33)": 3,
    "__funnelshift_rc(1, 2, 40)": 2,
    "__dp4a(int(0xff020304), 0x01010102, 10)": 22,
    "__dp4a(0xff020304u, 0x01010102u, 10u)": 278,
    "__float_as_uint(-1.0f)": 0xBF800000,
    "__float_as_int(__int_as_float(0x7fc00123))": 0x7FC00123,
    "__double_as_longlong(1.0)": 0x3FF << 52,
    "__double2hiint(__hiloint2double(5, -1))": 5,
    "__float2int_rn(2.5f)": 2,
    "__float2int_rd(-0.5f)": -1,
    "__float2int_rz(1e20f)": 2**31 - 1,
    '__float2int_rz(nanf(""))': 0,
    "__float2uint_rz(-3.0f)": 0,
    "__double2ll_ru(-1e300)": -(2**63),
    "min(-1, 1u)": 1,
    "max(-1ll, -2ll)": -1,
    "abs(-(1ll << 40))": 2**40,
    "signbit(fminf(0 * one, -0.0f * one)) + 2 * signbit(fmaxf(-0.0f * one, 0 * one))": 1,
    "isnan(sqrtf(-1)) + isinf(logf(0)) + isfinite(1.0)": 3,
    "(long long)(((unsigned __int128)1 << 100) % (threadIdx.x + 1000003))": 2**100 % 1000003,
    "char(200) < 0": 1,
    "alignof(float4) + alignof(short2) + alignof(uchar4) + alignof(int3) + sizeof(double2)": 44,
    "make_uint3(1, 2, 3).z + make_longlong2(4, 5).y + dim3(blockDim).y + warpSize": 41,
}
FLOATS = {
    "fmaf(1 + 0x1p-20f, 1 - 0x1p-20f, -one)": -(2.0**-40),
    "(one + 0x1p-20f) * (one - 0x1p-20f) - 1": 0,  # never fused
    "expf(one)": math.e,
    "__expf(one)": math.e,
    "exp2f(3 * one)": 8,
    "logf(2 * one)": math.log(2),
    "log2f(8 * one)": 3,
    "sqrtf(2 * one)": math.sqrt(2),
    "rsqrtf(4 * one)": 0.5,
    "rsqrt(16.0 * one)": 0.25,
    "sinf(one)": math.sin(1),
    "cosf(one)": math.cos(1),
    "tanhf(one)": math.tanh(1),
    "erff(one)": math.erf(1),
    "erf(double(one))": math.erf(1),
    "powf(3 * one, 4)": 81,
    "floorf(-1.5f * one)": -2,
    "ceilf(-1.5f * one)": -1,
    "rintf(2.5f * one)": 2,
    "roundf(2.5f * one)": 3,
    "truncf(-1.5f * one)": -1,
    "fabsf(-one)": 1,
    'fminf(nanf(""), one) + fmaxf(one, nanf("")) + max(one, 0.5) + fmin(one, 2)': 4,
    "__fdividef(one, 4)": 0.25,
    "__frcp_rn(8 * one)": 0.125,
    "__saturatef(3 * one)": 1,
    "sizeof(exp(one))": 4,
    "__int2float_rz(0x7fffffff) - 0x1p31": -128,
    "__ll2float_ru((1ll << 40) + 1) - 0x1p40": 2**17,
    "__double2float_rz(-1e300)": -float(np.finfo(np.float32).max),
}


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "checked"])
def results(kernels, request):
    lines = [f"integers[{i}] = {text};" for i, text in enumerate(INTEGERS)]
    lines += [f"floats[{i}] = {text};" for i, text in enumerate(FLOATS)]
    text = "__launch_bounds__(32, 1) __forceinline__ __device__ float unit(int k) { return k; }\n"
    text += "KERNEL all(long long* integers, double* floats, int k) {\nconst float one = unit(k);\n"
    integers, floats = np.zeros(len(INTEGERS), np.int64), np.zeros(len(FLOATS))
    kernels(text + "\n".join(lines) + "}", request.param).run("all", 1, 1, integers, floats, 1)
    return dict(zip([*INTEGERS, *FLOATS], [*integers.tolist(), *floats.tolist()], strict=True))


def test_integer_results_are_exact(results):
    assert {text: results[text] for text in INTEGERS} == INTEGERS


def test_float_results_are_right_to_float32_precision(results):
    assert {text: results[text] for text in FLOATS} == pytest.approx(FLOATS, rel=2e-7, abs=0)


def test_built_ins_whose_names_a_macro_pastes_together_are_found(kernels):
    text = """#define JOIN(a, b) a##b
    KERNEL pasted(int* y) {
      const JOIN(float, 2) pair = {2.5f, 0};
      JOIN(atomic, Add)(y, JOIN(__float2int_, ru)(pair.x));
    }"""
    kernels(text).run("pasted", 1, 2, y := np.zeros(1, np.int32))
    assert y[0] == 6
