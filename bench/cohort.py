"""Files in, table out, through the command line and through Python. Start-up counts."""

from collections.abc import Callable, Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
import pyarrow.csv

import zernike_gpu as zg
from zernike_gpu.benchmark import disagreement, seconds
from zernike_gpu.core.scan import Scan
from zernike_gpu.features.segmentation import RegionOptions, read_segmentation

from . import feeding, peers
from .inputs import Inputs
from .report import Row
from .timing import Job, command, measure


def expected_of(file: Path, labels: list[int]) -> np.ndarray:
    """By nibabel's whole array and the Chebyshev basis."""
    image = nib.load(file)
    mask = zg.Mask(np.isin(np.asanyarray(image.dataobj), labels), image.affine)
    return zg.descriptors(mask, device="cpu", basis="chebyshev")


def extracting(
    inputs: Inputs, source: Callable[[int], Path], region: str, expected, *, python=False, **options
) -> Callable[[int], Job]:
    """The table must be whole, and its first row's descriptors of `region` as expected."""
    names = [f"{region}_zernike_{n}_{ell}" for n, ell in zg.descriptor_indices()]
    flags = []
    for name, value in options.items():
        flags += ["--region" if name == "regions" else f"--{name}", value]

    def prepare(count: int) -> Job:
        given, table = source(count), inputs.fresh(".csv")

        def check(frame) -> None:
            if frame is None:
                only = pyarrow.csv.ConvertOptions(include_columns=names)
                blocks = pyarrow.csv.ReadOptions(block_size=1 << 24)
                frame = pyarrow.csv.read_csv(table, blocks, convert_options=only).to_pandas()
                table.unlink()
            values = frame[names].to_numpy()
            disagreement(values[0], expected, 1e-9)
            if len(values) != count or not np.isfinite(values).all():
                raise RuntimeError("the table is not whole")

        if python:
            return Job(lambda: zg.extract(given, **options), check, count)
        return Job(lambda: command("extract", given, *flags, "-o", table), check, count)

    return prepare


def rows(inputs: Inputs, gpu: bool) -> Iterator[Row]:
    aseg = inputs.subject / "mri/aseg.mgz"
    share = 1 if gpu else 50  # Without a GPU, cohorts are this many times smaller.
    left = "left_hippocampus", expected_of(aseg, [17])
    found = zg.load(aseg)["left_hippocampus"]
    disagreement(zg.descriptors(found, device="cpu"), left[1], 1e-9)
    row = Row(
        "one core: two regions of an aseg.mgz",
        "ms",
        None,
        1e3 * seconds(lambda: read_segmentation(Scan("", aseg), RegionOptions()), 9),
    )
    yield row.against("whole-array nibabel", 1e3 * seconds(lambda: peers.whole_array(aseg), 3), 15)
    yield Row("--help", "s", None, seconds(lambda: command("--help"), 3), 0.3)
    for device in ["cpu", "cuda"] if gpu else ["cpu"]:
        prepare = extracting(inputs, lambda _: aseg, *left, device=device)
        alone = [
            measure(
                f"one aseg.mgz, {device}",
                "s",
                1,
                lambda n, p=prepare: p(n)._replace(amount=None),
                1.5 if device == "cpu" else None,
            )
            for _ in range(2)
        ]
        yield min(alone, key=lambda row: row.full)

    def folder(files: list[Path]) -> Callable[[int], Path]:
        return lambda count: inputs.linked(tuple(files), count)

    subjects, crop = folder([inputs.subject]), ("h", expected_of(inputs.crop_files[0], [1, 2]))
    mesh = "roi", zg.descriptors(inputs.meshes[0], device="cpu", basis="chebyshev")
    for work, size, target, source, (region, expected), options in (
        ("{} aseg.mgz, both hippocampi", 10_000, 800, subjects, left, {}),
        ("{} crops", 50_000, 4000, folder(inputs.crop_files), crop, {"regions": "h=1+2"}),
        ("{} aparc+aseg.mgz, all regions", 500, 50, subjects, left, {"regions": "all"}),
        ("{} float64 aseg.nii.gz", 500, None, folder([inputs.float_aseg]), left, {}),
        ("{} mesh files", 2000, None, folder(inputs.mesh_files), mesh, {}),
        (
            "{} asegs with 12 frames of PET",
            100,
            None,
            inputs.with_pet,
            left,
            {"features": "shape,pet"},
        ),
    ):
        size = max(10, size // share)
        for python in [False, True] if target else [False]:
            prepare = extracting(inputs, source, region, expected, python=python, **options)
            yield measure(
                "  in Python, {}" if python else work,
                "scans/s",
                max(10, size // 5) if python else size,
                prepare,
                target if gpu and not python else None,
            )

    yield feeding.main_process(inputs)

    small = inputs.small_aseg
    prepare = extracting(inputs, folder([small]), "left_hippocampus", expected_of(small, [17]))
    tenth, full = (
        measure("", "", 1, lambda _, n=n: prepare(n)).host for n in (5000 // share, 50_000 // share)
    )
    yield Row(f"host memory, {50_000 // share:,} small asegs", "GB", tenth, full, 4)
    yield Row("  its growth", "%", None, max(0, 100 * (full / tenth - 1)), 20)
