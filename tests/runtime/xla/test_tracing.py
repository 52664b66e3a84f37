"""What users write inside `jax.jit`."""

import collections
import functools

import ml_dtypes
import numpy as np
import pytest

from kernspec import ArgumentError

jax = pytest.importorskip("jax")
jnp = jax.numpy
assert_equal = np.testing.assert_array_equal

X = np.arange(32, dtype=np.float32).reshape(4, 8)
IDS = X.astype(np.int32)
CALLS = np.arange(4, dtype=np.int32)
KEYS = np.ones((2, 1, 1, 8), np.float16)
WIDE = """
name: wide
inputs: {x: "int32[n]", offsets: "int64[n]", shift: "int64[]"}
outputs: {y: "int32[n]"}
scratch: {sums: "int64[n]"}
reference: y = (x + offsets) >> shift
kernel:
  - {template: map, over: {i: n}, body: "sums[i] = x[i] + offsets[i]"}
  - {template: map, over: {i: n}, body: "y[i] = sums[i] >> shift"}
"""
SWAP = """
name: swap
records:
  Pair: {fields: {left: "float32[n]", right: "float32[n]"}}
inputs: {pair: Pair, step: "float32[n]", count: "int32[n] = None"}
mutates: [pair, count]
reference: pass
kernel:
  template: map
  over: {i: n}
  body: |
    left, right = pair.left[i], pair.right[i]
    pair.left[i] = right + step[n - 1 - i]
    pair.right[i] = left - 1
    if given(count):
        count[i] = count[i] + 1
"""


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_a_call_runs_between_xlas_own_kernels(load, platform, dtype):
    op = load("axpy")
    out = jax.jit(lambda x: op(x + 1, op(x, x, alpha=1), alpha=-1) * 2)(X.astype(dtype))
    assert (out.dtype, out.device.platform) == (dtype, platform)
    assert_equal(np.asarray(out, np.float32), 2 * X - 2)


def test_an_fp8_table_with_scales_and_a_plain_one_without_agree_with_the_reference(load, platform):
    op, table = load("embedding_lookup"), X.astype(ml_dtypes.float8_e4m3fn)
    ids, scales = np.array([[1, 9, 3]], np.int32), np.full((4, 1), 2, np.float32)
    assert_equal(jax.jit(op)(ids, table, scales), op.reference(ids, table, scales))
    assert_equal(jax.jit(op)(ids, X.astype(np.float16)), op.reference(ids, X.astype(np.float16)))


def test_records_scratch_and_several_outputs_come_with_the_mutated_input(load, platform, x64):
    op = load("window")
    window = op.records["Window"](2, 3, np.array([1, 2**63 + 4], np.uint64))
    calls = jnp.asarray(CALLS)
    got = jax.jit(lambda x, calls: op(x, calls, window, bias=calls, Out=jnp.float16))(IDS, calls)
    expected = op.reference(IDS, CALLS.copy(), window, bias=CALLS, Out="float16")
    assert got._fields == ("picked", "halves", "calls") and got.halves.dtype == np.float16
    for ours, theirs in zip(got, [*expected, CALLS + 1], strict=True):
        assert_equal(ours, theirs)
    assert_equal(calls, CALLS)


def test_one_array_may_be_passed_for_several_that_are_written(write_spec, platform):
    op, pair = write_spec(SWAP), collections.namedtuple("pair", "left right")
    for donated in ((), 0):
        got = jax.jit(lambda x: op(pair(x, x), x), donate_argnums=donated)(jnp.asarray(X[0]))
        assert (got.pair_left.tolist(), got.count) == ([7] * 8, None)
        assert_equal(got.pair_right, X[0] - 1)
    assert_equal(jax.jit(op)(pair(X[0], X[1]), X[2], IDS[0]).count, IDS[0] + 1)


def test_a_donated_array_is_updated_where_it_lies(load, platform):
    cache = jnp.zeros((2, 1, 4, 8), np.float16)
    address = cache.unsafe_buffer_pointer()
    cache = jax.jit(load("kv_cache_append"), donate_argnames="cache")(KEYS, CALLS[1:3], cache)
    assert cache.unsafe_buffer_pointer() == address
    assert cache[:, 0, :, 0].tolist() == [[0, 1, 0, 0], [0, 0, 1, 0]]


def test_an_output_takes_the_memory_of_an_input_that_it_may_alias(load, platform):
    op, x = load("axpy"), jnp.asarray(X) + 0  # in memory that is not NumPy's
    out, before = jax.jit(lambda x: (op(x, x, out=x), x + 0))(x)
    assert_equal(jnp.stack([out, before, x]), [3 * X, X, X])
    address = x.unsafe_buffer_pointer()
    out = jax.jit(lambda x, y: op(x, y, out=x), donate_argnums=0)(x, X)
    assert out.unsafe_buffer_pointer() == address
    assert_equal(out, 3 * X)


def test_scan_carries_a_mutated_input(load, platform):
    op = load("kv_cache_append")

    def step(cache, position):
        return op(KEYS * (position + 1).astype(np.float16), jnp.full(2, position), cache), None

    cache, _ = jax.lax.scan(step, jnp.zeros((2, 1, 4, 8), np.float16), jnp.arange(3))
    assert cache[:, 0, :, 0].tolist() == [[1, 2, 3, 0]] * 2


def test_a_programs_own_buffers_serve_a_long_scan(load, platform):
    op = load("offsets")
    x = np.arange(300_000, dtype=np.int32) % 3
    assert_equal(jax.jit(lambda x: op(op(x) % 2))(x), op.reference(op.reference(x) % 2))


