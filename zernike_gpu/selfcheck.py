"""Every GPU path on a small synthetic input, against the CPU.

To add a path, write a function from a device to numbers, and give it a line in `PATHS`.
"""

import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from zernike_gpu import synthetic
from zernike_gpu.classify.flips import flip_tests
from zernike_gpu.classify.rescans import first_scans
from zernike_gpu.classify.solvers import Solver, svm_grid
from zernike_gpu.classify.study import run_study
from zernike_gpu.classify.vertices import Surface, vertex_tests
from zernike_gpu.errors import ShapeError
from zernike_gpu.features.texture.api import texture_features
from zernike_gpu.kernels.device import CPU, Device, HostArray
from zernike_gpu.kernels.logistic import candidate_aucs
from zernike_gpu.kernels.samples import MOST_IN_REGISTERS, Samples
from zernike_gpu.kernels.selection import select_device
from zernike_gpu.moments.api import descriptors, zernike_moments
from zernike_gpu.moments.series import Series
from zernike_gpu.moments.settings import TOLERANCE
from zernike_gpu.segment.geometry import BOX_SHAPE, HEAD_SHAPE
from zernike_gpu.segment.running import plan_for
from zernike_gpu.shapes.mask import Mask
from zernike_gpu.shapes.mesh import Mesh, MeshBatch
from zernike_gpu.surfaces.api import align

_SIGNS = np.repeat([-1, 1], [14, 19])


@dataclass(frozen=True)
class GpuPath:
    name: str
    compute: Callable[[Device], HostArray]  # gives the same numbers on every call
    tolerance: float = TOLERANCE["float64"]
    needs: str | None = None  # a module without which the path does not exist


@dataclass(frozen=True)
class Outcome:
    name: str
    difference: float  # the largest, as a share of the CPU's largest value; NaN after a crash
    tolerance: float
    crash: str | None = None  # the traceback

    @property
    def agrees(self) -> bool:
        """NaN, on either device, never agrees."""
        return self.difference <= self.tolerance


def check_gpu(device: str | Device = "cuda") -> Iterator[Outcome]:
    """Run each path on a device and on the CPU. One path's crash does not stop the others.

    Args:
        device: The device to check.

    Raises:
        DeviceError: "cuda" cannot be used.

    >>> outcome = next(check_gpu("cpu"))
    >>> outcome.name, outcome.agrees
    ('masks', True)
    """
    chosen = select_device(device)
    for path in PATHS:
        if path.needs and not find_spec(path.needs):
            continue
        try:
            difference = _difference(path.compute(chosen), reference=path.compute(CPU))
        except Exception:  # Whatever went wrong is the finding, and its traceback is kept.
            yield Outcome(path.name, np.nan, path.tolerance, crash=traceback.format_exc())
        else:
            yield Outcome(path.name, difference, path.tolerance)


def _difference(values: HostArray, reference: HostArray) -> float:
    if values.shape != reference.shape:
        return np.inf
    with np.errstate(all="ignore"):
        return float(abs(values - reference).max() / abs(reference).max())


def _hippocampi() -> list[HostArray]:
    """Three, at half the usual resolution."""
    rng = np.random.default_rng(0)
    return [synthetic.hippocampus(rng)[::2, ::2, ::2] for _ in range(3)]


def _surfaces() -> list[Mesh]:
    return [synthetic.surface(inside) for inside in _hippocampi()]


def _masks(device: Device) -> HostArray:
    """With a speck to drop, and oblique voxels. One is on the device already."""
    first, second, third = _hippocampi()
    first[0, 0, 0] = True
    oblique = np.array([[-1, 0.2, 0, 5], [0, 0, 1.5, 6], [0.1, -0.9, 0, 7], [0, 0, 0, 1]])
    masks = [Mask(first), Mask(second, oblique), Mask(device.put(third))]
    return descriptors(masks, device=device)


def _listed_meshes(device: Device) -> HostArray:
    return descriptors(_surfaces(), device=device)


def _packed_meshes(device: Device) -> HostArray:
    return descriptors(MeshBatch.pack(_surfaces(), device), device=device)


