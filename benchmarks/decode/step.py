"""A whole decode step of Llama 3.2 1B's shape: the decoder of examples/llm, and the same in plain PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.checks import Expect, Results, require
from benchmarks.inputs import MINIATURE, Draw, Inputs
from examples.llm.decoder import Decoder, Layer, Model

CACHED = 1024
_TOLERANCE = 1.5  # times the worst error of plain PyTorch in bfloat16


def _model(draw: Draw) -> Model:
    is_small = draw.sizes is MINIATURE
    layers, hidden, heads, groups, width = (2, 64, 4, 2, 96) if is_small else (16, 2048, 32, 8, 8192)
    head_dim, vocab = hidden // heads, draw.sizes.vocab if is_small else 128_256

    def weight(*shape: int) -> Tensor:
        return draw.weight(*shape).bfloat16()

    def norm() -> Tensor:
        return 1 + draw.bfloat16(hidden) / 8

    def layer() -> Layer:
        attention = weight(heads + 2 * groups, head_dim, hidden), weight(hidden, hidden)
        return Layer(
            norm(), *attention, norm(), weight(width, hidden), weight(width, hidden), weight(hidden, width)
        )

    frequencies = 500_000 ** (-torch.arange(0, head_dim, 2, device=draw.device) / head_dim)
    table = weight(vocab, hidden)
    return Model(table, [layer() for _ in range(layers)], norm(), table, frequencies, groups, 1e-5)


def inputs(draw: Draw, batch: int) -> list[Inputs]:
    """Each request is full, so every call takes its last token again. The peer's cache is not paged."""
    model, tokens = _model(draw), draw.count(CACHED)
    text = draw.integers(0, len(model.head), batch, tokens)
    decoder = Decoder(model, text.tolist(), tokens)
    decoder.lengths.fill_(tokens)
    unpaged = decoder.caches.normal_().unflatten(2, (batch, -1)).flatten(3, 4).transpose(3, 4)
    caches = [[each.contiguous() for each in layer] for layer in unpaged]
    state = {
        "tokens": text[:, -1].clone(),
        "position": decoder.lengths[:1].long() - 1,
        "cos_sin": decoder.cos_sin,
    }
    return [{"decoder": decoder, "model": model, "caches": caches, "drawn": text[:, 0].long(), **state}]


def ours(decoder: Decoder, **rest: object) -> Tensor:
    decoder.launch()
    return decoder.logits


def decode_step(
    decoder: Decoder,
    model: Model,
    caches: Sequence[Sequence[Tensor]],
    tokens: Tensor,
    position: Tensor,
    cos_sin: Tensor,
    drawn: Tensor,
) -> Tensor:
    def normed(x: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(x, weight.shape, weight, model.eps)

    def turned(heads: Tensor) -> Tensor:
        (first, second), (cos, sin) = heads.chunk(2, -1), cos_sin[position].chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(heads.dtype)

    x, groups = model.embedding[tokens], model.groups
    for layer, (keys, values) in zip(model.layers, caches, strict=True):
        heads = functional.linear(normed(x, layer.attention_norm), layer.qkv.flatten(0, 1))
        q, k, v = heads.unflatten(1, layer.qkv.shape[:2]).split(
            [len(layer.qkv) - 2 * groups, groups, groups], 1
        )
        keys[:, :, position], values[:, :, position] = turned(k)[:, :, None], v[:, :, None]
        attended = functional.scaled_dot_product_attention(turned(q).unflatten(1, (groups, -1)), keys, values)
        x = x + functional.linear(attended.flatten(1), layer.output)
        y = normed(x, layer.mlp_norm)
        y = functional.silu(functional.linear(y, layer.gate)) * functional.linear(y, layer.up)
        x = x + functional.linear(y, layer.down)
    logits = functional.linear(normed(x, model.norm), model.head).float()
    drawn.copy_(logits.argmax(-1))
    return logits


def check(results: Results, inputs: Inputs, expect: Expect) -> None:
    """The roundings of 16 layers add up, so both sides are judged by the same model in float32."""
    (exact,) = expect(inputs | {name: _in_float32(inputs[name]) for name in ("model", "caches")})
    allowed = _TOLERANCE * (expect(inputs)[0] - exact).abs().max()
    require(results[0], (results[0] - exact).abs() <= allowed, exact)


def _in_float32(value: Any) -> Any:
    if isinstance(value, Model | Layer):
        return type(value)(*map(_in_float32, vars(value).values()))
    if isinstance(value, list):
        return list(map(_in_float32, value))
    return value.float() if isinstance(value, Tensor) else value
