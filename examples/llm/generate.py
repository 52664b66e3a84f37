"""Continue prompts with a Llama model whose decode step is specs alone, and compare it with the stock model.

    pip install torch transformers
    python examples/llm/generate.py "The capital of France is" [--device cpu] [--model FOLDER]

The specs keep activations in bfloat16. So their logits may be about as far from those of the stock model in
float32 as its own are in bfloat16.
"""

import argparse
import copy
import sys

import torch
from decoder import Decoder, Layer, Model
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaForCausalLM

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOLERANCE = 1.25  # times that distance


def converted(stock: LlamaForCausalLM) -> Model:
    config, body = stock.config, stock.model
    if (
        config.model_type != "llama"
        or config.attention_bias
        or config.mlp_bias
        or config.hidden_act != "silu"
    ):
        raise ValueError("the decoder serves Llama models, with SiLU and with no biases")

    def weight(*modules: torch.nn.Module) -> Tensor:
        return torch.cat([each.weight.detach() for each in modules]).bfloat16()

    def layer(block: torch.nn.Module) -> Layer:
        attention, mlp = block.self_attn, block.mlp
        qkv = weight(attention.q_proj, attention.k_proj, attention.v_proj)
        return Layer(
            attention_norm=weight(block.input_layernorm),
            qkv=qkv.unflatten(0, (-1, attention.head_dim)),
            output=weight(attention.o_proj),
            mlp_norm=weight(block.post_attention_layernorm),
            gate=weight(mlp.gate_proj),
            up=weight(mlp.up_proj),
            down=weight(mlp.down_proj),
        )

    return Model(
        weight(body.embed_tokens),
        [layer(each) for each in body.layers],
        weight(body.norm),
        weight(stock.lm_head),
        body.rotary_emb.inv_freq.clone(),
        config.num_key_value_heads,
        config.rms_norm_eps,
    )


@torch.no_grad()
def decode(stock: LlamaForCausalLM, prompts: list[list[int]], length: int) -> tuple[Tensor, float, float]:
    """The greedy texts of `length` tokens, and the relative errors of our logits and of the stock ones."""
    decoder, logits = Decoder(converted(stock), prompts, length), []
    for _ in range(length - 1):
        decoder.step()
        logits.append(decoder.logits.clone())
    text = decoder.text[:, :length]
    expected = stock(text[:, :-1]).logits
    rounded = copy.deepcopy(stock)
    for weight in rounded.parameters():  # the rotary frequencies stay in float32
        weight.data = weight.data.bfloat16()
    ours, theirs = (
        float((each - expected).norm() / expected.norm())
        for each in (torch.stack(logits, 1), rounded(text[:, :-1]).logits)
    )
    return text, ours, theirs


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompts", nargs="+")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="the default is the GPU, if there is one")
    parser.add_argument("--model", default=MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--new-tokens", type=int, default=16, help="how many follow the longest prompt")
    options = parser.parse_args(arguments)
    device = options.device or ("cuda" if torch.cuda.is_available() else "cpu")

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    stock = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32).to(device)
    prompts = tokenizer(options.prompts)["input_ids"]
    texts, error, stock_error = decode(stock, prompts, max(map(len, prompts)) + options.new_tokens)
    print(*tokenizer.batch_decode(texts), sep="\n")
    print(f"(the logits are off by {error:.2%}, and the stock model's in bfloat16 by {stock_error:.2%})")
    if not error <= TOLERANCE * stock_error:
        sys.exit(f"that is more than {TOLERANCE} times as much")


if __name__ == "__main__":
    main()
