import os
import signal
import threading
import time

import numpy as np
import pytest

from kernspec.runtime.options import Options

X = np.ones((2, 8), np.float32)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:os.fork:RuntimeWarning")
def test_a_child_that_is_forked_while_another_thread_compiles_runs(load):
    compiling = threading.Event()

    def slowly(program):
        compiling.set()
        time.sleep(0.5)
        return program

    op = load("axpy", Options(rewrite=slowly))
    thread = threading.Thread(target=op, args=(X, X))
    thread.start()
    assert compiling.wait(60)
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            os._exit(int(op(X, X).sum() + op(X.astype("f2"), X.astype("f2")).sum()))
        finally:
            os._exit(1)  # after an exception, the child would go on to run the other tests
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 96
