"""Surfaces, and maps on them, as GIfTI."""

import numpy as np
from nibabel.gifti import GiftiDataArray, GiftiImage

from zernike_gpu.kernels.device import HostArray


def surface_bytes(vertices: HostArray, faces: HostArray) -> bytes:
    arrays = [
        GiftiDataArray(vertices.astype(np.float32), "NIFTI_INTENT_POINTSET"),
        GiftiDataArray(faces.astype(np.int32), "NIFTI_INTENT_TRIANGLE"),
    ]
    return GiftiImage(darrays=arrays).to_bytes()


def map_bytes(values: HostArray, name: str) -> bytes:
    """A number for each vertex."""
    array = GiftiDataArray(values.astype(np.float32), "NIFTI_INTENT_SHAPE", meta={"Name": name})
    return GiftiImage(darrays=[array]).to_bytes()
