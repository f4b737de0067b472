// Integers are unsigned, so that overflow wraps. Signed operations convert explicitly.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;

#define INLINE static __device__ __forceinline__

namespace rs {

INLINE i32 as_signed(u32 a) { return a; }
INLINE i64 as_signed(u64 a) { return a; }

// Branch-free, so that divisions by the same divisor share its reciprocal.
template <class T> INLINE T udiv(T a, T b) { return a / (b | !b) * (b != 0); }
template <class T> INLINE T urem(T a, T b) { return a - udiv(a, b) * b; }
// Division by 0 or -1 is computed as multiplication, which cannot trap.
template <class T> INLINE T sdiv(T a, T b) {
  bool is_special = T(b + 1) <= 1;
  return T(as_signed(a) / as_signed(is_special ? T(1) : b)) * (is_special ? b : T(1));
}
template <class T> INLINE T srem(T a, T b) { return a - sdiv(a, b) * b; }
template <class T> INLINE T smin(T a, T b) { return min(as_signed(a), as_signed(b)); }
template <class T> INLINE T smax(T a, T b) { return max(as_signed(a), as_signed(b)); }

// The conversion instructions saturate, but only some convert NaN to 0.
template <class To, class From> INLINE To saturate(From a) { return a == a ? To(a) : To(0); }

template <class To, class From> INLINE To bitcast(From a) {
  To b;
  memcpy(&b, &a, sizeof b);
  return b;
}
INLINE u32 to_half(float a) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(a));
  return bits;
}
INLINE float from_half(u32 bits) {
  float a;
  asm("cvt.f32.f16 %0, %1;" : "=f"(a) : "h"(u16(bits)));
  return a;
}

// Conversions have an eighth of the throughput of additions. This ORs the byte into the mantissa of 2^23.
INLINE float byte_to_float(u32 word, int byte) {
  return __uint_as_float(__byte_perm(word, 0x4B000000, 0x7440 + byte)) - 8388608.0f;
}

#define APPROXIMATE(name, instruction)                      \
  INLINE float name(float a) {                              \
    asm(instruction ".f32 %0, %1;" : "=f"(a) : "f"(a));     \
    return a;                                               \
  }
