"""By default, the GPU is opened only for work that repays it."""

import numpy as np
import pytest

import zernike_gpu as zg
from zernike_gpu import synthetic
from zernike_gpu.classify import run_study
from zernike_gpu.kernels import selection

from ..support import studies


@pytest.fixture
def unopened(cupy, monkeypatch):
    """A process that could open a GPU, and has done nothing yet."""
    monkeypatch.setattr(selection, "_spent_on_cpu", 0.0)
    selection.gpu_obstacle.cache_clear()


def is_open():
    return selection.gpu_obstacle.cache_info().currsize > 0


def test_small_jobs_stay_on_the_cpu_until_they_add_up(unopened):
    assert zg.select_device("auto", cpu_seconds=0.5).kind == "cpu"
    assert zg.select_device("auto", cpu_seconds=lambda: 0.5).kind == "cpu"
    assert not is_open()
    assert zg.select_device("auto", cpu_seconds=0.5).kind == "cuda"
    assert zg.select_device("auto", cpu_seconds=0).kind == "cuda"


def test_a_named_device_is_taken_at_any_size(unopened):
    assert zg.select_device("cpu", cpu_seconds=pytest.fail).kind == "cpu"
    assert zg.select_device("cuda", cpu_seconds=pytest.fail).kind == "cuda"
    assert zg.select_device("auto", cpu_seconds=pytest.fail).kind == "cuda"


CALLS = {
    "descriptors": lambda mask: zg.descriptors(mask, 7),
    "moments": lambda mask: zg.zernike_moments([synthetic.surface(mask.array)], 7),
    "packed": lambda mask: zg.descriptors(
        zg.MeshBatch.pack([synthetic.surface(mask.array)], "cpu"), 7
    ),
    "texture": lambda mask: zg.texture_features(np.ones((30, 16, 16))),
    "align": lambda mask: zg.align([mask]),
    "classify": lambda mask: run_study(synthetic.volume_table(seed=0), "group", paper=False),
    "reconstruct": lambda mask: zg.reconstruct(mask, order=7),
}


@pytest.mark.parametrize("call", CALLS)
def test_each_function_says_how_much_work_it_has(unopened, monkeypatch, call):
    mask = zg.Mask(studies.brain(labels=[1]))
    CALLS[call](mask)
    assert not is_open()
    monkeypatch.setattr(selection, "SECONDS_TO_OPEN", 1.5 * selection._spent_on_cpu)
    CALLS[call](mask)
    assert is_open()


def test_arrays_on_the_gpu_and_streams_keep_it(unopened, cupy):
    voxels = studies.brain(labels=[1])
    mesh = synthetic.surface(voxels > 0)
    for call in (
        lambda: zg.descriptors(zg.Mask(cupy.asarray(voxels)), 7),
        lambda: zg.descriptors([zg.Mesh(cupy.asarray(mesh.vertices), mesh.faces)], 7),
        lambda: zg.descriptors(iter([mesh]), 7),
        lambda: zg.texture_features(cupy.ones((16, 16))),
    ):
        selection.gpu_obstacle.cache_clear()
        call()
        assert is_open()


@pytest.mark.parametrize("scans", [2, 10], ids=["in this process", "with workers"])
def test_extract_goes_by_the_work_in_its_scans(unopened, monkeypatch, tmp_path, scans):
    def device(**options):
        table = studies.extract(tmp_path, order=7, jobs=1, device="auto", **options)
        return table.attrs["sidecar"]["device"].split()[0]

    for number in range(scans):
        studies.save(tmp_path / f"s{number}_aseg.nii", studies.brain(number))
    assert device(regions="17") == "cpu"
    assert not is_open()
    monkeypatch.setattr(selection, "SECONDS_TO_OPEN", 3 * selection._spent_on_cpu)
    monkeypatch.setattr(selection, "_spent_on_cpu", 0.0)
    assert device(regions="all") == "cuda"
