"""A Llama decoder whose step is the specs of this folder and nothing else. PyTorch only holds the memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

import kernspec

PAGE_SIZE = 16
embed, qkv, attention, project_add, gated_mlp, unembed, sample = (
    kernspec.load(Path(__file__).with_name(f"{name}.yaml"))
    for name in ("embed", "qkv", "attention", "project_add", "gated_mlp", "unembed", "sample")
)


@dataclass(frozen=True)
class Layer:
    attention_norm: Tensor
    qkv: Tensor  # [heads + 2 * groups, head_dim, hidden]
    output: Tensor
    mlp_norm: Tensor
    gate: Tensor
    up: Tensor
    down: Tensor


@dataclass(frozen=True)
class Model:
    embedding: Tensor
    layers: Sequence[Layer]
    norm: Tensor
    head: Tensor
    frequencies: Tensor  # of the rotary embedding
    groups: int  # heads of keys, and of values
    eps: float


class Decoder:
    """Each step reads one more token of every request: of its prompt, and after that one that it has drawn.

    All that changes between steps is on the device, so one CUDA graph serves for all of them.
    """

    def __init__(
        self, model: Model, prompts: Sequence[Sequence[int]], capacity: int, temperature: float = 0
    ) -> None:
        if not all(0 < len(prompt) <= capacity for prompt in prompts):
            raise ValueError(f"each prompt needs from 1 to {capacity} tokens")
        self.model, self.temperature = model, temperature
        self.graph = None
        batch, pages = len(prompts), math.ceil(capacity / PAGE_SIZE)
        capacity = pages * PAGE_SIZE
        qkv_heads, head_dim, _ = model.layers[0].qkv.shape
        heads = qkv_heads - 2 * model.groups
        like = model.embedding
        self.text = like.new_tensor(
            [[*each, *[-1] * (capacity - len(each))] for each in prompts], dtype=torch.int32
        )
        self.lengths = self.text.new_ones(batch)
        self.table = torch.arange(batch * pages).view(batch, pages).to(self.text)
        angles = torch.arange(capacity, device=like.device)[:, None] * model.frequencies
        self.cos_sin = torch.cat([angles.cos(), angles.sin()], 1)
        self.caches = like.new_zeros(len(model.layers), 2, batch * pages, PAGE_SIZE, model.groups, head_dim)
        self.logits = like.new_empty(batch, len(model.head), dtype=torch.float32)
        self.grouped = batch, model.groups, heads // model.groups, head_dim

    def launch(self) -> None:
        model = self.model
        x = embed(self.text, self.lengths, model.embedding)
        for layer, (keys, values) in zip(model.layers, self.caches, strict=True):
            q = qkv(
                x,
                layer.attention_norm,
                layer.qkv,
                self.cos_sin,
                self.table,
                self.lengths,
                keys,
                values,
                model.eps,
            )
            attended = attention(q.view(self.grouped), keys, values, self.table, self.lengths)
            project_add(x, attended.flatten(1), layer.output)
            project_add(x, gated_mlp(x, layer.mlp_norm, layer.gate, layer.up, model.eps), layer.down)
        unembed(x, model.norm, model.head, model.eps, logits=self.logits)
        sample(self.logits, self.text, self.lengths, self.temperature)

    def step(self) -> None:
        if not self.text.is_cuda:
            self.launch()
            return
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.launch()
        self.graph.replay()
