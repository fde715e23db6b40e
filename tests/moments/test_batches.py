import numpy as np
import pytest

import zernike_gpu as zg
from zernike_gpu import synthetic
from zernike_gpu.moments.engine import compute
from zernike_gpu.moments.projections import to_descriptors
from zernike_gpu.moments.settings import Settings

from ..support import solids
from ..support.solids import assert_close


@pytest.fixture
def meshes(rng):
    blobs = [synthetic.surface(solids.blob(rng, (n, 8, 7))) for n in (3, 20, 9)]
    return [solids.tetrahedron(), *blobs, solids.box(), solids.spindle(256), solids.spindle(257)]


@pytest.fixture
def masks(rng):
    return [zg.Mask(solids.blob(rng, rng.integers(3, 20, 3))) for _ in range(9)]


def test_a_result_does_not_depend_on_its_batch_by_a_bit(device, rng, meshes, masks):
    shapes = [*meshes, *masks]
    alone = np.array([zg.descriptors(shape, device=device) for shape in shapes])
    order = rng.permutation(len(shapes))
    assert alone.shape == (16, 121)
    assert (zg.descriptors((shapes[i] for i in order), device=device) == alone[order]).all()
    assert (zg.descriptors(zg.MeshBatch.pack(meshes, device), device=device) == alone[:7]).all()


def test_voxel_mode_does_not_depend_on_its_batch(device, rng, masks):
    masks[2] = zg.Mask(masks[2].array, weights=rng.random(masks[2].array.shape))
    masks.append(zg.Mask(masks[2].array))
    together = zg.descriptors(masks, device=device, mode="voxel")
    assert_close(together, [zg.descriptors(mask, device="cpu", mode="voxel") for mask in masks])
    assert (together == zg.descriptors(masks, device=device, mode="voxel")).all()


def test_no_shapes_give_no_rows(device):
    assert zg.descriptors([], device=device).shape == (0, 121)
    assert zg.zernike_moments([], 2, device).values.shape == (0, 7)


@pytest.mark.parametrize("kind", ["masks", "meshes", "packed"])
def test_batches_are_cut_to_the_budget(gpu, launches, monkeypatch, kind, masks, meshes):
    shapes = {"masks": masks, "meshes": meshes, "packed": zg.MeshBatch.pack(meshes, "cpu")}[kind]
    expected = zg.descriptors(shapes, device=gpu)
    monkeypatch.setattr(gpu, "batch_bytes", lambda: 600_000)
    assert (zg.descriptors(shapes, device=gpu) == expected).all()
    whole, *parts = [grid[0] for kernel, grid in launches if kernel == "add_partials"]
    assert whole == sum(parts) == len(shapes)
    assert 1 < len(parts) < len(shapes)


def test_a_batch_that_overflows_is_halved(gpu, monkeypatch, masks, meshes):
    launch, room = gpu.launch, 2

    def cramped(file, kernel, grid, *args):
        if kernel == "add_partials" and grid[0] > room:
            raise MemoryError("std::bad_alloc: out_of_memory")  # as RMM does, under cuML
        launch(file, kernel, grid, *args)

    monkeypatch.setattr(gpu, "launch", cramped)
    for shapes in (masks, zg.MeshBatch.pack(meshes, "cpu")):
        assert_close(zg.descriptors(shapes, device=gpu), zg.descriptors(shapes, device="cpu"))
    room = 0
    with pytest.raises(zg.ShapeError, match=r"shape 0: .*does not fit.*use device 'cpu'"):
        zg.descriptors(masks, device=gpu)


def test_faulty_shapes_leave_the_others_alone(device, meshes, masks):
    speckled = np.zeros((9, 9, 9), bool)
    speckled[:3, :3, :3] = speckled[8, 8, 8] = True
    stray = zg.Mesh(meshes[1].vertices, meshes[1].faces + 10**9)
    empty = zg.Mask(np.zeros((4, 4, 4)))
    shapes = [empty, zg.Mask(speckled), stray, meshes[2], empty, masks[0], stray]
    results = compute(shapes, Settings(), to_descriptors(20, False), device, keep_going=True)
    assert sorted(results.problems) == [0, 2, 4, 6]
    assert np.isnan(results.values[::2]).all()
    assert (results.values[1::2] == zg.descriptors(shapes[1::2], device=device)).all()
    assert (results.pieces[1], results.dropped[1]) == (2, 1 / 28)


def test_cupy_arrays_work_on_either_device(cupy, rng, meshes, masks):
    large = zg.Mask(np.asfortranarray(np.pad(solids.blob(rng), 40)).astype(np.float32))
    masks = [*masks, large]
    moved_masks = [zg.Mask(cupy.asarray(m.array), cupy.asarray(m.affine)) for m in masks]
    moved = [zg.Mesh(cupy.asarray(m.vertices, "f8"), cupy.asarray(m.faces, "i8")) for m in meshes]
    weights = rng.random(large.array.shape)
    weighted = zg.Mask(moved_masks[-1].array, weights=cupy.asarray(weights))
    expected = zg.descriptors([*meshes, *masks, meshes[0], masks[0]], device="cpu")
    voxels = zg.descriptors(
        [*masks, zg.Mask(large.array, weights=weights)], 20, "cpu", mode="voxel"
    )
    for device in ("cuda", "cpu"):
        values = zg.descriptors([*moved, *moved_masks, meshes[0], masks[0]], device=device)
        assert isinstance(values, np.ndarray)
        assert_close(values, expected)
        assert_close(zg.descriptors(zg.MeshBatch.pack(moved, "cuda"), device=device), expected[:7])
        assert_close(zg.descriptors([*moved_masks, weighted], 20, device, mode="voxel"), voxels)
    assert (moved_masks[-1].array.get() == large.array).all()


def test_a_small_card_gives_the_same_result(real_cupy, rng):
    """Noise has many more triangles than batches are planned for, so these also overflow."""
    masks = [zg.Mask(rng.random((40, 40, 40)) < 0.5) for _ in range(40)]
    expected = zg.descriptors(masks, device="cuda")
    pool = real_cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + 100 * 2**20)
    try:
        assert (zg.descriptors(masks, device="cuda") == expected).all()
    finally:
        pool.set_limit(size=0)
