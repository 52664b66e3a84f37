"""The tuning files of a release are still found, and their knobs reach the kernels."""

import pytest

import kernspec
from kernspec.codegen.build import knobs
from kernspec.runtime.store import tuning
from tests.releases.kept import GPU, call_of, every_call, surface_of

pytestmark = pytest.mark.filterwarnings("error:kernspec uses the default knobs")


@pytest.mark.parametrize("call", every_call(), ids=str)
def test_the_file_of_each_call_is_found(call, monkeypatch):
    monkeypatch.setenv("KERNSPEC_DATA_DIR", str(call.release / "data"))
    op = call.load()
    assert tuning.knobs_for(op.spec, call.variant(op), GPU) == call.knobs


def test_each_setting_that_a_built_in_offered_is_still_offered(release):
    for name, settings in surface_of(release)["knobs"].items():
        offered = knobs(kernspec.load(name).spec)
        assert all(set(values) <= set(offered[knob]) for knob, values in settings.items()), name


@pytest.fixture
def run_tuned(release, fake, monkeypatch):
    monkeypatch.setenv("KERNSPEC_DATA_DIR", str(release / "data"))
    monkeypatch.setattr(
        fake, "cuDeviceGetName", lambda length, device: (0, GPU.encode().ljust(length, b"\0"))
    )

    def run(spec):
        call = call_of(release, spec)
        call.check([each.numpy() for each in call.run(call.load(), call.tensors(kernspec.to_device))])
        return call.knobs, fake

    return run


@pytest.mark.parametrize("spec", ["embedding_lookup", "specs/clip.yaml", "specs/pool_rows.yaml"])
def test_a_call_launches_blocks_of_the_tuned_size(run_tuned, spec):
    tuned, driver = run_tuned(spec)
    assert {launch.block for launch in driver.launches} == {(tuned["threads"], 1, 1)}


@pytest.mark.parametrize("spec", ["domino_rollout", "copied/built_in/domino_rollout.yaml"])
def test_a_call_compiles_the_tuned_constants(run_tuned, spec):
    tuned, driver = run_tuned(spec)
    ((program, _),) = driver.compiled
    assert f"pause_ns = {tuned['pause_ns']};" in program.source
