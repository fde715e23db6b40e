"""The names of labels: FreeSurfer's, HippUnfold's, and those in a user's table."""

from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from zernike_gpu.core.regions import ALL, Atlas, RegionError, Request, resolve, split_side
from zernike_gpu.formats import freesurfer, hippunfold
from zernike_gpu.formats.files import reading
from zernike_gpu.formats.label_tables import read_label_table

FREESURFER = "freesurfer"
_FIRST_PARCEL = 1000


@cache
def freesurfer_atlas() -> Atlas:
    return Atlas(freesurfer.label_names())


@cache
def hippunfold_atlas(name: str) -> Atlas:
    """With no names, if HippUnfold's atlas of this `name` is not known."""
    return Atlas(hippunfold.LABEL_NAMES.get(name, {}))


def is_freesurfers(atlas: Atlas) -> bool:
    """Whether `atlas` has both the aseg's and the subfields' numbers, as FreeSurferColorLUT has."""
    return (atlas.names.get(17), atlas.names.get(206)) == ("left_hippocampus", "ca1")


@lru_cache(64)
def subfields_in(atlas: Atlas) -> Atlas:
    """That part of FreeSurfer's `atlas` in which the hippocampus is the sum of its subfields."""
    return atlas.only(freesurfer.SUBFIELD_LABELS)


@lru_cache(64)
def on_side(atlas: Atlas, side: str) -> Atlas:
    """As `Atlas.on_side`, made once for a cohort."""
    return atlas.on_side(side)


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


def is_subfield(request: Request) -> bool:
    """Whether FreeSurfer has this `request` in its maps of subfields and nuclei, not in its aseg.

    >>> is_subfield(Request("left_ca1")), is_subfield(Request("hippocampus"))
    (True, False)
    """
    atlas, side = freesurfer_atlas(), split_side(request.name)[0]
    for each in [atlas, on_side(atlas, side)] if side else [atlas]:
        with suppress(RegionError):
            labels = {label for region in resolve([request], each, []) for label in region.labels}
            if labels:
                return labels <= freesurfer.SUBFIELD_LABELS
    return False
