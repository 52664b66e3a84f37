"""Draft 15 tokens with the single-step Domino operations, captured once in a CUDA graph and then replayed.

    python examples/domino_graph.py [--device cpu]

The CPU has no graphs, so there the same calls simply run again. `ops.domino_rollout` does this whole chain
in one kernel; the single steps are for an engine that puts work of its own between them.
"""

import argparse
from dataclasses import dataclass

import torch
from torch import Tensor

from kernspec import ops


@dataclass(frozen=True)
class Sizes:
    batch: int = 2
    steps: int = 14
    hidden: int = 1024
    rank: int = 256
    pool: int = 2048
    vocab: int = 8192


def random_weights(sizes: Sizes) -> dict[str, Tensor]:
    return {
        "proj_state_weight": (torch.randn(sizes.rank, sizes.hidden) * sizes.hidden**-0.5).half(),
        "gru_input_table": torch.randn(sizes.vocab, 3 * sizes.hidden).half(),
        "gru_weight_hh": (torch.randn(3 * sizes.hidden, sizes.hidden) * sizes.hidden**-0.5).half(),
    }


def random_request(sizes: Sizes) -> dict[str, Tensor]:
    """What the draft model would hand over in each round."""
    batch, pool, rank = sizes.batch, sizes.pool, sizes.rank
    return {
        "last_token_ids": torch.randint(sizes.vocab, (batch,), dtype=torch.int32),
        "z_proj": torch.randn(batch, sizes.steps, rank).half(),
        "pool_base_logits": torch.randn(batch, sizes.steps + 1, pool),
        "pool_codebook": (torch.randn(batch, pool, rank) * rank**-0.5).half(),
        "pool_candidate_ids": torch.randint(sizes.vocab, (batch, pool), dtype=torch.int32),
    }


def chain(
    last_token_ids: Tensor,
    z_proj: Tensor,
    pool_base_logits: Tensor,
    pool_codebook: Tensor,
    pool_candidate_ids: Tensor,
    proj_state_weight: Tensor,
    gru_input_table: Tensor,
    gru_weight_hh: Tensor,
) -> tuple[Tensor, Tensor]:
    """The tokens and their scores. No call waits for the GPU or reads from it, so all can be captured."""
    batch, steps, _ = z_proj.shape
    tokens = last_token_ids.new_empty(batch, steps + 1)
    scores = torch.empty_like(pool_base_logits)
    ops.domino_select_first_proposal(pool_base_logits, pool_candidate_ids, tokens, 0, scores_out=scores)
    hidden = gru_weight_hh.new_zeros(batch, gru_weight_hh.shape[1])
    hidden = ops.domino_gru_update(gru_input_table, last_token_ids.view(batch, 1), gru_weight_hh, hidden)
    for step in range(steps):
        hidden = ops.domino_gru_update(gru_input_table, tokens, gru_weight_hh, hidden, token_offset=step)
        layout = ops.DominoStepLayout(
            z_row=step,
            z_rows=steps,
            logits_row=step + 1,
            pool_rows=steps + 1,
            score_row=step + 1,
            score_rows=steps + 1,
        )
        ops.domino_correct_step(
            z_proj,
            pool_base_logits,
            pool_codebook,
            pool_candidate_ids,
            proj_state_weight,
            hidden,
            tokens,
            layout,
            token_offset=step + 1,
            scores_out=scores,
        )
    return tokens, scores


class Drafter:
    """A graph replays on fixed addresses, so each request is copied into the tensors that it captured."""

    def __init__(self, weights: dict[str, Tensor], request: dict[str, Tensor], device: str) -> None:
        self.inputs = {name: tensor.to(device, copy=True) for name, tensor in (weights | request).items()}
        self.graph = None
        if device == "cuda":
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):  # even a first call, which compiles, can be captured
                self.results = chain(**self.inputs)

    def draft(self, request: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """The results are overwritten by the next request."""
        for name, tensor in request.items():
            self.inputs[name].copy_(tensor)
        if self.graph is None:
            return chain(**self.inputs)
        self.graph.replay()
        return self.results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], help="the default is the GPU, if there is one")
    device = parser.parse_args().device or ("cuda" if torch.cuda.is_available() else "cpu")

    torch.manual_seed(0)
    sizes = Sizes()
    drafter = Drafter(random_weights(sizes), random_request(sizes), device)
    for round_number in range(3):
        tokens, _ = drafter.draft(random_request(sizes))
        print(f"{'replay' if drafter.graph else 'run'} {round_number}: {tokens[0].tolist()}")


if __name__ == "__main__":
    main()
