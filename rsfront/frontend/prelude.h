// The fixed part of the prelude, which every script includes implicitly.
// prelude.py generates the enumerations, constants and function declarations.

#define RS_KERNEL __attribute__((kernel))
#define NULL ((void *)0)
#define bool _Bool
#define true 1
#define false 0

typedef char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned char uint8_t, uchar;
typedef unsigned short uint16_t, ushort;
typedef unsigned int uint32_t, uint;
typedef unsigned long uint64_t, ulong, size_t;
typedef long ssize_t;

// Without `aligned`, clang would align a 32-byte vector to 16 bytes.
#define __RS_VECTORS(T) \
    typedef T __attribute__((ext_vector_type(2))) T##2; \
    typedef T __attribute__((ext_vector_type(3), aligned(4 * sizeof(T)))) T##3; \
    typedef T __attribute__((ext_vector_type(4), aligned(4 * sizeof(T)))) T##4;
__RS_VECTORS(char)
__RS_VECTORS(uchar)
__RS_VECTORS(short)
__RS_VECTORS(ushort)
__RS_VECTORS(int)
__RS_VECTORS(uint)
__RS_VECTORS(long)
__RS_VECTORS(ulong)
__RS_VECTORS(float)
__RS_VECTORS(double)
#if RS_VERSION >= 23
typedef __fp16 half;
__RS_VECTORS(half)
#endif

typedef struct { float m[4]; } rs_matrix2x2;
typedef struct { float m[9]; } rs_matrix3x3;
typedef struct { float m[16]; } rs_matrix4x4;
typedef float4 rs_quaternion;

// No member is const, so that handles are assignable.
#define __RS_HANDLE(name) typedef struct name { const long *p, *unused1, *unused2, *unused3; } name;
__RS_HANDLE(rs_allocation)
__RS_HANDLE(rs_element)
__RS_HANDLE(rs_sampler)
__RS_HANDLE(rs_script)
__RS_HANDLE(rs_type)

typedef struct rs_script_call {
    rs_for_each_strategy_t strategy;
    uint32_t xStart, xEnd, yStart, yEnd, zStart, zEnd;
    uint32_t arrayStart, arrayEnd, array1Start, array1End, array2Start, array2End, array3Start, array3End;
} rs_script_call_t;
#if RS_VERSION >= 23
typedef const struct rs_kernel_context_t *rs_kernel_context;
#endif
#if RS_VERSION >= 24
typedef void *rs_kernel;
#endif

typedef long rs_time_t;
typedef struct {
    int tm_sec, tm_min, tm_hour, tm_mday, tm_mon, tm_year, tm_wday, tm_yday, tm_isdst;
} rs_tm;
