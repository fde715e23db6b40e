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
    pairs_by_last_side,
    resolve,
    unknown_region,
)
from zernike_gpu.features.atlases import freesurfer_atlas

STUDY_REGIONS = (
    Request("prefrontal"),
    Request("cingulate"),
    Request("parietal"),
    Request("hippocampus"),
    Request("parahippocampal"),
    Request("precuneus"),
)
STUDY_REFERENCE = Request("reference", ("cerebellum_cortex",))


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
    there = set(present)
    found: dict[str, tuple[int, ...]] = {}
    with _as_option("--pet-region"):
        for request in requests:
            regions = resolve([request], atlas, present, max(present, default=0) >= LAYER)
            found |= {name: tuple(there.intersection(labels)) for _, name, labels in regions}
            if not regions and request.name != ALL:
                if not (usual := freesurfer_atlas().find(request.name)):
                    raise unknown_region(request.name, atlas)
                found |= dict.fromkeys(usual, ())

    pairs, after = pairs_among(list(found)), pairs_by_last_side(list(found))
    pooled: dict[str, tuple[int, ...]] = {}
    for name, labels in found.items():
        pooled[name] = labels
        if (pair := after.get(name)) and pair not in found:
            left, right = (found[side] for side in pairs[pair])
            pooled[pair] = left + right if left and right else ()
    return pooled


def reference_in(request: Request, atlas: Atlas, present: Sequence[int]) -> tuple[int, ...]:
    """Those of the reference's labels that are present."""
    with _as_option("--pet-reference"):
        (region,) = resolve([request], atlas, present, max(present, default=0) >= LAYER)
    return tuple(set(present).intersection(region.labels))
