// The stages of stages.rs as separate CUDA kernels. A thread moves four pixels with one 16-byte access.
#include <cuda_runtime.h>

__device__ unsigned char saturated(int value) { return min(max(value, 0), 255); }

template <class Change>
__device__ void each_pixel(int count, const uint4 *in, uint4 *out, Change change) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  union {
    uint4 words;
    uchar4 pixels[4];
  } four = {in[i]};
  for (uchar4 &pixel : four.pixels) pixel = change(pixel);
  out[i] = four.words;
}

template <class Change>
__device__ void each_color(int count, const uint4 *in, uint4 *out, Change change) {
  each_pixel(count, in, out, [=](uchar4 p) {
    return make_uchar4(saturated(change(p.x)), saturated(change(p.y)), saturated(change(p.z)), p.w);
  });
}

__global__ void swap(int count, const uint4 *in, uint4 *out) {
  each_pixel(count, in, out, [](uchar4 p) { return make_uchar4(p.z, p.y, p.x, p.w); });
}

__global__ void brighten(int count, const uint4 *in, uint4 *out, int lift) {
  each_color(count, in, out, [=](int c) { return c + lift; });
}

__global__ void stretch(int count, const uint4 *in, uint4 *out, int contrast) {
  each_color(count, in, out, [=](int c) { return ((c - 128) * contrast >> 8) + 128; });
}

__global__ void limit(int count, const uint4 *in, uint4 *out, int ceiling) {
  each_color(count, in, out, [=](int c) { return min(c, ceiling); });
}

__global__ void invert(int count, const uint4 *in, uint4 *out) {
  each_color(count, in, out, [](int c) { return 255 - c; });
}
