"""A synthetic cohort as real files, and the commands that study it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from zernike_gpu import synthetic
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.export import write_table
from zernike_gpu.formats.files import reading, replacing
from zernike_gpu.kernels.device import HostArray

GROUPS = {"CTR": (17, 0.0), "MCI": (22, 0.5), "AD": (17, 1.0)}
"""Each group's size, and its mean severity."""
_SPREAD = 0.3  # Of severity among people, and again among one person's modalities.
_NOTICE = "SYNTHETIC.txt"
_FILES = {  # By the manifest's column.
    "segmentation": "labels/{}_desc-aparcaseg_dseg.nii.gz",
    "t1": "t1/{}_T1w.nii.gz",
    "pet_fdg": "pet/{}_trc-FDG_pet.nii.gz",
    "pet_pib": "pet/{}_trc-PiB_pet.nii.gz",
}
_SHAPE, _PET_SHAPE = (128, 148, 120), (52, 60, 40)
_AFFINE = from_matvec(np.eye(3), (-63.5, -73.5, -59.5))
_PET_AFFINE = from_matvec(np.diag([2.5, 2.5, 3.0]), (-64, -74, -58))
# Precuneus, superior parietal and posterior cingulate cortex, and hippocampus.
_HYPOMETABOLIC = [1025, 2025, 1029, 2029, 1023, 2023, 17, 53]


def write_cohort(folder: Path, seed: int = 0, effect: float = 1.0) -> Path:
    """Write images, manifest.csv and participants.tsv. Returns the manifest.

    `effect` scales the differences between the groups. At 0 there are none.
    """
    with reading(folder, "a folder"):
        foreign = folder.exists() and not (folder / _NOTICE).exists()
        if foreign and (folder.is_file() or any(folder.iterdir())):
            raise SettingsError(f"{folder} holds other files; name a new or empty folder")
    rng = np.random.default_rng(seed)
    groups = [group for group, (size, _) in GROUPS.items() for _ in range(size)]
    count = len(groups)
    subjects = [f"sub-{number + 1:02}" for number in range(count)]
    male, age = rng.random(count) < 0.5, rng.normal(73, 6, count).round(1)
    sizes = rng.normal(0.98 + 0.04 * male, 0.02)
    severities = rng.normal([effect * GROUPS[group][1] for group in groups], _SPREAD)

    def write(subject: str, own: np.random.Generator, size: float, severity: float) -> None:
        for column, image in _images(own, size, severity).items():
            image.header.set_xyzt_units("mm")
            nib.save(image, folder / _FILES[column].format(subject))

    people: dict[str, Any] = {"participant_id": subjects, "group": groups, "age": age}
    people |= {"sex": ["M" if each else "F" for each in male], "synthetic": ["yes"] * count}
    scans: dict[str, Any] = {"subject": subjects, "synthetic": people["synthetic"]}
    scans |= {column: [*map(name.format, subjects)] for column, name in _FILES.items()}
    scans["icv_mm3"] = (4 / 3 * np.pi * np.prod(synthetic.SKULL) * (0.96 * sizes) ** 3).round()
    with replacing(folder / "participants.tsv", folder / "manifest.csv") as drafts:
        (folder / _NOTICE).write_text("`zernike-gpu demo` made these data. They are of nobody.\n")
        for name in _FILES.values():
            (folder / name).parent.mkdir(exist_ok=True)
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(write, subjects, rng.spawn(count), sizes.tolist(), severities))
        write_table(drafts[0], ".tsv", [people])
        write_table(drafts[1], ".csv", [scans])
    return folder / "manifest.csv"


def commands(folder: Path, device: str = "auto") -> list[list[str]]:
    """The arguments of each command, in order, for the cohort in this folder."""

    def at(name: str) -> str:
        path = str(folder / name)
        return f"./{path}" if path.startswith("-") else path

    table, where = at("features.csv"), [] if device == "auto" else ["--device", device]
    study = [table, "--labels", at("participants.tsv"), "--target", "group", *where]
    features = ["--features", "shape,volume,surface,pet,texture"]
    radiomics = ["--model", "dqda", "--contrast", "CTR:AD", "--permutations", "99"]
    return [
        ["extract", at("manifest.csv"), *features, *where, "-o", table],
        ["qc", table, "-o", at("quality.html")],
        ["stats", *study, "--contrast", "CTR:AD", "-o", at("stats")],
        ["classify", *study, "-o", at("multimodal")],
        ["classify", *study, *radiomics, "-o", at("radiomics")],
    ]


def _images(rng: np.random.Generator, size: float, severity: float) -> dict[str, Any]:
    """One subject's, by the manifest's column."""
    atrophy, mottling, hypometabolism, amyloid = rng.normal(severity, _SPREAD, 4)
    hippocampi = _hippocampi(rng, size, atrophy)
    axes = (np.arange(n, dtype=np.float32) - (n - 1) / 2 for n in _SHAPE)
    x, y, z = (axis / size for axis in np.ix_(*axes))
    tissues = synthetic.head(x, y, z, hippocampi)

    t1 = synthetic.palette(synthetic.T1)[tissues]
    t1[tissues > 0] += 4 * rng.standard_normal(np.count_nonzero(tissues), np.float32)
    t1[hippocampi] += rng.normal(0, 6 * 2**mottling, np.count_nonzero(hippocampi))

    fdg = synthetic.palette(synthetic.FDG)
    fdg[_HYPOMETABOLIC] *= 1 - 0.15 * hypometabolism
    load = 1 / (1 + np.exp(4 * (0.5 - amyloid)))  # Most people are near one end or the other.
    pib = synthetic.palette(synthetic.PIB_NEGATIVE) * (1 - load)
    pib += synthetic.palette(synthetic.PIB_POSITIVE) * load
    return {
        "segmentation": nib.Nifti1Image(synthetic.segmentation(tissues), _AFFINE),
        "t1": nib.Nifti1Image(t1.clip(0, 255).round().astype(np.uint8), _AFFINE),
        "pet_fdg": _pet(rng, tissues, fdg),
        "pet_pib": _pet(rng, tissues, pib),
    }


def _hippocampi(rng: np.random.Generator, size: float, atrophy: float) -> HostArray:
    """Both, in place in a head of this size."""
    both = np.zeros(_SHAPE, bool)
    for side in (-1, 1):
        crop = np.pad(synthetic.hippocampus(rng, atrophy), 4).astype(np.float32)
        own = ndimage.zoom(crop, size, order=1)[::side] > 0.5
        centre = np.multiply(synthetic.HIPPOCAMPUS_CENTRE, (side * size, size, size))
        corner = np.rint(centre + np.subtract(_SHAPE, own.shape) / 2).astype(int)
        both[tuple(map(slice, corner, corner + own.shape))] |= own
    return both


def _pet(rng: np.random.Generator, tissues: HostArray, uptake: HostArray) -> Any:
    """Each label's uptake varies a little of its own accord."""
    activity = (uptake * rng.normal(1, 0.04, len(uptake)))[tissues[::2, ::2, ::2]]
    coarse = _AFFINE @ np.diag([2, 2, 2, 1])
    grain = rng.normal(0, 0.1, _PET_SHAPE)
    values = synthetic.scanned(activity, coarse, _PET_AFFINE, 6.0, grain)
    return nib.Nifti1Image((1000 * values).clip(0).astype(np.int16), _PET_AFFINE)
