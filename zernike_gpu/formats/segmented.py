"""The sidecar beside each label map that `segment` writes."""

import json
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from .files import reading, stem_of

SEGMENTER = "hippodeep"
"""The table's `stream`, and the `desc` in the files' names."""
LABELS = {17: "Left-Hippocampus", 53: "Right-Hippocampus"}


class T1File(msgspec.Struct, rename="pascal"):
    """The image that was segmented."""

    path: str  # absolute
    relative_path: str  # from the sidecar's folder
    size: int
    modified_ns: int
    sha256: str = msgspec.field(name="SHA256")


class Measures(msgspec.Struct, rename="pascal"):
    """Volumes are in mm³, and lists are of the left and the right hippocampus."""

    intracranial_volume: Annotated[float, msgspec.Meta(gt=0)]
    probability_volumes: list[float]
    confidences: list[float]


class Segmented(msgspec.Struct, rename="pascal"):
    format_version: Literal[1]
    subject: str  # as the table is to show them, since a BIDS name cannot hold every id
    session: str | None
    person: str
    visit: str | None
    t1: T1File
    labels_sha256: str = msgspec.field(name="LabelsSHA256")  # as written, before any corrections
    measures: Measures
    weights: dict[str, str]  # each file's SHA-256
    program_version: str

    def t1_path(self, sidecar: Path) -> Path:
        """Where it is now, if it has been moved together with the `sidecar`."""
        beside = sidecar.parent / self.t1.relative_path
        return beside.resolve() if beside.exists() else Path(self.t1.path)


def is_segmented(labels: Path) -> bool:
    """Whether this is the name of one of `segment`'s label maps.

    >>> is_segmented(Path("sub-01_desc-hippodeep_dseg.nii.gz"))
    True
    """
    return f"_desc-{SEGMENTER}_dseg." in labels.name


def sidecar_beside(labels: Path) -> Path:
    return labels.with_name(f"{stem_of(labels.name)}.json")


def read_segmented(sidecar: Path) -> Segmented:
    with reading(sidecar, "the sidecar that `zernike-gpu segment` writes"):
        return msgspec.convert(json.loads(sidecar.read_bytes()), Segmented)


def as_json(record: Segmented) -> str:
    """The standard library escapes the bytes of a path that are not text, and reads them back."""
    return json.dumps(msgspec.to_builtins(record), indent=2) + "\n"
