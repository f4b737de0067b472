#pragma version(1)

float gain = 1;
int radius = 1, counter;
rs_allocation source, tint, sink;
int width;

void store_width() { width = rsAllocationGetDimX(source); }
void read_first() { gain = rsGetElementAt_float(source, 0, 0); }

float RS_KERNEL scale(float in) { return in * gain; }
float RS_KERNEL add(float a, float b) { return a + b; }
float RS_KERNEL tinted(float in, int x) { return in * rsGetElementAt_float(tint, x); }
float RS_KERNEL noisy(float in) { return in + rsRand(1.0f); }
void negate(const float *in, float *out) { *out = -*in; }

int3 RS_KERNEL coordinates(float in, rs_kernel_context context, int x, int y, int z) {
    return (int3){x + 100 * rsGetDimX(context), y + 100 * rsGetDimY(context), z + 100 * rsGetDimZ(context)};
}

float RS_KERNEL diagonal(int x, int y) {
    int right = min(x + radius, (int)rsAllocationGetDimX(source) - 1);
    return rsGetElementAt_float(source, right, max(y - radius, 0));
}

float RS_KERNEL left(int x, int y) { return rsGetElementAt_float(source, x - 1, y); }
float RS_KERNEL untyped(int x, int y) { return *(const float *)rsGetElementAt(source, x, y); }

static const float *corner;
void store_pointer() { corner = rsGetElementAt(source, 0, 0); }
float RS_KERNEL load_pointer(float in) { return *corner; }

float RS_KERNEL count(float in) { return rsAtomicInc(&counter); }
float RS_KERNEL scatter(float in, int x) { rsSetElementAt_float(sink, in, x); return in; }
void read_neighbor(const float *in, float *out, uint32_t x) { *out = in[x ? -1 : 0]; }

typedef struct { double sum; long count; } Sums;
#pragma rs reduce(mean) accumulator(accumulate_sums) combiner(combine_sums) outconverter(divide)
static void accumulate_sums(Sums *sums, float in) { sums->sum += in; sums->count++; }
static void combine_sums(Sums *sums, const Sums *other) { sums->sum += other->sum; sums->count += other->count; }
static void divide(double *result, const Sums *sums) { *result = sums->sum / sums->count; }

typedef struct { float value; int2 position; } Best;
#pragma rs reduce(peak) accumulator(accumulate_best) combiner(combine_best) outconverter(get_position)
static void combine_best(Best *best, const Best *other) { if (other->value > best->value) *best = *other; }
static void accumulate_best(Best *best, float in, int x, int y) { combine_best(best, &(Best){in, {x, y}}); }
static void get_position(int2 *result, const Best *best) { *result = best->position; }
