// A whole CUDA program. It builds with nvcc, and rsfront takes its kernel as it stands.
#include <cuda_runtime.h>
#include <stdio.h>

#include <vector>

/// y = a * x + y, for the first n elements.
__global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

int main() {
  const int n = 1 << 20;
  std::vector<float> values(n, 1.0f);
  float *x, *y;
  for (float **each : {&x, &y}) {
    cudaMalloc(each, n * sizeof(float));
    cudaMemcpy(*each, values.data(), n * sizeof(float), cudaMemcpyHostToDevice);
  }
  saxpy<<<n / 256, 256>>>(n, 2.0f, x, y);
  cudaMemcpy(values.data(), y, n * sizeof(float), cudaMemcpyDeviceToHost);
  printf("%g\n", values[0]);
}
