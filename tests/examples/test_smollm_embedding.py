import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.formulas import DEVICES

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("device", DEVICES)
def test_it_equals_pytorch_on_local_files(tmp_path, device):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    table = torch.randn(50, 576, generator=torch.Generator().manual_seed(0)).bfloat16()
    save_file({"model.embed_tokens.weight": table, "other": torch.zeros(3)}, tmp_path / "model.safetensors")
    np.save(tmp_path / "tokens.npy", np.array([[49, 0, 7, 7]]))
    files = ["--weights", tmp_path / "model.safetensors", "--tokens", tmp_path / "tokens.npy"]
    command = [sys.executable, "examples/smollm_embedding.py", "--device", device, *files]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "4 tokens in a torch.bfloat16 table of [50, 576]: the same bits" in result.stdout
