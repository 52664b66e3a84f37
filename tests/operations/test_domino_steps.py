"""The single Domino steps against PyTorch, and their rule for ties."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernspec import ArgumentError, ops

QUICK = settings(derandomize=True, max_examples=12, deadline=None, database=None)


@pytest.mark.parametrize(("batch", "size"), [(1, 1024), (7, 256), (3, 37)])
def test_the_gru_update_is_pytorchs_gru_cell(built_in, batch, size):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    cell = torch.nn.GRUCell(16, size, bias=False).half().float().requires_grad_(False)
    embedding, state = torch.randn(9, 16), torch.randn(batch, size).tanh().half()
    tokens = torch.randint(9, (batch, 3))
    table = (embedding @ cell.weight_ih.T).half()
    arrays = (each.numpy() for each in (table, tokens, cell.weight_hh.half(), state))
    got = built_in("domino_gru_update", checked=False)(*arrays, 2)
    np.testing.assert_allclose(got, cell(embedding[tokens[:, 2]], state.float()), atol=1.5e-3)


def test_the_gru_update_refuses_to_write_over_its_state():
    state = np.zeros((1, 8), "f2")
    with pytest.raises(ArgumentError, match=r"h_out.*h_in"):
        ops.domino_gru_update(
            np.zeros((2, 24), "f2"), np.zeros((1, 1), "i4"), np.zeros((24, 8), "f2"), state, h_out=state
        )


def test_the_correction_is_that_of_pytorch_with_any_scratch(built_in):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    z, logits, codebook = (
        torch.randn(2, 3, 256).half(),
        torch.randn(2, 4, 2048),
        torch.randn(2, 2048, 256).half(),
    )
    weight, state = (torch.randn(256, 1024) / 32).half(), torch.randn(2, 1024).half()
    ids = torch.randint(150_000, (2, 2048), dtype=torch.int32)
    correction = torch.nn.functional.silu(z[:, 1] + state.double() @ weight.double().T)
    want = logits[:, 2] + (codebook.double() @ correction[..., None])[..., 0]
    draft, scores = np.full((2, 3), -5, "i4"), np.zeros((2, 5, 2048), "f4")
    layout = ops.DominoStepLayout(z_row=1, z_rows=3, logits_row=2, pool_rows=4, score_row=3, score_rows=5)
    arrays = [each.numpy() for each in (z, logits, codebook, ids, weight, state)]
    built_in("domino_correct_step", checked=False)(*arrays, draft, layout, 1, scores)
    np.testing.assert_allclose(scores[:, 3], want, atol=1e-4)
    assert not np.delete(scores, 3, axis=1).any()
    scratch = ops.DominoCorrectScratch(np.full((8, 256), np.nan, "f4"), np.full(8, -1))
    ops.domino_correct_step(*arrays, draft, layout, 2, scratch=scratch)
    assert draft.tolist() == [[-5, each, each] for each in ids.gather(1, want.argmax(1, True))[:, 0].tolist()]


@pytest.mark.parametrize("pool", [2048, 40_000])  # the larger is shared by several blocks
@QUICK
@given(data=st.data())
def test_a_tie_goes_to_the_lowest_slot_and_nan_never_wins(built_in, pool, data):
    slots = data.draw(st.lists(st.integers(0, pool - 1), min_size=2, max_size=5, unique=True))
    logits = np.full((1, 1, pool), data.draw(st.sampled_from([-1.0, -np.inf, np.nan])), "f4")
    logits[0, 0, slots] = [data.draw(st.sampled_from([0.0, -0.0])) for _ in slots]
    ids, draft = np.arange(pool, dtype="i4")[None] + 10, np.zeros((1, 2), "i4")
    built_in("domino_select_first_proposal", checked=False)(logits, ids, draft, 0)
    zeros = [np.zeros(shape, "f2") for shape in [(1, 1, 8), (1, pool, 8), (8, 8), (1, 8)]]
    layout = ops.DominoStepLayout(0, 1, 0, 1, 0, 0)
    built_in("domino_correct_step", checked=False)(
        zeros[0], logits, zeros[1], ids, *zeros[2:], draft, layout, 1
    )
    assert draft.tolist() == [[min(slots) + 10] * 2]


def test_an_int64_candidate_beyond_int32_stays_out_of_range(built_in):
    draft = np.zeros((1, 1), "i4")
    built_in("domino_select_first_proposal")(np.zeros((1, 1, 1), "f4"), np.array([[2**32 + 5]]), draft, 0)
    assert draft.item() == 2**31 - 1
