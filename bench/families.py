"""Surfaces, PET's registration and `segment`."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.processing import conform

import zernike_gpu as zg
from zernike_gpu.benchmark import seconds
from zernike_gpu.kernels.device import one_blas_thread

from .engine import round_and_round
from .inputs import Inputs
from .report import Row
from .surfaces import two_groups
from .timing import Job, command, measure


def _require(is_right: bool, what: str) -> None:
    if not is_right:
        raise RuntimeError(what)


def _distances(inputs: Inputs, device: str) -> Row:
    template = zg.align(inputs.masks[:40]).template

    def job(count: int) -> Job:
        def check(found: zg.Alignment) -> None:
            _require(abs(np.nanmean(found.distances)) < 0.3, "the shapes lie off their mean")

        masks = round_and_round(inputs.masks)(count)
        return Job(partial(zg.align, masks, template, device), check, count)

    if device == "cpu":
        return measure("one core: {} masks' surface distances", "masks/s", 100, job, 50, 1)
    return measure("{} masks' surface distances", "masks/s", 5000, job, None, 2)


def _permutations(inputs: Inputs) -> Row:
    from nilearn.mass_univariate import permuted_ols

    values, group = inputs.rng.normal(size=(200, 2500)), np.arange(200) % 2.0
    theirs = partial(permuted_ols, group[:, None], values, n_perm=9999, verbose=0)
    expected = theirs(n_perm=2)["t"][0]

    def job(count: int) -> Job:
        return Job(
            partial(two_groups, values, group, 0, count=count),
            lambda tests: np.testing.assert_allclose(tests.t, expected, atol=1e-6),
        )

    row = measure("one core: {} permutations, 200 × 2,500", "s", 9999, job, None, 2)
    return row.against("nilearn", seconds(theirs, 1), 10)


def _surface_tables(inputs: Inputs, size: int) -> Iterator[Row]:
    def job(in_python: bool, count: int) -> Job:
        crops = inputs.linked(tuple(inputs.crop_files), count)
        table = inputs.fresh(".csv")

        def check(_) -> None:
            measured = pd.read_csv(table).h_surface_0.notna().sum()
            _require(measured == count, "the table is not whole")

        if in_python:
            run = partial(zg.extract, crops, table, regions="h=1+2", features="surface")
        else:
            flags = "--region", "h=1+2", "--features", "surface"
            run = partial(command, "extract", crops, *flags, "-o", table)
        return Job(run, check, count)

    yield measure("{} crops' surfaces, with a template", "scans/s", size, partial(job, False))
    yield measure("  in Python", "scans/s", size, partial(job, True))


def _registration(inputs: Inputs) -> Iterator[Row]:
    """A static PET, whose ratios must end within 2% of those in its true place."""
    dynamic = nib.load(inputs.pet)
    voxels = np.asanyarray(dynamic.dataobj).mean(3).astype(np.int16)

    def extracting(shift: float, segmentation: Path):
        pet, affine = inputs.fresh(".nii.gz"), dynamic.affine.copy()
        affine[1, 3] += shift
        nib.save(nib.Nifti1Image(voxels, affine), pet)
        manifest = pet.with_name(f"{pet.name}.csv")
        manifest.write_text(f"subject,segmentation,pet_fdg\ns,{segmentation},{pet}\n")
        return partial(zg.extract, manifest, features="pet", device="cpu")

    labels = inputs.scratch / "alone.aparc+aseg.mgz"
    labels.symlink_to(inputs.subject / "mri/aparc+aseg.mgz")
    expected = extracting(0, labels)(register_pet=False).filter(like="_suvr")

    def check(table: pd.DataFrame) -> None:
        np.testing.assert_allclose(table[expected.columns], expected, rtol=0.02)

    cases = {"in register": (0, inputs.subject), "5 mm off, by its labels": (5, labels)}
    if inputs.data:
        cases["5 mm off, by its T1"] = 5, inputs.subject
    for name, case in cases.items():
        job = Job(extracting(*case), check)
        yield measure(f"one core: a PET {name}", "s", 1, lambda _, job=job: job, 0.5, 3)


def _segment(inputs: Inputs, data: Path, size: int) -> Iterator[Row]:
    image = conform(nib.load(data / "t1/whole_head.nii.gz"), order=1)  # 256³, at 1 mm
    noise = inputs.rng.integers(0, 8, image.shape)  # A real file compresses badly.
    head, weights = inputs.scratch / "head.nii.gz", data / "hippodeep"
    nib.save(nib.Nifti1Image(np.int16(4 * image.get_fdata() + noise), image.affine), head)

    def job(in_python: bool, count: int) -> Job:
        t1s, out = inputs.linked((head,), count), inputs.fresh()

        def check(_) -> None:
            volumes = zg.extract(out, features="volume").hippocampus_volume_mm3
            _require(volumes.between(2000, 5000).sum() == count, "a hippocampus is missing")

        if in_python:
            return Job(partial(zg.segment_t1, t1s, out, weights=weights), check, count)
        return Job(partial(command, "segment", t1s, "--weights", weights, "-o", out), check, count)

    yield measure("segment, {} heads of 256³", "scans/s", size, partial(job, False))
    yield measure("  in Python", "scans/s", size, partial(job, True))


def rows(inputs: Inputs, gpu: bool) -> Iterator[Row]:
    with one_blas_thread():
        yield _distances(inputs, "cpu")
        yield _permutations(inputs)
        yield from _registration(inputs)
    if gpu:
        yield _distances(inputs, "cuda")
    yield from _surface_tables(inputs, 10_000 if gpu else 500)
    if inputs.data and find_spec("torch"):
        yield from _segment(inputs, inputs.data, 100 if gpu else 10)
