// Shared by every kernel. The launcher puts BLOCK, the threads per block, and then this file in
// front of each .cu file.
using i64 = long long;
using u64 = unsigned long long;

// ---- Geometry ----

struct Vec {
  double x, y, z;
};
__device__ inline Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ inline Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ inline Vec operator*(double s, Vec a) { return {s * a.x, s * a.y, s * a.z}; }
__device__ inline double dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

struct Matrix {
  Vec rows[3];
};
__device__ inline Vec operator*(const Matrix& m, Vec a) {
  return {dot(m.rows[0], a), dot(m.rows[1], a), dot(m.rows[2], a)};
}

// det(a, b, c), from the triangle's edges: they are short, so little cancels.
__device__ inline double determinant(Vec a, Vec b, Vec c) {
  const Vec u = b - a, v = c - a;
  return dot(a, {u.y * v.z - u.z * v.y, u.z * v.x - u.x * v.z, u.x * v.y - u.y * v.x});
}

// ---- Shapes of unequal size, packed end to end. packed.py fills these structs. ----

// Each table has one more entry than shapes, whose first_block marks the end.

struct Grid {
  i64 first_block, first_voxel, size[3];
};

struct Mesh {
  i64 first_block, first_vertex, vertex_count, first_face, face_count, faces_per_block;
};

// The shape that this block works on. Shapes with no blocks are passed over.
template <typename Shape>
__device__ int owner(const Shape* shapes, i64 count) {
  int low = 0, high = count;
  while (high - low > 1) {
    const int middle = (low + high) / 2;
    (shapes[middle].first_block <= blockIdx.x ? low : high) = middle;
  }
  return low;
}

// Calls visit(shape, offset of its first voxel, index within it) for this thread's share of the
// voxels inside a mask, of which the block owns `span` in a row.
template <typename Visit>
__device__ void for_each_inside(const Grid* grids, i64 count, i64 span, const bool* voxels,
                                Visit visit) {
  const int shape = owner(grids, count);
  const Grid grid = grids[shape];
  const i64 begin = (blockIdx.x - grid.first_block) * span;
  const int end = min(grid.size[0] * grid.size[1] * grid.size[2], begin + span);
  for (int i = begin + threadIdx.x; i < end; i += BLOCK)
    if (voxels[grid.first_voxel + i]) visit(shape, grid.first_voxel, i);
}

// The faces [begin, end) of one mesh, which one block owns.
struct Faces {
  int shape;
  i64 begin, end;
  const Vec* vertices;
  const int* indices;

  __device__ Faces(const Mesh* meshes, i64 count, const Vec* all_vertices, const int* all_faces) {
    shape = owner(meshes, count);
    const Mesh& mesh = meshes[shape];
    begin = (blockIdx.x - mesh.first_block) * mesh.faces_per_block;
    end = min(mesh.face_count, begin + mesh.faces_per_block);
    vertices = all_vertices + mesh.first_vertex;
    indices = all_faces + 3 * mesh.first_face;
  }
  __device__ Vec corner(i64 face, int k) const { return vertices[indices[3 * face + k]]; }
};

// ---- Lock-free union-find. A parent never exceeds its child, so a root is its set's first. ----

// Halves the path on the way. Racing writers only ever store an ancestor, so any of them may win.
__device__ inline int root(volatile int* parent, int i) {
  int above = parent[i];
  while (above != i) {
    const int next = parent[above];
    if (next != above) parent[i] = next;
    i = above, above = next;
  }
  return i;
}

// Whether this call joined two sets that were apart.
__device__ inline bool unite(int* parent, int a, int b) {
  while ((a = root(parent, a)) != (b = root(parent, b))) {
    const int high = max(a, b), low = min(a, b);
    if (atomicCAS(parent + high, high, low) == high) return true;
  }
  return false;
}

// ---- Across a block. Every thread must call these. The order of addition is fixed. ----

// The sum of `value` over the threads before this one; `total` gets the sum over all.
template <typename T>
__device__ T sum_before(T value, T& total) {
  __shared__ T sums[BLOCK];
  const int thread = threadIdx.x;
  T upto = sums[thread] = value;
  for (int step = 1; step < BLOCK; step *= 2) {
    __syncthreads();
    if (thread >= step) upto += sums[thread - step];
    __syncthreads();
    sums[thread] = upto;
  }
  __syncthreads();
  total = sums[BLOCK - 1];
  __syncthreads();
  return upto - value;
}

// The sum of `value` over the block, in thread 0 only. Call it once per kernel.
template <typename T>
__device__ T block_sum(T value) {
  __shared__ T sums[BLOCK];
  const int thread = threadIdx.x;
  sums[thread] = value;
  for (int step = BLOCK / 2; step > 0; step /= 2) {
    __syncthreads();
    if (thread < step) sums[thread] = value = value + sums[thread + step];
  }
  return value;
}

// ---- Fitting many small models, a thread each. samples.py describes the layout. ----

struct Sample {
  const int* members;
  const double *weights, *signs;
  int size = 0;

  __device__ Sample(const int* all_members, const double* all_weights, const double* signs,
                    i64 samples, i64 slots, i64 set)
      : members(all_members + set % samples * slots),
        weights(all_weights + set % samples * slots),
        signs(signs) {
    for (int step = 1 << 30; step > 0; step /= 2)
      if (size + step <= slots && weights[size + step - 1] > 0) size += step;
  }
  __device__ double sign(int slot) const { return signs[members[slot]]; }
};

// A thread's share of a workspace, interleaved with the others' so that accesses coalesce.
struct Scratch {
  double* first;
  i64 stride;

  __device__ Scratch(double* workspace)
      : first(workspace + (i64)blockIdx.x * BLOCK + threadIdx.x), stride((i64)gridDim.x * BLOCK) {}
  __device__ double& operator[](i64 i) const { return first[i * stride]; }
};

// Solves H x = g in place by Cholesky's method, from the lower triangle of H.
template <int K>
__device__ __forceinline__ void solve_in_place(double (&H)[K][K], double (&g)[K]) {
#pragma unroll
  for (int j = 0; j < K; j++) {
    const double least = 1e-14 * H[j][j];  // Rounding must not make a pivot vanish.
#pragma unroll
    for (int k = 0; k <= j; k++) {
      double t = H[j][k];
#pragma unroll
      for (int l = 0; l < k; l++) t -= H[j][l] * H[k][l];
      H[j][k] = k < j ? t * H[k][k] : rsqrt(fmax(t, least));
      if (k < j) g[j] -= H[j][k] * g[k];
    }
    g[j] *= H[j][j];
  }
#pragma unroll
  for (int j = K - 1; j >= 0; j--) {
#pragma unroll
    for (int l = j + 1; l < K; l++) g[j] -= H[l][j] * g[l];
    g[j] *= H[j][j];
  }
}
