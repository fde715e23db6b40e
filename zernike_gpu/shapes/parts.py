"""A merged mesh's edges and bodies, and what rays from its faces pass through."""

import numpy as np

from zernike_gpu.kernels.device import HostArray
from zernike_gpu.kernels.measure import determinants
from zernike_gpu.kernels.packed import starts
from zernike_gpu.kernels.rays import crossings
from zernike_gpu.kernels.screen import PROBES


def edges_of(faces: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """The edges as (low, high); and for each side of each face, its edge and direction (±1)."""
    tail, head = faces.ravel(), faces[:, [1, 2, 0]].ravel()
    count = faces.max() + 1
    keys, edge = np.unique(
        np.minimum(tail, head) * count + np.maximum(tail, head), return_inverse=True
    )
    return np.column_stack(np.divmod(keys, count)), edge, np.sign(head - tail)


def connected(count: int, a: HostArray, b: HostArray) -> HostArray:
    """The component of each of `count` nodes, in a graph with edges from `a` to `b`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(a), bool), (a, b)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def capped(vertices: HostArray, faces: HostArray) -> tuple[HostArray, HostArray]:
    """With a fan across each hole, from the mean of its rim. The fans' faces come last."""
    edges, edge, _ = edges_of(faces)
    rim = edges[np.bincount(edge) % 2 == 1]
    _, hole = np.unique(connected(len(vertices), *rim.T)[rim[:, 0]], return_inverse=True)
    middles = vertices[rim].mean(1)
    hubs = np.column_stack([np.bincount(hole, x) / np.bincount(hole) for x in middles.T])
    caps = np.column_stack([rim, len(vertices) + hole])
    return np.vstack([vertices, hubs]), np.vstack([faces, caps])


def _body_of_each_face(edge: HostArray, direction: HostArray) -> HostArray:
    """Faces join across edges that only two share, and across others only if they must to close."""
    face, edges = np.arange(len(edge)) // 3, int(edge.max()) + 1

    def components(joins: HostArray) -> HostArray:
        own, shared = face[joins], edge[joins]
        hubs = np.empty(edges, int)
        hubs[shared] = own  # Any one of an edge's faces will do.
        spokes = own != hubs[shared]
        return connected(len(edge) // 3, own[spokes], hubs[shared[spokes]])

    joins = np.bincount(edge)[edge] == 2
    body, crowded = components(joins), np.flatnonzero(~joins)
    _, pair = np.unique(
        body[face[crowded]].astype(int) * edges + edge[crowded], return_inverse=True
    )
    joins[crowded] = np.bincount(pair, direction[crowded])[pair] != 0
    return components(joins) if joins[crowded].any() else body


def find_bodies(
    vertices: HostArray, faces: HostArray, sides: tuple[HostArray, HostArray] | None = None
) -> tuple[HostArray, HostArray]:
    """For each closed body: its signed volume, and the others' winding number where it lies.

    `sides` is the rest of `edges_of`, if that is at hand.
    """
    edge, direction = sides or edges_of(faces)[1:]
    of_face = _body_of_each_face(edge, direction)
    _, first, body = np.unique(of_face, return_index=True, return_inverse=True)
    local = vertices.T.take(faces.T, axis=1)  # (xyz, corner, face)
    local = local - local[:, :1, first].take(body, axis=2)
    volume = np.bincount(body, determinants(*local.swapaxes(0, 1))) / 6
    extent = np.zeros(len(first))
    np.maximum.at(extent, body, abs(local[:, 0]).max(0))
    volume[abs(volume) <= 1e-12 * extent**3] = 0
    if len(first) == 1:
        return volume, np.zeros(1)
    probes = probe_faces(body)
    return volume, np.median(cast_rays(vertices[faces], probes, body)[0], axis=1)


def probe_faces(group: HostArray) -> HostArray:
    """(groups, probes): evenly spaced faces of each group."""
    sizes = np.bincount(group)
    spread = sizes[:, None] * np.arange(PROBES) // PROBES
    probes: HostArray = np.argsort(group, kind="stable")[starts(sizes)[:-1, None] + spread]
    return probes


def cast_rays(
    corners: HostArray, probes: HostArray, group: HostArray
) -> tuple[HostArray, HostArray]:
    """Cast a ray from a point on each probed face, through the faces of all other groups.

    Returns the winding number along each ray, and whether its own face looks along it (+1),
    against it (-1) or across it (0).
    """
    # Rays run along z after a shear, so that they graze no face of a voxel lattice. The shear and
    # the probed point are the same in kernels/screen.cu.
    corners = (corners - corners[0, 0]) @ [[1, 0.1414214, 0], [0, 1, 0], [0.3183099, 0.2718282, 1]]
    own = probes.ravel()
    points = np.array([0.2767694, 0.3090170, 0.4142136]) @ corners[own]
    by_x = np.argsort(points[:, 0])
    low, high = np.searchsorted(points[by_x, 0], [corners[..., 0].min(1), corners[..., 0].max(1)])
    bottom, top = corners[..., 1].min(1), corners[..., 1].max(1)
    winding = np.zeros(len(own))
    face = np.flatnonzero(low < high)
    while len(face):  # Each face meets the rays within its range of x, one per round.
        ray = by_x[low[face]]
        y = points[ray, 1]
        near = (bottom[face] <= y) & (y <= top[face]) & (group[face] != group[own[ray]])
        facing, ahead = crossings(corners[face[near]], points[ray[near]])
        np.add.at(winding, ray[near], np.where(ahead > 0, facing, 0))
        low[face] += 1
        face = face[low[face] < high[face]]
    return winding.reshape(probes.shape), crossings(corners[own], points)[0].reshape(probes.shape)
