"""An export in a real green context."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

from kernspec.cli.building import build_export
from kernspec.codegen.export import export_files
from kernspec.codegen.loader import load_spec
from kernspec.codegen.model.dtypes import INT32
from kernspec.runtime.cuda import driver
from kernspec.runtime.selection import Selection, select
from tests.codegen.export import harness

pytestmark = [pytest.mark.gpu, harness.needs_gxx]

BATCH, STEPS, VOCAB, GRU, PROJ, POOL = 16, 2, 50, 256, 64, 2048  # more tasks than 16 SMs hold blocks


def exported_rollout(folder):
    spec = load_spec("domino_rollout")
    statics = {"gru_dim": [GRU], "proj_dim": [PROJ], "pool_size": [POOL]}
    variants = select(spec, Selection({"Id": [INT32], "PoolId": [INT32]}, statics))
    harness.write_files(folder, export_files("kernspec", build_export({spec: variants}, [driver.gpu().arch])))
    export = harness.Library()
    export.library = harness.build_library(folder, "-ldl")
    return harness.ExportedOperation(export, spec)


def drawn_inputs():
    rng = np.random.default_rng(0)
    halves = {
        "z_proj": (BATCH, STEPS, PROJ),
        "pool_codebook": (BATCH, POOL, PROJ),
        "proj_state_weight": (PROJ, GRU),
        "gru_input_table": (VOCAB, 3 * GRU),
        "gru_weight_hh": (3 * GRU, GRU),
    }
    return {name: rng.uniform(-0.1, 0.1, shape).astype(np.float16) for name, shape in halves.items()} | {
        "last_token_ids": rng.integers(0, VOCAB, BATCH, np.int32),
        "pool_base_logits": rng.normal(0, 4, (BATCH, STEPS + 1, POOL)).astype(np.float32),
        "pool_candidate_ids": rng.integers(0, VOCAB, (BATCH, POOL), np.int32),
    }


def as_array(tensor, like):
    """What the harness reads of an array, with the tensor's address."""
    form = {name: getattr(like, name) for name in ("dtype", "ndim", "shape", "strides", "itemsize", "nbytes")}
    return SimpleNamespace(ctypes=SimpleNamespace(data=tensor.data_ptr()), **form)


def test_the_rollout_runs_on_16_sms_in_the_current_green_context_and_on_a_green_stream(tmp_path):
    torch = pytest.importorskip("torch")
    green_contexts = pytest.importorskip("torch.cuda.green_contexts")
    rollout, inputs, cuda = exported_rollout(tmp_path), drawn_inputs(), ctypes.CDLL("libcuda.so.1")
    expected = rollout.python.reference(**inputs)._asdict()
    arrays = inputs | expected | {"workspace": np.zeros(2**22, np.uint8)}
    tensors = {name: torch.tensor(each, device="cuda") for name, each in arrays.items()}

    def check(stream):
        for name in expected:
            tensors[name].fill_(-1)
        torch.cuda.synchronize()
        rollout(stream=stream.value, **{name: as_array(tensors[name], each) for name, each in arrays.items()})
        assert cuda.cuStreamSynchronize(stream) == 0
        for name, values in expected.items():
            np.testing.assert_allclose(tensors[name].cpu().numpy(), values, atol=0.01)

    default, stream, handle = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    check(default)  # on the whole GPU
    green = green_contexts.GreenContext.create(16, 0)
    green.set_context()
    try:
        check(default)
        assert cuda.cuStreamGetGreenCtx(default, ctypes.byref(handle)) == 0
    finally:
        green.pop_context()
    assert cuda.cuGreenCtxStreamCreate(ctypes.byref(stream), handle, 1, 0) == 0  # 1 is NON_BLOCKING
    try:
        check(stream)
    finally:
        cuda.cuStreamDestroy_v2(stream)
