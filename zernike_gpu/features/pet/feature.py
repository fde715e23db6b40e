"""Uptake ratios as a feature of the extraction."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from math import nan
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from zernike_gpu.core.regions import Atlas, RegionError, RegionSpecs, Request, parse_regions
from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.features.family import Segmentation, Values
from zernike_gpu.formats.labels import LabelMap
from zernike_gpu.kernels.device import Device
from zernike_gpu.layouts.companions import find_t1
from zernike_gpu.pipeline.recipe import Scan

from .finding import Files, Finder
from .regions import STUDY_REFERENCE, STUDY_REGIONS, has_parcels, reference_in, regions_in
from .tracers import ANY, STUDY_WINDOWS, Window, parse_windows

if TYPE_CHECKING:
    from .images import Image
    from .uptake import Uptake

LEAST_SEEN = 0.95
"""The share of a region at which the PET must have values."""
_T1 = "pet t1"  # A scan's other images are "pet TRACER ROLE".


class View(NamedTuple):
    """One tracer's image as it was measured, in the segmentation's space."""

    tracer: str
    image: "Image"
    regions: dict[str, tuple[int, ...]]
    reference: tuple[int, ...]


@dataclass(frozen=True)
class Pet:
    windows: dict[str, Window]  # only those that were asked for
    regions: tuple[Request, ...]
    reference: Request
    register: bool

    @property
    def needs_parcels(self) -> bool:
        return has_parcels([*self.regions, self.reference])

    def window(self, tracer: str) -> Window | None:
        return self.windows.get(tracer) or self.windows.get(ANY) or STUDY_WINDOWS.get(tracer)

    def described(self) -> dict[str, Any]:
        return {
            "pet_window": {
                tracer: list(self.window(tracer) or ()) for tracer in STUDY_WINDOWS | self.windows
            },
            "pet_region": [str(request) for request in self.regions],
            "pet_reference": "+".join(map(str, self.reference.terms)),
            "register_pet": self.register,
        }

    def locate(self, scans: Sequence[Scan], bids: Path | None) -> None:
        finder, found, faults = Finder(scans, bids), [], []
        for scan in scans:
            try:
                found.append((scan, finder.files_of(scan)))
            except FileError as error:
                faults.append(str(error))
                scan.problem = scan.problem or str(error)
        tracers = sorted({tracer for _, files in found for tracer in files})
        if not tracers:
            raise SettingsError(
                faults[0]
                if faults
                else "no scan has a PET image; list them in manifest columns such as pet_fdg, or "
                "name the folder that holds sub-*/pet/*_pet.nii.gz with --bids"
            )
        if not faults and (strangers := sorted(set(self.windows) - {ANY, *tracers})):
            raise SettingsError(
                f"--pet-window names {strangers[0]!r}, but the tracers are {', '.join(tracers)}"
            )
        for scan, files in found:
            scan.images = (scan.images or {}) | _images(scan, files, tracers)
            if self.register and files:
                if len(t1 := find_t1(scan, bids)) == 1:
                    scan.images[_T1] = t1[0]
                else:
                    scan.problem = scan.problem or (
                        f"{scan.path}: --register-pet needs one T1, and it has "
                        f"{', '.join(p.name for p in t1) or 'none'}; name it in a manifest's "
                        "column t1"
                    )

    def read(self, scan: Scan, segmentation: Segmentation) -> Values:
        from .alignment import Anatomy
        from .placing import average, place
        from .uptake import uptake_in

        labels, atlas, values = segmentation.read(None), segmentation.atlas, Values()
        regions = regions_in(self.regions, atlas, labels.seen)
        tracers, anatomy = _files(scan), None
        for tracer, files in tracers.items():
            columns = {name: f"{tracer}_{name}_suvr" for name in regions}
            values.cells |= dict.fromkeys([*columns.values(), f"{tracer}_qc_alignment"], nan)
            if not files:
                values.notes.append(f"there is no {tracer} image, so its cells are empty")
                continue
            if not (reference := reference_in(self.reference, atlas, labels.seen)):
                raise RegionError(
                    f"it lacks the PET reference region, {self.described()['pet_reference']}; "
                    "choose another with --pet-reference"
                )
            anatomy = anatomy or Anatomy(labels, atlas)
            image = average(files, tracer, self.window(tracer), self.register, values.notes)
            t1 = (scan.images or {}).get(_T1)
            image, fit = place(image, files, tracer, labels, anatomy, t1)
            if fit.fault:
                values.notes.append(
                    f"{tracer} may be out of register: too little of the brain is labelled to tell"
                )
            uptake = uptake_in(image, labels, set(reference).union(*regions.values()))
            ratios = _ratios(files.image, uptake, regions, reference)
            values.cells |= {columns[name]: ratio for name, ratio in ratios.items()}
            values.cells[f"{tracer}_qc_alignment"] = fit.score
        if anatomy and (missing := [name for name, own in regions.items() if not own]):
            values.notes.append(f"PET cells are empty for want of labels: {', '.join(missing)}")
        return values

    def views(self, scan: Scan, labels: LabelMap, atlas: Atlas) -> Iterator[View]:
        """What `read` measures, for pictures."""
        from .alignment import Anatomy
        from .placing import average, place

        regions = regions_in(self.regions, atlas, labels.seen)
        anatomy, t1 = None, (scan.images or {}).get(_T1)
        for tracer, files in _files(scan).items():
            if files:
                anatomy = anatomy or Anatomy(labels, atlas)
                image = average(files, tracer, self.window(tracer), self.register, [])
                image, _ = place(image, files, tracer, labels, anatomy, t1)
                yield View(tracer, image, regions, reference_in(self.reference, atlas, labels.seen))

    def measure(self, readings: Sequence[Any], device: Device) -> list[Values]:
        """Nothing is left to do: sampling costs less than sending an image to a GPU would."""
        return list(readings)


def _ratios(
    image: Path, uptake: "Uptake", regions: dict[str, tuple[int, ...]], reference: tuple[int, ...]
) -> dict[str, float]:
    present = {name: labels for name, labels in regions.items() if labels}
    checks = [("the reference region", reference, "--pet-reference")]
    checks += [(f"region {name}", labels, "--pet-region") for name, labels in present.items()]
    for what, labels, option in checks:
        if (seen := uptake.share_seen(labels)) < LEAST_SEEN:
            raise FileError(
                f"{image}: {1 - seen:.1%} of {what} is outside its field of view, or masked out, "
                f"and the limit is {1 - LEAST_SEEN:.0%}; give the whole image, or change {option}"
            )
    if not (level := uptake.mean(reference)) > 0:
        raise FileError(
            f"{image}: its mean in the reference region is {level:.3g}; give an image of uptake, "
            "or change --pet-reference"
        )
    return {name: uptake.mean(labels) / level for name, labels in present.items()}


def _images(scan: Scan, found: dict[str, Files], tracers: list[str]) -> dict[str, Path]:
    """The files by role. A tracer that only other scans have is named too, for its empty cells."""
    images: dict[str, Path] = {}
    for tracer in tracers:
        roles = {"absent": scan.path}
        if files := found.get(tracer):
            roles = {"image": files.image}
            roles |= {f"sidecar{index}": path for index, path in enumerate(files.sidecars)}
            roles |= {"transform": files.transform} if files.transform else {}
        images |= {f"pet {tracer} {role}": path for role, path in roles.items()}
    return images


def _files(scan: Scan) -> dict[str, Files | None]:
    """What `_images` was given."""
    tracers: dict[str, dict[str, Path]] = {}
    for key, path in (scan.images or {}).items():
        match key.split():
            case "pet", tracer, role:
                tracers.setdefault(tracer, {})[role] = path
    found: dict[str, Files | None] = dict.fromkeys(tracers)
    for tracer, roles in tracers.items():
        if "image" in roles:
            sidecars = [path for role, path in roles.items() if role.startswith("sidecar")]
            found[tracer] = Files(roles["image"], sidecars, roles.get("transform"))
    return found


def from_options(
    pet_window: str | Iterable[str] | None = None,
    pet_region: RegionSpecs = None,
    pet_reference: str | None = None,
    register_pet: bool = False,
) -> Pet:
    if register_pet and not find_spec("SimpleITK"):
        raise SettingsError(
            '--register-pet needs SimpleITK; run pip install ".[register]" in the '
            "zernike-gpu folder"
        )
    reference = STUDY_REFERENCE
    if pet_reference is not None:
        try:
            (reference,) = parse_regions({"reference": pet_reference})
        except SettingsError:
            raise SettingsError(
                f"--pet-reference {pet_reference!r} is not understood; give a name such as "
                "whole_cerebellum, or labels such as 8+47"
            ) from None
    regions = parse_regions(pet_region) or STUDY_REGIONS
    return Pet(parse_windows(pet_window), regions, reference, bool(register_pet))
