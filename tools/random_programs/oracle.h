// The prelude with which clang builds a random program as plain C. It defines what C leaves undefined,
// following the language reference, and shares no code with the compiler.
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef _Float16 half;

#define VECTORS(T)                                       \
    typedef T T##2 __attribute__((ext_vector_type(2))); \
    typedef T T##3 __attribute__((ext_vector_type(3))); \
    typedef T T##4 __attribute__((ext_vector_type(4)));
#define INTEGER(T, low, high) \
    VECTORS(T) static inline T to_##T(double v) { return v != v ? 0 : v <= low ? low : v >= high ? high : (T)v; }

INTEGER(char, -128, 127)
INTEGER(uchar, 0, 255)
INTEGER(short, -32768, 32767)
INTEGER(ushort, 0, 65535)
INTEGER(int, (-__INT_MAX__ - 1), __INT_MAX__)
INTEGER(uint, 0, ~0u)
INTEGER(long, (-__LONG_MAX__ - 1), __LONG_MAX__)
INTEGER(ulong, 0, ~0ul)
VECTORS(half)
VECTORS(float)
VECTORS(double)

#define RS_KERNEL
#define LET(name, value) __auto_type name = (value)
#define LANES(T, n, lane) T r_; for (int i_ = 0; i_ < n; i_++) r_[i_] = lane; r_
#define EACH(T, n, f, a) ({ LET(a_, a); LANES(T, n, f(a_[i_])); })
#define EACH2(T, n, f, a, b) ({ LET(a_, a); LET(b_, b); LANES(T, n, f(a_[i_], b_[i_])); })
#define EACH3(T, n, f, a, b, c) ({ LET(a_, a); LET(b_, b); LET(c_, c); LANES(T, n, f(a_[i_], b_[i_], c_[i_])); })

// Both operands get their common type.
#define WITH(a, b, result) ({ LET(s_, a); LET(t_, b); __typeof__(s_ + t_) p_ = s_, q_ = t_; result; })
#define BY_MINUS_ONE (q_ < 0 && q_ == -1)
#define DIVIDE(a, b) WITH(a, b, q_ == 0 ? 0 : BY_MINUS_ONE ? -p_ : p_ / q_)
#define REMAINDER(a, b) WITH(a, b, q_ == 0 ? p_ : BY_MINUS_ONE ? 0 : p_ % q_)
#define MIN(a, b) WITH(a, b, q_ != q_ || p_ < q_ ? p_ : q_)
#define MAX(a, b) WITH(a, b, q_ != q_ || p_ > q_ ? p_ : q_)
#define CLAMP(v, low, high) MIN(MAX(v, low), high)
#define ABS(a) ({ LET(s_, a); s_ < 0 ? -s_ : s_; })
#define CLZ(a) ({ LET(s_, a); int n_ = 0, top_ = 8 * sizeof s_ - 1; while (n_ <= top_ && !(s_ >> (top_ - n_) & 1)) n_++; n_; })
#define SHIFT(a, op, count) ({ LET(s_, a); s_ op ((count) & (8 * sizeof(+s_) - 1)); })

int clamps, faulted;
static char discarded[32] __attribute__((aligned(32)));

static int check_index(long index, long length) {
    if (index >= 0 && index < length) return index;
    faulted |= !clamps;
    return index < 0 ? 0 : length - 1;
}

typedef struct { char *cells; int width, height; } rs_allocation;
#define rsAllocationGetDimX(a) ((uint)(a).width)
#define rsAllocationGetDimY(a) ((uint)(a).height)

static void *get_cell_address(rs_allocation a, int size, int x, int y, int writes) {
    int column = check_index(x, a.width), row = check_index(y, a.height);
    return writes && (column != x || row != y) ? discarded : a.cells + ((long)row * a.width + column) * size;
}
#define GET(T, a, x, y) (*(T *)get_cell_address(a, sizeof(T), x, y, 0))
#define SET(T, a, value, x, y) (*(T *)get_cell_address(a, sizeof(T), x, y, 1) = (value))

#define rsAtomicInc(p) (*(p) += 1)
#define rsAtomicDec(p) (*(p) -= 1)
#define rsAtomicAdd(p, v) (*(p) += (v))
#define rsAtomicSub(p, v) (*(p) -= (v))
#define rsAtomicOr(p, v) (*(p) |= (v))
#define rsAtomicXor(p, v) (*(p) ^= (v))
#define rsAtomicMax(p, v) ({ LET(at_, p); *at_ = MAX(*at_, v); })
#define rsAtomicMin(p, v) ({ LET(at_, p); *at_ = MIN(*at_, v); })
