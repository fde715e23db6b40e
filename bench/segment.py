"""`segment` against its references, and on rescans: `python -m bench.segment DATA`."""

import itertools
import resource
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import Annotated

import nibabel as nib
import numpy as np
import pandas as pd
import typer
from nibabel.affines import apply_affine
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform
from nibabel.processing import conform, resample_from_to
from scipy import ndimage

import zernike_gpu as zg
from zernike_gpu.formats.segmented import LABELS, Measures, read_segmented, sidecar_beside

MANUAL_LABELS = (48, 47)  # Left and right.
TIMED = 6  # Scans in the longer of the two timed runs.


class Segmenter:
    """It runs the whole command's work, from files to files, in a temporary folder."""

    def __init__(self, weights: Path, folder: Path, device: str) -> None:
        self._weights, self._folder, self._device = weights, folder, device
        self._runs = itertools.count()

    def saved(self, images: dict[str, nib.Nifti1Image]) -> list[Path]:
        paths = [self._folder / f"{name}.nii.gz" for name in images]
        for path, image in zip(paths, images.values()):
            nib.save(image, path)
        return paths

    def __call__(self, t1s: list[Path], jobs: int | None = None) -> dict[str, Path]:
        """The label map of each T1 that passes, by its id."""
        output = self._folder / f"run{next(self._runs)}"
        with warnings.catch_warnings(action="ignore"):
            run = zg.segment_t1(t1s, output, weights=self._weights, device=self._device, jobs=jobs)
        return {read_segmented(sidecar_beside(path)).subject: path for path in run.labels}


def measures(labels: Path) -> Measures:
    return read_segmented(sidecar_beside(labels)).measures


def masks_in(path: Path, labels: tuple[int, ...] = tuple(LABELS)) -> list[zg.Mask]:
    image = nib.load(path)
    return [zg.Mask(np.asarray(image.dataobj) == label, image.affine) for label in labels]


def volumes(masks: list[zg.Mask]) -> np.ndarray:
    return np.array([mask.array.sum() * abs(np.linalg.det(mask.affine)) for mask in masks])


def worst(ratios: list) -> str:
    return f"{abs(np.array(ratios) - 1).max():.2%}"


def against_references(data: Path, found: dict[str, Path]) -> None:
    expected = pd.read_csv(data / "expected/hippodeep.csv")
    own = [measures(found[Path(file).name.removesuffix(".nii.gz")]) for file in expected.file]
    sums = np.array([each.probability_volumes for each in own])
    print(f"Sums of probabilities: within {worst(sums / expected[['left_mm3', 'right_mm3']])}")
    icvs = [each.intracranial_volume for each in own] / expected.icv_mm3
    print(f"Intracranial volumes: within {worst(icvs)}")
    ratios = [volumes(masks_in(p)) / measures(p).probability_volumes for p in found.values()]
    print(f"Labels over sums of probabilities: {np.min(ratios):.3f} to {np.max(ratios):.3f}")
    confidences = [each.confidences for each in own]
    print(f"Confidence: {np.min(confidences):.2f} to {np.max(confidences):.2f}")

    dice = []
    for path in sorted((data / "data/t1/labels").iterdir()):
        ours = nib.load(found[path.name.removesuffix(".nii.gz")])
        manual = np.asarray(resample_from_to(nib.load(path), ours, order=0).dataobj)
        for label, manual_label in zip(LABELS, MANUAL_LABELS):
            first, second = np.asarray(ours.dataobj) == label, manual == manual_label
            dice.append(2 * (first & second).sum() / (first.sum() + second.sum()))
    print(f"Dice of {len(dice)} hippocampi: mean {np.mean(dice):.3f}, lowest {min(dice):.3f}")


