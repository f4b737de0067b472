// The benchmark kernels in conventional CUDA: one work item per thread, whole pixels, no bounds checks.
typedef unsigned char uchar;
#define KERNEL(name, ...) extern "C" __global__ void name(__VA_ARGS__, int width, int height)
#define CELL                                                                                  \
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;   \
  int i = y * width + x;                                                                      \
  bool inside = x < width && y < height;
#define OWN_CELL CELL if (!inside) return;
#define IN __restrict__

constexpr float UNIT = 1.0f / 255;

__device__ float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
__device__ float4 operator*(float4 a, float k) { return {a.x * k, a.y * k, a.z * k, a.w * k}; }
__device__ float4 mix(float4 a, float4 b, float part) { return a + (b + a * -1.0f) * part; }
__device__ float4 floats(uchar4 p) { return make_float4(p.x, p.y, p.z, p.w); }
__device__ uchar rounded(float v) { return fminf(fmaxf(v + 0.5f, 0.0f), 255.0f); }
__device__ uchar4 rounded(float4 v) { return {rounded(v.x), rounded(v.y), rounded(v.z), rounded(v.w)}; }
__device__ int clamp(int v, int low, int high) { return min(max(v, low), high); }

template <class T> __device__ T edge(const T *image, int x, int y, int width, int height) {
  return image[clamp(y, 0, height - 1) * width + clamp(x, 0, width - 1)];
}
#define AT(image, x, y) edge(image, x, y, width, height)

KERNEL(saturate, const uchar4 *IN image, uchar4 *out, float amount) {
  OWN_CELL
  float4 c = floats(image[i]);
  float grey = 0.299f * c.x + 0.587f * c.y + 0.114f * c.z;
  out[i] = rounded(mix({grey, grey, grey, c.w}, c, amount));
}

__device__ float blend(float a, float b) { return a < 0.5f ? 2 * a * b : 1 - 2 * (1 - a) * (1 - b); }

KERNEL(overlay, const uchar4 *IN image, const uchar4 *IN layer, uchar4 *out, float opacity) {
  OWN_CELL
  float4 a = floats(image[i]) * UNIT, b = floats(layer[i]) * UNIT;
  out[i] = rounded(mix(a, {blend(a.x, b.x), blend(a.y, b.y), blend(a.z, b.z), a.w}, b.w * opacity) * 255);
}

KERNEL(levels, const uchar4 *IN image, uchar4 *out, float black, float scale, float exponent) {
  OWN_CELL
  auto level = [&](float v) { return rounded(255 * powf(__saturatef((v - black) * scale), exponent)); };
  uchar4 p = image[i];
  out[i] = {level(p.x), level(p.y), level(p.z), p.w};
}

KERNEL(sharpen, const uchar4 *IN image, uchar4 *out, float strength) {
  OWN_CELL
  float4 sum = {}, centre = floats(image[i]);
  for (int dy = -1; dy <= 1; dy++)
    for (int dx = -1; dx <= 1; dx++) sum = sum + floats(AT(image, x + dx, y + dy));
  out[i] = rounded(mix(centre, sum * (1.0f / 9), -strength));
}

KERNEL(escape, int *out, float spacing, int limit) {
  OWN_CELL
  float cx = -2.2f + x * spacing, cy = -0.9f + y * spacing, zx = 0, zy = 0;
  int step = 0;
  for (; step < limit && zx * zx + zy * zy <= 4; step++) {
    float next = zx * zx - zy * zy + cx;
    zy = 2 * zx * zy + cy;
    zx = next;
  }
  out[i] = step;
}

KERNEL(ripples, float *out, float waves) {
  OWN_CELL
  float u = (x + 0.5f) / width * 2 - 1, v = (y + 0.5f) / height * 2 - 1;
  float w = (blockIdx.z + 0.5f) / gridDim.z * 2 - 1, radius = sqrtf(u * u + v * v + w * w);
  out[blockIdx.z * width * height + i] = cosf(6.2831853f * waves * radius) * expf(-2 * radius);
}

KERNEL(color_matrix, const uchar4 *IN image, uchar4 *out, const float4 *IN rows) {
  OWN_CELL
  float4 c = floats(image[i]);
  auto dot = [&](float4 row) { return rounded(row.x * c.x + row.y * c.y + row.z * c.z + row.w * c.w); };
  out[i] = {dot(rows[0]), dot(rows[1]), dot(rows[2]), dot(rows[3])};
}

