"""Replace the embedding and every RMSNorm of SmolLM2-135M-Instruct by specs, and compare the logits.

    pip install torch transformers
    python examples/smollm_model.py [--device cpu] [--model FOLDER]

The checkpoint is bfloat16, and so is the table that both models read. The layers run in float32 here: in
bfloat16 the stock norm rounds twice where the spec rounds once, so no tight tolerance would hold.
"""

import argparse
import sys
from pathlib import Path

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    BatchEncoding,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.models.llama.modeling_llama import LlamaRMSNorm

import kernspec
from kernspec import ops

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = (
    "What is the capital of France?",
    "Write a Python function that reverses a string.",
    "Explain in one sentence why the sky is blue.",
)
TOLERANCE = 1e-3  # the most that any logit may differ; the largest logits are near 30

rms_norm = kernspec.load(Path(__file__).with_name("rms_norm.yaml"))


class SpecEmbedding(torch.nn.Module):
    def __init__(self, stock: torch.nn.Embedding) -> None:
        super().__init__()
        self.dtype = stock.weight.dtype
        self.register_buffer("table", stock.weight.detach().bfloat16(), persistent=False)

    def forward(self, input_ids: torch.Tensor) -> torch.Tensor:
        return ops.embedding_lookup(input_ids, self.table).to(self.dtype)


class SpecRMSNorm(torch.nn.Module):
    def __init__(self, stock: LlamaRMSNorm) -> None:
        super().__init__()
        self.weight, self.eps = stock.weight, stock.variance_epsilon

    def forward(self, hidden_states: torch.Tensor) -> torch.Tensor:
        return rms_norm(hidden_states, self.weight, self.eps)


def replace_layers(model: PreTrainedModel) -> int:
    """Swap the layers in place, and return how many norms there were."""
    model.set_input_embeddings(SpecEmbedding(model.get_input_embeddings()))
    norms = [name for name, module in model.named_modules() if isinstance(module, LlamaRMSNorm)]
    for name in norms:
        model.set_submodule(name, SpecRMSNorm(model.get_submodule(name)))
    return len(norms)


def encode(tokenizer: PreTrainedTokenizerBase, prompt: str, device: str) -> BatchEncoding:
    chat = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(
        chat, add_generation_prompt=True, return_dict=True, return_tensors="pt"
    ).to(device)


@torch.no_grad()
def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], help="the default is the GPU, if there is one")
    parser.add_argument("--model", default=MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--new-tokens", type=int, default=24, help="how many to generate for each prompt")
    options = parser.parse_args(arguments)
    device = options.device or ("cuda" if torch.cuda.is_available() else "cpu")

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32).to(device)
    requests = [encode(tokenizer, prompt, device) for prompt in PROMPTS]
    stock_logits = [model(**request).logits for request in requests]

    print(f"replaced the embedding and {replace_layers(model)} norms, on {device}")
    for prompt, request, expected in zip(PROMPTS, requests, stock_logits, strict=True):
        difference = (model(**request).logits - expected).abs().max().item()
        if not difference <= TOLERANCE:
            sys.exit(f"the logits for {prompt!r} differ by {difference:.2g}, which is more than {TOLERANCE}")
        tokens = model.generate(**request, max_new_tokens=options.new_tokens, do_sample=False)
        answer = tokenizer.decode(tokens[0, request["input_ids"].shape[1] :], skip_special_tokens=True)
        print(f"\n> {prompt}\n{answer}\n(logits within {difference:.1e} of the stock model's)")


if __name__ == "__main__":
    main()