def agreement(sides: list[np.ndarray]) -> str:
    """Each side's rows are the people's two visits in turn. The ICC is ICC(1,1)."""
    iccs, apart = [], []
    for rows in sides:
        varying = rows[:, rows.std(axis=0) > 1e-9]  # Some descriptors are always 0.
        values = varying.reshape(len(rows) // 2, 2, -1)
        within = values.var(axis=1, ddof=1).mean(axis=0)
        between = 2 * values.mean(axis=1).var(axis=0, ddof=1)
        iccs += [*(between - within) / (between + within)]
        apart.append(np.sqrt(np.square(values[:, None, 0] - values[:, 1]).mean(-1)))
    same = np.eye(len(values), dtype=bool)
    own, others = np.array(apart)[:, same], np.array(apart)[:, ~same]
    return (
        f"median ICC {np.median(iccs):.2f}; RMS difference {own.mean():.3g} between rescans and "
        f"{others.mean():.3g} between people"
    )


def rescans(data: Path, found: dict[str, Path]) -> None:
    scans = pd.read_csv(data / "data/t1/scans.csv", dtype=str)
    pairs = scans.pivot(index="subject", columns="visit", values="scan").dropna().to_numpy()
    sources = {
        "segment": {name: masks_in(found[name]) for name in pairs.flat},
        "manual labels": {
            name: masks_in(data / f"data/t1/labels/{name}.nii.gz", MANUAL_LABELS)
            for name in pairs.flat
        },
    }
    for source, masks in sources.items():
        totals = [volumes(masks[a]).sum() / volumes(masks[b]).sum() for a, b in pairs]
        print(f"{len(pairs)} rescanned people, {source}: total volume within {worst(totals)}")
        sides = [[masks[name][side] for name in pairs.flat] for side in (0, 1)]
        descriptors = [zg.descriptors(own, device="cpu") for own in sides]
        print("  descriptors:", agreement(descriptors))
        distances = [zg.align(own, device="cpu").distances for own in sides]
        print("  distances, mm:", agreement(distances))


def variants(image: nib.Nifti1Image) -> Iterator[tuple[str, nib.Nifti1Image]]:
    """The same head, stored in other ways, and tilted about each axis under the same header."""
    for axes in ("RAS", "PIR"):
        turn = ornt_transform(io_orientation(image.affine), axcodes2ornt(axes))
        yield f"order_{axes}", image.as_reoriented(turn)
    voxels = image.get_fdata(dtype=np.float32)
    yield "scale_small", nib.Nifti1Image(voxels / 1000, image.affine)
    yield "scale_large", nib.Nifti1Image(voxels * 37 + 500, image.affine)
    for name, plane in {"pitch": (1, 2), "roll": (0, 2), "yaw": (0, 1)}.items():
        tilted = ndimage.rotate(voxels, 15, plane, order=1)
        yield f"tilt_{name}", nib.Nifti1Image(tilted, image.affine)


def invariance(t1s: list[Path], found: dict[str, Path], segment: Segmenter) -> None:
    ratios: dict[str, list[np.ndarray]] = {}
    left_stays_left = True
    for t1 in t1s:
        usual = volumes(masks_in(found[t1.name.removesuffix(".nii.gz")]))
        paths = segment.saved(dict(variants(nib.load(t1))))
        varied = segment(paths)
        assert len(varied) == len(paths), "a variant was refused"
        for name, labels in varied.items():
            masks = masks_in(labels)
            ratios.setdefault(name.partition("_")[0], []).append(volumes(masks) / usual)
            left, right = (apply_affine(m.affine, np.argwhere(m.array).mean(0))[0] for m in masks)
            left_stays_left &= left < right
    for kind, own in ratios.items():
        print(f"Another {kind}, {len(own)} images: each side's volume within {worst(own)}")
    print(f"Left stays left: {left_stays_left}")


def faults(image: nib.Nifti1Image) -> Iterator[tuple[str, nib.Nifti1Image]]:
    """With the 23 wrong headers that differ from the right one by more than left and right."""
    voxels = image.get_fdata(dtype=np.float32)
    for order in itertools.permutations(range(3)):
        for signs in itertools.product([1], [1, -1], [1, -1], [1]):
            affine = np.diag(signs) @ image.affine[[*order, 3]]
            if not np.array_equal(affine, image.affine):
                name = "".join(nib.aff2axcodes(affine))
                yield f"header_{name}", nib.Nifti1Image(voxels, affine)
    middle = voxels.shape[2] // 2
    heights = np.arange(voxels.shape[2])
    noise = np.random.default_rng(0).random(voxels.shape, np.float32)
    others = {
        "empty": 0 * voxels,
        "noise": noise,
        "labels": np.float32(voxels > voxels.mean()),
        "inverted": np.where(voxels > voxels.mean() / 2, voxels.max() - voxels, 0),
        "no_temporal_lobes": voxels[:, :, middle:],
        "no_temporal_lobes_padded": voxels * (heights >= middle),
        "no_crown": voxels[:, :, : middle * 7 // 5],
        "no_crown_padded": voxels * (heights < middle * 7 // 5),
    }
    for name, own in others.items():
        yield name, nib.Nifti1Image(own, image.affine)


def refusals(t1s: list[Path], segment: Segmenter) -> None:
    for t1 in t1s:
        paths = segment.saved(dict(faults(nib.load(t1))))
        passed = [*segment(paths)]
        print(f"Faulty versions of {t1.name}: {len(passed)} of {len(paths)} passed", *passed)


def cost(whole_head: Path, segment: Segmenter) -> None:
    """A scan's cost is the slope between a run of one and a longer one. The rest is the start."""
    image = conform(nib.load(whole_head), order=1)  # 256³, at 1 mm
    noise = np.random.default_rng(0).integers(0, 8, image.shape)  # A real file compresses badly.
    image = nib.Nifti1Image(np.int16(4 * image.get_fdata() + noise), image.affine)
    paths = segment.saved({f"head{number}": image for number in range(TIMED)})
    walls, cpus = [], []
    for own in (paths[:1], paths):
        start, before = perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        assert len(segment(own, jobs=1)) == len(own)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        walls.append(perf_counter() - start)
        cpus.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    cpu, wall = ((times[1] - times[0]) / (TIMED - 1) for times in (cpus, walls))
    print(
        f"One job, 256³: {cpu:.2f} s of CPU time a scan ({wall:.2f} s on the clock), "
        f"{cpus[0] - cpu:.1f} s to start, and {after.ru_maxrss * 1024 / 1e9:.2f} GB in the worker"
    )


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds data/ and expected/.")],
    device: str = "cpu",
    only: Annotated[str, typer.Option(help="Any of these, with commas.")] = (
        "cost,accuracy,invariance,refusals"
    ),
) -> None:
    t1s = [*sorted((data / "data/t1/images").iterdir()), data / "data/t1/whole_head.nii.gz"]
    with tempfile.TemporaryDirectory() as folder:
        segment = Segmenter(data / "data/hippodeep", Path(folder), device)
        if "cost" in only:
            cost(t1s[-1], segment)
        if "accuracy" in only or "invariance" in only:
            found = segment(t1s)
            print(f"Real scans: {len(found)} of {len(t1s)} passed")
        if "accuracy" in only:
            against_references(data, found)
            rescans(data, found)
        if "invariance" in only:
            invariance([t1s[0], *t1s[-2:]], found, segment)
        if "refusals" in only:
            refusals(t1s[-2:], segment)


if __name__ == "__main__":
    typer.run(main)
