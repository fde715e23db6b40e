"""Uptake ratios as a feature family."""

from collections.abc import Sequence
from math import nan
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from zernike_gpu.core.columns import Column
from zernike_gpu.core.regions import RegionError, Request, definitions_of, parse_regions
from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.features.atlases import has_parcels
from zernike_gpu.features.family import BySession, Columns, Family, Rows, Values
from zernike_gpu.features.segmentation import Segmentation
from zernike_gpu.kernels.device import Device
from zernike_gpu.layouts.images import find_t1

from .finding import Found, TracerFiles
from .options import PetOptions
from .regions import STUDY_REFERENCE, STUDY_REGIONS
from .sessions import rows_of, sessions_of
from .tracers import ANY, STUDY_WINDOWS, Window, parse_windows

if TYPE_CHECKING:
    from .ratios import LabelledBrain

_QUALITIES = ("qc_alignment", "qc_moved_mm")


class PetFiles(NamedTuple):
    tracers: dict[str, TracerFiles | FileError | None]  # the cohort's; None if this row lacks it
    t1: Path | None  # to register to
    faults: list[str]
    notes: list[str]


class Pet(Family[PetFiles, Values]):
    """Its keys are (tracer, region) for a ratio, and (tracer,) for the quality columns."""

    def __init__(self, options: PetOptions) -> None:
        super().__init__(options)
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

    def locate(
        self, scans: Sequence[Scan], bids: Path | None
    ) -> list[PetFiles | FileError | BySession]:
        sessions = sessions_of(scans, bids)
        rows = rows_of(scans, sessions)
        tracers = self._tracers([found for own in rows for found in own.values()])
        located: list[PetFiles | FileError | BySession] = []
        for scan, own_sessions, own_rows in zip(scans, sessions, rows):
            notes = [
                f"the PET of {session} is left out, since its anat/ has no segmentation among "
                "the inputs"
                for session in own_sessions.unsegmented
            ]
            files = {
                session: self._files(scan, bids, found=found, tracers=tracers, notes=notes)
                for session, found in own_rows.items()
            }
            located.append(files[None] if files.keys() == {None} else BySession(files))
        return located

    def _tracers(self, rows: Sequence[Found]) -> list[str]:
        """The cohort's. If it has no image that can be used, the call is wrong."""
        files = [own for found in rows for own in found.tracers.values()]
        faults = [str(own) for own in files if isinstance(own, FileError)]
        faults += [fault for found in rows for fault in found.faults]
        if not any(isinstance(own, TracerFiles) for own in files):
            if faults:
                raise SettingsError(faults[0])
            raise SettingsError(
                "no scan has a PET image; list them in manifest columns such as pet_fdg, or "
                "name the folder that holds sub-*/pet/*_pet.nii.gz with --bids"
            )
        tracers = sorted({tracer for found in rows for tracer in found.tracers})
        if not faults and (unknown := sorted(set(self._windows) - {ANY, *tracers})):
            raise SettingsError(
                f"--pet-window names {unknown[0]!r}, but the tracers are {', '.join(tracers)}"
            )
        return tracers

    def _files(
        self, scan: Scan, bids: Path | None, *, found: Found, tracers: list[str], notes: list[str]
    ) -> PetFiles | FileError:
        t1s = find_t1(scan, bids) if found.tracers and self.register is not False else []
        if self.register and found.tracers and len(t1s) != 1:
            return FileError(
                f"{scan.path}: --register-pet needs one T1, and it has "
                f"{', '.join(t1.name for t1 in t1s) or 'none'}; name it in a manifest's column t1"
            )
        if len(t1s) > 1:
            notes = [
                *notes,
                "PET did without a T1, since there are several; name one in a manifest",
            ]
        return PetFiles(
            tracers={tracer: found.tracers.get(tracer) for tracer in tracers},
            t1=t1s[0] if len(t1s) == 1 else None,
            faults=found.faults,
            notes=notes,
        )

    def brain(self, files: PetFiles, segmentation: Segmentation) -> "LabelledBrain":
        """A `segmentation`, ready for the tracers among its `files` to be measured in it."""
        from .ratios import LabelledBrain  # SimpleITK takes a while to load; only readers need it.

        return LabelledBrain(
            segmentation, self.regions, self.reference, t1=files.t1, register=self.register
        )

    def read(self, scan: Scan, files: PetFiles, segmentation: Segmentation) -> Values:
        """A tracer that fails leaves the others their values."""
        brain = self.brain(files, segmentation)
        values = Values(notes=[*files.notes], faults=[*files.faults])
        for tracer, own in files.tracers.items():
            ratios, qualities = {}, [nan] * len(_QUALITIES)
            if own is None:
                values.notes.append(f"there is no {tracer} image, so its cells are empty")
            elif isinstance(own, FileError):
                values.faults.append(str(own))
            else:
                try:
                    view = brain.view(tracer, own, self.window(tracer))
                    ratios, qualities = brain.ratios(view), [view.score, view.moved]
                    values.notes += [note for note in view.notes if note not in values.notes]
                except FileError as error:
                    values.faults.append(str(error))
            for region in brain.regions:
                values.numbers[tracer, region] = [ratios.get(region, nan)]
            values.numbers[tracer,] = qualities
        missing = [name for name, labels in brain.regions.items() if not labels]
        if missing and any(files.tracers.values()):
            values.notes.append(f"PET cells are empty for want of labels: {', '.join(missing)}")
        return values

    def measure(self, readings: Sequence[Values], device: Device) -> list[Values]:
        """Nothing is left to do: sampling costs less than sending an image to a GPU would."""
        return list(readings)

    def columns(self, rows: Rows) -> Columns:
        for key, numbers in rows.numbers.items():
            tracer, region = key[0], key[1] if len(key) > 1 else None
            window = self.window(tracer)
            settings = self.settings() | {
                "pet_window": list(window) if window else None,
                "pet_region": definitions_of(region or "", map(str, self.regions)),
                # An aligned image has the same ratios under the default as without registration.
                "register_pet": bool(self.register),
            }
            for quantity, cells in zip(["suvr"] if region else _QUALITIES, numbers):
                column = Column.named(
                    "pet",
                    region,
                    quantity,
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
