import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import zernike_gpu as zg
from zernike_gpu.kernels import selection

V100, T4, B200 = (7, 0), (7, 5), (10, 0)


class MockDriver:
    """The calls of libcuda that describe a machine. They answer through ctypes' references."""

    def __init__(self, version, cards):
        self.version, self.cards = version, cards

    def cuDriverGetVersion(self, result):
        result._obj.value = 1000 * self.version + 20
        return 0

    def cuInit(self, flags):
        return 0 if self.cards else 100

    def cuDeviceGetCount(self, result):
        result._obj.value = len(self.cards)
        return 0

    def cuDeviceGet(self, result, index):
        result._obj.value = index
        return 0

    def cuDeviceGetAttribute(self, result, attribute, card):
        result._obj.value = self.cards[card.value][[75, 76].index(attribute)]
        return 0


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Describes a machine: its driver's CUDA version, its cards, and how CuPy fails."""

    def describe(driver=None, cards=((9, 0),), vendor="0x8086", cupy=None, builds=()):
        def start():
            raise RuntimeError(cupy)

        (tmp_path / "slot").mkdir()
        (tmp_path / "slot/vendor").write_text(f"{vendor}\n")
        monkeypatch.setattr(selection, "_PCI_DEVICES", tmp_path)
        monkeypatch.setattr(selection, "_driver", lambda: driver and MockDriver(driver, cards))
        monkeypatch.setattr(selection, "packages_distributions", lambda: {"cupy": builds})
        monkeypatch.setattr(selection, "find_spec", lambda name: cupy)
        monkeypatch.setattr(selection, "_current_gpu", start)
        selection.gpu_obstacle.cache_clear()

    yield describe
    selection.gpu_obstacle.cache_clear()


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"vendor": "0x10de"}, "NVIDIA card but no driver"),
        ({"driver": 11}, "predates CUDA 12"),
        ({"driver": 12}, r"CuPy is not installed.*\[cuda12\]"),
        ({"driver": 14}, r"CuPy is not installed.*\[cuda13\]"),
        ({"driver": 13, "cupy": "libnvrtc.so:\nnot found"}, r"libnvrtc.so: not found.*\[cuda13\]"),
        (
            {"driver": 13, "cards": [V100], "cupy": "bad arch", "builds": ["cupy-cuda13x"]},
            r"run pip uninstall cupy-cuda13x, and then pip install .*\[cuda12\]",
        ),
        (
            {"driver": 13, "cards": [T4], "cupy": "no NVRTC", "builds": ["cupy-cuda13x"]},
            r"run pip install .*\[cuda13\]",
        ),
    ],
)
def test_an_unusable_gpu_is_explained(machine, state, reason):
    machine(**state)
    with pytest.raises(zg.DeviceError, match=reason):
        zg.select_device("cuda")
    with pytest.warns(RuntimeWarning, match=f"using the CPU because.*{reason}"):
        assert zg.select_device("auto").kind == "cpu"


@pytest.mark.parametrize(
    ("state", "reason"),
    [({}, "no NVIDIA driver"), ({"driver": 13, "cupy": "cudaErrorNoDevice"}, "shows no card")],
)
def test_without_a_gpu_auto_logs_the_cpu_and_does_not_warn(machine, caplog, state, reason):
    machine(**state)
    with caplog.at_level(logging.INFO, "zernike_gpu"):
        assert zg.select_device("auto").kind == "cpu"
    assert caplog.messages == ["device: cpu (NumPy)"]
    with pytest.raises(zg.DeviceError, match=reason):
        zg.select_device("cuda")


@pytest.mark.parametrize(
    ("driver", "cards", "cuda"),
    [
        (13, [V100], 12),
        (13, [T4], 13),
        (13, [B200], 13),
        (14, [B200, (6, 1)], 12),
        (14, [T4], 13),
        (12, [B200], 12),
        (13, [], 13),
    ],
)
def test_the_advice_and_the_makefile_suit_the_card(machine, tmp_path, driver, cards, cuda):
    machine(driver, cards)
    assert f'pip install ".[cuda{cuda}]"' in selection.gpu_obstacle().reason

    if not shutil.which("make"):
        pytest.skip("there is no make on PATH")
    listing = "".join(f"{major}.{minor}\\n" for major, minor in cards) or "No devices were found"
    (tmp_path / "nvidia-smi").write_text(
        "#!/bin/sh\n"
        f'if [ "$1" = --query-gpu=compute_cap ]; then printf "{listing}"\n'
        f'else echo "| Driver Version: 580.65.06   CUDA Version: {driver}.0 |"; fi\n'
    )
    (tmp_path / "nvidia-smi").chmod(0o755)
    (tmp_path / "pyproject.toml").touch()
    plan = subprocess.check_output(
        ["make", "--dry-run", "--file", Path(__file__).parents[2] / "Makefile", "install"],
        cwd=tmp_path,
        env={"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"},
        text=True,
    )
    assert f"--editable '.[cuda{cuda}]'" in plan


def test_auto_takes_a_usable_gpu(cupy):
    assert zg.select_device("auto").kind == "cuda"


def test_importing_and_cpu_work_touch_no_gpu():
    program = (
        "import sys; from zernike_gpu import *; descriptors(Mask([[[1]]]), 2, 'cpu');"
        "from zernike_gpu.kernels.selection import gpu_obstacle;"
        "print('cupy' in sys.modules, gpu_obstacle.cache_info().misses)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False 0\n"
