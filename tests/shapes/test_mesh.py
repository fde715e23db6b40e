import numpy as np
import pytest

import zernike_gpu as zg
from zernike_gpu import synthetic
from zernike_gpu.kernels.device import CPU
from zernike_gpu.moments.engine import compute
from zernike_gpu.moments.projections import to_descriptors
from zernike_gpu.moments.settings import Settings

from ..support import solids
from ..support.solids import box, flipped, joined

BOX = box()
V, F = BOX.vertices, BOX.faces
BIG = box((9, 9, 9))
SQUARE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0.0]])
BOTH_SIDES = [[0, 1, 2], [0, 2, 3], [1, 0, 3], [1, 3, 2]]
TILTED = SQUARE @ solids.rotation(np.random.default_rng(1)) + 0.3


def changed(array, index, value):
    array = np.array(array, dtype=np.result_type(array, np.array(value)))
    array[index] = value
    return array


FAULTY = {
    "NaN": (zg.Mesh(changed(V, (5, 1), np.nan), F), "vertex 5 is NaN or infinite"),
    "infinite": (zg.Mesh(changed(V, (0, 2), -np.inf), F), "vertex 0 is NaN or infinite"),
    "counted from 1": (zg.Mesh(V, F + 1), "index out of range.* from 0 to 7"),
    "negative": (zg.Mesh(V, changed(F, (3, 0), -1)), "face 3 has a vertex index out of range"),
    "wraps in 32 bits": (zg.Mesh(V, F.astype(np.int64) + 2**32), "index out of range"),
    "no faces": (zg.Mesh(V, F[:0]), "no faces"),
    "no vertices": (zg.Mesh(V[:0], F), "index out of range"),
    "open": (zg.Mesh(V, F[1:]), "is open.* 3 edges border a hole"),
    "open at both ends": (zg.Mesh(V, F[4:]), "is open"),
    "a face twice": (zg.Mesh(V, np.vstack([F, F[:1]])), "is open"),
    "one face turned": (zg.Mesh(V, changed(F, 4, F[4, ::-1])), "inconsistently wound"),
    "one body turned": (joined(BIG, flipped(box(centre=(9, 0, 0)))), "inconsistently wound"),
    "mirrored twin": (joined(BOX, flipped(box(centre=(9, 0, 0)))), "inconsistently wound"),
    "turned at an edge": (joined(BOX, flipped(box((2, 1, 5), (2, 2, 0)))), "inconsistently wound"),
    "turned at a corner": (joined(BIG, flipped(box((1, 1, 1), (5, 5, 5)))), "inconsistently wound"),
    "cavity not turned": (joined(BIG, BOX), "inconsistently wound"),
    "flat": (zg.Mesh(SQUARE, BOTH_SIDES), "is flat"),
    "flat and tilted": (zg.Mesh(TILTED, BOTH_SIDES), "is flat"),
    "flat in float32": (zg.Mesh(TILTED.astype(np.float32), BOTH_SIDES), "is flat"),
    "a point": (zg.Mesh(V * 0, F), "is flat"),
}


@pytest.mark.parametrize(("mesh", "message"), FAULTY.values(), ids=FAULTY)
def test_meshes_that_bound_no_solid_are_named(device, mesh, message):
    with pytest.raises(zg.ShapeError, match=f"shape 1: .*{message}"):
        zg.descriptors([BOX, mesh, BOX], 7, device)


SOUND = {
    "cavity": (joined(BIG, flipped(BOX)), 729 - 30),
    "island in a cavity": (joined(BIG, flipped(BOX), box((1, 1, 1))), 729 - 30 + 1),
    "two bodies": (joined(BOX, box(centre=(9, 1, 0))), 60),
    "one shared edge": (joined(BOX, box(centre=(2, 3, 0))), 60),
    "one shared side": (joined(BOX, box(centre=(2, 0, 0))), 60),
    "touching sides": (joined(BIG, box((2, 2, 2), centre=(5.5, 0, 0))), 737),
    "degenerate faces": (zg.Mesh(V, np.vstack([F, [[0, 0, 1], [2, 2, 2], [3, 4, 4]]])), 30),
    "negative zero": (zg.Mesh(np.vstack([V - V[0], -(V * 0)]), changed(F, (0, 0), 15)), 30),
    "thin": (box((10, 10, 0.001)), 0.1),
}


