"""The embedding operations against PyTorch and against worked examples."""

import ml_dtypes
import numpy as np
import pytest

from kernspec import ArgumentError, ops
from tests.formulas import DEVICES, assert_same_bits

IDS = np.array([[0, 1]], "i4")
ROWS = np.ones((1, 8), "f2")


def test_every_fp8_code_dequantises_as_in_pytorch(built_in):
    torch = pytest.importorskip("torch")
    codes = np.arange(256, dtype="u1").reshape(2, 128)
    scales = np.array([[0.37, 1e-4], [211.0, 3.0]], "f4")
    got = built_in("embedding_lookup")(IDS, codes.view(ml_dtypes.float8_e4m3fn), scales)
    wide = torch.tensor(codes).view(torch.float8_e4m3fn).float()
    want = (wide * torch.tensor(scales).repeat_interleave(64, dim=1)).half().numpy()
    np.testing.assert_array_equal(got[0], want)


def test_placeholders_take_their_rows_in_order_and_ids_out_of_range_give_zeros(built_in):
    ids = np.array([[900, 1, 901, 900], [2**32 + 1, -1, 900, 901]])
    table, images, audio = (
        np.arange(2 * rows, dtype="f2").reshape(rows, 2) + first for rows, first in [(2, 1), (2, 11), (2, 21)]
    )
    indices = built_in("generate_multimodal_indices")(ids, 900, 901)
    got = built_in("embedding_lookup")(ids, table, None, indices, 900, images, 901, audio)
    assert indices.tolist() == [[0, 0, 0, 1], [0, 0, 2, 1]]
    assert got[..., 0].tolist() == [[11, 3, 21, 13], [0, 0, 0, 23]]


@pytest.mark.parametrize(
    ("image_id", "audio_id", "passed", "firsts"),
    [
        (1, 900, [], [1, 3, 0, 3]),
        (1, None, ["multimodal_indices"], [1, 3, 0, 3]),
        (1, 1, [], [1, 3, 0, 3]),
        (900, 1, ["multimodal_indices", "image_embeds"], [1, 3, 11, 3]),
        (900, 1, ["multimodal_indices", "audio_embeds"], [1, 21, 0, 23]),
        (1, 1, ["multimodal_indices", "image_embeds"], [1, 11, 0, 13]),
        (1, 1, ["multimodal_indices", "audio_embeds"], [1, 21, 0, 23]),
    ],
)
def test_a_placeholder_id_with_no_rows_is_ordinary_text(built_in, image_id, audio_id, passed, firsts):
    table = np.array([[1, 2], [3, 4]], "f2")
    indices = np.array([[0, 0, 0, 1]], "i4")
    optional = {"multimodal_indices": indices, "image_embeds": table + 10, "audio_embeds": table + 20}
    arguments = {"image_token_id": image_id, "audio_token_id": audio_id} | {n: optional[n] for n in passed}
    for lookup in built_in("embedding_lookup"), ops.embedding_lookup.reference:
        assert lookup(np.array([[0, 1, 900, 1]]), table, **arguments)[0, :, 0].tolist() == firsts


@pytest.mark.parametrize("token", [-1, 2**32 + 1, -(2**32) + 1])
def test_a_placeholder_id_that_is_negative_or_too_wide_for_the_ids_matches_nothing(built_in, token):
    ids = np.array([[1, -1, 2, 1, -1, 2]], "i4")
    for pair in (token, 2), (2, token):
        assert built_in("generate_multimodal_indices")(ids, *pair).tolist() == [[0, 0, 0, 0, 0, 1]]


def test_deepstack_counts_the_images_itself_and_its_default_id_matches_nothing(built_in):
    ids = np.random.default_rng(0).integers(0, 3, (3, 3000), "i4")
    features = np.arange(3000 * 8, dtype="u2").reshape(-1, 8).view("f2")
    assemble = built_in("assemble_deepstack_embedding")
    indices = built_in("generate_multimodal_indices")(ids, 2)
    assert_same_bits(assemble(ids, features, 2), assemble(ids, features, 2, indices))
    assert_same_bits(assemble(ids, features, 2)[ids == 2][:100], features[:100])
    assert not assemble(ids, features).view("u2").any()


@pytest.mark.parametrize("device", DEVICES)
def test_a_ple_table_of_more_than_2_to_the_31_elements_gives_its_last_row(device):
    torch = pytest.importorskip("torch")
    layers, hidden, vocab = 35, 256, 262_144
    # Pages that nothing touches are free.
    table = torch.empty(vocab, layers * hidden, dtype=torch.float16, device=device)
    assert table.numel() > 2**31
    table[-1], table[0] = torch.randn(2, layers * hidden).half()
    buffer = torch.ones(layers, 1, 4, hidden, dtype=torch.float16, device=device)
    ops.gemma4_ple_gather(torch.tensor([[vocab - 1, 0, vocab]], device=device), table, buffer)
    rows = buffer[:, 0].transpose(0, 1).flatten(1)
    assert torch.equal(rows[0], table[-1])
    assert torch.equal(rows[1], table[0])
    assert (rows[2] == 0).all()
    assert (rows[3] == 1).all()


@pytest.mark.parametrize(
    ("table", "keywords", "named"),
    [
        (np.ones((2, 8), "f4"), {}, "embedding_table"),
        (np.ones(8, "f2"), {}, "embedding_table"),
        (np.ones((2, 8), ml_dtypes.float8_e4m3fn), {}, "scales"),
        (np.ones((2, 8), "f2"), {"scales": np.ones((2, 1), "f4")}, "scales"),
        (np.ones((2, 8), ml_dtypes.float8_e4m3fn), {"scales": np.ones((2, 3), "f4")}, "scales"),
        (np.ones((2, 8), "f2"), {"multimodal_indices": IDS, "image_embeds": ROWS}, "needs image_token_id"),
        (np.ones((2, 8), "f2"), {"multimodal_indices": IDS, "audio_embeds": ROWS}, "needs audio_token_id"),
        (np.ones((2, 8), "f2"), {"image_token_id": 5, "image_embeds": ROWS}, "need multimodal_indices"),
        (
            np.ones((2, 8), "f2"),
            {"multimodal_indices": IDS, "image_embeds": ROWS, "audio_embeds": ROWS}
            | {"image_token_id": 5, "audio_token_id": 5},
            "must differ",
        ),
    ],
)
def test_a_wrong_argument_is_named_before_anything_is_written(table, keywords, named):
    output = np.full((1, 2, 8), 7, "f2")
    with pytest.raises(ArgumentError, match=named):
        ops.embedding_lookup(IDS, table, output=output, **keywords)
    assert (output == 7).all()
