"""An operation under `vmap`, `grad` and `shard_map`."""

import numpy as np
import pytest

from kernspec import ArgumentError

jax = pytest.importorskip("jax")
jnp = jax.numpy
assert_equal = np.testing.assert_array_equal

X = np.arange(96, dtype=np.float32).reshape(3, 4, 8)


def loops(function, *arguments):
    return "stablehlo.while" in jax.jit(function).lower(*arguments).as_text()


def test_vmap_over_independent_rows_is_one_call(load, platform):
    op = load("axpy")
    mapped = jax.vmap(jax.vmap(op, in_axes=(0, None)), in_axes=(1, 0), out_axes=1)
    assert_equal(mapped(X, X[0]), 2 * X + X[0])
    assert not loops(mapped, X, X[0])


def test_vmap_merges_a_batch_axis_and_copies_a_shared_mutated_input(load, platform):
    op, keys = load("kv_cache_append"), X.astype(np.float16).reshape(3, 2, 2, 1, 8)
    start, cache = np.array([[0, 1], [2, 3], [1, -1]], np.int32), np.ones((2, 1, 4, 8), np.float16)
    mapped = jax.jit(jax.vmap(op, in_axes=(0, 0, None)))
    expected = np.stack([cache] * 3)
    for arguments in zip(keys, start, expected, strict=True):
        op.reference(*arguments)
    assert_equal(mapped(keys, start, cache), expected)
    assert not loops(mapped, keys, start, cache)


def test_vmap_over_what_the_rows_share_is_a_loop(load, platform):
    op = load("rms_norm")
    mapped, expected = jax.vmap(op), [op.reference(x, x[0]) for x in X]
    np.testing.assert_allclose(mapped(X, X[:, 0]), expected, rtol=1e-5)
    assert loops(mapped, X, X[:, 0])


def test_vmap_of_a_jitted_call_with_scratch_maps_its_outputs_and_its_mutated_input(load, x64):
    op, x, calls = load("window"), X.astype(np.int32), np.zeros(4, np.int32)
    window = op.records["Window"](1, 2, [0])
    got = jax.vmap(jax.jit(lambda x, calls: op(x, calls, window)), in_axes=(0, None))(x, calls)
    assert_equal(got.picked, x[..., 1:3])
    assert_equal(got.calls, np.ones((3, 4)))


def test_vmap_over_an_empty_axis_gives_an_empty_result(load):
    assert jax.vmap(load("axpy"))(X[:0], X[:0]).shape == (0, 4, 8)
    assert jax.vmap(load("rms_norm"))(X[:0], X[:0, 0]).shape == (0, 4, 8)


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit, jax.vmap, jax.checkpoint])
def test_a_gradient_is_refused_with_what_to_do(load, wrap):
    op = load("axpy")
    with pytest.raises(ArgumentError, match=r"^axpy: JAX asks for its gradient.*stop_gradient.*custom_vjp"):
        jax.grad(lambda x: wrap(lambda x: op(x, x))(x).sum())(X)


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit])
def test_a_gradient_may_pass_beside_an_operation(load, x64, wrap):
    op, sample = load("axpy"), load("greedy_sample")
    stopped = jax.grad(wrap(lambda x: (x * op(jax.lax.stop_gradient(x), X)).sum()))
    assert_equal(stopped(jnp.asarray(X)), 3 * X)
    assert_equal(jax.grad(wrap(lambda x: (x * sample(x)[..., None]).sum()))(X), np.full_like(X, 7))
    double = jax.custom_vjp(lambda x: op(x, x, 1))
    double.defvjp(lambda x: (double(x), None), lambda _, cotangent: (double(cotangent),))
    assert_equal(jax.grad(wrap(lambda x: double(x).sum()))(jnp.asarray(X)), np.full_like(X, 2))


def test_under_shard_map_a_result_varies_as_its_inputs_do(load, platform):
    op, rows = load("axpy"), jax.sharding.PartitionSpec("rows")
    mesh = jax.sharding.Mesh(jax.devices(platform)[:1], "rows")

    def twice(x):
        return jax.lax.scan(lambda x, _: (op(x, X), None), x, length=2)[0]  # a carry must keep its type

    assert_equal(jax.jit(jax.shard_map(twice, mesh=mesh, in_specs=rows, out_specs=rows))(X), 7 * X)
