"""Surfaces, and maps on them, as GIfTI."""

import numpy as np
from nibabel.gifti.gifti import GiftiDataArray, GiftiImage

from zernike_gpu.kernels.device import HostArray


def surface_bytes(vertices: HostArray, faces: HostArray, values: HostArray | None = None) -> bytes:
    """With any `values`, a number for each vertex, in the same file."""
    arrays = [
        GiftiDataArray(vertices.astype(np.float32), "pointset"),
        GiftiDataArray(faces.astype(np.int32), "triangle"),
    ]
    if values is not None:
        arrays.append(GiftiDataArray(values.astype(np.float32), "shape"))
    return bytes(GiftiImage(darrays=arrays).to_bytes())


def map_bytes(values: HostArray, name: str) -> bytes:
    """A number for each vertex of a surface in another file."""
    array = GiftiDataArray(values.astype(np.float32), "shape", meta={"Name": name})
    return bytes(GiftiImage(darrays=[array]).to_bytes())
