// The signed distance from points to closed surfaces: positive where a point lies inside.
//
// Each surface has its own copy of the same points, turned and shifted by its pose. The nearest
// point of a triangle is on its plane if that falls within all three edges, and else on an edge.
// Several triangles can share it, and the one that faces the point most squarely gives the sign.
//
// blockIdx.x is the surface, and a thread owns one point. The block takes the triangles BLOCK at a
// time, and keeps a ball around each in shared memory. A first sweep finds the nearest centre. In
// the second, only triangles whose ball is nearer than the best so far are measured.

struct Pose {
  Matrix rotation;
  Vec shift;
};

constexpr double SQUARENESS = 1e-7;  // Enough to outweigh rounding in a tie, and nothing else.
constexpr double TINY = 1e-300;

__device__ inline Vec cross(Vec a, Vec b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

struct Nearness {
  double square;  // of the distance
  double depth;   // of the point behind the triangle's plane
  __device__ double rank() const { return square - SQUARENESS * depth * depth; }
};

// From the origin.
__device__ Nearness nearness(const Vec (&corners)[3]) {
  const Vec normal = cross(corners[1] - corners[0], corners[2] - corners[0]);
  const double depth = dot(normal, corners[0]) / sqrt(fmax(dot(normal, normal), TINY));
  bool within = true;
  double square = 1e300;
#pragma unroll
  for (int k = 0; k < 3; k++) {
    const Vec start = corners[k], edge = corners[(k + 1) % 3] - start;
    within &= dot(cross(start, edge), normal) > 0;
    const double along = -dot(start, edge) / fmax(dot(edge, edge), TINY);
    const Vec foot = start + fmin(fmax(along, 0.0), 1.0) * edge;
    square = fmin(square, dot(foot, foot));
  }
  return {within ? depth * depth : square, depth};
}

// `distances` is (surfaces, count). They are those of surfaces that are wound outward.
__global__ void signed_distances(const Mesh* meshes, const Vec* vertices, const int* indices,
                                 const Pose* poses, const Vec* points, i64 count,
                                 double* distances) {
  __shared__ Vec centres[BLOCK];
  __shared__ double radii[BLOCK];
  const Mesh mesh = meshes[blockIdx.x];
  const i64 point = (i64)blockIdx.y * BLOCK + threadIdx.x;
  const Vec p = poses[blockIdx.x].rotation * points[min(point, count - 1)] + poses[blockIdx.x].shift;
  const auto corner = [&](i64 face, int k) {
    return vertices[mesh.first_vertex + indices[3 * (mesh.first_face + face) + k]];
  };

  double centre_square = 1e300, reach = 0;
  Nearness best = {1e300, 0};
  for (int sweep = 0; sweep < 2; sweep++) {
    for (i64 first = 0; first < mesh.face_count; first += BLOCK) {
      const int loaded = min(mesh.face_count - first, (i64)BLOCK);
      __syncthreads();
      if (threadIdx.x < loaded) {
        const i64 face = first + threadIdx.x;
        const Vec a = corner(face, 0), b = corner(face, 1), c = corner(face, 2);
        const Vec centre = 1.0 / 3 * (a + b + c), u = a - centre, v = b - centre, w = c - centre;
        centres[threadIdx.x] = centre;
        radii[threadIdx.x] = sqrt(fmax(dot(u, u), fmax(dot(v, v), dot(w, w))));
      }
      __syncthreads();
      for (int i = 0; i < loaded; i++) {
        const Vec away = centres[i] - p;
        const double square = dot(away, away), limit = reach + radii[i];
        if (sweep == 0) {
          centre_square = fmin(centre_square, square);
        } else if (square <= limit * limit) {
          const i64 face = first + i;
          const Vec corners[3] = {corner(face, 0) - p, corner(face, 1) - p, corner(face, 2) - p};
          const Nearness own = nearness(corners);
          if (own.rank() < best.rank()) {
            best = own;
            reach = fmin(reach, (1 + SQUARENESS) * sqrt(own.square));
          }
        }
      }
    }
    reach = (1 + SQUARENESS) * sqrt(centre_square);
  }
  if (point < count)
    distances[blockIdx.x * count + point] = best.depth < 0 ? -sqrt(best.square) : sqrt(best.square);
}
