#pragma version(1)
#pragma rs java_package_name(org.rsfront.benchmarks)

int32_t *bins;

void RS_KERNEL histogram(uchar4 in) {
    rsAtomicInc(&bins[(77 * in.r + 150 * in.g + 29 * in.b) >> 8]);
}

#pragma rs reduce(squared_error) accumulator(add_error) combiner(add)

static void add_error(long *total, uchar4 a, uchar4 b) {
    int4 error = convert_int4(a) - convert_int4(b);
    *total += error.r * error.r + error.g * error.g + error.b * error.b;
}

static void add(long *total, const long *other) { *total += *other; }

#pragma rs reduce(extremes) initializer(start) accumulator(widen) combiner(join)

static void start(float2 *range) { *range = (float2){1e30f, -1e30f}; }
static void widen(float2 *range, float v) { *range = (float2){fmin(range->x, v), fmax(range->y, v)}; }
static void join(float2 *range, const float2 *other) {
    *range = (float2){fmin(range->x, other->x), fmax(range->y, other->y)};
}

// A summed-area table, made by one thread.
void integral(rs_allocation grey, rs_allocation sums) {
    for (uint32_t y = 0; y < rsAllocationGetDimY(grey); y++) {
        int row = 0;
        for (uint32_t x = 0; x < rsAllocationGetDimX(grey); x++) {
            row += rsGetElementAt_uchar(grey, x, y);
            rsSetElementAt_int(sums, row + (y > 0 ? rsGetElementAt_int(sums, x, y - 1) : 0), x, y);
        }
    }
}
