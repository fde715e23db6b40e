// Evidence that a mesh passes the host's check in shapes/solid.py, without sorting or merging.
//
// Closure. Hash each vertex's coordinates to a point of the plane over the integers modulo 2^64.
// The signed areas of the faces there cancel exactly when every directed edge has as many
// opposites; otherwise they sum to zero with a chance near 2^-60.
//
// Bodies. Faces join across edges that only two share. `file_sides` puts each side along which the
// hash rises into its mesh's hash table. `join_faces` looks up the opposite of each other side, and
// unites the two faces. In both, a block owns a run of faces. A closed mesh of one body is a solid.
//
// Nesting. Only for meshes of several bodies, `place_bodies` finds each body's volume and the
// others' winding number where it lies, with the rays of shapes/parts.py. A block owns a body.
//
// `sides` has three slots per face, of which at most two fill. A slot holds 0, or 1 + 3 face +
// corner for the side that starts at that corner, negated if several sides run the same way there.
// `parent` has an entry per face, and -1 for a face that repeats a corner or cannot be read.

struct Evidence {
  u64 area;
  u64 bodies;
  i64 unreadable;  // whether a face has an index out of range or a vertex that is not finite
  i64 irregular;   // whether a face repeats a corner, or over two faces share an edge
};

__device__ u64 mix(u64 h) {
  h = (h ^ h >> 31) * 0x9E3779B97F4A7C15ULL;
  h = (h ^ h >> 29) * 0xBF58476D1CE4E5B9ULL;
  return h ^ h >> 32;
}

__device__ u64 hash(Vec v) {
  const auto bits = [](double x) { return x == 0 ? 0 : (u64)__double_as_longlong(x); };
  return mix(mix(mix(bits(v.x)) + bits(v.y)) + bits(v.z));
}

__device__ bool operator==(Vec a, Vec b) { return a.x == b.x && a.y == b.y && a.z == b.z; }

__device__ bool read_face(const Faces& faces, i64 face, i64 vertex_count, Vec* corners) {
  for (int k = 0; k < 3; k++) {
    const int index = faces.indices[3 * face + k];
    if (index < 0 || index >= vertex_count) return false;
    const Vec v = corners[k] = faces.vertices[index];
    if (!(isfinite(v.x) && isfinite(v.y) && isfinite(v.z))) return false;
  }
  return true;
}

// One mesh's hash table of sides, with linear probing.
struct Sides {
  int* slots;
  unsigned size;

  __device__ Sides(int* all_slots, const Mesh& mesh)
      : slots(all_slots + 3 * mesh.first_face), size(3 * mesh.face_count) {}
  __device__ unsigned first(u64 tail_hash, u64 head_hash) const {
    return ((tail_hash + 3 * head_hash) >> 32) * size >> 32;
  }
  __device__ unsigned next(unsigned slot) const { return slot + 1 < size ? slot + 1 : 0; }
};

__device__ bool runs_between(const Faces& faces, int entry, Vec tail, Vec head) {
  const int side = abs(entry) - 1, face = side / 3, corner = side % 3;
  return faces.corner(face, corner) == tail && faces.corner(face, (corner + 1) % 3) == head;
}

__global__ void __launch_bounds__(BLOCK, 4)
file_sides(const Mesh* meshes, i64 count, const Vec* vertices, const int* indices, int* all_slots,
           int* all_parents, Evidence* evidence) {
  const Faces faces(meshes, count, vertices, indices);
  const Mesh& mesh = meshes[faces.shape];
  const Sides sides(all_slots, mesh);
  int* parent = all_parents + mesh.first_face;
  Evidence& found = evidence[faces.shape];
  u64 area = 0;
  for (i64 face = faces.begin + threadIdx.x; face < faces.end; face += BLOCK) {
    Vec v[3];
    if (!read_face(faces, face, mesh.vertex_count, v)) {
      found.unreadable = 1, parent[face] = -1;
      continue;
    }
    const u64 x[3] = {hash(v[0]), hash(v[1]), hash(v[2])}, y0 = mix(~x[0]);
    if (x[0] == x[1] || x[1] == x[2] || x[2] == x[0]) {
      found.irregular = 1, parent[face] = -1;
      continue;
    }
    parent[face] = face;
    area += (x[1] - x[0]) * (mix(~x[2]) - y0) - (x[2] - x[0]) * (mix(~x[1]) - y0);
#pragma unroll
    for (int tail = 0; tail < 3; tail++) {
      const int head = (tail + 1) % 3;
      if (x[tail] > x[head]) continue;
      for (unsigned slot = sides.first(x[tail], x[head]);; slot = sides.next(slot)) {
        const int entry = atomicCAS(sides.slots + slot, 0, int(1 + 3 * face + tail));
        if (!entry) break;
        if (runs_between(faces, entry, v[tail], v[head])) {
          atomicExch(sides.slots + slot, -abs(entry));
          found.irregular = 1;
          break;
        }
      }
    }
  }
  area = block_sum(area);
  if (threadIdx.x == 0) atomicAdd(&found.area, area);
}

