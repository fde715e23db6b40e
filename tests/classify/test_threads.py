import threading

import pytest

from zernike_gpu.kernels.device import CPU
from zernike_gpu.kernels.threads import in_parallel, using_cores


def test_results_keep_their_order_when_work_calls_for_more():
    def row(number):
        return in_parallel(CPU, lambda other: number * other, range(5))

    with using_cores(3):
        assert in_parallel(CPU, row, range(7)) == [[a * b for b in range(5)] for a in range(7)]


def test_as_many_threads_work_as_there_are_cores():
    together = threading.Barrier(3, timeout=30)

    def meet(_):
        together.wait()
        return threading.get_ident()

    with using_cores(3):
        assert len(set(in_parallel(CPU, meet, range(6)))) == 3
    with using_cores(1):
        assert set(in_parallel(CPU, lambda _: threading.get_ident(), range(6))) == {
            threading.get_ident()
        }


def test_an_interruption_abandons_what_has_not_begun():
    begun, caller = [], threading.get_ident()

    def work(number):
        begun.append(number)
        if threading.get_ident() == caller:
            raise KeyboardInterrupt
        threading.Event().wait(0.01)

    with pytest.raises(KeyboardInterrupt), using_cores(2):
        in_parallel(CPU, work, range(10_000))
    assert len(begun) < 10_000
