"""Step through prefill, decode and verify, with every buffer sized by the step's recipe.

    python examples/inference_steps.py [--device cpu]

Each step embeds its tokens, normalises them and appends them to a KV cache. Batch and sequence length are
not compiled in, so only the first step compiles, as its time shows.
"""

import argparse
import time
from pathlib import Path

import torch

import kernspec
from kernspec import ops

VOCAB, HEADS, HEAD_DIM = 1000, 4, 64
HIDDEN = HEADS * HEAD_DIM
CONFIG = ops.LLMEngineConfig(max_kv_cache_capacity=128)
STEPS = [
    ("prefill", CONFIG.prefill_dims(2, 37, kv_cache_empty=True)),
    ("decode", CONFIG.decode_dims(2)),
    ("verify", CONFIG.spec_verify_dims(2, 5)),
    ("decode, one request left", CONFIG.decode_dims(1)),
]


class Engine:
    def __init__(self, device: str) -> None:
        self.rms_norm = kernspec.load(Path(__file__).with_name("rms_norm.yaml"))
        self.append = kernspec.load(Path(__file__).with_name("kv_cache_append.yaml"))
        self.table = torch.randn(VOCAB, HIDDEN).half().to(device)
        self.weight = torch.randn(HIDDEN).half().to(device)
        # The spec's `batch` and `kv_len` come from the step; the model's constants are given by name.
        _, largest = STEPS[0]
        shape = self.append.shapes(largest, heads=HEADS, head_dim=HEAD_DIM)["cache"]
        self.cache = self.table.new_zeros(shape)
        self.lengths = torch.zeros(largest.batch, dtype=torch.int32, device=device)

    def step(self, dims: ops.InferenceDims, tokens: torch.Tensor) -> None:
        buffers = ops.embedding_lookup.allocate(dims, like=self.table, hidden=HIDDEN, Table=torch.float16)
        hidden = ops.embedding_lookup(tokens, self.table, **buffers)
        keys = self.rms_norm(hidden, self.weight).unflatten(-1, (HEADS, HEAD_DIM))
        self.append(keys, self.lengths[: dims.batch], self.cache[: dims.batch])
        self.lengths[: dims.batch] += dims.seq_len


def random_tokens(dims: ops.InferenceDims, device: str) -> torch.Tensor:
    return torch.randint(
        VOCAB, ops.embedding_lookup.shapes(dims, vocab=VOCAB, hidden=HIDDEN)["input_ids"]
    ).to(device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], help="the default is the GPU, if there is one")
    device = parser.parse_args().device or ("cuda" if torch.cuda.is_available() else "cpu")

    engine = Engine(device)
    for name, dims in STEPS:
        start = time.perf_counter()
        engine.step(dims, random_tokens(dims, device))
        lengths = engine.lengths.tolist()  # waits for the GPU
        milliseconds = 1000 * (time.perf_counter() - start)
        print(f"{name:24} {dims.batch} x {dims.seq_len:2} tokens {milliseconds:8.1f} ms   cached: {lengths}")


if __name__ == "__main__":
    main()
