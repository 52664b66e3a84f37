"""What happens once XLA runs an executable: errors, threads, lifetimes and other processes."""

import concurrent.futures
import gc
import signal
import subprocess
import sys
import textwrap
import types

import numpy as np
import pytest

from kernspec.runtime.options import Options
from kernspec.runtime.xla import handler, sites

jax = pytest.importorskip("jax")
assert_equal = np.testing.assert_array_equal

X = np.arange(8, dtype=np.float32)
SCALE = """
name: scale
inputs: {x: "float32[n]"}
outputs: {y: "float32[n]"}
reference: y = x
kernel: {template: map, over: {i: n}, body: "y[i] = x[i] * FACTOR"}
"""


@pytest.fixture
def python(tmp_path):
    """Run a script in a new process, where `op` multiplies by `factor`, and give what it prints."""

    def run(script, factor=2):
        (tmp_path / "scale.yaml").write_text(SCALE.replace("FACTOR", str(factor)))
        start = f"""
            import jax, kernspec, numpy as np
            jax.config.update("jax_platforms", "cpu")
            folder, x = {str(tmp_path)!r}, np.ones(8, np.float32)
            op = kernspec.load(folder + "/scale.yaml")
        """
        command = [sys.executable, "-c", textwrap.dedent(start) + textwrap.dedent(script)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0 and "Exception ignored" not in done.stderr, done.stderr
        return done.stdout.strip()

    return run


def test_an_error_in_the_handler_becomes_xlas_and_the_next_call_runs(load, platform):
    def fail(program):
        raise OSError("no room for the ünïcode")

    with pytest.raises(jax.errors.JaxRuntimeError, match="axpy: OSError: no room for the ünïcode"):
        jax.jit(load("axpy", Options(rewrite=fail)))(X, X).block_until_ready()
    assert_equal(jax.jit(load("axpy"))(X, X), 3 * X)


def test_xla_answers_the_handlers_questions_and_its_refusals_are_passed_on(load, monkeypatch):
    indices = []
    monkeypatch.setattr(
        sites.Site, "run", lambda site, frame, *_: (indices.append(frame.gpu_index()), frame.stream())
    )
    x = jax.device_put(X, jax.devices("cpu")[0])
    with pytest.raises(
        jax.errors.JaxRuntimeError, match=r"axpy: DeviceError: XLA could not name its stream: \w"
    ):
        jax.jit(load("axpy"))(x, x).block_until_ready()
    assert indices == [0]


def test_two_operations_with_one_name_outlive_their_last_reference(write_spec, platform):
    compiled = [jax.jit(write_spec(SCALE.replace("FACTOR", each))).lower(X).compile() for each in "23"]
    jax.clear_caches()
    gc.collect()
    assert_equal([each(X) for each in compiled], [2 * X, 3 * X])


def test_many_threads_share_one_executable(load, platform):
    op, device = load("offsets"), jax.devices(platform)[0]
    both = jax.jit(lambda x: op(x) + op(2 * x))

    def last(value):
        return int(np.asarray(both(jax.device_put(np.full(30_001, value, np.int32), device)))[-1])

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(last, range(12))) == [90_000 * value for value in range(12)]


def test_subnormal_numbers_survive_though_xla_flushes_its_own(write_spec, platform):
    op, tiny = write_spec(SCALE.replace("FACTOR", "2")), np.full(100_000, 1e-40, np.float32)
    assert_equal(np.asarray(jax.jit(op)(tiny)).view(np.int32), 2 * tiny.view(np.int32))


def test_the_persistent_cache_hits_for_the_same_spec_and_not_for_an_edited_one(python):
    script = """
        jax.config.update("jax_compilation_cache_dir", folder + "/cache")
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        events = []
        jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
        print(np.asarray(jax.jit(op)(x))[0], any(name.endswith("cache_hits") for name in events))
    """
    assert [python(script, factor) for factor in (2, 3, 2)] == ["2.0 False", "3.0 False", "2.0 True"]


