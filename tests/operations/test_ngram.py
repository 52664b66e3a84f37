"""The n-gram rows against Python's integers and the published values, and in any chunks."""

import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernspec import ArgumentError, ops

QUICK = settings(derandomize=True, max_examples=25, deadline=None, database=None)
EOS = 248044
SIZES = [20_000_000 + each for each in (3, 23, 33, 47, 59, 63, 69, 77, 81, 93, 107, 147, 153, 159, 161, 171)]
QWEN = ops.NGramRowIdParams(
    ngram_size=3,
    heads_per_ngram=8,
    ngram_heads=16,
    eos_token_id=EOS,
    layer_multipliers=[23703573157769, 20109073645365, 8052911324071],
    head_vocab_sizes=SIZES,
    head_offsets=[0, *itertools.accumulate(SIZES[:-1])],
)
# Its hashes have their top bit set half of the time.
LARGE = ops.NGramRowIdParams(
    4, 1, 3, EOS, [2**64 - 59, 2**63 + 29, 3**40, 7**22], [97, 2**31 + 11, 2**61 - 1], [0, 97, 5]
)
TOKENS = st.lists(st.sampled_from([EOS, 0, 1, 77, 248319]), max_size=12)


def rows_by_python(tokens, params):
    tokens = [EOS] * (params.ngram_size - 1) + tokens
    for at in range(params.ngram_size - 1, len(tokens)):
        row = []
        for head, (size, offset) in enumerate(zip(params.head_vocab_sizes, params.head_offsets, strict=True)):
            bits = 0
            for back in range(head // params.heads_per_ngram + 2):
                token = EOS if EOS in tokens[at - back : at] else tokens[at - back]
                bits ^= token * params.layer_multipliers[back] % 2**64
            row.append((bits - 2**64 * (bits >> 63)) % size + offset)
        yield row


def start(params):
    return np.full((1, params.ngram_size - 1), EOS, "i4")


def test_the_remainder_is_pytorchs(built_in):
    torch = pytest.importorskip("torch")
    bits = np.random.default_rng(0).integers(0, 2**64, (3, 50), "u8")
    for divisor in 1, 7, 20_000_003, 2**63 - 1:
        want = torch.remainder(torch.tensor(bits.view("i8")), divisor)
        np.testing.assert_array_equal(built_in("ngram_remainder")(bits, divisor), want)


def test_a_python_integer_gives_a_python_integer():
    result = ops.ngram_remainder(2**63, 7)
    assert (result, type(result)) == (6, int)


def test_the_published_rows_come_out_also_for_int64_tokens_beside_an_int32_history(built_in):
    rows, history = built_in("compute_ngram_row_ids")(np.array([[248319]], "i8"), start(QWEN), QWEN)
    assert (rows[0, 0, 0], rows[0, 0, 15]) == (11864469, 309928373)
    assert history.tolist() == [[EOS, 248319]]


@pytest.mark.parametrize("params", [QWEN, LARGE], ids=["qwen", "large"])
@QUICK
@given(chunks=st.lists(TOKENS, min_size=1, max_size=4))
def test_any_chunks_with_the_history_updated_in_place_give_the_rows_of_the_whole(built_in, params, chunks):
    compute, whole = built_in("compute_ngram_row_ids"), [token for chunk in chunks for token in chunk]
    history, rows = start(params), []
    for chunk in chunks:
        rows += (
            compute(np.array([chunk], "i4"), history, params, next_token_history=history).row_ids[0].tolist()
        )
    at_once = compute(np.array([whole], "i4"), start(params), params)
    assert rows == at_once.row_ids[0].tolist() == list(rows_by_python(whole, params))
    assert history.tolist() == at_once.next_token_history.tolist()


def test_a_history_that_only_partly_overlaps_and_params_that_disagree_are_refused():
    tokens, memory = np.zeros((1, 2), "i4"), np.zeros((1, 3), "i4")
    with pytest.raises(ArgumentError, match="next_token_history"):
        ops.compute_ngram_row_ids(tokens, memory[:, :2], QWEN, next_token_history=memory[:, 1:])
    for change in {"ngram_heads": 15}, {"head_vocab_sizes": [0] * 16}, {"layer_multipliers": [1, 3]}:
        with pytest.raises(ArgumentError, match=next(iter(change))):
            ops.compute_ngram_row_ids(tokens, start(QWEN), dataclasses.replace(QWEN, **change))