APPROXIMATE(ex2_approx_ftz, "ex2.approx.ftz")
APPROXIMATE(rcp_approx, "rcp.approx")
APPROXIMATE(sqrt_approx, "sqrt.approx")
APPROXIMATE(rsqrt_approx, "rsqrt.approx")
INLINE float div_full(float a, float b) {
  asm("div.full.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
}

// The `word` of the lane `distance` higher. The last warp of a block may be partial.
INLINE u32 shuffle_down(u32 word, u32 distance) {
  u32 threads = blockDim.x * blockDim.y - ((threadIdx.y * blockDim.x + threadIdx.x) & ~31);
  return __shfl_down_sync(threads >= 32 ? ~0u : (1u << threads) - 1, word, distance);
}

// N contiguous values, which are loaded and stored in the widest chunks that their size allows.
template <class T, int N> struct Vector {
  enum : int { BYTES = sizeof(T) * N, CHUNK = (BYTES & -BYTES) > 16 ? 16 : BYTES & -BYTES };
  alignas(CHUNK) T elements[N];
};

INLINE u8 *to_global_pointer(u64 address) {
  u8 *pointer = (u8 *)address;
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

template <int BYTES> struct Chunk;
template <> struct Chunk<1> { typedef u8 Type; };
template <> struct Chunk<2> { typedef u16 Type; };
template <> struct Chunk<4> { typedef u32 Type; };
template <> struct Chunk<8> { typedef uint2 Type; };
template <> struct Chunk<16> { typedef uint4 Type; };

// Loads through the read-only cache, so the memory must not change during the launch.
template <class VectorType> INLINE VectorType load_read_only(const u8 *from) {
  typedef typename Chunk<VectorType::CHUNK>::Type Type;
  Type chunks[VectorType::BYTES / VectorType::CHUNK];
#pragma unroll
  for (int i = 0; i < VectorType::BYTES / VectorType::CHUNK; i++) chunks[i] = __ldg((const Type *)from + i);
  VectorType vector;
  memcpy(&vector, chunks, VectorType::BYTES);
  return vector;
}

// ALIGN is the proven alignment. A misaligned access would invalidate the CUDA context.
// Byte accesses are volatile, or NVRTC merges their path with the aligned one and removes the test.
template <class T, int N, int ALIGN, bool READ_ONLY = false> INLINE Vector<T, N> read(const u8 *from) {
  typedef Vector<T, N> VectorType;
  if (ALIGN >= VectorType::CHUNK || u64(from) % VectorType::CHUNK == 0) {
    if constexpr (READ_ONLY) return load_read_only<VectorType>(from);
    else return *(const VectorType *)from;
  }
  VectorType vector;
  if (ALIGN >= sizeof(T) || u64(from) % sizeof(T) == 0) {
    for (int i = 0; i < N; i++) vector.elements[i] = ((const T *)from)[i];
  } else {
    u8 bytes[VectorType::BYTES];
    for (int i = 0; i < VectorType::BYTES; i++) bytes[i] = ((const volatile u8 *)from)[i];
    memcpy(&vector, bytes, VectorType::BYTES);
  }
  return vector;
}

template <class T, int N, int ALIGN> INLINE void write(u8 *to, Vector<T, N> vector) {
  typedef Vector<T, N> VectorType;
  if (ALIGN >= VectorType::CHUNK || u64(to) % VectorType::CHUNK == 0) {
    *(VectorType *)to = vector;
  } else if (ALIGN >= sizeof(T) || u64(to) % sizeof(T) == 0) {
    for (int i = 0; i < N; i++) ((T *)to)[i] = vector.elements[i];
  } else {
    for (int i = 0; i < VectorType::BYTES; i++) ((volatile u8 *)to)[i] = ((const u8 *)&vector)[i];
  }
}

// In global memory, the float instruction flushes subnormal operands and results to zero. From 2^-100 up that
// changes nothing: a subnormal is under a quarter of the addend's ULP, and no sum is subnormal.
INLINE float add_atomically(float *address, float addend) {
  if (fabsf(addend) >= 0x1p-100f) return atomicAdd(address, addend);
  for (u32 expected = *(volatile u32 *)address;;) {
    u32 sum = __float_as_uint(__fadd_rn(__uint_as_float(expected), addend));
    u32 actual = sum == expected ? expected : atomicCAS((u32 *)address, expected, sum);
    if (actual == expected) return __uint_as_float(actual);
    expected = actual;
  }
}
INLINE double add_atomically(double *address, double addend) { return atomicAdd(address, addend); }

INLINE u64 fetch_min(u64 address, u64 value) {
  asm volatile("atom.global.min.u64 %0, [%1], %2;" : "=l"(value) : "l"(address), "l"(value) : "memory");
  return value;
}

// A fault that propagates up to the kernel, which writes it to the record that the host reads.
struct Fault {
  bool is_set;
  u32 site, object, depth, calls[CALLS_KEPT];
  u64 work_item, index, limit;

  __device__ __forceinline__ void set(u32 site, u64 index, u64 limit, u32 object) {
    *this = Fault{true, site, object, 0, {}, 0, index, limit};
  }
  __device__ __forceinline__ void push_call_site(u32 call) {
    if (depth < CALLS_KEPT) calls[depth] = call;
    depth++;
  }
  // The work item's index is above each 16-bit chunk, so the minimums form the lowest work item's fault.
  __device__ __forceinline__ void write_word(u64 record, int word, u64 value) const {
#pragma unroll 1
    for (int i = 0; i < 4; i++)
      fetch_min(record + 8 * (4 * word + i), work_item << 16 | u16(value >> 16 * i));
  }
  // The record belongs to the first launch that fails, until the host has read it.
  template <bool HAS_CALLS> __device__ __forceinline__ void report(u64 record, u64 serial) const {
    if (*(volatile u64 *)to_global_pointer(record) >> 16 < work_item) return;
    if (fetch_min(record + 8 * FAULT_PIECES, serial) < serial) return;
    write_word(record, 0, index);
    write_word(record, 1, limit);
    write_word(record, 2, u64(object) << 32 | site);
    if constexpr (HAS_CALLS) {
      write_word(record, 3, depth);
      for (int i = 0; i < CALLS_KEPT; i += 2)
        write_word(record, 4 + i / 2, u64(calls[i + 1]) << 32 | calls[i]);
    }
  }
};

}  // namespace rs