@pytest.mark.parametrize(("mesh", "volume"), SOUND.values(), ids=SOUND)
def test_unusual_solids_are_measured(device, mesh, volume):
    copies = [mesh, flipped(mesh), solids.soup(mesh)]
    moments = zg.geometric_moments(copies, 0, device)
    assert moments.values[:, 0] * moments.radius**3 == pytest.approx([volume] * 3, rel=1e-12)


def test_one_lost_or_turned_face_among_thousands_is_found(device, rng):
    mesh = synthetic.surface(synthetic.hippocampus(rng))
    for face in rng.integers(len(mesh.faces), size=3):
        with pytest.raises(zg.ShapeError, match="is open"):
            zg.descriptors(zg.Mesh(mesh.vertices, np.delete(mesh.faces, face, 0)), 7, device)
        turned = changed(mesh.faces, face, mesh.faces[face, ::-1])
        with pytest.raises(zg.ShapeError, match="inconsistently wound"):
            zg.descriptors(zg.Mesh(mesh.vertices, turned), 7, device)


def test_one_small_turned_body_among_thousands_of_faces_is_found(device, rng):
    mesh = synthetic.surface(synthetic.hippocampus(rng))  # wound inward
    speck = zg.Mesh(solids.tetrahedron().vertices - 9, solids.TETRAHEDRON_FACES)
    both = joined(mesh, speck)
    shuffled = zg.Mesh(both.vertices, rng.permutation(both.faces))
    with pytest.raises(zg.ShapeError, match="in 1 of its 2 bodies"):
        zg.descriptors(shuffled, 7, device)


def random_assembly(rng):
    """Bodies on a coarse lattice, where they nest, overlap and share corners, edges and sides."""
    parts = [box((9, 9, 9))] if rng.random() < 0.5 else [solids.spindle(int(rng.integers(3, 600)))]
    for _ in range(rng.integers(4)):
        if rng.random() < 0.6:
            part = box(rng.choice([1, 3, 9], 3, p=[0.6, 0.3, 0.1]), rng.choice([-5, 0, 1, 5, 9], 3))
        else:
            part = synthetic.surface(rng.random((3, 3, 3)) < 0.3 + 0.7 * np.eye(3))
            part = zg.Mesh(part.vertices + rng.uniform(-6, 6, 3), part.faces)
        parts.append(flipped(part) if rng.random() < 0.4 else part)
    mesh = joined(*parts)
    vertices, faces = mesh.vertices, mesh.faces
    if rng.random() < 0.15:
        faces = np.vstack([faces, faces[rng.integers(len(faces))][[0, 0, 1]]])
    if rng.random() < 0.1:
        faces = np.vstack([faces, faces[:1], faces[:1, ::-1]])
    if rng.random() < 0.1:
        faces = faces[1:]
    if rng.random() < 0.5:
        vertices = vertices @ solids.rotation(rng) * 10.0 ** rng.integers(-3, 4) + 100
    mesh = zg.Mesh(vertices, rng.permutation(faces) if rng.random() < 0.5 else faces)
    mesh = flipped(mesh) if rng.random() < 0.5 else mesh
    return solids.soup(mesh) if rng.random() < 0.3 else mesh


def test_both_devices_refuse_the_same_meshes_for_the_same_reasons(gpu, rng):
    meshes = [random_assembly(rng) for _ in range(300)]
    on_cpu, on_gpu = (
        compute(meshes, Settings(0), to_descriptors(0, False), device, keep_going=True).problems
        for device in (CPU, gpu)
    )
    assert on_gpu == on_cpu
    assert 60 < sum("bodies" in problem for problem in on_cpu.values()) < len(on_cpu) < 200


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: zg.Mesh(V[:, :2], F), r"shape \(V, 3\)"),
        (lambda: zg.Mesh(V, solids.CUBE_QUADS), "must be triangles"),
        (lambda: zg.Mesh(V, F * 1.0), "integer vertex indices"),
        (lambda: zg.MeshBatch(V, F, [7], [12]), "vertex_counts .* add up to 8"),
        (lambda: zg.MeshBatch(V, F, [4, 4], [13, -1]), "face_counts"),
        (lambda: zg.MeshBatch(V, F, [8], [6, 6]), "one entry per mesh"),
        (lambda: zg.MeshBatch.pack([]), "no meshes"),
    ],
)
def test_malformed_meshes_are_refused_at_once(make, message):
    with pytest.raises(zg.ShapeError, match=message):
        make()
