import os
import time

import pytest

from benchmarks.worker import Worker, WorkerError


@pytest.mark.parametrize(
    ("job", "argument", "patience", "message"),
    [
        (int, "x", 60, "ValueError"),
        (os._exit, 3, 60, "died with status 3"),
        (time.sleep, 600, 0.1, "no result"),
    ],
)
def test_after_a_failure_the_next_job_runs_in_a_new_process(job, argument, patience, message):
    with Worker() as worker:
        first = worker.call(os.getpid, patience=60)
        with pytest.raises(WorkerError, match=message):
            worker.call(job, argument, patience=patience)
        assert worker.call(os.getpid, patience=60) != first
