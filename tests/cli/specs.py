"""The specs and flags that the tests of several commands pass."""

from pathlib import Path

AWKWARD = Path(__file__).parents[1] / "codegen/export/specs/awkward.yaml"
LOOKUP = "embedding_lookup --set Id=int64 --set Table=fp16 --set hidden=24 --without multimodal_indices"
LOOKUP += " --without image_token_id --without audio_token_id"
