import threading

import numpy as np
import pandas as pd
import pytest

from bench.populations import Population
from zernike_gpu.classify import evaluation, run_study
from zernike_gpu.errors import SettingsError
from zernike_gpu.kernels.device import CPU
from zernike_gpu.kernels.threads import in_parallel, using_cores
from zernike_gpu.synthetic import volume_table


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


@pytest.mark.parametrize("model", ["ridge", "svm", "dqda"])
def test_a_study_is_the_same_to_the_bit_on_any_number_of_cores(model, monkeypatch):
    monkeypatch.setattr(evaluation, "_CORE_BYTES", 1 << 20)
    cohort = Population(volume=1).cohort(np.random.default_rng(0), (12, 14))
    options = {"model": model, "permutations": 2, "resamples": 5, "device": "cpu"}
    one, three = (run_study(cohort, "group", jobs=jobs, **options) for jobs in (1, 3))
    assert one.models == three.models
    for name, table in one.tables.items():
        pd.testing.assert_frame_equal(table, three.tables[name], check_exact=True)


def test_no_cores_are_refused():
    with pytest.raises(SettingsError, match="jobs is 0"):
        run_study(volume_table(seed=0), "group", jobs=0)
