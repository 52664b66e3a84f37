"""Streams, graphs and libraries on a real GPU."""

import concurrent.futures
import dataclasses

import ml_dtypes
import numpy as np
import pytest

from kernspec import ArgumentError, to_device
from kernspec.conformance.cases.draw import draw_inputs
from kernspec.runtime.cuda import driver
from kernspec.runtime.options import Options

pytestmark = pytest.mark.gpu
X = np.arange(32, dtype=np.float32).reshape(4, 8)
DELAY = 2_000_000_000  # cycles: long enough for work on a wrong stream to run first, even on a busy host


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.fixture
def unloaded(load, request):
    """An operation whose cubin no other test has loaded."""

    def mark(program):
        return dataclasses.replace(program, source=f"{program.source}// {request.node.name}\n")

    return lambda name: load(name, Options(rewrite=mark))


@pytest.mark.parametrize("named", [False, True])
def test_a_call_follows_the_work_of_its_stream(load, torch, named):
    op, x, side = load("axpy"), torch.zeros(4, 8, device="cuda"), torch.cuda.Stream()
    launch = op.bind(x, x)
    op(x, x), op(x, x, stream=torch.cuda.current_stream())
    torch.cuda.synchronize()
    keywords = {"stream": side} if named else {}
    with torch.cuda.stream(side):
        torch.empty_like(x).fill_(0)  # a stream's first allocation, or a kernel's first launch, may wait
        torch.cuda._sleep(DELAY)
        x.fill_(1)
    with torch.cuda.stream(None if named else side):
        results = op(x, x, **keywords), launch(**keywords)
    assert not side.query()
    torch.cuda.synchronize()
    assert [each.sum().item() for each in results] == [96, 96]


def test_a_new_thread_and_a_foreign_context_are_left_as_they_were(load):
    op, x = load("axpy"), to_device(X)

    def work():
        results = [op(x, x).numpy(), int(driver.call("cuCtxGetCurrent"))]
        other = driver.call("cuCtxCreate", None, 0, driver.gpu().handle)
        results += [op(x, x).numpy(), int(driver.call("cuCtxGetCurrent")) == int(other)]
        driver.call("cuCtxDestroy", other)
        return results

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        np.testing.assert_equal(pool.submit(work).result(), [3 * X, 0, 3 * X, True])


def test_a_torch_graph_holds_first_calls_and_replays_on_new_inputs(unloaded, torch):
    window_op, probe, graph = unloaded("window"), unloaded("probe"), torch.cuda.CUDAGraph()
    x, calls = (torch.zeros(shape, dtype=torch.int32, device="cuda") for shape in [(2, 6), 2])
    with torch.cuda.graph(graph):
        picked, _ = window_op(x, calls, window_op.records["Window"](1, 3, [0]))
        seen = probe(calls, words=20_000)
    for replay in 1, 2, 3:
        x.random_(100)
        graph.replay()
        assert torch.equal(picked, x[:, 1:4].long())
        assert seen[0] == 2 * replay


@pytest.mark.parametrize("captured", [False, True])
def test_a_chain_of_early_starting_kernels_keeps_its_order(load, torch, captured):
    op, graph = load("axpy"), torch.cuda.CUDAGraph()
    a, b, ones = (torch.full((2048, 512), value, device="cuda") for value in (0.0, 0.0, 1.0))

    def chain():
        for _ in range(50):
            op(a.T, ones.T, alpha=1, out=b.view(512, 2048))
            op(b, ones, alpha=1, out=a)

    if captured:
        with torch.cuda.graph(graph):
            chain()
    (graph.replay if captured else chain)()
    assert a.unique().tolist() == [100]