def test_a_stored_executable_runs_only_the_call_that_it_was_made_for(python):
    python("""
        import pickle, jax.experimental.serialize_executable as stored
        with open(folder + "/stored", "wb") as file:
            pickle.dump(stored.serialize(jax.jit(op).lower(x).compile()), file)
    """)
    script = """
        import pickle, jax.experimental.serialize_executable as stored
        jax.eval_shape(op, x)
        with open(folder + "/stored", "rb") as file:
            compiled = stored.deserialize_and_load(*pickle.load(file))
        try:
            print(np.asarray(compiled(x))[0])
        except jax.errors.JaxRuntimeError as error:
            print(error)
    """
    assert python(script, factor=2) == "2.0"
    assert "scale: DeviceError: this executable was made in another process" in python(script, factor=3)


def test_an_array_that_is_split_over_devices_gives_the_whole_result(python):
    script = """
        jax.config.update("jax_num_cpu_devices", 4)
        mesh, parts = jax.sharding.Mesh(jax.devices(), "parts"), jax.sharding.PartitionSpec("parts")
        x = jax.device_put(np.arange(8, dtype=np.float32), jax.sharding.NamedSharding(mesh, parts))
        for each in (op, jax.shard_map(op, mesh=mesh, in_specs=parts, out_specs=parts)):
            print(np.asarray(jax.jit(each)(x)).tolist() == list(range(0, 16, 2)))
    """
    assert python(script).split() == ["True", "True"]


def test_python_may_exit_while_calls_are_queued(python):
    script = """
        step = lambda _, x: op(x.ravel()).reshape(x.shape)
        long = jax.jit(lambda x: jax.lax.fori_loop(0, 2000, step, x @ x))  # costly, so not run on this thread
        x = long(np.eye(64, dtype=np.float32)).block_until_ready()
        print(long(long(x)).is_ready())
    """
    assert python(script, factor=1) == "False"


def test_ctrl_c_ends_a_loop_of_calls_with_an_error(python):
    script = f"""
        import signal
        jax.config.update("jax_cpu_enable_async_dispatch", False)  # run on this thread, as for a GPU
        slow = lambda _, x: op(jax.numpy.sort(x))  # most of the time passes outside Python
        loop, x = jax.jit(lambda x, steps: jax.lax.fori_loop(0, steps, slow, x)), np.ones(20_000, np.float32)
        loop(x, 1).block_until_ready()
        signal.signal({int(signal.SIGALRM)}, signal.default_int_handler)
        for _ in range(10):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            try:
                loop(x, 10**9).block_until_ready()
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                assert "KeyboardInterrupt" in str(error), error
        print(np.asarray(loop(x, 1))[0])
    """
    assert python(script, factor=2) == "2.0"


def test_on_a_gpu_the_launches_take_xlas_device_stream_and_memory(load, fake):
    op, x, y = load("offsets"), np.ones(100_000, np.int32), np.zeros(100_000, np.int32)
    before = dict(sites.SITES)
    jax.eval_shape(op, x)
    (site,) = [site for key, site in sites.SITES.items() if before.get(key) is not site]
    memory, log = np.empty(2**16, np.uint64), []
    frame = types.SimpleNamespace(
        addresses=lambda: [x.ctypes.data, y.ctypes.data],
        gpu_index=lambda: 1,
        stream=lambda: 77,
        allocate=lambda size, alignment: log.append(("allocate", size, alignment)) or memory.ctypes.data,
        free=lambda size, address: log.append(("free", size, address, len(fake.launches))),
    )
    handler._run_on_gpu(site, frame)
    assert_equal(y, np.arange(100_000))
    assert {(each.device, each.stream) for each in fake.launches} == {(1, 77)} and not fake.log
    size = log[0][1]  # XLA refuses an alignment above 16
    assert log == [("allocate", size, 16), ("free", size, memory.ctypes.data, len(fake.launches))]