KERNEL(vignette, const uchar4 *IN image, uchar4 *out, float cx, float cy, float reach) {
  OWN_CELL
  float dx = x - cx, dy = y - cy, shade = 1 / (1 + expf((sqrtf(dx * dx + dy * dy) / reach - 0.7f) * 12));
  uchar4 p = image[i], shaded = rounded(floats(p) * shade);
  out[i] = {shaded.x, shaded.y, shaded.z, p.w};
}

KERNEL(curves, const uchar4 *IN image, uchar4 *out, const uchar *IN table) {
  OWN_CELL
  uchar4 p = image[i];
  out[i] = {table[p.x], table[p.y], table[p.z], p.w};
}

KERNEL(from_yuv, const uchar *IN grey, const uchar2 *IN chroma, uchar4 *out) {
  OWN_CELL
  uchar2 vu = chroma[(y >> 1) * ((width + 1) >> 1) + (x >> 1)];
  int luma = 298 * (grey[i] - 16) + 128, v = vu.x - 128, u = vu.y - 128;
  auto channel = [&](int part) { return uchar(clamp((luma + part) >> 8, 0, 255)); };
  out[i] = {channel(409 * v), channel(-100 * u - 208 * v), channel(516 * u), 255};
}

KERNEL(gelu, const float *IN values, float *out) {
  OWN_CELL
  float v = values[i];
  out[i] = 0.5f * v * (1 + tanhf(0.7978846f * (v + 0.044715f * v * v * v)));
}

KERNEL(softplus, const float *IN values, float *out) {
  OWN_CELL
  out[i] = logf(1 + expf(values[i]));
}

KERNEL(sobel, const uchar *IN grey, uchar *out) {
  OWN_CELL
  auto at = [&](int dx, int dy) { return int(AT(grey, x + dx, y + dy)); };
  int across = at(1, -1) + 2 * at(1, 0) + at(1, 1) - at(-1, -1) - 2 * at(-1, 0) - at(-1, 1);
  int down = at(-1, 1) + 2 * at(0, 1) + at(1, 1) - at(-1, -1) - 2 * at(0, -1) - at(1, -1);
  out[i] = min(abs(across) + abs(down), 255);
}

KERNEL(median, const uchar *IN grey, uchar *out) {
  OWN_CELL
  int v[9];
#pragma unroll
  for (int k = 0; k < 9; k++) v[k] = AT(grey, x + k % 3 - 1, y + k / 3 - 1);
#pragma unroll
  for (int pass = 0; pass < 5; pass++) {
#pragma unroll
    for (int k = 0; k < 8 - pass; k++) {
      int low = min(v[k], v[k + 1]);
      v[k + 1] = max(v[k], v[k + 1]);
      v[k] = low;
    }
  }
  out[i] = v[4];
}

KERNEL(box_blur, const uchar4 *IN image, uchar4 *out, int radius) {
  OWN_CELL
  unsigned r = 0, g = 0, b = 0, a = 0, count = (2 * radius + 1) * (2 * radius + 1);
  for (int dy = -radius; dy <= radius; dy++) {
    for (int dx = -radius; dx <= radius; dx++) {
      uchar4 p = AT(image, x + dx, y + dy);
      r += p.x, g += p.y, b += p.z, a += p.w;
    }
  }
  out[i] = make_uchar4(r / count, g / count, b / count, a / count);
}

KERNEL(gaussian, const uchar4 *IN image, uchar4 *out, const float *IN weights, int radius) {
  OWN_CELL
  float4 sum = {};
  for (int k = -radius; k <= radius; k++) sum = sum + floats(AT(image, x + k, y)) * weights[k + radius];
  out[i] = rounded(sum);
}

KERNEL(swirl, const uchar4 *IN image, uchar4 *out, float angle) {
  OWN_CELL
  float dx = x - width * 0.5f, dy = y - height * 0.5f, s, c;
  sincosf(angle * expf(-(dx * dx + dy * dy) / (height * height * 0.1f)), &s, &c);
  out[i] = AT(image, int(width * 0.5f + dx * c - dy * s), int(height * 0.5f + dx * s + dy * c));
}

