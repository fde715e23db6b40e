"""A scan: whose it is, and where its segmentation lies."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .ids import identify


class Part(NamedTuple):
    """One of the files of a scan that has a file for each side, or for each structure."""

    path: Path
    side: str | None = None  # left or right
    structure: int | None = None  # FreeSurfer's number, if the whole file is that structure
    label_table: Path | None = None


@dataclass(slots=True)
class Scan:
    """One row of the table. Each feature family finds any other files that it needs.

    >>> scan = Scan("OAS1_0001_MR2", Path("OAS1_0001_MR2/mri/aseg.mgz"))
    >>> scan.person, scan.visit
    ('OAS1_0001', 'MR2')
    """

    subject: str
    path: Path  # of the label map or mesh; or of the first part
    session: str | None = None
    person: str = ""  # by default, the one that the subject's id names
    visit: str | None = None  # by default the session, or else the one that the id names
    source: str = ""  # the path from its input, with forward slashes
    label_table: Path | None = None  # which names its labels
    parts: tuple[Part, ...] = ()  # none if one file holds all its regions
    stream: str | None = None  # the program, and the kind of run, that segmented it
    folder: Path | None = None  # its FreeSurfer scan folder
    stats: tuple[Path, ...] = ()  # files that may state its intracranial volume, the best first
    icv: float | None = None  # from a sidecar or a table of many scans, in mm³
    t1: Path | None = None  # that was segmented, if a sidecar names it
    manifest: Path | None = None  # that lists it
    cells: dict[str, str] | None = None  # its manifest's other columns
    problem: str | None = None  # why it cannot be read, if that is plain already

    def __post_init__(self) -> None:
        named_visit = None
        if not self.person:
            self.person, named_visit = identify(self.subject)
        self.visit = self.visit or self.session or named_visit

    @property
    def key(self) -> tuple[str, str | None]:
        """What no two rows of a table may share."""
        return self.subject, self.visit if self.manifest else self.session

    @property
    def files(self) -> list[Path]:
        """All that its regions are read from. A change in any of them has it measured again."""
        parts = self.parts or [Part(self.path, label_table=self.label_table)]
        return [path for part in parts for path in (part.path, part.label_table) if path]

    @property
    def id(self) -> str:
        """For messages."""
        return " ".join(part for part in self.key if part)
