"""The names of labels: FreeSurfer's, and those in a user's table."""

from functools import cache, lru_cache
from pathlib import Path

from zernike_gpu.core.regions import ALL, Atlas, Request, resolve
from zernike_gpu.formats import freesurfer
from zernike_gpu.formats.files import reading
from zernike_gpu.formats.label_tables import read_label_table

FREESURFER = "freesurfer"
_FIRST_PARCEL = 1000


@cache
def freesurfer_atlas() -> Atlas:
    return Atlas(freesurfer.label_names())


def atlas_in(path: Path) -> Atlas:
    """A table is read once, unless it changes."""
    with reading(path, "a table of label names"):
        status = path.stat()
    return _atlas_in(path, (status.st_size, status.st_ctime_ns))


@lru_cache(64)
def _atlas_in(path: Path, _version: tuple[int, int]) -> Atlas:
    return Atlas(read_label_table(path))


def has_parcels(request: Request) -> bool:
    """Whether it is cortical, in FreeSurfer's numbers. Another atlas's names raise RegionError."""
    if str(request) == ALL:
        return True
    regions = resolve([request], freesurfer_atlas(), present=[])
    return any(label >= _FIRST_PARCEL for region in regions for label in region.labels)
