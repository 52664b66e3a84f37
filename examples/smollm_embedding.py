"""Look up a sentence in the embedding table of SmolLM2 with `kernspec run`, and compare it with PyTorch.

    pip install torch huggingface_hub tokenizers
    python examples/smollm_embedding.py [--device cuda]

With `--weights model.safetensors --tokens tokens.npy` it downloads nothing.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TABLE = "model.embed_tokens.weight"
SENTENCE = (
    "The first thing a language model does with a sentence is to look up each of its tokens in a table."
)


def download(name: str) -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download(MODEL, name)


def tokenize(sentence: str) -> np.ndarray:
    from tokenizers import Tokenizer

    return np.array([Tokenizer.from_file(download("tokenizer.json")).encode(sentence).ids], np.int64)


def read(path: str | Path, name: str) -> torch.Tensor:
    with safe_open(path, "pt") as file:
        return file.get_tensor(name)


def look_up(weights: str, tokens: np.ndarray, device: str | None) -> torch.Tensor:
    with tempfile.TemporaryDirectory() as folder:
        ids, out = Path(folder, "tokens.npy"), Path(folder, "hidden.safetensors")
        np.save(ids, tokens)
        command = ["run", "embedding_lookup", f"input_ids={ids}", f"embedding_table={weights}:{TABLE}"]
        command += ["--out", str(out), *(["--device", device] if device else [])]
        if status := subprocess.call([sys.executable, "-m", "kernspec", *command]):
            sys.exit(status)
        return read(out, "output")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], help="the default is the GPU, if there is one")
    parser.add_argument("--weights", help=f"a .safetensors file that holds {TABLE}")
    parser.add_argument("--tokens", help="a .npy file of token ids, [batch, seq_len]")
    parser.add_argument("--sentence", default=SENTENCE)
    options = parser.parse_args()

    weights = options.weights or download("model.safetensors")
    tokens = np.load(options.tokens) if options.tokens else tokenize(options.sentence)
    ours = look_up(weights, tokens, options.device)
    table = read(weights, TABLE)
    theirs = torch.nn.functional.embedding(torch.from_numpy(tokens), table)
    if ours.dtype != theirs.dtype or not torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8)):
        sys.exit("the result differs from torch.nn.functional.embedding")
    print(f"{tokens.size} tokens in a {table.dtype} table of {list(table.shape)}: the same bits as PyTorch")


if __name__ == "__main__":
    main()
