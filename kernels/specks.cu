// 26-connected pieces by lock-free union-find, and removal of the small ones.
//
// `parent` and `weight` run parallel to `voxels`, and are defined only inside the mask. A parent
// is an index within its own mask and never exceeds its child, so a piece's root is its first
// voxel. A block owns `span` consecutive voxels of one mask. The four kernels run in turn.

struct Census {
  int largest, pieces, voxels, kept;
};

// Chains each run of voxels along the last axis.
__global__ void link_runs(const Grid* grids, i64 count, i64 span, const bool* voxels, int* parent,
                          int* weight, Census* census) {
  for_each_inside(grids, count, span, voxels, [&](int shape, i64 first, int i) {
    const bool continues = i % (int)grids[shape].size[2] > 0 && voxels[first + i - 1];
    parent[first + i] = i - continues;
    weight[first + i] = 0;
  });
}

// Unites runs that touch in the four earlier rows. Two runs first meet where one of them starts.
__global__ void join_runs(const Grid* grids, i64 count, i64 span, const bool* voxels, int* parent,
                          int* weight, Census* census) {
  for_each_inside(grids, count, span, voxels, [&](int shape, i64 first, int i) {
    const bool* inside = voxels + first;
    const int ny = grids[shape].size[1], nz = grids[shape].size[2];
    const int z = i % nz, y = i / nz % ny, x = i / nz / ny;
    const bool starts = z == 0 || !inside[i - 1];
    for (int row = 0; row < 4; row++) {
      const int dx = row / 3 - 1, dy = row % 3 - 1;
      if (x + dx < 0 || y + dy < 0 || y + dy >= ny) continue;
      const int j = i + (dx * ny + dy) * nz;
      if (inside[j]) {
        if (starts) unite(parent + first, i, j);
        continue;
      }
      if (starts && z > 0 && inside[j - 1]) unite(parent + first, i, j - 1);
      if (z + 1 < nz && inside[j + 1]) unite(parent + first, i, j + 1);
    }
  });
}

// Counts each piece's voxels at its root, a run at a time.
__global__ void weigh_pieces(const Grid* grids, i64 count, i64 span, const bool* voxels,
                             int* parent, int* weight, Census* census) {
  for_each_inside(grids, count, span, voxels, [&](int shape, i64 first, int i) {
    const int nz = grids[shape].size[2], z = i % nz;
    if (z > 0 && voxels[first + i - 1]) return;
    int length = 1;
    while (z + length < nz && voxels[first + i + length]) length++;
    const int before = atomicAdd(weight + first + root(parent + first, i), length);
    atomicMax(&census[shape].largest, before + length);
  });
}

// Clears pieces under 1% of the largest, and single voxels unless no piece is larger.
__global__ void clear_specks(const Grid* grids, i64 count, i64 span, bool* voxels, int* parent,
                             int* weight, Census* census) {
  for_each_inside(grids, count, span, voxels, [&](int shape, i64 first, int i) {
    const int top = root(parent + first, i), size = weight[first + top];
    const int largest = census[shape].largest;
    const bool keep = 100LL * size >= largest && (size > 1 || largest == 1);
    if (!keep) voxels[first + i] = false;
    if (top != i) return;
    atomicAdd(&census[shape].pieces, 1);
    atomicAdd(&census[shape].voxels, size);
    if (keep) atomicAdd(&census[shape].kept, size);
  });
}
