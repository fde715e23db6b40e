from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from zernike_gpu.segment import api, weights

from .stand_in import thresholding_weights


@pytest.fixture(scope="package")
def stand_in_folder(tmp_path_factory):
    import torch

    folder = tmp_path_factory.mktemp("weights")
    for network, arrays in thresholding_weights().items():
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        torch.save(tensors, folder / weights.FILES[network].name)
    return folder


@pytest.fixture
def stand_in(stand_in_folder, monkeypatch):
    """The stand-in weights pass for the published ones."""
    for network, file in weights.FILES.items():
        digest = sha256((stand_in_folder / file.name).read_bytes()).hexdigest()
        monkeypatch.setitem(weights.FILES, network, file._replace(sha256=digest))
    monkeypatch.setenv(weights.VARIABLE, str(stand_in_folder))
    return stand_in_folder


@pytest.fixture
def in_process(stand_in, monkeypatch, tmp_path):
    """A thread takes the place of the worker processes, which need seconds to import PyTorch."""

    class OneThread(ThreadPoolExecutor):
        count = 1

    monkeypatch.setattr(api, "Workers", lambda count: OneThread(1))
    monkeypatch.setattr("zernike_gpu.segment.running.has_driver", lambda: False)
    monkeypatch.setenv("THP_MEM_ALLOC_ENABLE", "0")
    monkeypatch.chdir(tmp_path)
