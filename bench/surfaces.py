"""Surface maps against known truths: `python -m bench.surfaces DATA`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score

import zernike_gpu as zg
from zernike_gpu.classify import run_study
from zernike_gpu.classify.confounds import Confound
from zernike_gpu.classify.matching import Matching
from zernike_gpu.classify.targets import Contrast
from zernike_gpu.classify.vertices import Surface, VertexTests, vertex_tests
from zernike_gpu.core.template import vertex_normals
from zernike_gpu.kernels.device import CPU
from zernike_gpu.surfaces.distances import planes_of
from zernike_gpu.surfaces.posing import fit_poses
from zernike_gpu.surfaces.solids import solids_of


def smooth_surface(mask: zg.Mask) -> zg.Mesh:
    """Without the voxels' steps, so that its normals are the anatomy's. It is wound outward."""
    blurred = ndimage.gaussian_filter(np.pad(mask.array, 4).astype(float), 1)
    vertices, faces, *_ = marching_cubes(blurred, 0.5, gradient_direction="ascent")
    faces = faces[:, ::-1] if np.linalg.det(mask.affine) < 0 else faces
    return zg.Mesh(apply_affine(mask.affine, vertices.astype(float) - 4), faces)


def pressed(mesh: zg.Mesh, depths: np.ndarray | float) -> zg.Mesh:
    normals = vertex_normals(mesh.vertices, mesh.faces)
    return zg.Mesh(mesh.vertices - np.reshape(depths, (-1, 1)) * normals, mesh.faces)


def dented(mesh: zg.Mesh, template: zg.Template, vertex: int) -> zg.Mesh:
    """By 1 mm with a σ of 5 mm, about its own point that is nearest to a template's vertex.

    Only the face that looks the same way is pressed, and not the far one of a thin part.
    """
    (solid,) = solids_of([mesh], CPU, {})
    poses, _ = fit_poses(CPU, planes_of(template, CPU), solid.samples, np.array([False]))
    points = (mesh.vertices - solid.centres) @ poses.rotation[0].T + poses.shift[0].T
    normals = vertex_normals(points, mesh.faces)
    facing = np.clip(1 + 2 * normals @ template.normals[vertex], 0, 1)
    gaps = np.linalg.norm(points - template.vertices[vertex], axis=1)
    centre = points[np.where(facing == 1, gaps, np.inf).argmin()]
    return pressed(mesh, facing * np.exp(-((points - centre) ** 2).sum(1) / (2 * 5**2)))


def even_loss(meshes: Sequence[zg.Mesh], before: zg.Alignment) -> np.ndarray:
    """(shapes, vertices): what a loss of 0.3 mm reads as."""
    after = zg.align([pressed(mesh, 0.3) for mesh in meshes], before.template)
    return before.distances - after.distances


def two_groups(
    distances: np.ndarray,
    group: np.ndarray,
    seed: int,
    confound: np.ndarray | None = None,
    count=999,
) -> VertexTests:
    """As `stats` tests them."""
    rng, nuisance, strata = np.random.default_rng(seed), distances[:, :0], np.zeros(len(group))
    if confound is not None:
        matching = Matching([Confound("c", "c", confound, None)], unknown=[], inseparable=[])
        nuisance = matching.terms()
        strata = matching.strata(matching.expected(Contrast("", group), CPU), rng)
    return vertex_tests([Surface(distances, nuisance)], group, strata, count, rng, CPU)[0]


def dent(meshes: Sequence[zg.Mesh], before: zg.Alignment, seed: int) -> dict[str, float]:
    """At a random vertex, in a random half."""
    rng, template = np.random.default_rng(seed), before.template
    vertex, group = rng.integers(len(template.vertices)), rng.permutation(len(meshes)) % 2.0
    rows, distances = np.flatnonzero(group), before.distances.copy()
    distances[rows] = zg.align(
        [dented(meshes[i], template, vertex) for i in rows], template
    ).distances
    tests = two_groups(distances, group, seed)
    gaps = np.linalg.norm(template.vertices - template.vertices[vertex], axis=1)
    found = tests.p_fwe < 0.05
    miss = gaps[found][tests.difference[found].argmin()] if found.any() else np.nan
    return {
        "found": found[gaps < 5].any(),
        "miss of the deepest significant vertex": miss,
        "within 3 mm": miss <= 3,
        "miss of the largest t": gaps[tests.t.argmin()],
        "depth": -tests.difference[gaps < 5].min(),
    }


def false_map(distances: np.ndarray, seed: int, confound: str) -> bool:
    """Whether random groups differ anywhere. A confound moves the surface, and tilts the groups."""
    rng, count = np.random.default_rng([seed, 1]), len(distances)
    group, values = rng.permutation(count) % 2.0, None
    if confound == "age":
        values = rng.normal(68 + 8 * group, 7)
        distances = distances - 0.03 * (values[:, None] - 70)
    elif confound == "site":
        values = (rng.random(count) < 0.2 + 0.6 * group).astype(float)
        distances = (distances - distances.mean(0)) * (1 + values[:, None]) + 0.5 * values[:, None]
    return two_groups(distances, group, seed, values, count=199).p_fwe.min() <= 0.05


def turned(mesh: zg.Mesh, rng: np.random.Generator) -> zg.Mesh:
    """At random, and then in single precision and with its faces in another order, as in a file."""
    vertices = Rotation.random(rng=rng).apply(np.array(mesh.vertices)) + rng.normal(0, 100, 3)
    return zg.Mesh(vertices.astype(np.float32), rng.permutation(mesh.faces))


def epilepsy(data: Path) -> tuple[float, float]:
    """The AUC of `surface`; and that with 40 people to train."""
    table = zg.extract(data / "epilepsy/meshes", features="surface")
    labels = pd.read_csv(data / "epilepsy/participants.tsv", sep="\t")
    results = run_study(table, "group", labels=labels, paper=False).results.set_index("metric")
    groups = labels.set_index("participant_id").group[table.subject]
    few = StratifiedShuffleSplit(400, train_size=40, random_state=0)
    features = table.filter(regex=r"surface_\d")
    small = cross_val_score(zg.RidgeClassifier(), features, groups, cv=few, scoring="roc_auc")
    return results.estimate["auc"], small.mean()


def main(data: Annotated[Path, typer.Argument(help="Real data: see docs/development.md.")]) -> None:
    logging.disable(logging.INFO)
    files = sorted((data / "traced").glob("*.nii.gz"))
    meshes = [smooth_surface(zg.load(file, regions="h=20")["h"]) for file in files]
    before = zg.align(meshes)
    errors = even_loss(meshes, before) - 0.3
    print(
        f"an even loss of 0.3 mm reads 0.25-0.35 at {(abs(errors.mean(0)) < 0.05).mean():.1%} of "
        f"vertices in the mean, and at {(abs(errors) < 0.05).mean():.1%} in single shapes"
    )
    dents = pd.DataFrame(dent(meshes, before, seed) for seed in range(20)).astype(float)
    print(f"20 dents:\n{dents.describe(percentiles=[0.5, 0.75, 0.9]).round(2).to_string()}")
    for confound in ("none", "age", "site"):
        share = np.mean([false_map(before.distances, seed, confound) for seed in range(1000)])
        print(f"family-wise error, with confound {confound}: {share:.1%}")
    rng = np.random.default_rng(0)
    moved = zg.align([turned(mesh, rng) for mesh in meshes], before.template)
    changes = np.sqrt(((moved.distances - before.distances) ** 2).mean(1))
    print(f"turning a mesh changes it by {changes.mean():.4f} mm RMS, at most {changes.max():.4f}")
    print(
        "epilepsy: AUC {:.3f}; {:.3f} with 40 people to train".format(*epilepsy(data)), flush=True
    )


if __name__ == "__main__":
    typer.run(main)
