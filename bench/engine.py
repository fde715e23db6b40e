"""The library: shapes and patches in memory to features on the host."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import cycle, islice

import numpy as np

import zernike_gpu as zg
from zernike_gpu.benchmark import TOLERANCE, disagreement
from zernike_gpu.kernels.device import one_blas_thread

from . import peers
from .inputs import Inputs, torus
from .report import Row
from .timing import Job, measure

TRIANGLES = "M tri/s"


@cache
def reference(shape, order: int, mode: str) -> np.ndarray:
    """On the CPU; or for a huge mesh, which is measured at order 20, by the other basis."""
    device = "cuda" if len(getattr(shape, "faces", ())) > 20_000 else "cpu"
    basis = "auto" if mode == "voxel" else "chebyshev"
    return zg.descriptors(shape, order, device, mode=mode, basis=basis)


def describing(make: Callable[[int], list], device: str, packed=False, **options) -> Callable:
    def prepare(count: int) -> Job:
        shapes = make(count)
        expected = reference(shapes[0], options.get("order", 20), options.get("mode", "surface"))
        tolerance = TOLERANCE[options.get("precision", "float64")]
        meshes = isinstance(shapes[0], zg.Mesh)
        return Job(
            partial(
                zg.descriptors,
                zg.MeshBatch.pack(shapes, device) if packed else shapes,
                device=device,
                **options,
            ),
            lambda values: disagreement(values[0], expected, tolerance),
            sum(len(mesh.faces) for mesh in shapes) / 1e6 if meshes else count,
        )

    return prepare


def round_and_round(shapes: list) -> Callable[[int], list]:
    return lambda count: list(islice(cycle(shapes), count))


def texture(inputs: Inputs, device: str) -> Callable[[int], Job]:
    def prepare(count: int) -> Job:
        patches = inputs.patches(count)
        run = partial(zg.texture_features, patches, device)
        return Job(run, lambda values: peers.check_texture(patches[:3], values[:3]), count)

    return prepare


def on_one_core(inputs: Inputs) -> Iterator[Row]:
    masks, meshes = inputs.masks[::13], inputs.meshes[::13]
    triangles = np.mean([len(mesh.faces) for mesh in meshes]) / 1e6
    plain, zmpy = 5 / peers.per_triangle(meshes[:5]), peers.zmpy3d(masks[:10], gpu=False)
    plain *= np.mean([len(mesh.faces) for mesh in meshes[:5]]) / 1e6 / triangles
    for mode, ratio in (("surface", 2), ("voxel", 4)):
        prepare = describing(round_and_round(masks), "cpu", mode=mode)
        row = measure(f"one core: {{}} masks, {mode} mode", "masks/s", 20, prepare, None, 3)
        row = row.against("plain NumPy", plain, 2) if mode == "surface" else row
        yield row.against("ZMPY3D", 1 / zmpy, ratio) if zmpy else row
    row = measure(
        "one core: {} meshes", TRIANGLES, 20, describing(round_and_round(meshes), "cpu"), None, 3
    )
    yield row.against("plain NumPy", plain * triangles, 2)
    row = measure(
        "one core: {} texture patches", "patches/s", 2000, texture(inputs, "cpu"), None, 3
    )
    rate = peers.texture_libraries(inputs.patches(12))
    yield row.against("scikit-image + mahotas + SciPy", rate, 30) if rate else row


def on_gpu(inputs: Inputs) -> Iterator[Row]:
    meshes = round_and_round(inputs.meshes)
    shuffled = [
        zg.Mesh(mesh.vertices, inputs.rng.permutation(mesh.faces)) for mesh in inputs.meshes
    ]
    for work, size, make, options, target in (
        ("{} meshes, packed on the GPU", 5000, meshes, {}, 1000),
        ("  faces in random order", 5000, round_and_round(shuffled), {}, 450),
        ("  from host memory", 5000, meshes, {"packed": False}, 500),
        ("  float32", 5000, meshes, {"precision": "float32"}, None),
        ("  order 10", 5000, meshes, {"order": 10}, None),
        ("  order 40, {} meshes", 1000, meshes, {"order": 40}, None),
        ("  order 60, {} meshes", 1000, meshes, {"order": 60}, None),
        ("one mesh of {} triangles", 5_000_000, lambda count: [torus(count)], {}, 450),
        ("one mesh of {} triangles", 300_000, lambda count: [torus(count)], {}, None),
        ("{} meshes of 32 triangles", 100_000, round_and_round([torus(32)]), {}, 150),
    ):
        prepare = describing(make, "cuda", **{"packed": True} | options)
        yield measure(work, TRIANGLES, size, prepare, target, 2 if "order" in options else 5)

    masks = [zg.Mask(mask.array.copy("K"), mask.affine) for mask in inputs.masks * 20]
    zmpy = peers.zmpy3d(masks[:20], gpu=True)
    for mode, rate, latency in (("surface", 40_000, 0.4), ("voxel", None, None)):
        prepare = describing(round_and_round(masks), "cuda", mode=mode)
        many = measure(f"{{}} masks in host memory, {mode} mode", "masks/s", 5000, prepare, rate, 5)
        one = measure(
            "  one mask", "ms", 1, lambda n, p=prepare: p(n)._replace(amount=None), latency, 300
        )
        yield many.against("ZMPY3D_CP", 1 / zmpy) if zmpy else many
        yield one.against("ZMPY3D_CP", 1e3 * zmpy) if zmpy else one
    yield measure("{} texture patches", "patches/s", 100_000, texture(inputs, "cuda"), 100_000, 2)


def rows(inputs: Inputs, gpu: bool) -> Iterator[Row]:
    with one_blas_thread():
        yield from on_one_core(inputs)
    if gpu:
        yield from on_gpu(inputs)
