"""The samplers draw from the right distribution. The seeds are fixed, so no run is unlucky."""

from pathlib import Path

import numpy as np
import pytest

from tests.formulas import DEVICES, on

EXAMPLES = Path(__file__).parents[2] / "examples"
DRAWS, SEED = 20_000, np.array(7, np.uint64)
SHARES = np.array([0.04, 0.3, 0.02, 0.15, 0.25, 0.06, 0.1, 0.08])


def deviation(tokens, shares):
    """The chi-square statistic for each degree of freedom. Above 5 it has a chance of under 0.002."""
    counts, expected = np.bincount(tokens, minlength=len(shares)), shares / shares.sum() * len(tokens)
    assert not counts[shares == 0].any()
    return ((counts - expected)[shares > 0] ** 2 / expected[shares > 0]).sum() / ((shares > 0).sum() - 1)


def assert_drawn_from(tokens, shares):
    assert deviation(tokens, shares) < 5
    assert deviation(tokens, shares**1.25) > 5  # so the test can tell


def each_row(value, dtype):
    return np.full((DRAWS, *np.shape(value)), value, dtype)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("k", "p", "least"), [(5, 1.0, 0.08), (8, 0.75, 0.1), (6, 0.9, 0.08)])
def test_top_k_top_p_draws_the_tokens_that_both_cuts_keep_by_their_shares(device, k, p, least):
    sample = on(device, EXAMPLES / "top_k_top_p.yaml", checked=False)
    logits = each_row(np.log(SHARES), np.float32)
    tokens = sample(logits, each_row(k, np.int32), each_row(p, np.float32), SEED, max_k=8)
    assert_drawn_from(tokens, SHARES * (least <= SHARES))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("p", "least"), [(1.0, 0), (0.75, 0.1), (0.9, 0.06)])
def test_top_p_draws_the_tokens_of_the_nucleus_by_their_shares(device, p, least):
    sample = on(device, EXAMPLES / "top_p.yaml", checked=False)
    tokens = sample(each_row(np.log(SHARES), np.float32), each_row(p, np.float32), SEED)
    assert_drawn_from(tokens, SHARES * (least <= SHARES))


@pytest.mark.parametrize("device", DEVICES)
def test_verified_drafts_have_the_targets_distribution_at_every_step(device):
    draft, targets = SHARES[::-1], np.stack([SHARES, np.roll(SHARES, 1), np.roll(SHARES, 2)])
    drafts = np.random.default_rng(0).choice(8, (DRAWS, 2), p=draft).astype(np.int32)
    verify = on(device, EXAMPLES / "rejection_sampling.yaml", checked=False)
    tokens = verify(drafts, each_row([draft, draft], np.float32), each_row(targets, np.float32), SEED)
    for drawn, shares in zip(tokens.T, targets, strict=True):
        assert_drawn_from(drawn[drawn >= 0], shares)
