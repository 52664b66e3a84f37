import importlib

import pytest

from tests.formulas import DEVICES


@pytest.fixture
def example():
    torch = pytest.importorskip("torch")
    pytest.importorskip("transformers")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on a busy machine, threads that spin for each other take ten times as long
    yield importlib.import_module("examples.smollm_model")
    torch.set_num_threads(threads)


@pytest.mark.parametrize("device", DEVICES)
def test_a_small_llama_keeps_its_logits_and_its_text(example, device):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=99, hidden_size=576, intermediate_size=64, num_hidden_layers=2, num_attention_heads=9
    )
    model = LlamaForCausalLM(config).bfloat16().float().to(device).requires_grad_(False)
    model.model.norm.weight.normal_()
    ids = torch.randint(99, (2, 7), device=device)
    logits, text = model(ids).logits, model.generate(ids, max_new_tokens=3)
    assert example.replace_layers(model) == 5
    torch.testing.assert_close(model(ids).logits, logits, rtol=0, atol=1e-5)
    assert torch.equal(model.generate(ids, max_new_tokens=3), text)


@pytest.mark.parametrize("device", DEVICES)
def test_the_real_model_keeps_its_logits_and_answers(example, device, capsys):
    from huggingface_hub import try_to_load_from_cache

    weights = try_to_load_from_cache(example.MODEL, "model.safetensors")
    if not isinstance(weights, str):
        pytest.skip(f"needs the weights, which `hf download {example.MODEL}` fetches")
    example.main(
        ["--device", device, "--model", weights.removesuffix("model.safetensors"), "--new-tokens", "8"]
    )
    printed = capsys.readouterr().out
    assert "61 norms" in printed
    assert "Paris" in printed
