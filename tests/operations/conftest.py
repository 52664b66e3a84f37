import functools

import pytest

from kernspec import ops
from tests.formulas import DEVICES, on


@pytest.fixture(params=DEVICES, scope="module")
def built_in(request):
    """A built-in operation by its name, as a function of NumPy arrays."""
    return functools.cache(lambda name, **options: on(request.param, getattr(ops, name), **options))
