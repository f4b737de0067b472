// The subset of NVRTC's builtins and NVIDIA's headers that clang needs for signatures and struct layouts.
#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define __CUDACC_VER_BUILD__ 0
#define __CUDA_ARCH_LIST__ __CUDA_ARCH__
#define __CUDA_RUNTIME_H__
#define __DRIVER_TYPES_H__
#define __LP64__ 1
#define CUDART_VERSION 13000
#define NULL 0
#define __INTADDR__(address) (__builtin_constant_p(0) ? (size_t)(address) : 0)
#define assert(condition) ((void)0)

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __constant__ __attribute__((constant))
#define __shared__ __attribute__((shared))
#define __managed__ __device__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __cluster_dims__(...)
#define __block_size__(...)
#define RS_KERNEL __attribute__((device, annotate("rs_kernel")))

typedef unsigned long size_t;
typedef long ptrdiff_t;
typedef long clock_t;
typedef unsigned long long cudaTextureObject_t;
typedef unsigned long long cudaSurfaceObject_t;

#define __RS_VECTOR4(name, T, bytes) struct __align__(bytes) name { T x, y, z, w; };
#define __RS_VECTORS(name, T) \
  struct name##1 { T x; }; \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; }; \
  struct name##3 { T x, y, z; }; \
  __RS_VECTOR4(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)
#define __RS_WIDE_VECTORS(name, T) \
  __RS_VECTORS(name, T) __RS_VECTOR4(name##4_16a, T, 16) __RS_VECTOR4(name##4_32a, T, 32)
__RS_VECTORS(char, signed char)
__RS_VECTORS(uchar, unsigned char)
__RS_VECTORS(short, short)
__RS_VECTORS(ushort, unsigned short)
__RS_VECTORS(int, int)
__RS_VECTORS(uint, unsigned)
__RS_VECTORS(float, float)
__RS_WIDE_VECTORS(long, long)
__RS_WIDE_VECTORS(ulong, unsigned long)
__RS_WIDE_VECTORS(longlong, long long)
__RS_WIDE_VECTORS(ulonglong, unsigned long long)
__RS_WIDE_VECTORS(double, double)
typedef struct cudaExtent { size_t width, height, depth; } cudaExtent;
typedef struct cudaPos { size_t x, y, z; } cudaPos;
typedef struct cudaPitchedPtr { void *ptr; size_t pitch, xsize, ysize; } cudaPitchedPtr;
struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

#ifndef __RS_NVIDIA_HEADERS
struct __half { unsigned short bits; __half() = default; __host__ __device__ __half(float); };
struct __nv_bfloat16 { unsigned short bits; __nv_bfloat16() = default; __host__ __device__ __nv_bfloat16(float); };
struct __align__(4) __half2 { __half x, y; };
struct __align__(4) __nv_bfloat162 { __nv_bfloat16 x, y; };
typedef __half half;
typedef __half2 half2;
typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
typedef float2 cuFloatComplex;
typedef float2 cuComplex;
typedef double2 cuDoubleComplex;
#endif
