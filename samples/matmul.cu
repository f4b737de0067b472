#ifndef TILE
#define TILE 16
#endif

/// c = a @ b, where a is (rows, inner) and b is (inner, columns). Launch with threads=(columns, rows).
__global__ void __launch_bounds__(TILE * TILE)
    matmul(const float *a, const float *b, float *c, int rows, int inner, int columns) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  const int tx = threadIdx.x, ty = threadIdx.y;
  const int column = blockIdx.x * TILE + tx, row = blockIdx.y * TILE + ty;

  float sum = 0;
  for (int start = 0; start < inner; start += TILE) {
    left[ty][tx] = row < rows && start + tx < inner ? a[row * inner + start + tx] : 0;
    right[ty][tx] = column < columns && start + ty < inner ? b[(start + ty) * columns + column] : 0;
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += left[ty][k] * right[k][tx];
    __syncthreads();
  }
  if (row < rows && column < columns) c[row * columns + column] = sum;
}
