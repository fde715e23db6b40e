"""The CUDA source as NVIDIA's own tools see it."""

import re
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from zernike_gpu.kernels.device import kernel_source

FILES = sorted(f.name[:-3] for f in files("zernike_gpu.kernels").iterdir() if f.name[-3:] == ".cu")
INSTANCES = {
    "measure_faces": ["<false>", "<true>"],
    "measure_voxels": ["<false>", "<true>"],
    "add_blocks": ["<Mesh>", "<Grid>"],
    "fit_svms": ["<1>", "<8>"],
    "score_candidates": ["<1>", "<8>"],
    "sum_faces": ["<double,0,false>", "<double,20,false>", "<double,60,true>", "<float,60,true>"],
}


def kernels_in(source):
    kernels = re.findall(r"__global__ void\s+(?:__launch_bounds__.*\s+)?(\w+)\(", source)
    assert len(kernels) == source.count("__global__") > 0
    return kernels


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("file", FILES)
def test_nvrtc_compiles_every_kernel(file, architecture):
    core = pytest.importorskip("cuda.core", reason="needs the nvrtc extra")
    source = kernel_source(file)
    kernels = kernels_in(source)
    names = [kernel + instance for kernel in kernels for instance in INSTANCES.get(kernel, [""])]
    options = core.ProgramOptions(std="c++17", arch=architecture)
    cubin = core.Program(source, "c++", options).compile("cubin", name_expressions=names)
    assert len(cubin.symbol_mapping) == len(names)


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck", "initcheck"])
def test_compute_sanitizer_is_clean(real_cupy, tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer, from the CUDA toolkit")
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
    done = subprocess.run(
        [*command, sys.executable, "-m", "tests.support.every_kernel"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-2000:]
    assert re.search("SUMMARY: 0 (errors|hazards)", done.stdout)
