"""Green contexts, side streams and GPUs with no memory pools, against a fake driver."""

import numpy as np
import pytest

from kernspec import to_device
from tests.runtime.fake_driver import BLOCKS_PER_SM, GREEN, SM_COUNT, context_of

X = np.arange(32, dtype=np.float32).reshape(4, 8)
COUNTS = np.arange(4, dtype=np.int32)


def waits(fake):
    """Each (stream that waits, stream that it waits for) since the last look."""
    found = [entry[1:] for entry in fake.log if entry[0] == "wait"]
    fake.log.clear()
    return found


def test_a_call_in_a_green_context_stays_in_it(load, fake):
    op, green = load("axpy"), context_of(0) + GREEN
    fake.green[green] = 1
    fake.contexts.append(green)
    current = []
    fake.before_launch = lambda: current.append(fake.contexts[-1])
    np.testing.assert_array_equal(op(to_device(X), to_device(X)).numpy(), 3 * X)
    assert current == fake.contexts == [green]


def test_a_cooperative_grid_follows_the_sms_of_each_launchs_stream(load, fake):
    op, counts = load("probe"), to_device(COUNTS)
    fake.green[7] = 1
    launch = op.bind(counts)
    op(counts), op(counts, stream=7), op(counts), launch(stream=7), launch()
    sms = [each.grid[0] // BLOCKS_PER_SM for each in fake.launches]
    assert sms == [SM_COUNT, 1, SM_COUNT, 1, SM_COUNT]
    assert launch(stream=7).numpy()[[0, 6]].tolist() == [6, BLOCKS_PER_SM]


@pytest.mark.parametrize("is_bound", [False, True])
def test_whatever_uses_an_array_next_waits_for_the_stream_that_wrote_it(load, fake, is_bound):
    op, x = load("axpy"), to_device(X)
    op(x, x)
    fake.busy = True
    out = op.bind(x, x)(stream=5) if is_bound else op(x, x, stream=5)
    assert waits(fake) == []
    op(x, x), op(x, x, stream=6)
    assert waits(fake) == []  # two streams may read at once
    op(out, out)
    assert waits(fake) == [(0, 5)]
    out.__dlpack__(stream=9), out.__dlpack__()
    assert waits(fake) == [(9, 0), (9, 5), (0, 5)]
    op(x, to_device(X), out=x)
    assert sorted(waits(fake)) == [(0, 5), (0, 6)]
    fake.busy = False
    op(out, out)
    assert waits(fake) == []


def test_a_stream_that_cuda_does_not_order_waits_for_the_default_one(load, fake):
    x = to_device(X)
    fake.non_blocking.add(5)
    load("axpy")(x, x, stream=5)
    assert waits(fake) == [(5, 0)]


def test_a_dropped_bound_launch_frees_nothing_that_its_stream_still_uses(load, fake):
    launch = load("axpy").bind(to_device(X), to_device(X))
    fake.busy = True
    launch(stream=5)
    del launch
    assert len(fake.memory) == 3


def test_with_no_memory_pools_nothing_is_freed_before_its_work_is_done(load, fake):
    fake.has_pools = False
    op, x = load("window"), np.arange(24, dtype=np.int32).reshape(4, 6)
    window = op.records["Window"](0, 3, [1])
    fake.busy = True
    picked = op(to_device(x), to_device(COUNTS), window).picked
    np.testing.assert_array_equal(picked.numpy(), op.reference(x, COUNTS.copy(), window).picked)
    assert "free" not in [entry[0] for entry in fake.log]
    fake.busy = False
    del picked
    assert len(fake.memory) == 1  # the last, until another call
