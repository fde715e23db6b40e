import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from zernike_gpu.errors import FileError
from zernike_gpu.features.pet.timing import frame_weights
from zernike_gpu.features.pet.tracers import Window

from . import heads

TIMES = {"FrameTimesStart": [2400, 3000], "FrameDuration": [600, 600], "InjectionStart": 0}


def weights(folder, fields, count=2, window=(40, 60), notes=None):
    (folder / "a.json").write_text(json.dumps(fields))
    window, notes = window and Window(*window), [] if notes is None else notes
    return frame_weights(Path("a.nii"), count, [folder / "a.json"], "fdg", window, notes)


def test_weights_match_a_count_of_seconds(tmp_path, rng):
    for _ in range(20):
        lengths, injection = rng.integers(400, 900, 12), int(rng.integers(-300, 300))
        starts = lengths.cumsum() - lengths
        times = {"FrameTimesStart": starts.tolist(), "FrameDuration": lengths.tolist()}
        seconds = np.arange(12).repeat(lengths)[2400 + injection : 3600 + injection]
        np.testing.assert_allclose(
            weights(tmp_path, times | {"InjectionStart": injection}, 12),
            np.bincount(seconds, minlength=12) / 1200,
        )


@pytest.mark.parametrize(
    ("tracer", "window", "shares"),
    [
        ("fdg", None, [0, 5, 15, 0]),
        ("pib", None, [0, 15, 25, 20]),
        ("fdg", "20-40", [10, 10, 0, 0]),
        ("av45", ["0-30", "AV-45=60-90"], [0, 0, 10, 20]),
    ],
)
def test_a_dynamic_scan_is_averaged_over_its_window(tmp_path, tracer, window, shares):
    kinds = [heads.T1, heads.FDG, heads.PIB_NEGATIVE, heads.PIB_POSITIVE]
    image = nib.Nifti1Image(np.stack([heads.pet(kind) for kind in kinds], -1), heads.PET_AFFINE)
    image.set_data_dtype(np.int16)  # With a slope and an intercept.
    nib.save(image, tmp_path / "a.nii")
    times = {"FrameTimesStart": [-600, 1200, 2100, 3600], "FrameDuration": [1800, 900, 1500, 1200]}
    (tmp_path / "a.json").write_text(json.dumps(times | {"InjectionStart": -600}))
    row = heads.measured(tmp_path, {f"pet_{tracer}": "a.nii"}, pet_window=window)
    expected = heads.suvr(nib.load(tmp_path / "a.nii").get_fdata() @ shares, [1025, 2025])
    assert row[f"{tracer}_precuneus_suvr"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"FrameDuration": [700, 600]}, "frames 1 and 2 overlap by 100 s"),
        ({"FrameDuration": [3000, 3600]}, "seems to hold end times"),
        ({"FrameDuration": [600]}, "has 1 values, where the image calls for 2"),
        ({"FrameDuration": [600, 0]}, "FrameDuration holds 0"),
        ({"FrameTimesStart": [2400, None]}, "not numeric"),
        ({"InjectionStart": "10:30"}, "not numeric"),
        ({"FrameDuration": [600, 479]}, "cover 89% .*--pet-window"),
        ({"InjectionStart": 1200}, "span 20-40 min .* cover 0% .*--pet-window"),
        ({"ImageDecayCorrected": False}, "correct them for decay"),
    ],
)
def test_faulty_times(tmp_path, change, message):
    with pytest.raises(FileError, match=message):
        weights(tmp_path, TIMES | change)


def test_ninety_percent_and_rounded_times_will_do(tmp_path):
    assert weights(tmp_path, TIMES | {"FrameDuration": [600, 480]}) == pytest.approx([5 / 9, 4 / 9])
    assert weights(tmp_path, TIMES | {"FrameDuration": [600.4, 600]})[0] == pytest.approx(0.5, 1e-3)


def test_what_a_dynamic_scan_cannot_do_without(tmp_path):
    with pytest.raises(FileError, match="2 frames and no sidecar"):
        frame_weights(Path("a.nii"), 2, [], "fdg", Window(40, 60), [])
    with pytest.raises(FileError, match="no default window; pass --pet-window"):
        weights(tmp_path, TIMES, window=None)
    with pytest.raises(FileError, match="not a JSON sidecar"):
        weights(tmp_path, [1, 2])


def test_one_frame_is_used_as_it_is_with_a_note_if_it_misses_the_window(tmp_path):
    notes, early = [], {"FrameTimesStart": [0], "FrameDuration": [600], "InjectionStart": 0}
    assert weights(tmp_path, {}, 1, notes=notes) == weights(tmp_path, early, 1, notes=notes) == 1
    assert len(notes) == 1


def test_real_sidecars(real):
    def of(name, count):
        sidecar = real / f"data/pet/sidecars/{name}.json"
        return frame_weights(Path("a.nii"), count, [sidecar], "dasb", Window(30, 50), [])

    np.testing.assert_allclose(of("pet002", 32)[-6:] * 1200, [0, 300, 237, 279, 300, 84])
    assert of("pet006", 1) == 1
    with pytest.raises(FileError, match="seems to hold end times"):
        of("pet003", 21)
