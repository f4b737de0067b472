/// Adds the first n values to *total. Any grid will do; the block has Threads threads, a power of two.
template <typename T, int Threads>
__global__ void __launch_bounds__(Threads) reduce(const T *values, size_t n, T *total) {
  __shared__ T partial[Threads];
  T sum = 0;
  for (size_t i = size_t(blockIdx.x) * Threads + threadIdx.x; i < n; i += size_t(gridDim.x) * Threads) {
    sum += values[i];
  }
  partial[threadIdx.x] = sum;

  for (int half = Threads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) atomicAdd(total, partial[0]);
}

template __global__ void reduce<float, 256>(const float *, size_t, float *);
