"""A path that reads PyTorch tensors skips the full check, and still notices what has changed."""

import pytest

from kernspec import ArgumentError
from kernspec.runtime import operation
from tests.formulas import DEVICES

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.parametrize("device", DEVICES)


def warm(op, *args, **kwargs):
    """Call until the operation has its quickest way for these arguments."""
    for _ in range(3):
        op(*args, **kwargs)


def test_a_repeated_call_runs_no_full_check(load, device, monkeypatch):
    op, x, y = load("axpy"), torch.ones(2, 8, device=device), torch.ones(2, 8, device=device)
    warm(op, x, y), warm(op, x, y, out=x), warm(op, x, y, 3, stream=0)
    monkeypatch.delattr(operation, "read")
    x.fill_(1)
    assert [op(x, 2 * y).sum(), op(x, y, 3, stream=0).sum(), op(x, y, out=x).sum()] == [64, 64, 48]


@pytest.mark.parametrize(
    "other",
    [
        lambda base: base[1:17].view(2, 8),
        lambda base: base[:16].view(8, 2).T,
        lambda base: base[:16].view(1, 2, 8),
        lambda base: base[:16].view(4, 4),
        lambda base: base[:16].view(2, 8).half(),
    ],
    ids=["unaligned", "transposed", "rank", "shape", "dtype"],
)
def test_a_repeated_call_notices_tensors_that_differ(load, device, other):
    op, base = load("axpy"), torch.arange(32.0, device=device)
    warm(op, base[:16].view(2, 8), base[16:].view(2, 8))
    x, y = other(base), other(base + 1)
    for _ in range(4):
        assert torch.equal(op(x, y), 3 * x + 1)


def test_a_repeated_call_still_refuses_bad_arguments(load, device):
    op, rows = load("axpy"), torch.zeros(8, 8, device=device)
    x, y, out = rows[:2], rows[2:4], rows[4:6]
    warm(op, x, y, out=out)
    for bad, words in [
        ({"out": rows[3:5]}, "shares memory with 'y'"),
        ({"out": y}, "shares memory with 'y'"),
        ({"y": None}, "'y' cannot be None"),
        ({"y": y.clone().requires_grad_()}, "'y' requires a gradient"),
        ({"y": y._neg_view()}, "'y' is a lazily negated view"),
        ({"alpha": "2"}, "'alpha' must be a number"),
    ]:
        with pytest.raises(ArgumentError, match=words):
            op(**{"x": x, "y": y, "out": out} | bad)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_a_repeated_call_notices_that_it_is_traced(load, device):
    op, x = load("axpy"), torch.ones(2, 8, device=device)
    warm(op, x, x + 1)
    traced = torch.jit.trace(lambda x, y: op(x, y), (x, x + 1))
    assert torch.equal(traced(3 * x, x), 7 * x)


def test_a_repeated_call_notices_optional_tensors_and_records(load, device):
    op = load("window")
    x, calls = (torch.randint(100, shape, dtype=torch.int32, device=device) for shape in [(2, 6), (2,)])
    window, staged = op.records["Window"](0, 6, [0]), torch.zeros(2, 6, dtype=torch.int64, device=device)
    warm(op, x, calls, window)
    assert torch.equal(op(x, calls, window, x[:, 0].clone()).picked, (x + x[:, :1]).long())
    warm(op, x, calls, window, space=op.records["Space"](staged))
    assert torch.equal(staged, x.long())
    with pytest.raises(ArgumentError, match="'space' must be a Space"):
        op(x, calls, window, space=staged)
