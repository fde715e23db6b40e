import os
import shutil
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from zernike_gpu.kernels import selection
from zernike_gpu.kernels.device import CPU

from .support.host_gpu import HostGpu
from .support.mock_cuml import MockSvc

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-sync",
    "--disable-background-networking",
    "--disable-component-update",
]


def pytest_collection_modifyitems(items):
    """The demo goes first. At the end, idle workers would split its tests, and run it twice."""
    items.sort(key=lambda item: item.path.name != "test_demo.py")


@pytest.fixture
def gpu():
    """The real GPU where there is one, and otherwise the kernels' source on the host."""
    return HostGpu() if selection.gpu_obstacle() else selection.select_device("cuda")


@pytest.fixture(params=["twins", "kernels"])
def device(request):
    return CPU if request.param == "twins" else request.getfixturevalue("gpu")


@pytest.fixture
def cupy(gpu, monkeypatch):
    """CuPy or its stand-in. With this fixture, the devices "cuda" and "auto" are `gpu`."""
    if isinstance(gpu, HostGpu):
        monkeypatch.setattr(selection, "_driver_version", lambda: 13)
        monkeypatch.setattr(selection, "find_spec", lambda name: gpu.xp)
        monkeypatch.setattr(selection, "_current_gpu", lambda: gpu)
        selection.gpu_obstacle.cache_clear()
        selection.select_device("cuda")  # Once it is open, it is taken for small jobs too.
    yield gpu.xp
    selection.gpu_obstacle.cache_clear()


@pytest.fixture
def cuml(cupy, monkeypatch):
    """Installs a stand-in for cuML, and gives its SVC class, whose settings a test may change."""
    svm, package = ModuleType("cuml.svm"), ModuleType("cuml")
    svm.SVC = type("SVC", (MockSvc,), {})
    package.__spec__ = ModuleSpec("cuml", loader=None)
    monkeypatch.setitem(sys.modules, "cuml", package)
    monkeypatch.setitem(sys.modules, "cuml.svm", svm)
    return svm.SVC


@pytest.fixture
def real_cupy():
    """For what the host shim cannot stand in for."""
    if obstacle := selection.gpu_obstacle():
        pytest.skip(f"needs a GPU: {obstacle.reason}")
    import cupy

    return cupy


@pytest.fixture
def rng():
    return np.random.default_rng(20)


@pytest.fixture(scope="session")
def real():
    """The folder that holds `data/` and `expected/`."""
    if not (folder := os.environ.get("ZERNIKE_GPU_TEST_DATA")):
        pytest.skip("needs real data: set ZERNIKE_GPU_TEST_DATA")
    return Path(folder).resolve()


@pytest.fixture
def launches(gpu, monkeypatch):
    """Each kernel that `gpu` launches, with its grid."""
    seen, launch = [], gpu.launch

    def spy(file, kernel, grid, *args):
        seen.append((kernel, grid))
        launch(file, kernel, grid, *args)

    monkeypatch.setattr(gpu, "launch", spy)
    return seen


@pytest.fixture
def browser():
    """A page in Chromium, offline. Open a file in it with `goto(path.as_uri())`."""
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        yield chromium.new_page(offline=True)
        chromium.close()
