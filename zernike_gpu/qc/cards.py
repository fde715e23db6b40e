"""A subject's pictures beside a typical subject's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import ceil, log
from typing import NamedTuple

from zernike_gpu.errors import ZernikeError
from zernike_gpu.features.pet.feature import Pet
from zernike_gpu.features.texture.feature import patch_slices
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.pipeline.reading import atlas_of, some_labels
from zernike_gpu.pipeline.recipe import Recipe, Scan
from zernike_gpu.shapes.mask import Mask
from zernike_gpu.shapes.mesh import Mesh

from .pictures import patches_picture, pet_picture, surface_of, surface_picture
from .scans import solids_of

_ZOOM = 1.15  # Spans are its powers, so that most cards share the typical subject's picture.


class Picture(NamedTuple):
    uri: str | None
    absence: str = ""  # why there is none


class Comparison(NamedTuple):
    title: str
    own: Picture
    typical: Picture


@dataclass
class Sitter:
    """A subject whose files have been read. Its pictures are drawn once each."""

    scan: Scan
    recipe: Recipe
    solids: dict[str, Mask | Mesh | None]
    _surfaces: dict[str, HostArray] = field(default_factory=dict)
    _drawn: dict[tuple[str, float], Picture] = field(default_factory=dict)
    _images: dict[tuple[str, ...], dict[str, Picture]] = field(default_factory=dict)

    @classmethod
    def of(cls, scan: Scan, recipe: Recipe) -> "Sitter":
        return cls(scan, recipe, solids_of(scan, recipe))

    def extent(self, region: str) -> float:
        """In mm; 0 for a region that is missing."""
        if not (solid := self.solids.get(region)):
            return 0.0
        if region not in self._surfaces:
            self._surfaces[region] = surface_of(solid)
        return 2 * float(abs(self._surfaces[region]).max())

    def surface(self, region: str, span: float) -> Picture:
        if not self.extent(region):
            return Picture(None, "This region is missing.")
        if (region, span) not in self._drawn:
            self._drawn[region, span] = Picture(surface_picture(self._surfaces[region], span))
        return self._drawn[region, span]

    def images(self, regions: Sequence[str]) -> dict[str, Picture]:
        """Those of the T1 and the PET, by title."""
        if (key := tuple(regions)) not in self._images:
            self._images[key] = dict(self._patches(regions)) | dict(self._pets(regions))
        return self._images[key]

    def _patches(self, regions: Sequence[str]) -> Iterator[tuple[str, Picture]]:
        title = "Texture patches, on coronal slices from back to front"
        masks = {name: own for name, own in self.solids.items() if not isinstance(own, Mesh)}
        try:
            slices = [
                each._replace(corners=corners)
                for each in patch_slices(self.scan, masks)
                if (corners := {name: own for name, own in each.corners.items() if name in regions})
            ]
            if slices:
                yield title, Picture(patches_picture(slices))
        except ZernikeError as error:
            yield title, Picture(None, str(error))

    def _pets(self, regions: Sequence[str]) -> Iterator[tuple[str, Picture]]:
        masks = (own for name in regions if isinstance(own := self.solids.get(name), Mask))
        through, scan, recipe = next(masks, None), self.scan, self.recipe
        try:
            for pet in (feature for feature in recipe.imaging if isinstance(feature, Pet)):
                labels = some_labels(scan, recipe, None)
                for view in pet.views(scan, labels, atlas_of(scan, recipe)):
                    title = f"PET, {view.tracer}: regions in orange, and the reference in blue"
                    yield title, Picture(pet_picture(view, labels, through))
        except ZernikeError as error:
            yield "PET", Picture(None, str(error))


def compare(own: Sitter, typical: Sitter, regions: Sequence[str]) -> Iterator[Comparison]:
    if extent := max(sitter.extent(region) for sitter in (own, typical) for region in regions):
        span = _ZOOM ** ceil(log(1.05 * extent, _ZOOM))
        for region in regions:
            title = f"{region}, with each view {span:.3g} mm across"
            yield Comparison(title, own.surface(region, span), typical.surface(region, span))
    ours, theirs = own.images(regions), typical.images(regions)
    none = Picture(None, "This subject has none.")
    for title in ours | theirs:
        yield Comparison(title, ours.get(title, none), theirs.get(title, none))
