// The benchmark kernels in OpenCL C, with one work item per element. In reductions each work item
// processes a contiguous span, which suits a CPU.
#define X ((int)get_global_id(0))
#define Y ((int)get_global_id(1))
#define W ((int)get_global_size(0))
#define H ((int)get_global_size(1))
#define CELL (Y * W + X)
#define IN(T, name) global const T *restrict name
#define OUT(T) global T *restrict out
#define AT(image, x, y) image[clamp(y, 0, H - 1) * W + clamp(x, 0, W - 1)]

float4 unpack(uchar4 pixel) { return convert_float4(pixel) * (1.0f / 255); }
uchar4 to_bytes(float4 v) { return convert_uchar4(clamp(v, 0.0f, 255.0f)); }
uchar4 pack(float4 color) { return to_bytes(color * 255 + 0.5f); }

kernel void saturate(IN(uchar4, image), OUT(uchar4), float amount) {
    float4 color = unpack(image[CELL]);
    float grey = dot(color.xyz, (float3)(0.299f, 0.587f, 0.114f));
    out[CELL] = pack((float4)(mix((float3)grey, color.xyz, amount), color.w));
}

kernel void overlay(IN(uchar4, base), IN(uchar4, layer), OUT(uchar4), float opacity) {
    float4 a = unpack(base[CELL]), b = unpack(layer[CELL]);
    float4 blended = a < 0.5f ? 2 * a * b : 1 - 2 * (1 - a) * (1 - b);
    out[CELL] = pack((float4)(mix(a, blended, b.w * opacity).xyz, a.w));
}

kernel void levels(IN(uchar4, image), OUT(uchar4), float black, float scale, float exponent) {
    float4 color = clamp((convert_float4(image[CELL]) - black) * scale, 0.0f, 1.0f);
    out[CELL] = (uchar4)(pack(pow(color, (float4)exponent)).xyz, image[CELL].w);
}

kernel void sharpen(IN(uchar4, image), OUT(uchar4), float strength) {
    float4 sum = 0, centre = convert_float4(image[CELL]);
    for (int dy = -1; dy <= 1; dy++) {
        for (int dx = -1; dx <= 1; dx++) sum += convert_float4(AT(image, X + dx, Y + dy));
    }
    out[CELL] = to_bytes(centre + (centre - sum * (1.0f / 9)) * strength + 0.5f);
}

kernel void escape(OUT(int), float spacing, int limit) {
    float2 c = (float2)(-2.2f, -0.9f) + (float2)(X, Y) * spacing, z = 0;
    int step = 0;
    for (; step < limit && z.x * z.x + z.y * z.y <= 4; step++) z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
    out[CELL] = step;
}

kernel void ripples(OUT(float), float waves) {
    int z = get_global_id(2);
    float3 p = ((float3)(X, Y, z) + 0.5f) / (float3)(W, H, get_global_size(2)) * 2 - 1;
    float radius = sqrt(p.x * p.x + p.y * p.y + p.z * p.z);
    out[z * W * H + CELL] = cos(2 * M_PI_F * waves * radius) * exp(-2 * radius);
}

kernel void color_matrix(IN(uchar4, image), OUT(uchar4), IN(float4, columns)) {
    float4 c = unpack(image[CELL]);
    out[CELL] = pack(columns[0] * c.x + columns[1] * c.y + columns[2] * c.z + columns[3] * c.w);
}

kernel void vignette(IN(uchar4, image), OUT(uchar4), float cx, float cy, float reach) {
    float4 color = unpack(image[CELL]);
    float dx = X - cx, dy = Y - cy, shade = 1 / (1 + exp((sqrt(dx * dx + dy * dy) / reach - 0.7f) * 12));
    out[CELL] = pack(color * (float4)(shade, shade, shade, 1));
}

kernel void curves(IN(uchar4, image), OUT(uchar4), IN(uchar, table)) {
    uchar4 p = image[CELL];
    out[CELL] = (uchar4)(table[p.x], table[p.y], table[p.z], p.w);
}

kernel void from_yuv(IN(uchar, grey), IN(uchar2, chroma), OUT(uchar4)) {
    int luma = 298 * (grey[CELL] - 16) + 128;
    int2 vu = convert_int2(chroma[Y / 2 * ((W + 1) / 2) + X / 2]) - 128;
    int4 color = (int4)(luma + 409 * vu.x, luma - 100 * vu.y - 208 * vu.x, luma + 516 * vu.y, 255 << 8);
    out[CELL] = convert_uchar4(clamp(color >> 8, 0, 255));
}

kernel void gelu(IN(float, values), OUT(float)) {
    float v = values[CELL];
    out[CELL] = 0.5f * v * (1 + tanh(0.7978846f * (v + 0.044715f * v * v * v)));
}

kernel void softplus(IN(float, values), OUT(float)) { out[CELL] = log(1 + exp(values[CELL])); }

