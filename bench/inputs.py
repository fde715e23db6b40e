"""What the benchmarks read: real files from a folder if one is given, or else synthetic ones."""

import json
from functools import cached_property
from itertools import count as counting
from itertools import cycle
from pathlib import Path

import nibabel as nib
import numpy as np
import trimesh
from scipy import ndimage
from scipy.spatial import KDTree

import zernike_gpu as zg
from zernike_gpu import synthetic
from zernike_gpu.formats.freesurfer import label_names


class Inputs:
    """`data` holds `msd/labels/*.nii.gz` and `freesurfer/bert/mri/`."""

    def __init__(self, data: Path | None, scratch: Path) -> None:
        self.data, self.scratch = data and data.resolve(), scratch
        self.rng = np.random.default_rng(7)
        self._numbers = counting()

    def fresh(self, suffix: str = "") -> Path:
        """A name that no run has used, so that none finds an earlier one's results."""
        return self.scratch / f"fresh{next(self._numbers)}{suffix}"

    @cached_property
    def crop_files(self) -> list[Path]:
        if self.data:
            return sorted((self.data / "msd/labels").glob("*.nii.gz"))
        paths = [self.scratch / f"crop{number}.nii.gz" for number in range(260)]
        for path in paths:
            voxels = synthetic.hippocampus(self.rng).astype(np.uint8)
            voxels[:, 26:] *= 2
            nib.save(nib.Nifti1Image(voxels, np.eye(4)), path)
        return paths

    @cached_property
    def masks(self) -> list[zg.Mask]:
        images = map(nib.load, self.crop_files)
        return [zg.Mask(np.asanyarray(image.dataobj) > 0, image.affine) for image in images]

    @cached_property
    def meshes(self) -> list[zg.Mesh]:
        return [synthetic.surface(mask.array) for mask in self.masks]

    @cached_property
    def subject(self) -> Path:
        """A FreeSurfer scan folder."""
        if self.data:
            return self.data / "freesurfer/bert"
        (mri := self.scratch / "subject/mri").mkdir(parents=True)
        where = np.mgrid[-70:70, -60:60, -85:85].astype(float)
        inside = ((where.T / [70, 60, 85]) ** 2).sum(-1).T < 1
        where += [
            20 * ndimage.gaussian_filter(self.rng.normal(size=inside.shape), 2) for _ in where
        ]
        points = where[:, inside].T
        labels = np.array([n for n in label_names() if 1000 < n < 3000 or 6 < n < 64])
        labels = labels[~np.isin(labels, (17, 53))]
        seeds = KDTree(self.rng.choice(points, len(labels), replace=False))
        voxels = np.zeros((256, 256, 256), np.int32)
        voxels[58:198, 68:188, 43:213][inside] = labels[seeds.query(points)[1]]
        for label, x in ((17, 135), (53, 85)):
            voxels[x : x + 36, 120:156, 100:152][synthetic.hippocampus(self.rng).swapaxes(1, 2)] = (
                label
            )
        lia = np.array([[-1, 0, 0, 128], [0, 0, 1, -128], [0, -1, 0, 128], [0, 0, 0, 1.0]])
        nib.save(nib.MGHImage(voxels, lia), mri / "aparc+aseg.mgz")
        cortex = np.where(voxels > 2000, 42, 3).astype(np.int32)
        nib.save(nib.MGHImage(np.where(voxels > 1000, cortex, voxels), lia), mri / "aseg.mgz")
        return mri.parent

    @cached_property
    def float_aseg(self) -> Path:
        image, path = nib.load(self.subject / "mri/aseg.mgz"), self.scratch / "aseg.aseg.nii.gz"
        nib.save(nib.Nifti1Image(image.get_fdata(), image.affine), path)
        return path

    @cached_property
    def small_aseg(self) -> Path:
        voxels = np.concatenate([label * synthetic.hippocampus(self.rng) for label in (17, 53)])
        nib.save(
            nib.MGHImage(voxels.astype(np.uint8), np.eye(4)),
            path := self.scratch / "small.aseg.mgz",
        )
        return path

    @cached_property
    def mesh_files(self) -> list[Path]:
        paths = [self.scratch / f"mesh{number}.ply" for number in range(20)]
        for path, mesh in zip(paths, self.meshes):
            trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(path)
        return paths

    @cached_property
    def pet(self) -> Path:
        """Synthetic FDG at 2 mm in 12 frames, painted from the subject's labels."""
        image, path = nib.load(self.subject / "mri/aparc+aseg.mgz"), self.scratch / "pet.nii.gz"
        labels = np.asanyarray(image.dataobj)[::2, ::2, ::2]
        uptake = np.select([np.isin(labels, (0, 4, 43)), np.isin(labels, (2, 41))], [0.05, 0.4], 1)
        frames = ndimage.gaussian_filter(uptake, 1.3)[..., None] * self.rng.normal(
            1, 0.05, (*labels.shape, 12)
        )
        nib.save(
            nib.Nifti1Image((1e4 * frames).astype(np.int16), image.affine * [2, 2, 2, 1]), path
        )
        times = {"FrameTimesStart": list(range(0, 3600, 300)), "FrameDuration": [300] * 12}
        (self.scratch / "pet.json").write_text(json.dumps(times | {"InjectionStart": 0}))
        return path

    def with_pet(self, count: int) -> Path:
        lines = [f"s{number},{self.subject},{self.pet}" for number in range(count)]
        (path := self.scratch / "pet.csv").write_text(
            "\n".join(["subject,segmentation,pet_fdg", *lines])
        )
        return path

    def patches(self, count: int) -> np.ndarray:
        """Coronal patches from the middle of a T1, or of synthetic smooth noise."""
        if self.data:
            t1 = np.asarray(nib.load(self.subject / "mri/norm.mgz").dataobj)[85:170, 85:170, 85:170]
        else:
            t1 = ndimage.gaussian_filter(self.rng.normal(size=(85, 85, 85)), 1)
        windows = np.lib.stride_tricks.sliding_window_view(t1, (16, 16), (0, 1))
        return windows[tuple(self.rng.integers(0, windows.shape[:3], (count, 3)).T)].astype(float)

    def linked(self, sources: tuple[Path, ...], count: int) -> Path:
        """A folder of `count` links that go round these files or folders."""
        if not (folder := self.scratch / f"{count} of {sources[0].name}").exists():
            folder.mkdir()
            for number, source in zip(range(count), cycle(sources)):
                (folder / f"s{number:06}{''.join(source.suffixes)}").symlink_to(source)
        return folder


def torus(triangles: int) -> zg.Mesh:
    side = round((triangles / 2) ** 0.5)
    u, v = np.mgrid[:side, :side] * 2 * np.pi / side
    points = np.stack([(3 + np.cos(v)) * np.cos(u), (3 + np.cos(v)) * np.sin(u), np.sin(v)], -1)
    a = np.arange(side * side).reshape(side, side)
    b, c, d = np.roll(a, -1, 0), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 1)
    return zg.Mesh(points.reshape(-1, 3), np.stack([a, b, c, a, c, d], -1).reshape(-1, 3))
