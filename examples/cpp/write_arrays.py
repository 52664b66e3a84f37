"""Write random inputs for main.cpp into a folder, and the results that the specs' references give."""

import sys
from pathlib import Path

import numpy as np

from kernspec import ops

BATCH, SEQ_LEN, VOCAB, HIDDEN = 2, 37, 1000, 576
STEPS, GRU_DIM, PROJ_DIM, POOL = 14, 1024, 256, 2048


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)

    def uniform(bound: float, *shape: int) -> np.ndarray:
        return rng.uniform(-bound, bound, shape).astype(np.float16)

    lookup = {
        "input_ids": rng.integers(-2, VOCAB + 2, (BATCH, SEQ_LEN), np.int32),
        "embedding_table": uniform(1, VOCAB, HIDDEN),
    }
    rollout = {
        "last_token_ids": rng.integers(0, VOCAB, BATCH, np.int32),
        "z_proj": uniform(1, BATCH, STEPS, PROJ_DIM),
        "pool_base_logits": rng.normal(0, 4, (BATCH, STEPS + 1, POOL)).astype(np.float32),
        "pool_codebook": uniform(0.5, BATCH, POOL, PROJ_DIM),
        "pool_candidate_ids": rng.integers(0, VOCAB, (BATCH, POOL), np.int32),
        "proj_state_weight": uniform(2 * GRU_DIM**-0.5, PROJ_DIM, GRU_DIM),
        "gru_input_table": uniform(2, VOCAB, 3 * GRU_DIM),
        "gru_weight_hh": uniform(2 * GRU_DIM**-0.5, 3 * GRU_DIM, GRU_DIM),
    }
    results = {"output": ops.embedding_lookup.reference(**lookup)}
    results |= ops.domino_rollout.reference(**rollout)._asdict()
    for name, array in (lookup | rollout | results).items():
        np.save(folder / f"{name}.npy", array)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
