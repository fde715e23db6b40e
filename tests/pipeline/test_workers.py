"""A worker's death costs one task, and Ctrl-C is for its parent alone."""

import os
import signal
import sys
import time

import pytest

from zernike_gpu.pipeline.workers import WorkerDied, Workers


def test_a_death_fails_its_own_task_and_no_other():
    with Workers(2) as pool:
        before = pool.submit(time.sleep, 0.1)
        fatal = pool.submit(os._exit, 3)
        after = [pool.submit(abs, -number) for number in range(9)]
        assert isinstance(fatal.exception(60), WorkerDied)
        assert (before.result(), [future.result() for future in after]) == (None, [*range(9)])


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's numbers for descriptors")
def test_a_worker_that_dies_halfway_through_an_answer_is_not_waited_for():
    half_an_answer = (
        "import os, pickle; os.write(3, pickle.dumps(bytes(999))[:500]); os.kill(os.getpid(), 9)"
    )
    with Workers(1) as pool:
        with pytest.raises(WorkerDied, match="signal 9"):
            pool.submit(exec, half_an_answer, {}).result(60)
        assert pool.submit(abs, -1).result() == 1


def test_a_worker_does_not_heed_ctrl_c(capfd):
    with Workers(1) as pool:
        worker = pool.submit(os.getpid).result()
        pool.submit(os.kill, worker, signal.SIGINT).result()
        assert pool.submit(os.getpid).result() == worker
    assert capfd.readouterr().err == ""