kernel void sobel(IN(uchar, grey), OUT(uchar)) {
    int v[9];
    for (int i = 0; i < 9; i++) v[i] = AT(grey, X + i % 3 - 1, Y + i / 3 - 1);
    int across = v[2] + 2 * v[5] + v[8] - v[0] - 2 * v[3] - v[6];
    int down = v[6] + 2 * v[7] + v[8] - v[0] - 2 * v[1] - v[2];
    out[CELL] = min((int)(abs(across) + abs(down)), 255);
}

kernel void median(IN(uchar, grey), OUT(uchar)) {
    int v[9];
#pragma unroll
    for (int i = 0; i < 9; i++) v[i] = AT(grey, X + i % 3 - 1, Y + i / 3 - 1);
#pragma unroll
    for (int pass = 0; pass < 5; pass++) {
#pragma unroll
        for (int i = 0; i < 8 - pass; i++) {
            int low = min(v[i], v[i + 1]);
            v[i + 1] = max(v[i], v[i + 1]);
            v[i] = low;
        }
    }
    out[CELL] = v[4];
}

kernel void box_blur(IN(uchar4, image), OUT(uchar4), int radius) {
    int4 sum = 0;
    for (int dy = -radius; dy <= radius; dy++) {
        for (int dx = -radius; dx <= radius; dx++) sum += convert_int4(AT(image, X + dx, Y + dy));
    }
    out[CELL] = convert_uchar4(sum / ((2 * radius + 1) * (2 * radius + 1)));
}

kernel void gaussian(IN(uchar4, image), OUT(uchar4), IN(float, weights), int radius) {
    float4 sum = 0;
    for (int i = -radius; i <= radius; i++) {
        sum += convert_float4(image[Y * W + clamp(X + i, 0, W - 1)]) * weights[i + radius];
    }
    out[CELL] = to_bytes(sum + 0.5f);
}

kernel void swirl(IN(uchar4, image), OUT(uchar4), float angle) {
    float dx = X - W * 0.5f, dy = Y - H * 0.5f, turn = angle * exp(-(dx * dx + dy * dy) / (H * H * 0.1f));
    float c = cos(turn), s = sin(turn);
    out[CELL] = AT(image, (int)(W * 0.5f + dx * c - dy * s), (int)(H * 0.5f + dx * s + dy * c));
}

kernel void rotated(IN(uchar4, image), OUT(uchar4), float c, float s) {
    float dx = X - W * 0.5f, dy = Y - H * 0.5f;
    float u = clamp(W * 0.5f + dx * c - dy * s, 0.0f, W - 1.001f);
    float v = clamp(H * 0.5f + dx * s + dy * c, 0.0f, H - 1.001f);
    int column = u, row = v;
    global const uchar4 *p = image + row * W + column;
    float4 top = mix(convert_float4(p[0]), convert_float4(p[1]), u - column);
    float4 bottom = mix(convert_float4(p[W]), convert_float4(p[W + 1]), u - column);
    out[CELL] = to_bytes(mix(top, bottom, v - row) + 0.5f);
}

kernel void quarter_turn(IN(uchar4, image), OUT(uchar4)) { out[X * H + H - 1 - Y] = image[CELL]; }

kernel void gravity(IN(float4, bodies), OUT(float4)) {
    float3 own = bodies[X].xyz, pull = 0;
    for (int i = 0; i < W; i++) {
        float3 apart = bodies[i].xyz - own;
        float inverse = rsqrt(dot(apart, apart) + 0.01f);
        pull += apart * (bodies[i].w * inverse * inverse * inverse);
    }
    out[X] = (float4)(pull, 0);
}

kernel void advance(IN(float4, particles), OUT(float4), float dt) {
    float2 velocity = particles[X].zw;
    velocity *= 1 - 0.1f * dt * sqrt(velocity.x * velocity.x + velocity.y * velocity.y);
    velocity.y -= 9.81f * dt;
    float2 position = particles[X].xy + velocity * dt;
    if (position.y < 0) {
        position.y = -position.y;
        velocity.y *= -0.8f;
    }
    out[X] = (float4)(position, velocity);
}

kernel void histogram(IN(uchar4, image), global int *bins) {
    uchar4 p = image[CELL];
    atomic_inc(&bins[(77 * p.x + 150 * p.y + 29 * p.z) >> 8]);
}

kernel void squared_error(IN(uchar4, a), IN(uchar4, b), OUT(long), int run) {
    long total = 0;
    for (int i = X * run; i < (X + 1) * run; i++) {
        int4 error = convert_int4(a[i]) - convert_int4(b[i]);
        total += error.x * error.x + error.y * error.y + error.z * error.z;
    }
    out[X] = total;
}

kernel void extremes(IN(float, values), OUT(float2), int run) {
    float low = 1e30f, high = -1e30f;
    for (int i = X * run; i < (X + 1) * run; i++) {
        low = fmin(low, values[i]);
        high = fmax(high, values[i]);
    }
    out[X] = (float2)(low, high);
}

kernel void integral(IN(uchar, grey), OUT(int), int width, int height) {
    for (int y = 0; y < height; y++) {
        int row = 0;
        for (int x = 0; x < width; x++) {
            row += grey[y * width + x];
            out[y * width + x] = row + (y > 0 ? out[(y - 1) * width + x] : 0);
        }
    }
}
