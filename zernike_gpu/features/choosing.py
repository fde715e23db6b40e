"""Which names a label map's values have, and which of its labels the regions are made of."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from zernike_gpu.core.regions import ALL, ROI, Atlas, Region, RegionError, Request, resolve
from zernike_gpu.core.scan import Part
from zernike_gpu.formats import freesurfer, hippunfold
from zernike_gpu.formats.labels import LabelMap, read_labels, segment_names
from zernike_gpu.formats.volumes import Volume, open_volume

from .atlases import (
    atlas_in,
    freesurfer_atlas,
    hippunfold_atlas,
    is_freesurfers,
    on_side,
    subfields_in,
)

MOST_REGIONS = 2_000
HIPPOCAMPUS = Request("hippocampus")
_NO_NAMES = Atlas({})
_WHOLE_BRAIN = 100  # FreeSurfer's structures are numbered below this, with gaps; its parts above.


class Choice(NamedTuple):
    volume: Volume  # for its header
    labels: LabelMap  # at least those of the regions
    atlas: Atlas
    regions: list[Region]


def choose_regions(
    file: Part, asked: Sequence[Request], given: Atlas | None, threshold: float | None
) -> Choice:
    """Read as few labels as will do, and all of them only where that leaves a doubt.

    Args:
        file: A label map, with its side if it is one of a pair.
        asked: The regions. The default is the hippocampi, or the file's only label.
        given: The labels' names, if the user gave them.
        threshold: For a probability map: the voxels above it are label 1.
    """

    def sided(atlas: Atlas) -> Atlas:
        return on_side(atlas, file.side) if file.side else atlas

    with open_volume(file.path) as volume:
        names, inferred = _names(file, given, volume) if threshold is None else (_NO_NAMES, False)
        if is_freesurfers(names) and freesurfer.is_subfields_file(file.path):
            names = subfields_in(names)
        atlas = sided(names)
        requests = asked or [HIPPOCAMPUS if atlas.find("hippocampus") else Request(ROI)]
        wanted = None
        if not any(str(request) in (ALL, ROI) for request in requests):
            regions = resolve(requests, atlas, (), volume.layers > 1)
            wanted = {label for region in regions for label in region.labels}
        labels = read_labels(volume, wanted, threshold)

    def may_be_subfields() -> bool:
        return is_freesurfers(names) and freesurfer.SUBFIELD_LABELS.issuperset(labels.seen)

    if wanted is not None:
        foreign = inferred and any(n < _WHOLE_BRAIN and n not in names.names for n in labels.seen)
        if not foreign and not may_be_subfields() and (asked or len(labels.labels)):
            return Choice(volume, labels, atlas, regions)
        labels = labels_in(file.path, None, threshold)

    is_renamed_subfields = bool(labels.seen) and may_be_subfields()
    if is_renamed_subfields:
        atlas = sided(subfields_in(names))
    elif inferred and set(labels.seen) >= set(range(1, 18)):
        atlas = _NO_NAMES  # FreeSurfer's numbers have gaps, so these are not, whatever the name.
    if not asked and wanted is not None:
        wanted = {label for own in atlas.find("hippocampus").values() for label in own}
        # A mask or a map of the brainstem has not lost its hippocampi: it never had any.
        partial_map = len(labels.seen) == 1 or min(labels.seen, default=0) > _WHOLE_BRAIN
        if not atlas.names or (partial_map and wanted.isdisjoint(labels.seen)):
            requests = [Request(ROI)]
    regions = resolve(requests, atlas, labels.seen, volume.layers > 1)
    if len(regions) > MOST_REGIONS:
        raise RegionError(
            f"it has {len(regions):,} labels, over the limit of {MOST_REGIONS:,}; "
            "if it is a label map, choose some with --region"
        )
    return Choice(volume, labels, atlas, regions)


def _names(file: Part, given: Atlas | None, volume: Volume) -> tuple[Atlas, bool]:
    """The labels' names, and whether they are FreeSurfer's by the file's name alone."""
    if given:
        return given, False
    if names := segment_names(volume):
        return Atlas(names), False
    atlas = atlas_in(file.label_table) if file.label_table else _NO_NAMES
    # In BIDS, an aseg may inherit a table that was meant for tissue classes.
    if freesurfer.numbers_like_freesurfer(file.path) and not atlas.find("hippocampus"):
        return freesurfer_atlas(), True
    if not atlas.names and (name := hippunfold.atlas_of(file.path)):
        return hippunfold_atlas(name), False
    return atlas, False


def labels_in(path: Path, wanted: Collection[int] | None, threshold: float | None) -> LabelMap:
    """As `read_labels`, from the file at `path`."""
    with open_volume(path) as volume:
        return read_labels(volume, wanted, threshold)