def _float32(device: Device) -> HostArray:
    if device is CPU:
        return _listed_meshes(CPU)
    return descriptors(_surfaces(), device=device, precision="float32")


def _chebyshev_orders(device: Device) -> HostArray:
    return descriptors(_surfaces()[0], order=24, device=device)


def _weighted_voxels(device: Device) -> HostArray:
    rng = np.random.default_rng(0)
    masks = [Mask(inside, weights=rng.random(inside.shape)) for inside in _hippocampi()]
    return descriptors(masks, device=device, mode="voxel")


def _mesh_check(device: Device) -> HostArray:
    """1 for each refusal: of a solid, an open mesh, and a second body wound each way."""
    solid = _surfaces()[0]
    speck = synthetic.surface(np.ones((1, 1, 1), bool))
    vertices = np.vstack([solid.vertices, speck.vertices - 5])
    meshes = [solid, Mesh(solid.vertices, solid.faces[1:])]
    for faces in (speck.faces, speck.faces[:, ::-1]):
        meshes.append(Mesh(vertices, np.vstack([solid.faces, faces + len(solid.vertices)])))
    refused = np.zeros(len(meshes))
    for index, mesh in enumerate(meshes):
        try:
            descriptors(mesh, device=device)
        except ShapeError:
            refused[index] = 1
    return refused


def _reconstruction(device: Device) -> HostArray:
    moments = zernike_moments(Mask(_hippocampi()[0]), device=device)
    offsets = np.random.default_rng(0).uniform(-0.6, 0.6, (500, 3))
    return Series.of(moments, device).at(moments.centre + moments.radius * offsets)


def _texture(device: Device) -> HostArray:
    """On a logarithmic scale, so that the large features do not hide the small."""
    patches = np.random.default_rng(0).normal(100, 20, (8, 16, 16))
    scaled: HostArray = np.arcsinh(texture_features(patches, device))
    return scaled


def _subjects(features: int) -> tuple[HostArray, HostArray]:
    """Features of two classes that overlap, and each subject's weight in two resamples."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(len(_SIGNS), features)) + 0.4 * _SIGNS[:, None]
    return X, rng.integers(3, size=(2, len(_SIGNS)))


def _svm_grid(device: Device, features: int, solver: Solver = "batched") -> HostArray:
    X, multiplicities = _subjects(features)
    if device is CPU:
        solver = "batched"
    grid = svm_grid(X, _SIGNS, [0.1, 1, 10], multiplicities, solver=solver, device=device)
    return np.append(grid.decision_function(X), grid.accuracy)


def _feature_selection(device: Device) -> HostArray:
    """Each candidate's AUC beside one chosen feature, in the kernel, and beside many, in arrays."""
    aucs = []
    for chosen in (1, MOST_IN_REGISTERS):
        X, weights = _subjects(chosen + 5)
        designs = np.stack([X] * len(weights))
        found = candidate_aucs(
            device,
            designs=device.put(designs[..., chosen:]),
            chosen=device.put(designs[..., :chosen]),
            samples=Samples.of(device, weights, _SIGNS),
            balanced=True,
        )
        aucs.append(device.get(found))
    return np.array(aucs)


def _study(device: Device, target: str = "group", **options: Any) -> HostArray:
    """Every estimate and permuted metric. Age and site are confounds, and so are matched on."""
    X, _ = _subjects(5)
    table = pd.DataFrame(X, columns=["x1", "x2", "x3", "age", "memory"])
    table["subject"] = [f"sub-{number:02}" for number in range(len(X))]
    table["group"] = np.where(_SIGNS > 0, "AD", "CTR")
    table["site"] = np.arange(len(X)) % 3
    study = run_study(
        table,
        target,
        feature_sets="synthetic=x*",
        resamples=5,
        permutations=2,
        device=device,
        **options,
    )
    return np.append(study.results["estimate"], study.tables["permutations"]["value"])


def _wide_ridge(device: Device) -> HostArray:
    """With more features than people, the other Gram matrix is used."""
    X, _ = _subjects(50)
    table = pd.DataFrame(X).add_prefix("x").assign(subject=range(len(X)), group=_SIGNS)
    study = run_study(table, "group", feature_sets="synthetic=x*", paper=False, device=device)
    return np.append(study.tables["scores"]["score"], study.models[0]["classifier"]["w"])


