// The freestanding C headers. Each one defines the macro that selects its section, then includes this file.

#ifdef __RS_STDDEF
typedef long ptrdiff_t;
#define offsetof(type, member) __builtin_offsetof(type, member)
#undef __RS_STDDEF
#endif

#ifdef __RS_STDARG
typedef const char *va_list;
va_list __rs_extra_arguments(void);
#define __RS_ARG_SIZE(type) ((sizeof(type) + 7) / 8 * 8)
#define va_start(list, last) ((void)((list) = __rs_extra_arguments()))
#define va_arg(list, type) (*(__typeof__(type) *)(((list) += __RS_ARG_SIZE(type)) - __RS_ARG_SIZE(type)))
#define va_copy(list, other) ((void)((list) = (other)))
#define va_end(list) ((void)(list))
#undef __RS_STDARG
#endif

#ifdef __RS_STDINT
typedef long intptr_t, intmax_t;
typedef unsigned long uintptr_t, uintmax_t;
#define INT8_MIN (-128)
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT16_MIN (-32768)
#define INT16_MAX 32767
#define UINT16_MAX 65535
#define INT32_MIN (-INT32_MAX - 1)
#define INT32_MAX __INT32_MAX__
#define UINT32_MAX __UINT32_MAX__
#define INT64_MIN (-INT64_MAX - 1)
#define INT64_MAX __INT64_MAX__
#define UINT64_MAX __UINT64_MAX__
#define SIZE_MAX __SIZE_MAX__
#define INT32_C(value) value
#define UINT32_C(value) value##U
#define INT64_C(value) value##L
#define UINT64_C(value) value##UL
#undef __RS_STDINT
#endif

#ifdef __RS_LIMITS
#define CHAR_BIT 8
#define CHAR_MIN (-128)
#define CHAR_MAX 127
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-INT_MAX - 1)
#define INT_MAX __INT_MAX__
#define UINT_MAX __UINT32_MAX__
#define LONG_MIN (-LONG_MAX - 1)
#define LONG_MAX __LONG_MAX__
#define ULONG_MAX __UINT64_MAX__
#define LLONG_MIN (-LLONG_MAX - 1)
#define LLONG_MAX __LONG_LONG_MAX__
#define ULLONG_MAX (2ULL * LLONG_MAX + 1)
#undef __RS_LIMITS
#endif

#ifdef __RS_FLOAT
#define FLT_RADIX 2
#define FLT_DIG __FLT_DIG__
#define FLT_MANT_DIG __FLT_MANT_DIG__
#define FLT_EPSILON __FLT_EPSILON__
#define FLT_MIN __FLT_MIN__
#define FLT_MAX __FLT_MAX__
#define FLT_MIN_EXP __FLT_MIN_EXP__
#define FLT_MAX_EXP __FLT_MAX_EXP__
#define DBL_DIG __DBL_DIG__
#define DBL_MANT_DIG __DBL_MANT_DIG__
// The casts select the double maths builtins, which a bare literal does not.
#define DBL_EPSILON ((double)__DBL_EPSILON__)
#define DBL_MIN ((double)__DBL_MIN__)
#define DBL_MAX ((double)__DBL_MAX__)
#define DBL_MIN_EXP __DBL_MIN_EXP__
#define DBL_MAX_EXP __DBL_MAX_EXP__
#undef __RS_FLOAT
#endif