KERNEL(rotate, const uchar4 *IN image, uchar4 *out, float angle) {
  OWN_CELL
  float dx = x - width * 0.5f, dy = y - height * 0.5f, s, c;
  sincosf(angle, &s, &c);
  float u = fminf(fmaxf(width * 0.5f + dx * c - dy * s, 0), width - 1.001f);
  float v = fminf(fmaxf(height * 0.5f + dx * s + dy * c, 0), height - 1.001f);
  const uchar4 *top = image + int(v) * width + int(u), *bottom = top + width;
  auto along = [&](const uchar4 *p) { return mix(floats(p[0]), floats(p[1]), u - int(u)); };
  out[i] = rounded(mix(along(top), along(bottom), v - int(v)));
}

KERNEL(quarter_turn, const uchar4 *IN image, uchar4 *out) {
  OWN_CELL
  out[x * height + height - 1 - y] = image[i];
}

KERNEL(gravity, const float4 *IN bodies, float4 *out) {
  OWN_CELL
  float4 self = bodies[i], pull = {};
  for (int k = 0; k < width; k++) {
    float4 other = bodies[k], apart = {other.x - self.x, other.y - self.y, other.z - self.z, 0};
    float inverse = rsqrtf(apart.x * apart.x + apart.y * apart.y + apart.z * apart.z + 0.01f);
    pull = pull + apart * (other.w * inverse * inverse * inverse);
  }
  out[i] = pull;
}

KERNEL(advance, const float4 *IN particles, float4 *out, float dt) {
  OWN_CELL
  float4 p = particles[i];
  float drag = 1 - 0.1f * dt * sqrtf(p.z * p.z + p.w * p.w), vx = p.z * drag, vy = p.w * drag - 9.81f * dt;
  float up = p.y + vy * dt;
  out[i] = {p.x + vx * dt, fabsf(up), vx, up < 0 ? vy * -0.8f : vy};
}

KERNEL(histogram, const uchar4 *IN image, int *out) {
  OWN_CELL
  uchar4 p = image[i];
  atomicAdd(&out[(77 * p.x + 150 * p.y + 29 * p.z) >> 8], 1);
}

// Returns the block's result in its first thread.
template <class T, class Join> __device__ T of_block(T value, Join join) {
  __shared__ T of_warps[8];
  int rank = threadIdx.y * blockDim.x + threadIdx.x;
  for (int distance = 16; distance; distance /= 2) value = join(value, __shfl_down_sync(~0u, value, distance));
  if (rank % 32 == 0) of_warps[rank / 32] = value;
  __syncthreads();
  for (int warp = 1; warp < 8 && rank == 0; warp++) value = join(value, of_warps[warp]);
  return value;
}

KERNEL(squared_error, const uchar4 *IN image, const uchar4 *IN layer, unsigned long long *out) {
  CELL
  uchar4 a = inside ? image[i] : uchar4{}, b = inside ? layer[i] : uchar4{};
  int error = (a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y) + (a.z - b.z) * (a.z - b.z);
  error = of_block(error, [](int a, int b) { return a + b; });
  if (threadIdx.x + threadIdx.y == 0) atomicAdd(out, (unsigned long long)error);
}

// The data straddles 0, and there the bits of the lowest and the highest are both maximums.
KERNEL(extremes, const float *IN values, float *out) {
  CELL
  float v = inside ? values[i] : 0;
  float low = of_block(v, [](float a, float b) { return fminf(a, b); });
  float high = of_block(v, [](float a, float b) { return fmaxf(a, b); });
  if (threadIdx.x + threadIdx.y) return;
  atomicMax((unsigned *)out, __float_as_uint(low));
  atomicMax((int *)out + 1, __float_as_int(high));
}

// The stages of stages.rs.
#define STAGE(name, ...)                                     \
  KERNEL(name, const uchar4 *IN image, uchar4 *out) {        \
    OWN_CELL                                                 \
    uchar4 p = image[i];                                     \
    out[i] = make_uchar4(__VA_ARGS__, p.w);                  \
  }
STAGE(brighten, min(p.x + 20, 255), min(p.y + 20, 255), min(p.z + 20, 255))
STAGE(negate, 255 - p.x, 255 - p.y, 255 - p.z)
STAGE(tint, p.x, p.y * 230 >> 8, p.z * 200 >> 8)
STAGE(posterize, p.x & 240, p.y & 240, p.z & 240)
STAGE(swap, p.z, p.y, p.x)