def _rescans(device: Device) -> HostArray:
    rng = np.random.default_rng(0)
    people = rng.normal(size=(20, 40))
    scans = np.vstack([people, people[:5] + rng.normal(0, 0.05, (5, 40))])
    return first_scans(scans, device)


def _surface_distances(device: Device) -> HostArray:
    masks = [Mask(inside) for inside in _hippocampi()]
    return align([*masks, _surfaces()[0]], device=device).distances


def _vertex_tests(device: Device) -> HostArray:
    X, _ = _subjects(42)
    surface, strata = Surface(X[:, 2:], nuisance=X[:, :2]), np.arange(len(X)) % 3
    (tests,) = vertex_tests([surface], _SIGNS, strata, 999, np.random.default_rng(0), device)
    return np.append(tests.t, tests.p_fwe)


def _rate_tests(device: Device) -> HostArray:
    X, _ = _subjects(42)
    surface, spreads = Surface(X[:, 2:], nuisance=X[:, :2]), 1 + np.arange(len(X)) % 3.0
    (tests,) = flip_tests([surface], _SIGNS, spreads, 999, np.random.default_rng(0), device)
    return np.append(tests.t, tests.p_fwe)


def _segmentation(device: Device) -> HostArray:
    """The three networks, with stand-in weights. PyTorch must see the card for itself."""
    from zernike_gpu.segment.networks import Networks

    networks = Networks.stand_in(plan_for(device.kind, cores=1).device)
    rng = np.random.default_rng(0)
    masks = networks.masks(rng.normal(size=(1, *HEAD_SHAPE)))
    # Boxes of a third of the usual sides, which this network takes as well.
    boxes = rng.normal(size=(2, *(side // 12 * 4 for side in BOX_SHAPE)))
    return np.concatenate([masks, networks.affines(masks), networks.hippocampi(boxes)], axis=None)


# The SVM solvers stop at a duality gap of 1e-8, which leaves w uncertain by about its square root.
PATHS = [
    GpuPath("masks", _masks),
    GpuPath("meshes, listed", _listed_meshes),
    GpuPath("meshes, packed", _packed_meshes),
    GpuPath("meshes in float32", _float32, tolerance=TOLERANCE["float32"]),
    GpuPath("orders over 20", _chebyshev_orders),
    GpuPath("voxel mode, with weights", _weighted_voxels),
    GpuPath("the mesh check", _mesh_check, tolerance=0),
    GpuPath("reconstruction", _reconstruction),
    GpuPath("distances from a template", _surface_distances, tolerance=1e-6),
    GpuPath("tests at vertices", _vertex_tests, tolerance=1e-3),  # A p may move by one in 1,000.
    GpuPath("tests of rates at vertices", _rate_tests, tolerance=1e-3),
    GpuPath("texture", _texture),
    GpuPath("SVMs of few features", partial(_svm_grid, features=3), tolerance=1e-4),
    GpuPath("SVMs of many features", partial(_svm_grid, features=50), tolerance=1e-4),
    GpuPath("feature selection", _feature_selection),
    GpuPath("ridge, with covariates", partial(_study, covariates="age,site", paper=False), 1e-6),
    GpuPath("ridge of many features", _wide_ridge, tolerance=1e-6),
    GpuPath("ridge of a number", partial(_study, target="memory"), tolerance=1e-6),
    GpuPath(
        "ComBat, and sites left out",
        partial(_study, harmonise="site", holdout="site", covariates="age", paper=False),
        tolerance=1e-6,
    ),
    GpuPath("a study with SVMs", partial(_study, model="svm", covariates="age"), tolerance=1e-6),
    GpuPath("a study with DQDA", partial(_study, model="dqda", covariates="age"), tolerance=1e-6),
    GpuPath("finding repeated scans", _rescans, tolerance=0),
    GpuPath("segmenting T1s", _segmentation, tolerance=1e-3, needs="torch"),
    # Last, because importing cuML changes how CuPy allocates.
    GpuPath("SVMs by cuML", partial(_svm_grid, features=3, solver="cuml"), 1e-2, needs="cuml"),
]
