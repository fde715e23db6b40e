"""A mesh's faces in strips, along which the CPU shares its recurrences."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .device import HostArray
from .topology import merge_vertices

_LONGEST = 6  # Faces. Longer strips save little more, and their numerators lose digits.


class Strips(NamedTuple):
    """Strips of K faces. Each face shares a side with the next, and so brings one new vertex."""

    faces: HostArray  # (K, strips)
    vertices: HostArray  # (K + 2, strips): the first face's, and then each new one
    dropped: HostArray  # (K - 1, strips): each face's vertex that the next face lacks


def strips_of(vertices: HostArray, faces: HostArray) -> Iterator[Strips]:
    """Every face once, by the length of its strip."""
    original, faces = merge_vertices(vertices, faces)
    # Merged vertices are numbered by place, so this order sweeps across the mesh.
    by_place = np.argsort(faces[:, 0] + faces[:, 1] + faces[:, 2], kind="stable")
    neighbours = _neighbours(faces[by_place], len(original))
    walk = _walk(neighbours)
    order = by_place[walk]
    corners, steps = faces[order], np.arange(len(walk))

    is_crossed = neighbours[walk[:-1]] == walk[1:, None]
    dropped = corners[steps[:-1], is_crossed.argmax(1)]
    new = dropped + np.diff(corners[:, 0] + corners[:, 1] + corners[:, 2])
    jumps = np.append(0, np.where(is_crossed.any(1), 0, steps[1:]))
    firsts = np.flatnonzero((steps - np.maximum.accumulate(jumps)) % _LONGEST == 0)
    lengths = np.diff(firsts, append=len(walk))
    for length in np.unique(lengths):
        along = firsts[lengths == length] + np.arange(length)[:, None]
        yield Strips(
            faces=order[along],
            vertices=original[np.vstack([corners[along[0]].T, new[along[:-1]]])],
            dropped=original[dropped[along[:-1]]],
        )


def _neighbours(faces: HostArray, vertex_count: int) -> HostArray:
    """(faces, 3): a face across the side opposite each corner, or the face itself if none is."""
    tail, head = faces[:, [1, 2, 0]].ravel(), faces[:, [2, 0, 1]].ravel()
    edges = np.minimum(tail, head) * vertex_count + np.maximum(tail, head)
    order = np.argsort(edges, kind="stable")
    twins = np.flatnonzero(np.diff(edges[order]) == 0)
    across = np.arange(len(edges))
    across[order[twins]] = order[twins + 1]
    across[order[twins + 1]] = order[twins]
    return across.reshape(-1, 3) // 3


def _walk(neighbours: HostArray) -> HostArray:
    """All faces, depth first. Going on to the lowest neighbour leaves few dead ends behind."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components, depth_first_order

    count = len(neighbours)
    links = np.column_stack([np.sort(neighbours, axis=1), np.arange(count)])

    def graph() -> csr_array:
        return csr_array((np.ones(links.size), links.ravel(), 4 * np.arange(count + 1)))

    walk: HostArray = depth_first_order(graph(), 0, return_predecessors=False)
    if len(walk) < count:  # The fourth link then leads from each piece to the next.
        distinct = graph().copy()
        distinct.sum_duplicates()  # SciPy's search for strong components never ends without this.
        _, pieces = connected_components(distinct, connection="strong")
        firsts = np.sort(np.unique(pieces, return_index=True)[1])
        links[firsts[:-1], 3] = firsts[1:]
        walk = depth_first_order(graph(), 0, return_predecessors=False)
    return walk
