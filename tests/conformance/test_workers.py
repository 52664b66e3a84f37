import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kernspec.conformance.workers import Worker, WorkerError, WorkerTimeoutError, run_tasks

UNPICKLABLE = "class Local(Exception): pass\nraise Local('lost for words')"


@pytest.mark.parametrize(
    ("job", "argument", "timeout", "error", "message"),
    [
        (int, "x", 60, ValueError, "In the worker:\nTraceback"),
        (exec, UNPICKLABLE, 60, RuntimeError, "Local: lost for words"),
        (os._exit, 3, 60, WorkerError, "died with status 3"),
        (time.sleep, 600, 0.1, WorkerTimeoutError, "no result in 0.1 s"),
    ],
)
def test_after_a_failure_the_next_job_runs_in_a_new_process(job, argument, timeout, error, message):
    with Worker() as worker:
        first = worker.call(os.getpid, timeout=60)
        assert worker.call(os.getpid, timeout=60) == first
        with pytest.raises(error, match=message):
            worker.call(job, argument, timeout=timeout)
        assert worker.call(os.getpid, timeout=60) != first


def test_a_worker_that_nobody_stopped_does_not_keep_python_from_ending():
    script = "from kernspec.conformance.workers import Worker; kept = Worker(); kept.start()"
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True, timeout=120)


def test_a_tasks_exception_is_raised_after_the_results_before_it():
    results = run_tasks(eval, ["__import__('time').sleep(0.5)", "1 / 0"], 2, crashed=str)
    assert next(results)[1] is None
    with pytest.raises(ZeroDivisionError):
        next(results)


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
