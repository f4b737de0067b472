// Integer-only builtins. min, max and clamp are in common.rs.
#include "primitives.rsh"

#define DEFINE_INTEGER_BUILTINS(Signed, Unsigned, bits)                                       \
    Unsigned BUILTIN abs(Signed v) { return v < 0 ? -v : v; }                                 \
    Unsigned BUILTIN clz(Unsigned v) { return __clz((uint)v) - (32 - bits); }                 \
    Signed BUILTIN clz(Signed v) { return clz((Unsigned)v); }                                 \
    Signed BUILTIN rsClamp(Signed v, Signed low, Signed high) { return clamp(v, low, high); } \
    Unsigned BUILTIN rsClamp(Unsigned v, Unsigned low, Unsigned high) { return clamp(v, low, high); }

DEFINE_INTEGER_BUILTINS(char, uchar, 8)
DEFINE_INTEGER_BUILTINS(short, ushort, 16)
DEFINE_INTEGER_BUILTINS(int, uint, 32)
