// The commonly used `__builtin_` functions of clang, which llvm-rs-cc accepted.
#include "primitives.rsh"

long BUILTIN __gnu_expect(long value, long expected) { return value; }
void BUILTIN __gnu_unreachable(void) {}

int BUILTIN __gnu_clz(uint v) { return __clz(v); }
int BUILTIN __gnu_ctz(uint v) { return 32 - __clz(~v & (v - 1)); }

int BUILTIN __gnu_popcount(uint v) {
    v -= v >> 1 & 0x55555555;
    v = (v & 0x33333333) + (v >> 2 & 0x33333333);
    return ((v + (v >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

int BUILTIN __gnu_popcountl(ulong v) { return __gnu_popcount((uint)v) + __gnu_popcount((uint)(v >> 32)); }
int BUILTIN __gnu_popcountll(ulong v) { return __gnu_popcountl(v); }
uint BUILTIN __gnu_bswap32(uint v) { return v << 24 | (v & 0xff00) << 8 | (v >> 8 & 0xff00) | v >> 24; }

void *BUILTIN __gnu_memcpy(void *destination, const void *source, size_t size) {
    for (size_t i = 0; i < size; i++) ((uchar *)destination)[i] = ((const uchar *)source)[i];
    return destination;
}

void *BUILTIN __gnu_memset(void *destination, int byte, size_t size) {
    for (size_t i = 0; i < size; i++) ((uchar *)destination)[i] = byte;
    return destination;
}
