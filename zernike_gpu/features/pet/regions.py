"""The regions whose uptake is measured, and the reference."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from zernike_gpu.core.regions import (
    ALL,
    LAYER,
    Atlas,
    RegionError,
    Request,
    pairs_among,
    resolve,
    split_side,
    unknown_region,
)
from zernike_gpu.pipeline.reading import freesurfer_atlas

STUDY_REGIONS = tuple(
    Request(name)
    for name in (
        *("prefrontal", "cingulate", "parietal"),
        *("hippocampus", "parahippocampal", "precuneus"),
    )
)
STUDY_REFERENCE = Request("reference", ("cerebellum_cortex",))
_GROUPS = {
    "prefrontal": "superiorfrontal rostralmiddlefrontal caudalmiddlefrontal lateralorbitofrontal "
    "medialorbitofrontal parsopercularis parsorbitalis parstriangularis frontalpole",
    "cingulate": "rostralanteriorcingulate caudalanteriorcingulate posteriorcingulate "
    "isthmuscingulate",
    "parietal": "superiorparietal inferiorparietal supramarginal",
    "whole_cerebellum": "cerebellum_cortex cerebellum_white_matter",
}
_FIRST_PARCEL = 1000


class _WithGroups(Atlas):
    """An atlas that also knows the regions that are made of several labels."""

    def __init__(self, atlas: Atlas) -> None:
        self.names, self._plain = atlas.names, atlas

    def find(self, name: str) -> dict[str, tuple[int, ...]]:
        side, base = split_side(name)
        if (found := self._plain.find(name)) or base not in _GROUPS:
            return found
        for each in [side] if side else ["left", "right"]:
            parts = (self._plain.find(f"{each}_{part}") for part in _GROUPS[base].split())
            if labels := tuple(label for part in parts for own in part.values() for label in own):
                found[name if side else f"{each}_{name}"] = labels
        return found


@contextmanager
def _as_option(option: str) -> Iterator[None]:
    try:
        yield
    except RegionError as error:
        text = str(error).replace("--region reference=", "--pet-reference ")
        raise RegionError(f"{option}: {text.replace('--region', '--pet-region')}") from None


def regions_in(
    requests: Sequence[Request], atlas: Atlas, present: Sequence[int]
) -> dict[str, tuple[int, ...]]:
    """Each region's labels, with each pair pooled after its sides; none for a missing region."""
    atlas, there = _WithGroups(atlas), set(present)
    found: dict[str, tuple[int, ...]] = {}
    with _as_option("--pet-region"):
        for request in requests:
            regions = resolve([request], atlas, present, max(present, default=0) >= LAYER)
            found |= {name: tuple(there.intersection(labels)) for _, name, labels in regions}
            if not regions and request.name != ALL:
                if not (usual := _WithGroups(freesurfer_atlas()).find(request.name)):
                    raise unknown_region(request.name, atlas)
                found |= dict.fromkeys(usual, ())

    order = list(found)
    after = {max(pair, key=order.index): (name, pair) for name, pair in pairs_among(order).items()}
    pooled: dict[str, tuple[int, ...]] = {}
    for name, labels in found.items():
        pooled[name] = labels
        if name in after and after[name][0] not in found:
            both, (left, right) = after[name]
            pooled[both] = found[left] + found[right] if found[left] and found[right] else ()
    return pooled


def reference_in(request: Request, atlas: Atlas, present: Sequence[int]) -> tuple[int, ...]:
    """Those of the reference's labels that are present."""
    with _as_option("--pet-reference"):
        (region,) = resolve(
            [request], _WithGroups(atlas), present, max(present, default=0) >= LAYER
        )
    return tuple(set(present).intersection(region.labels))


def has_parcels(requests: Sequence[Request]) -> bool:
    """Whether any of these is cortical, in FreeSurfer's numbers."""
    try:
        regions = resolve(requests, _WithGroups(freesurfer_atlas()), [_FIRST_PARCEL])
    except RegionError:  # Another atlas's names.
        return True
    return any(label >= _FIRST_PARCEL for region in regions for label in region.labels)
