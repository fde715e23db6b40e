import numpy as np
import pytest

import zernike_gpu as zg
from zernike_gpu import synthetic

from ..support import solids
from ..support.solids import assert_close, box, flipped, joined

BIG = box((9, 9, 9))


def scrambled(mesh, rng, share=0.5):
    turn = rng.random(len(mesh.faces)) < share
    return zg.Mesh(mesh.vertices, np.where(turn[:, None], mesh.faces[:, ::-1], mesh.faces))


def moments(mesh):
    return zg.zernike_moments(mesh, 6, "cpu").values


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
@pytest.mark.parametrize("seed", range(4))
def test_any_winding_of_a_knotty_surface_is_mended(seed, share):
    """Noise has tunnels, cavities, separate bodies and non-manifold edges."""
    rng = np.random.default_rng(seed)
    mesh = synthetic.surface(rng.random((8, 8, 8)) < [0.2, 0.5, 0.7, 0.9][seed])
    assert_close(moments(zg.repair(solids.soup(scrambled(mesh, rng, share)))), moments(mesh))


@pytest.mark.parametrize(
    ("stored", "meant"),
    [
        (joined(BIG, box()), joined(BIG, flipped(box()))),
        (joined(BIG, box(), box((1, 1, 1))), joined(BIG, flipped(box()), box((1, 1, 1)))),
        (joined(BIG, flipped(box(centre=(9, 0, 0)))), joined(BIG, box(centre=(9, 0, 0)))),
        (joined(box(), flipped(box(centre=(2, 3, 0)))), joined(box(), box(centre=(2, 3, 0)))),
    ],
    ids=["cavity", "island", "separate", "shared edge"],
)
def test_bodies_are_wound_by_what_surrounds_them(stored, meant, rng):
    for mesh in (stored, scrambled(stored, rng)):
        assert_close(moments(zg.repair(mesh)), moments(meant))


def test_flat_holes_close_exactly_and_cavities_stay(rng):
    hollow = joined(BIG, flipped(box()))
    holed = scrambled(zg.Mesh(hollow.vertices, np.delete(hollow.faces, [0, 1, 2, 17], 0)), rng)
    with pytest.raises(zg.ShapeError, match="is open"):
        zg.repair(holed)
    assert_close(moments(zg.repair(holed, close_holes=True)), moments(hollow))


def test_a_one_sided_surface_is_refused(rng):
    faces = "012 023 034 045 051 124 235 341 452 513"  # the projective plane
    mesh = zg.Mesh(rng.normal(size=(6, 3)), [[int(c) for c in face] for face in faces.split()])
    with pytest.raises(zg.ShapeError, match="one-sided"):
        zg.repair(mesh)
