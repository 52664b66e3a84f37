import os
import time

import pytest

from kernspec.conformance.mutation.isolation import each_isolated
from kernspec.conformance.workers import run_tasks


def test_a_task_that_kills_its_worker_is_the_only_one_blamed():
    tasks = ["1 + 1", "__import__('os')._exit(3)", "2 + 2"]
    results = run_tasks(eval, tasks, 2, crashed=lambda task: "crashed")
    assert list(results) == list(zip(tasks, [2, "crashed", 4], strict=True))


def test_a_spoilt_worker_is_replaced_and_an_unwanted_task_is_dropped():
    tasks = ["__import__('os').getpid()", "1 / 0", "+__import__('os').getpid()"]
    results = run_tasks(
        eval, tasks, 1, crashed=str, is_wanted=lambda task: task != "1 / 0", spoils_worker=lambda result: True
    )
    assert len({pid for _, pid in results}) == 2


def test_an_item_that_crashes_or_never_ends_is_lost_and_the_rest_go_on():
    items = [lambda: "first", lambda: os._exit(1), lambda: time.sleep(60), lambda: "last"]
    assert list(each_isolated(lambda item: item(), items, 2, "lost")) == ["first", "lost", "lost", "last"]


def test_an_exception_is_not_taken_for_a_crash():
    with pytest.raises(ZeroDivisionError):
        list(each_isolated(lambda item: 1 / item, [0], 5, "lost"))
