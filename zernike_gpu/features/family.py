"""What features of other images, such as PET, have in common."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from zernike_gpu.core.regions import Atlas
from zernike_gpu.formats.labels import LabelMap
from zernike_gpu.kernels.device import Device
from zernike_gpu.shapes.mask import Mask

if TYPE_CHECKING:
    from zernike_gpu.pipeline.recipe import Scan


@dataclass(frozen=True)
class Segmentation:
    """One scan's label map, once its regions have been read."""

    regions: dict[str, Mask | None]  # tight crops, in the table's order; None where missing
    atlas: Atlas  # with no names if the labels' meaning is not known
    read: Callable[[Collection[int] | None], LabelMap]  # reads these labels, or all, from the file


@dataclass(slots=True)
class Values:
    """One scan's cells, by column, and anything that the user should be told about them."""

    cells: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # alike across scans, so that they are counted


class ImageFeature(Protocol):
    """A kind of feature, with its options. It is pickled for reader processes."""

    @property
    def needs_parcels(self) -> bool:
        """Whether to take a FreeSurfer subject's aparc+aseg rather than its aseg."""

    def described(self) -> dict[str, Any]:
        """Its options in plain values, for the sidecar and the cache."""

    def locate(self, scans: Sequence["Scan"], bids: Path | None) -> None:
        """Add to each scan's `images` every file that `read` will open, or set its `problem`.

        `bids` is the raw data set, if the user named one. A wrong call raises SettingsError.
        """

    def read(self, scan: "Scan", segmentation: Segmentation) -> Any:
        """In a reader process: something small for `measure`. A ZernikeError fails the scan."""

    def measure(self, readings: Sequence[Any], device: Device) -> list[Values]:
        """The values of many scans at once."""
