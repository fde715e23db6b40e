"""A mask of noise would have a surface of gigabytes."""

import subprocess
import sys

import numpy as np
import pytest

import zernike_gpu as zg
from zernike_gpu.shapes import limits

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
    assert (failure["subject"], "is noise" in failure["cause"]) == ("noise", True)
    assert read(tmp_path / "t.csv").set_index("subject").roi_zernike_2_2["sound"] > 0


def test_a_surface_may_be_as_folded_as_a_cortex_up_to_a_limit(rng, monkeypatch):
    """Sheets of 3 voxels pass. Noise in blocks of 2, which passes for labels, does not."""
    sheets = zg.Mask(np.broadcast_to(np.arange(117)[:, None, None] % 6 < 3, (117, 120, 120)))
    faces = 20 * (2 * 120 * 120 + 4 * 3 * 120)
    assert faces > limits.FACES_ALWAYS_ALLOWED
    limits.check_surface(sheets)
    blocks = zg.Mask(np.kron(rng.random((50, 50, 50)) < 0.5, np.ones((2, 2, 2), bool)))
    with pytest.raises(zg.ShapeError, match="over the limit of 500,000"):
        limits.check_surface(blocks)
    monkeypatch.setattr(limits, "MOST_FACES", faces - 1)
    with pytest.raises(zg.ShapeError, match=f"{faces:,} faces of voxels"):
        limits.check_surface(sheets)


def test_no_command_builds_a_surface_over_the_limit(tmp_path, monkeypatch):
    faces = 2 * (2 * 21 + 21 * 22 + 22 * 2)
    path = save(tmp_path / "in/large.nii", np.ones((2, 21, 22), np.uint8))
    for seed in range(3):
        save(tmp_path / f"in/s{seed}.nii", brain(seed, [1]))
    monkeypatch.setattr(limits, "FACES_ALWAYS_ALLOWED", faces)
    assert extract(path).roi_zernike_0_0[0] > 0

    monkeypatch.setattr(limits, "FACES_ALWAYS_ALLOWED", faces - 1)
    cause = f"its surface has {faces:,} faces of voxels, over the limit"
    with pytest.warns(UserWarning, match=cause):
        table = extract(tmp_path / "in", tmp_path / "t.csv")
    assert table.roi_zernike_0_0.isna().tolist() == [True, False, False, False]
    assert table.roi_volume_mm3[0] == 2 * 21 * 22
    assert cause in zg.quality_report(tmp_path / "t.csv", show=1).attrs["page"].read_text()
    with pytest.raises(zg.ShapeError, match=f"large.nii: region roi: {cause}"):
        zg.reconstruct(path)
