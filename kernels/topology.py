"""Mesh connectivity on the host."""

import numpy as np

from .device import HostArray


def merge_vertices(vertices: HostArray, faces: HostArray) -> tuple[HostArray, HostArray]:
    """Number the distinct points: one old index for each, and the faces in the new numbers."""
    order = np.lexsort(vertices.T)
    ranked = vertices.T.take(order, axis=1)
    fresh = np.ones(len(order), bool)
    fresh[1:] = (ranked[:, 1:] != ranked[:, :-1]).any(0)
    number = np.empty(len(order), np.int64)
    number[order] = fresh.cumsum() - 1
    return order[fresh], number[faces]