def test_two_graphs_replayed_at_once_share_no_scratch(load, torch):
    op, runs = load("window"), []
    window = op.records["Window"](0, 4096, [0])
    for value in 1, 2:
        x = torch.full((256, 4096), value, dtype=torch.int32, device="cuda")
        calls, graph = torch.zeros(256, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            results = [op(x, calls, window).picked for _ in range(8)]
        runs.append((graph, torch.cuda.Stream(), results, x, calls))
    torch.cuda.synchronize()
    for graph, stream, *_ in 5 * runs:
        with torch.cuda.stream(stream):
            graph.replay()
    torch.cuda.synchronize()
    assert [torch.stack(run[2]).unique().tolist() for run in runs] == [[1], [2]]


def test_a_cupy_graph_holds_a_first_call_and_replays_on_new_inputs(unloaded, cupy):
    op, stream = unloaded("window"), cupy.cuda.Stream(non_blocking=True)
    with stream:
        x, calls = cupy.zeros((2, 6), np.int32), cupy.zeros(2, np.int32)
        stream.begin_capture()
        picked, _ = op(x, calls, op.records["Window"](1, 3, [0]))
        graph = stream.end_capture()
        for value in 5, 9:
            x.fill(value)
            graph.launch()
            assert picked.get().tolist() == [[value] * 3] * 2


def test_a_cupy_graphs_scratch_is_not_handed_to_later_arrays(load, cupy):
    op, stream = load("window"), cupy.cuda.Stream(non_blocking=True)
    with stream:
        x, calls = cupy.ones((2, 6), np.int32), cupy.zeros(2, np.int32)
        stream.begin_capture()
        results = op(x, calls, op.records["Window"](1, 3, [0]))
        graph = stream.end_capture()
        later = [cupy.zeros(6, np.int64) for _ in range(8)]
        graph.launch()
        assert (int(results.picked.sum()), int(sum(later).sum())) == (6, 0)


def test_a_cupy_call_on_a_named_stream_allocates_there(load, cupy):
    x, stream = cupy.asarray(X), cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()
    out = load("axpy")(x, x, stream=stream)
    stream.synchronize()
    np.testing.assert_array_equal(out.get(), 3 * X)


def test_device_arrays_replay_in_a_graph_with_their_scratch(unloaded):
    op, gpu = unloaded("window"), driver.gpu()
    x, calls = to_device(np.ones((2, 6), np.int32)), to_device(np.zeros(2, np.int32))
    outputs = {"picked": to_device(np.zeros((2, 3), np.int64)), "halves": to_device(X[:2, :3])}
    with gpu.current():
        stream = driver.call("cuStreamCreate", 1)
        driver.call("cuStreamBeginCapture", stream, driver.api().CUstreamCaptureMode(0))
        op(x, calls, op.records["Window"](1, 3, [4]), **outputs, stream=stream)
        graph = driver.call("cuGraphInstantiate", driver.call("cuStreamEndCapture", stream), 0)
        for _ in range(3):
            driver.call("cuGraphLaunch", graph, stream)
    assert (calls.numpy().tolist(), outputs["picked"].numpy().sum()) == ([3, 3], 30)


def test_libraries_mix_and_each_ones_stream_is_waited_for(load, torch, cupy):
    op, y, side = load("axpy"), torch.zeros(4, 8, device="cuda"), torch.cuda.Stream()
    x = cupy.asarray(X)
    op(x, y)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(DELAY)
        y.fill_(1)
        out = op(x, y)
    np.testing.assert_array_equal(out.get(), 2 * X + 1)


def test_torch_takes_a_device_array_with_no_copy(torch):
    array = to_device(X.astype(ml_dtypes.bfloat16))
    tensor = torch.from_dlpack(array)
    assert (tensor.data_ptr(), tensor.dtype, tensor.tolist()) == (array.pointer, torch.bfloat16, X.tolist())


@pytest.mark.parametrize("platform", ["gpu", "cpu"])
def test_jax_arrays_go_in_and_come_out_with_bfloat16_and_fp8(load, jax, platform):
    device = jax.devices(platform)[0]
    x = jax.device_put(X.astype(ml_dtypes.bfloat16), device)
    out = load("axpy")(x, x + 1, alpha=1)
    assert (isinstance(out, jax.Array), out.dtype, out.devices()) == (True, x.dtype, {device})
    np.testing.assert_array_equal(np.asarray(out + 1, np.float32), 2 * X + 2)
    table = X.astype(ml_dtypes.float8_e4m3fn)
    arguments = np.array([[1]], np.int32), table, np.full((4, 1), 2, np.float32)
    rows = load("embedding_lookup")(*jax.device_put(arguments, device))
    np.testing.assert_array_equal(rows[0, 0], 2 * table[1].astype(np.float16))


def test_jax_temporaries_are_ordered_and_outlive_the_kernel(load, jax):
    op, x = load("axpy"), jax.numpy.zeros((4096, 4096))
    for _ in range(30):
        x = op(x + 1, jax.numpy.ones_like(x), alpha=1)
    assert (float(x.min()), float(x.max())) == (60, 60)


def test_what_jax_cannot_do_is_said_clearly(load, jax):
    op, window_op, x = load("axpy"), load("window"), jax.numpy.asarray(X)
    with pytest.raises(ArgumentError, match="'out' is written, but JAX arrays cannot be mutated"):
        op(x, x, out=x + 1)
    with pytest.raises(ArgumentError, match="jax_enable_x64"):
        window_op(
            x.astype(np.int32), to_device(np.zeros(4, np.int32)), window_op.records["Window"](0, 1, [1])
        )


def test_a_tensor_of_more_than_2_to_the_31_elements_is_written_to_its_end(load, torch):
    x = torch.ones(2**31 + 9, dtype=torch.float16, device="cuda")
    load("axpy")(x, x[:1].clone().expand_as(x), out=x)
    assert (x.min().item(), x.max().item()) == (3, 3)


def test_large_shared_memory_and_a_limited_sm_count_size_a_cooperative_grid(load):
    gpu, x = driver.gpu(), to_device(np.arange(4, dtype=np.int32))
    whole, limited = (load("probe", Options(sm_count=limit)) for limit in (None, 2))
    words = gpu.shared_bytes // 4
    assert whole(x, words=words).numpy()[[0, 6]].tolist() == [6, gpu.sm_count]
    assert limited(x, words=words).numpy()[6] == 2


@pytest.fixture
def green(torch):
    """A green context of 16 SMs."""
    torch.zeros(1, device="cuda")
    return pytest.importorskip("torch.cuda.green_contexts").GreenContext.create(16, 0)


def test_a_call_in_a_green_context_is_ordered_with_pytorchs_work(load, torch, cupy, green):
    op, x, y = load("axpy"), torch.zeros(4, 8, device="cuda"), cupy.ones((4, 8), np.float32)
    op(x, x), op(x, y), torch.cuda.synchronize()
    green.set_context()
    try:
        torch.cuda._sleep(DELAY)
        x.fill_(1)
        sums = [op(x, x).sum().item(), op(x, y).sum().item()]
    finally:
        green.pop_context()
    assert sums == [96, 96]


def test_the_rollout_is_sized_from_the_sms_of_a_green_stream(load, torch, green):
    op = load("domino_rollout")
    green.set_context()
    stream = int(driver.call("cuStreamCreate", 1))
    green.pop_context()
    arguments = draw_inputs(op.spec, next(iter(op.spec.workloads.values()))).arguments
    arguments = {
        name: to_device(each) if isinstance(each, np.ndarray) else each for name, each in arguments.items()
    }
    want = op(**arguments)
    for got in op(**arguments, stream=stream), op.bind(**arguments)(stream=stream):
        np.testing.assert_array_equal(got[0].numpy(), want[0].numpy())
    assert load("probe")(to_device(np.zeros(1, np.int32)), stream=stream).numpy()[6] % 16 == 0
    assert driver.gpu().sm_count_of(stream) == 16


@pytest.mark.parametrize("library", ["kernspec", "jax"])
def test_what_a_side_stream_wrote_is_there_for_the_next_use(load, torch, request, library):
    put = to_device if library == "kernspec" else request.getfixturevalue("jax").numpy.asarray
    op, x, side = load("axpy"), put(X), torch.cuda.Stream()
    op(x, x, stream=side), side.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(DELAY)
    out = op(x, x, 5, stream=side)
    again = op(out, x, 1)
    np.testing.assert_array_equal(torch.from_dlpack(out).cpu(), 6 * X)
    np.testing.assert_array_equal(torch.from_dlpack(again).cpu(), 7 * X)
