"""`zernike-gpu info --check`."""

import re
from importlib.resources import files

import numpy as np
import pytest
from typer.testing import CliRunner

import zernike_gpu as zg
from zernike_gpu import selfcheck
from zernike_gpu.cli import app
from zernike_gpu.kernels import selection
from zernike_gpu.segment.running import plan_for

from .test_cuda import kernels_in


@pytest.fixture
def info_check(monkeypatch):
    """Runs the command on the named paths or on all, and gives its result and its verdicts."""
    monkeypatch.setattr("zernike_gpu.cli.show_messages", lambda: None)

    def run(*names):
        if names:
            monkeypatch.setattr(selfcheck, "PATHS", [p for p in selfcheck.PATHS if p.name in names])
        result = CliRunner().invoke(app, ["info", "--check"], catch_exceptions=False)
        return result, dict(re.findall(r"(.*?)  +(agree|DIFFER|CRASHED)", result.stdout))

    return run


def test_every_path_agrees_and_every_kernel_runs(cuml, launches, info_check, monkeypatch):
    if selection._driver() is None:  # PyTorch has no stand-in for a GPU.
        monkeypatch.setattr(selfcheck, "plan_for", lambda kind, cores: plan_for("cpu", cores))
    result, verdicts = info_check()
    assert verdicts == {path.name: "agree" for path in selfcheck.PATHS}, result.output
    assert result.exit_code == 0
    sources = [file for file in files("zernike_gpu.kernels").iterdir() if file.name.endswith(".cu")]
    kernels = {kernel for file in sources for kernel in kernels_in(file.read_text("utf-8"))}
    assert {kernel.split("<")[0] for kernel, _ in launches} == kernels


def slightly_wrong(lengths):
    lengths *= 1 + 1e-8


def one_nan(lengths):
    lengths[0, 5] = np.nan


def crash(lengths):
    raise RuntimeError("an illegal memory access was encountered")


@pytest.mark.parametrize(
    ("fault", "verdict"), [(slightly_wrong, "DIFFER"), (one_nan, "DIFFER"), (crash, "CRASHED")]
)
def test_a_fault_in_one_kernel_is_reported(cupy, gpu, monkeypatch, info_check, fault, verdict):
    launch = gpu.launch

    def faulty(file, kernel, grid, *args):
        launch(file, kernel, grid, *args)
        if kernel == "norms":
            fault(args[-1])

    monkeypatch.setattr(gpu, "launch", faulty)
    result, verdicts = info_check("masks", "SVMs of few features")
    assert verdicts == {"masks": verdict, "SVMs of few features": "agree"}
    assert result.exit_code == 1
    assert ("Traceback" in result.stderr) == (fault is crash)


@pytest.mark.parametrize("values", [[1, np.nan], [1, np.inf]])
def test_the_same_nan_on_both_devices_does_not_agree(gpu, monkeypatch, values):
    monkeypatch.setattr(selfcheck, "PATHS", [selfcheck.GpuPath("x", lambda _: np.array(values))])
    assert [outcome.agrees for outcome in selfcheck.check_gpu(gpu)] == [False]


def test_without_a_gpu_it_says_why(monkeypatch, info_check):
    absent = selection.Obstacle("no NVIDIA driver was found", gpu_present=False)
    monkeypatch.setattr(selection, "gpu_obstacle", lambda: absent)
    with pytest.raises(zg.DeviceError, match="no GPU to check: no NVIDIA driver was found"):
        info_check()
