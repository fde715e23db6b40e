"""Uptake ratios as a feature family."""

from collections.abc import Sequence
from importlib.util import find_spec
from math import nan
from pathlib import Path
from typing import Any, NamedTuple

from zernike_gpu.core.columns import Column
from zernike_gpu.core.regions import RegionError, Request, definitions_of, parse_regions
from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.features.atlases import has_parcels
from zernike_gpu.features.family import Columns, Family, Rows, Values
from zernike_gpu.features.segmentation import Segmentation
from zernike_gpu.kernels.device import Device
from zernike_gpu.layouts.images import find_t1

from .finding import Finder, TracerFiles
from .options import PetOptions
from .regions import STUDY_REFERENCE, STUDY_REGIONS
from .tracers import ANY, STUDY_WINDOWS, Window, parse_windows


class PetFiles(NamedTuple):
    tracers: dict[str, TracerFiles | None]  # the cohort's; None for those that this scan lacks
    t1: Path | None  # to register to


class Pet(Family[PetFiles, Values]):
    """Its keys are (tracer, region) for a ratio, and (tracer,) for an alignment score."""

    def __init__(self, options: PetOptions) -> None:
        super().__init__(options)
        if options.register_pet and not find_spec("SimpleITK"):
            raise SettingsError(
                '--register-pet needs SimpleITK; run pip install ".[register]" in the '
                "zernike-gpu folder"
            )
        self._windows = parse_windows(options.pet_window)  # only those that were asked for
        self.regions = parse_regions(options.pet_region) or STUDY_REGIONS
        self.reference = _parse_reference(options.pet_reference)
        self.register = options.register_pet

    @property
    def needs_parcels(self) -> bool:
        try:
            return any(has_parcels(request) for request in (*self.regions, self.reference))
        except RegionError:  # Another atlas's names.
            return True

    def window(self, tracer: str) -> Window | None:
        return self._windows.get(tracer) or self._windows.get(ANY) or STUDY_WINDOWS.get(tracer)

    def settings(self) -> dict[str, Any]:
        return {
            "pet_window": {
                tracer: list(self.window(tracer) or ()) for tracer in STUDY_WINDOWS | self._windows
            },
            "pet_region": [str(request) for request in self.regions],
            "pet_reference": "+".join(map(str, self.reference.terms)),
            "register_pet": self.register,
        }

    def locate(self, scans: Sequence[Scan], bids: Path | None) -> list[PetFiles | FileError]:
        finder = Finder(scans, bids)
        found: list[dict[str, TracerFiles] | FileError] = []
        for scan in scans:
            try:
                found.append(finder.files_of(scan))
            except FileError as error:
                found.append(error)
        faults = [own for own in found if isinstance(own, FileError)]
        tracers = sorted({tracer for own in found if isinstance(own, dict) for tracer in own})
        if not tracers and faults:
            raise SettingsError(str(faults[0]))
        if not tracers:
            raise SettingsError(
                "no scan has a PET image; list them in manifest columns such as pet_fdg, or "
                "name the folder that holds sub-*/pet/*_pet.nii.gz with --bids"
            )
        if not faults and (unknown := sorted(set(self._windows) - {ANY, *tracers})):
            raise SettingsError(
                f"--pet-window names {unknown[0]!r}, but the tracers are {', '.join(tracers)}"
            )

        def completed(scan: Scan, own: dict[str, TracerFiles]) -> PetFiles | FileError:
            by_tracer = {tracer: own.get(tracer) for tracer in tracers}
            if not (self.register and own):
                return PetFiles(by_tracer, t1=None)
            if len(t1s := find_t1(scan, bids)) == 1:
                return PetFiles(by_tracer, t1=t1s[0])
            return FileError(
                f"{scan.path}: --register-pet needs one T1, and it has "
                f"{', '.join(t1.name for t1 in t1s) or 'none'}; name it in a manifest's column t1"
            )

        return [
            own if isinstance(own, FileError) else completed(scan, own)
            for scan, own in zip(scans, found)
        ]

    def read(self, scan: Scan, files: PetFiles, segmentation: Segmentation) -> Values:
        """A tracer that fails leaves the others their values."""
        from .ratios import LabelledBrain  # SciPy takes a while to load, and only readers need it.

        brain = LabelledBrain(segmentation, self.regions, self.reference)
        values = Values()
        for tracer, own in files.tracers.items():
            ratios, score = {}, nan
            if own is None:
                values.notes.append(f"there is no {tracer} image, so its cells are empty")
            else:
                try:
                    view = brain.view(tracer, own, window=self.window(tracer), t1=files.t1)
                    ratios, score = brain.ratios(view), view.fit.score
                    values.notes += view.notes
                except FileError as error:
                    values.faults.append(str(error))
            for region in brain.regions:
                values.numbers[tracer, region] = [ratios.get(region, nan)]
            values.numbers[tracer,] = [score]
        missing = [name for name, labels in brain.regions.items() if not labels]
        if missing and any(files.tracers.values()):
            values.notes.append(f"PET cells are empty for want of labels: {', '.join(missing)}")
        return values

    def measure(self, readings: Sequence[Values], device: Device) -> list[Values]:
        """Nothing is left to do: sampling costs less than sending an image to a GPU would."""
        return list(readings)

    def columns(self, rows: Rows) -> Columns:
        for key, (cells,) in rows.numbers.items():
            tracer, region = key[0], key[1] if len(key) > 1 else None
            window = self.window(tracer)
            settings = self.settings() | {
                "pet_window": list(window) if window else None,
                "pet_region": definitions_of(region or "", map(str, self.regions)),
            }
            column = Column.named(
                "pet",
                region,
                "suvr" if region else "qc_alignment",
                modality=tracer,
                role="feature" if region else "quality",
                block=tracer,
                settings=settings,
            )
            yield column, cells


def _parse_reference(spec: str | None) -> Request:
    if spec is None:
        return STUDY_REFERENCE
    try:
        (reference,) = parse_regions({"reference": spec})
    except SettingsError:
        raise SettingsError(
            f"--pet-reference {spec!r} is not understood; give a name such as "
            "whole_cerebellum, or labels such as 8+47"
        ) from None
    return reference
