"""A program that `torch.export` saved at a release still loads and runs."""

import pytest

from tests.releases.kept import calls_of, every_call, surface_of

torch = pytest.importorskip("torch")

from tests.releases.programs import PROGRAMS, as_array, as_tensor, schemas_of  # noqa: E402


@pytest.mark.parametrize("call", every_call(), ids=str)
def test_an_operator_keeps_its_name_and_its_overloads(call):
    assert set(surface_of(call.release)["schemas"][call.spec]) <= set(schemas_of(call.load()))


@pytest.mark.parametrize("file", PROGRAMS)
def test_a_saved_program_gives_the_recorded_results(release, file):
    saved_by = surface_of(release)["versions"]["torch"].partition("+")[0]
    if torch.__version__ < saved_by:
        pytest.skip(f"PyTorch {saved_by} saved it, and an older one need not read its format")
    calls = list(filter(PROGRAMS[file], calls_of(release)))
    assert all(call.load().torch_operator for call in calls)
    results = torch.export.load(release / file).module()([call.tensors(as_tensor) for call in calls])
    for call, tensors in zip(calls, results, strict=True):
        call.check(list(map(as_array, tensors)))
