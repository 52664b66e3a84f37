import importlib

import pytest

from tests.formulas import DEVICES


@pytest.mark.parametrize("device", DEVICES)
def test_each_new_request_gets_the_chain_that_pytorch_gives(device):
    torch = pytest.importorskip("torch")
    from benchmarks import checks, peers

    example = importlib.import_module("examples.domino_graph")
    torch.manual_seed(0)
    sizes = example.Sizes() if device == "cuda" else example.Sizes(hidden=32, rank=16, pool=24, vocab=96)
    weights = example.random_weights(sizes)
    drafter = example.Drafter(weights, example.random_request(sizes), device)
    assert (drafter.graph is not None) == (device == "cuda")
    for _ in range(2):
        request = example.random_request(sizes)
        tokens, scores = (each.cpu() for each in drafter.draft(request))
        assert tokens.shape == (sizes.batch, 15)
        checks.rollout((tokens, scores), weights | request, lambda inputs: peers.domino_rollout(**inputs))
