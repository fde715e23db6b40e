"""A subject's pictures beside a typical subject's."""

from collections.abc import Iterator, Sequence
from math import ceil, log
from typing import Any, NamedTuple

from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import ShapeError, ZernikeError
from zernike_gpu.features.images import read_image
from zernike_gpu.features.pet.family import Pet, PetFiles
from zernike_gpu.features.pet.images import Image
from zernike_gpu.features.segmentation import read_segmentation
from zernike_gpu.features.texture.family import TextureFiles, patch_slices
from zernike_gpu.kernels.device import HostArray
from zernike_gpu.pipeline.recipe import Recipe
from zernike_gpu.shapes.limits import check_surface
from zernike_gpu.shapes.mask import Mask

from .pictures import outlines_picture, patches_picture, pet_picture, surface_of, surface_picture

_ZOOM = 1.15  # Spans are its powers, so that most cards share the typical subject's picture.


class Picture(NamedTuple):
    uri: str | None
    absence: str = ""  # why there is none


class Comparison(NamedTuple):
    title: str
    own: Picture
    typical: Picture


class ScanPictures:
    """A scan whose segmentation has been read. Its pictures are drawn once each."""

    def __init__(self, scan: Scan, files: dict[str, Any], recipe: Recipe) -> None:
        """`files` holds what each family has located for it."""
        self.scan, self._files, self._recipe = scan, files, recipe
        self._segmentation = read_segmentation(scan, recipe.region_options)
        self._shapes = self._segmentation.shapes()
        self._undrawn: dict[str, str] = {}  # by region: why its surface is not to be built
        self._surfaces: dict[str, HostArray] = {}
        self._drawn: dict[tuple[str, float], Picture] = {}
        self._images: dict[tuple[str, ...], dict[str, Picture]] = {}

    def extent(self, region: str) -> float:
        """In mm; 0 for a region that is missing, or cannot be drawn."""
        if not (solid := self._shapes.get(region)):
            return 0.0
        if region not in self._surfaces:
            try:
                if isinstance(solid, Mask):
                    check_surface(solid)
            except ShapeError as error:
                self._undrawn[region] = f"This region is not drawn: {error}."
                return 0.0
            self._surfaces[region] = surface_of(solid)
        return 2 * float(abs(self._surfaces[region]).max())

    def surface(self, region: str, span: float) -> Picture:
        if not self.extent(region):
            return Picture(None, self._undrawn.get(region, "This region is missing."))
        if (region, span) not in self._drawn:
            self._drawn[region, span] = Picture(surface_picture(self._surfaces[region], span))
        return self._drawn[region, span]

    def images(self, regions: Sequence[str]) -> dict[str, Picture]:
        """Those of the T1 and the PET, by title."""
        if (key := tuple(regions)) not in self._images:
            self._images[key] = dict(
                [*self._outlines(regions), *self._patches(regions), *self._pets(regions)]
            )
        return self._images[key]

    def _outlines(self, regions: Sequence[str]) -> Iterator[tuple[str, Picture]]:
        """Where a sidecar names the T1 that was segmented."""
        title = "Outlines on the T1, from the left, above and behind"
        masks = [own for name in regions if isinstance(own := self._shapes.get(name), Mask)]
        if self.scan.t1 and masks:
            try:
                t1 = Image(*read_image(self.scan.t1, oriented=True))
                yield title, Picture(outlines_picture(t1, masks))
            except ZernikeError as error:
                yield title, Picture(None, str(error))

    def _patches(self, regions: Sequence[str]) -> Iterator[tuple[str, Picture]]:
        title = "Texture patches, on coronal slices from back to front"
        files = self._files.get("texture")
        if isinstance(files, ZernikeError):
            yield title, Picture(None, str(files))
        if not isinstance(files, TextureFiles):
            return
        try:
            slices = []
            for each in patch_slices(self.scan, files, self._segmentation.masks()):
                corners = {name: own for name, own in each.corners.items() if name in regions}
                if corners:
                    slices.append(each._replace(corners=corners))
            if slices:
                yield title, Picture(patches_picture(slices))
        except ZernikeError as error:
            yield title, Picture(None, str(error))

    def _pets(self, regions: Sequence[str]) -> Iterator[tuple[str, Picture]]:
        pet, files = self._recipe.families.get("pet"), self._files.get("pet")
        if isinstance(files, ZernikeError):
            yield "PET", Picture(None, str(files))
        if not (isinstance(pet, Pet) and isinstance(files, PetFiles)):
            return
        masks = (own for name in regions if isinstance(own := self._shapes.get(name), Mask))
        through, brain = next(masks, None), None
        for tracer, own_files in files.tracers.items():
            if own_files is None:
                continue
            title = f"PET, {tracer}: regions in orange, and the reference in blue"
            if isinstance(own_files, ZernikeError):
                yield title, Picture(None, str(own_files))
                continue
            try:
                brain = brain or pet.brain(files, self._segmentation)
                view = brain.view(tracer, own_files, pet.window(tracer))
                yield title, Picture(pet_picture(view.image, brain, through))
            except ZernikeError as error:
                yield title, Picture(None, str(error))


def compare(
    own: ScanPictures, typical: ScanPictures, regions: Sequence[str]
) -> Iterator[Comparison]:
    if extent := max(scan.extent(region) for scan in (own, typical) for region in regions):
        span = _ZOOM ** ceil(log(1.05 * extent, _ZOOM))
        for region in regions:
            title = f"{region}, with each view {span:.3g} mm across"
            yield Comparison(title, own.surface(region, span), typical.surface(region, span))
    ours, theirs = own.images(regions), typical.images(regions)
    none = Picture(None, "This subject has none.")
    for title in ours | theirs:
        yield Comparison(title, ours.get(title, none), theirs.get(title, none))