__global__ void __launch_bounds__(BLOCK, 4)
join_faces(const Mesh* meshes, i64 count, const Vec* vertices, const int* indices, int* all_slots,
           int* all_parents, Evidence* evidence) {
  const Faces faces(meshes, count, vertices, indices);
  const Sides sides(all_slots, meshes[faces.shape]);
  int* parent = all_parents + meshes[faces.shape].first_face;
  i64 bodies = 0;  // One more for each face, and one fewer for each union.
  for (i64 face = faces.begin + threadIdx.x; face < faces.end; face += BLOCK) {
    if (parent[face] < 0) continue;
    bodies++;
    const Vec v[3] = {faces.corner(face, 0), faces.corner(face, 1), faces.corner(face, 2)};
    const u64 x[3] = {hash(v[0]), hash(v[1]), hash(v[2])};
#pragma unroll
    for (int head = 0; head < 3; head++) {  // of the opposite side
      const int tail = (head + 1) % 3;
      if (x[tail] > x[head]) continue;
      unsigned slot = sides.first(x[tail], x[head]);
      int entry;
      while ((entry = sides.slots[slot]) && !runs_between(faces, entry, v[tail], v[head]))
        slot = sides.next(slot);
      if (entry > 0) bodies -= unite(parent, face, (entry - 1) / 3);
    }
  }
  bodies = block_sum(bodies);
  if (threadIdx.x == 0) atomicAdd(&evidence[faces.shape].bodies, (u64)bodies);
}

constexpr int PROBES = 7;
constexpr double MARGIN = 1e-9;  // Far over rounding: a sign that clears it is the host's too.

struct Body {
  int doubtful;  // whether rounding could give the host another sign or winding number
  int winding[PROBES];
};

// Calls take(face, its rank, how many there are) for the faces that are `wanted`, in order of face.
// Every thread must call this, and owns a run of faces.
template <typename Wanted, typename Take>
__device__ void rank_faces(i64 face_count, Wanted wanted, Take take) {
  const i64 run = (face_count + BLOCK - 1) / BLOCK;
  const i64 begin = threadIdx.x * run, end = min(face_count, begin + run);
  int own = 0, total;
  for (i64 face = begin; face < end; face++) own += wanted(face);
  int rank = sum_before(own, total);
  for (i64 face = begin; own && face < end; face++)
    if (wanted(face)) take(face, rank++, total);
  __syncthreads();
}

// Rays run along z after this shear, so that they graze no face of a voxel lattice.
__device__ Vec sheared(Vec v) {
  return {v.x + 0.3183099 * v.z, 0.1414214 * v.x + v.y + 0.2718282 * v.z, v.z};
}

// Adds to a probe's winding number for the face (a, b, c), which is given from the probe.
__device__ void cross(Vec a, Vec b, Vec c, Body& body, int probe) {
  const double wa = b.x * c.y - b.y * c.x, wb = c.x * a.y - c.y * a.x, wc = a.x * b.y - a.y * b.x;
  const double least = fmin(wa, fmin(wb, wc)), most = fmax(wa, fmax(wb, wc));
  const double square = dot(a, a) + dot(b, b) + dot(c, c), small = MARGIN * square;
  if (least < -small && most > small) return;
  const int facing = least > small ? 1 : most < -small ? -1 : 0;
  const double ahead = facing * (wa * a.z + wb * b.z + wc * c.z);
  if (!(fabs(ahead) > small * sqrt(square)))
    body.doubtful = 1;
  else if (ahead > 0)
    atomicAdd(body.winding + probe, facing);
}

// Here a mesh's blocks are its bodies, in the order of their first faces.
__global__ void place_bodies(const Mesh* meshes, i64 count, const Vec* vertices, const int* indices,
                             int* all_parents, double* volumes, Body* bodies) {
  __shared__ int first_face;
  __shared__ Vec probes[PROBES];
  const Faces faces(meshes, count, vertices, indices);
  const Mesh& mesh = meshes[faces.shape];
  int* parent = all_parents + mesh.first_face;
  Body& body = bodies[blockIdx.x];

  const auto is_root = [&](int face) { return parent[face] == face; };
  rank_faces(mesh.face_count, is_root, [&](int face, int rank, int) {
    if (rank == blockIdx.x - mesh.first_block) first_face = face;
  });
  const Vec origin = faces.corner(0, 0), near = faces.corner(first_face, 0);
  const auto corner = [&](int face, int k) { return sheared(faces.corner(face, k) - origin); };
  const auto is_own = [&](int face) { return root(parent, face) == first_face; };
  rank_faces(mesh.face_count, is_own, [&](int face, int rank, i64 size) {
    for (int p = 0; p < PROBES; p++)
      if (rank == size * p / PROBES)
        probes[p] = 0.2767694 * corner(face, 0) + 0.3090170 * corner(face, 1) +
                    0.4142136 * corner(face, 2);
  });

  Vec sums{};  // x is six volumes, and y bounds the terms that went into it
  for (i64 face = threadIdx.x; face < mesh.face_count; face += BLOCK) {
    if (is_own(face)) {
      const Vec a = faces.corner(face, 0) - near, b = faces.corner(face, 1) - near,
                c = faces.corner(face, 2) - near;
      const double square = dot(a, a) + dot(b, b) + dot(c, c);
      sums = sums + Vec{determinant(a, b, c), square * sqrt(square), 0};
      continue;
    }
    const Vec a = corner(face, 0), b = corner(face, 1), c = corner(face, 2);
    for (int p = 0; p < PROBES; p++) cross(a - probes[p], b - probes[p], c - probes[p], body, p);
  }
  sums = block_sum(sums);
  if (threadIdx.x > 0) return;
  volumes[blockIdx.x] = sums.x / 6;
  if (!(fabs(sums.x) > 1e-11 * sums.y)) body.doubtful = 1;  // The host may call it flat.
}
