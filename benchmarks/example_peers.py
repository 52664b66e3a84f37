"""The specs of examples/ in plain PyTorch, with their signatures."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

FP8_MAX = 448.0


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, eps)


def silu_and_mul(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, dim=-1)
    return functional.silu(gate) * up


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    new_residual = x + residual
    return rms_norm(new_residual, weight, eps), new_residual


def softmax(x: Tensor) -> Tensor:
    return torch.softmax(x, dim=-1)


def rotary_embedding(x: Tensor, positions: Tensor, cos_sin: Tensor) -> Tensor:
    cos, sin = cos_sin[positions].unsqueeze(1).chunk(2, dim=-1)
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1).to(x.dtype)


def quantize_fp8(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax(dim=-1).float().clamp(min=1e-12) / FP8_MAX
    return (x / scale.unsqueeze(-1)).to(torch.float8_e4m3fn), scale


def paged_kv_write(
    keys: Tensor, values: Tensor, slots: Tensor, key_cache: Tensor, value_cache: Tensor
) -> None:
    # Through a flattened view, torch.compile would copy each whole cache.
    page_size = key_cache.shape[1]
    page, place = slots // page_size, slots % page_size
    key_cache[page, place] = keys
    value_cache[page, place] = values


def embedding_bag(table: Tensor, ids: Tensor, offsets: Tensor) -> Tensor:
    return functional.embedding_bag(ids, table, offsets, mode="sum", include_last_offset=True)


def greedy_sample(logits: Tensor) -> Tensor:
    return logits.argmax(dim=-1)