def test_a_cooperative_hand_written_kernel_gets_each_scalar(load, platform, x64):
    seen = jax.jit(functools.partial(load("probe"), wide=2**63, words=16))(CALLS)
    assert seen[:6].tolist() == [6, -3, 8, 0.5, 1, 0.1]


def test_empty_arrays_go_in_and_come_out(load, platform):
    assert jax.jit(load("axpy"))(X[:0], X[:0]).shape == (0, 8)
    op, ids = load("embedding_lookup"), IDS[:1]
    assert not jax.jit(op)(ids, np.zeros((0, 8), np.float16)).any()


def test_a_transposed_operand_is_read_as_it_is_indexed(load, platform):
    op = load("axpy")
    assert_equal(jax.jit(lambda x, y: op(x.T, y).T)(X, X.reshape(8, 4)), 2 * X + X.reshape(8, 4).T)


def test_constants_and_scratch_keep_64_bits_without_x64(write_spec, platform):
    op, offsets = write_spec(WIDE), np.arange(4) << 40
    assert jax.jit(lambda x: op(x, offsets, 40))(CALLS).tolist() == [0, 1, 2, 3]
    assert jax.vmap(lambda x: op(x, offsets, np.int64(39)))(IDS[:2, :4]).tolist() == [[0, 2, 4, 6]] * 2


def test_other_values_of_64_bits_ask_for_x64(load, write_spec):
    with pytest.raises(ArgumentError, match=r"^wide: 'offsets' must be int64, but is int32; .*enable_x64"):
        jax.jit(write_spec(WIDE))(CALLS, CALLS, CALLS[0])
    with pytest.raises(ArgumentError, match=r"^greedy_sample: .* an output of int64 .*jax_enable_x64"):
        jax.jit(load("greedy_sample"))(X)


def test_each_static_scalar_gets_a_call_of_its_own(load):
    scaled = jax.jit(load("axpy"), static_argnames="alpha")
    zeros = -np.zeros(2, np.float32)
    assert [float(scaled(X, X, alpha=alpha)[0, 1]) for alpha in (1, 2.5, 1)] == [2, 3.5, 2]
    op = load("axpy")
    signs = jax.jit(lambda x: [op(x, zeros, alpha)[0] for alpha in (0.0, -0.0)])(X[1, :2])
    assert np.signbit(signs).tolist() == [False, True]


def test_a_constant_is_fixed_when_it_is_traced(load, x64):
    op, weights = load("window"), [1]
    window = op.records["Window"](0, 1, weights)
    compiled = jax.jit(lambda x, calls: op(x, calls, window).picked).lower(IDS, CALLS).compile()
    weights[0] = 2
    assert_equal(compiled(IDS, CALLS), IDS[:, :1] ^ 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda op, x: op(x, x, x[0, 0]), r"'alpha' is traced by JAX.*static_argnames.*as float32\[\] in"),
        (lambda op, x: op(X, X, x[0, 0]), "'alpha' is traced by JAX"),
        (lambda op, x: op(x, x, stream=0), "traced code runs on XLA's stream"),
        (lambda op, x: op(x, x, out=x + 1), "'out' is written.*leave it out, or pass 'x' itself"),
        (lambda op, x: op(x, X.tolist()), "'y' must be an array of JAX or NumPy in traced code"),
        (lambda op, x: op(x, x.astype(np.complex64)), "'y' has dtype complex64"),
        (lambda op, x: op(x, jax.random.key(0)), "'y' has dtype key"),
        (lambda op, x: op.bind(x, x), "'x' is traced by JAX, and has no memory"),
    ],
)
def test_what_cannot_be_traced_is_refused_by_name(load, call, message):
    with pytest.raises(ArgumentError, match=f"^axpy: {message}"):
        jax.eval_shape(functools.partial(call, load("axpy")), X)


def test_a_traced_static_array_and_a_mutated_numpy_array_are_refused(load, x64):
    op = load("window")
    window = op.records["Window"]
    with pytest.raises(ArgumentError, match=r"'window.weights' is traced by JAX.*static_argnames(?!;)"):
        jax.jit(lambda x, calls, first: op(x, calls, window(0, 1, [first])))(IDS, CALLS, 1)
    with pytest.raises(ArgumentError, match="'calls' must be an array of JAX in traced code"):
        jax.jit(lambda x: op(x, CALLS, window(0, 1, [1])))(IDS)


def test_a_symbolic_size_is_refused(load):
    x = jax.ShapeDtypeStruct(pytest.importorskip("jax.export").symbolic_shape("rows, 8"), np.float32)
    with pytest.raises(ArgumentError, match=r"'x' has the symbolic shape \(rows, 8\)"):
        jax.eval_shape(load("axpy"), x, x)


@pytest.mark.parametrize(("x", "length"), [(IDS, 9), (IDS[:3], 1), (X, 1), (IDS[0], 1), (IDS, 1.5)])
def test_a_mistake_is_refused_while_tracing_as_in_an_eager_call(load, x64, x, length):
    op = load("window")
    call = functools.partial(op, window=op.records["Window"](0, length, [1]))
    with pytest.raises(ArgumentError) as eager:
        call(x, CALLS.copy())
    with pytest.raises(ArgumentError) as traced:
        jax.eval_shape(call, x, CALLS)
    assert str(traced.value) == str(eager.value)


def test_outside_a_trace_a_write_in_place_says_to_use_jit(load, platform):
    with pytest.raises(ArgumentError, match=r"'cache' is written.*under jax.jit, which returns"):
        load("kv_cache_append")(*map(jnp.asarray, (KEYS, CALLS[:2], KEYS)))
