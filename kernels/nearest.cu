// The signed distance from points to closed surfaces: positive where a point lies inside.
//
// Each surface has its own copy of the same points, turned and shifted by its pose. The nearest
// point of a triangle is on its plane if that falls within all three edges, and else on an edge.
// A point is inside if the triangles that a ray from it meets do not cancel. Unlike the nearest
// triangle's normal, that holds where a surface has small folds.
//
// blockIdx.x is the surface, and a thread owns one point. The block takes the triangles BLOCK at a
// time, and keeps a ball around each in shared memory. A first sweep finds the nearest centre, and
// follows the ray. In the second, only triangles whose ball is nearer than the best are measured.

struct Pose {
  Matrix rotation;
  Vec shift;
};

constexpr double TINY = 1e-300;

__device__ inline Vec cross(Vec a, Vec b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// From the origin.
__device__ double squared_distance(const Vec (&corners)[3]) {
  const Vec normal = cross(corners[1] - corners[0], corners[2] - corners[0]);
  const double depth = dot(normal, corners[0]);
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
  return within ? depth * depth / dot(normal, normal) : square;
}

// +1 or -1, by its winding, if the ray from the origin meets the triangle; and 0 if not.
__device__ int crossing(const Vec (&corners)[3], Vec ray) {
  const double a = dot(ray, cross(corners[1], corners[2]));
  const double b = dot(ray, cross(corners[2], corners[0]));
  const double c = dot(ray, cross(corners[0], corners[1]));
  const int facing = (a > 0 && b > 0 && c > 0) - (a < 0 && b < 0 && c < 0);
  return facing * determinant(corners[0], corners[1], corners[2]) > 0 ? facing : 0;
}

// `distances` is (surfaces, count).
__global__ void signed_distances(const Mesh* meshes, const Vec* vertices, const int* indices,
                                 const Pose* poses, const Vec* points, i64 count,
                                 double* distances) {
  __shared__ Vec centres[BLOCK];
  __shared__ double radii[BLOCK];
  const Mesh mesh = meshes[blockIdx.x];
  const Pose pose = poses[blockIdx.x];
  const i64 point = (i64)blockIdx.y * BLOCK + threadIdx.x;
  const Vec p = pose.rotation * points[min(point, count - 1)] + pose.shift;
  const Vec ray = {1 / sqrt(6.0), 1 / sqrt(3.0), 1 / sqrt(2.0)};  // Along no edge of any grid.
  const auto corner = [&](i64 face, int k) {
    return vertices[mesh.first_vertex + indices[3 * (mesh.first_face + face) + k]];
  };

  double least = 1e300, reach = 0;  // The least is squared.
  int winding = 0;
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
        const double ahead = sweep == 0 ? dot(away, ray) : 0;
        least = fmin(least, square);
        if (square - ahead * ahead > limit * limit) continue;
        const i64 face = first + i;
        const Vec corners[3] = {corner(face, 0) - p, corner(face, 1) - p, corner(face, 2) - p};
        if (sweep == 0) {
          winding += crossing(corners, ray);
        } else {
          least = fmin(least, squared_distance(corners));
          reach = sqrt(least);
        }
      }
    }
    reach = sqrt(least);
  }
  if (point < count) distances[blockIdx.x * count + point] = winding != 0 ? reach : -reach;
}
