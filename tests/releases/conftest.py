import pytest

from tests.releases.kept import RELEASES
from tests.runtime.conftest import fake  # noqa: F401


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param
