"""Where a scan's other images are: its manifest's cells, and its FreeSurfer or BIDS folders."""

from collections.abc import Iterator
from pathlib import Path

from zernike_gpu.core.scan import Scan
from zernike_gpu.formats.tables import MISSING, column_key

from . import bids
from .manifest import path_in

# Bias-corrected first. All share the aseg's grid.
_FREESURFER_T1 = ("norm.mgz", "nu.mgz", "orig_nu.mgz", "T1.mgz", "orig.mgz")


def listed(scan: Scan, column: str) -> Path | None:
    """The file in a column of the scan's manifest, if there is one."""
    for name, cell in (scan.cells or {}).items():
        if scan.manifest and column_key(name) == column_key(column) and cell.lower() not in MISSING:
            return path_in(scan.manifest, cell)
    return None


def bids_folders(scan: Scan, raw: Path | None) -> Iterator[Path]:
    """Folders that may hold this scan's `anat` and `pet`: its own, and then the raw data set's."""
    subject, _, rest = f"sub-{scan.subject.removeprefix('sub-')}".partition("_")
    # The rest may be a session's bare label, or BIDS's entities and suffix, as in sub-01_T1w.
    is_bare = "-" not in rest and rest not in ("T1w", "T2w")
    session = scan.session or (rest if is_bare else bids.entities(Path(rest)).get("ses"))
    visit = Path(subject, f"ses-{session.removeprefix('ses-')}") if session else Path(subject)
    parents = scan.path.absolute().parents
    roots = [folder.parent for folder in parents[:3] if folder.name.startswith(subject)][-1:]
    roots += [raw] if raw else [f.parent for f in parents[:6] if f.name == "derivatives"][:1]
    return (root / visit for root in roots if (root / visit).is_dir())


def find_t1(scan: Scan, raw: Path | None) -> list[Path]:
    """The scan's T1: none, one, or several between which only the user can choose."""
    if path := listed(scan, "t1"):
        return [path]
    if scan.t1 and scan.t1.exists():
        return [scan.t1]
    if scan.folder:
        mri = scan.folder / "mri"
        if found := [mri / name for name in _FREESURFER_T1 if (mri / name).exists()]:
            return found[:1]
    for folder in bids_folders(scan, raw):
        images = sorted([*folder.glob("anat/sub-*_T1w.nii"), *folder.glob("anat/sub-*_T1w.nii.gz")])
        images = [path for path in images if "hemi" not in bids.entities(path)]  # Those are crops.
        if images := [path for path in images if bids.space_of(path) == bids.space_of(scan.path)]:
            own = bids.entities(scan.path).items()
            return [path for path in images if bids.entities(path).items() <= own] or images
    return [scan.t1] if scan.t1 else []  # It has moved, as reading it will say.
