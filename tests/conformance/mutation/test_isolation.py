import os
import time

import pytest

from kernspec.conformance.mutation.isolation import each_isolated


def test_an_item_that_crashes_or_never_ends_is_lost_and_the_rest_go_on():
    items = [lambda: "first", lambda: os._exit(1), lambda: time.sleep(60), lambda: "last"]
    assert list(each_isolated(lambda item: item(), items, 2, "lost")) == ["first", "lost", "lost", "last"]


def test_an_exception_is_not_taken_for_a_crash():
    with pytest.raises(ZeroDivisionError):
        list(each_isolated(lambda item: 1 / item, [0], 5, "lost"))
