"""A mask of noise would have a surface of gigabytes."""

import subprocess
import sys

import numpy as np
import pytest

import zernike_gpu as zg
from zernike_gpu.shapes import noise

from ..support.studies import COMMAND, brain, extract, read, save

# A child's peak counts the memory of the process that started it, so a small one starts it.
PEAK_MB = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the peak's unit is Linux's")
def test_a_noisy_mask_is_one_failure_in_little_memory(tmp_path, rng):
    save(tmp_path / "in/noise.nii", np.uint8(rng.random((128, 128, 128)) < 0.5))
    save(tmp_path / "in/sound.nii", brain(0, [1]))
    call = ["extract", tmp_path / "in", "-o", tmp_path / "t.csv", "--device", "cpu"]
    shown = subprocess.check_output([sys.executable, "-c", PEAK_MB, *COMMAND, *call], text=True)
    status, peak = map(int, shown.split())
    assert (status, peak < 400) == (1, True), peak
    (failure,) = read(tmp_path / "t.failures.csv").to_dict("records")
    assert (failure["subject"], "it is noise" in failure["cause"]) == ("noise", True)
    assert read(tmp_path / "t.csv").set_index("subject").roi_zernike_2_2["sound"] > 0


def test_qc_and_reconstruct_do_not_build_its_surface_either(tmp_path, rng):
    path = save(tmp_path / "in/noise.nii", np.uint8(rng.random((64, 64, 64)) < 0.5))
    with pytest.raises(zg.ShapeError, match=r"noise\.nii: region roi: it is noise"):
        zg.reconstruct(path)
    for seed in range(3):
        save(tmp_path / f"in/s{seed}.nii", brain(seed, [1]))
    with pytest.warns(UserWarning, match="it is noise"):
        extract(tmp_path / "in", tmp_path / "t.csv")
    page = zg.quality_report(tmp_path / "t.csv", show=1).attrs["page"]
    assert "This region is not drawn: it is noise" in page.read_text()


def test_a_folded_sheet_is_not_noise_but_has_a_limit(monkeypatch):
    """Twelve slabs, as thick as a cortex, with more faces than noise may have."""
    sheets = zg.Mask(np.indices((69, 110, 110))[0] % 6 < 3)
    faces = 12 * (2 * 110 * 110 + 4 * 3 * 110)
    assert faces > noise.MOST_NOISY_FACES
    noise.check_surface(sheets)
    monkeypatch.setattr(noise, "MOST_FACES", faces - 1)
    with pytest.raises(zg.ShapeError, match=f"{faces:,} faces of voxels, over the limit"):
        noise.check_surface(sheets)
