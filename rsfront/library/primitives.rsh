// Primitives, which each back end implements. The rest of the library uses only these and plain C.
#define BUILTIN __attribute__((overloadable))

// Exact, or correctly rounded. fmin and fmax ignore a NaN operand. The float overloads are hidden from double
// code, where they would make a call with a float literal ambiguous.
#ifndef DOUBLE_PRECISION
float BUILTIN __fabs(float);
float BUILTIN __floor(float);
float BUILTIN __ceil(float);
float BUILTIN __trunc(float);
float BUILTIN __rint(float);
float BUILTIN __sqrt(float);
float BUILTIN __fmin(float, float);
float BUILTIN __fmax(float, float);
float BUILTIN __copysign(float, float);
float BUILTIN __fma(float, float, float);
#endif
double BUILTIN __fabs(double);
double BUILTIN __floor(double);
double BUILTIN __ceil(double);
double BUILTIN __trunc(double);
double BUILTIN __rint(double);
double BUILTIN __sqrt(double);
double BUILTIN __fmin(double, double);
double BUILTIN __fmax(double, double);
double BUILTIN __copysign(double, double);
double BUILTIN __fma(double, double, double);

// Bit casts.
uint BUILTIN __bits(float);
ulong BUILTIN __bits(double);
ushort BUILTIN __bits(half);
float BUILTIN __from_bits(uint);
double BUILTIN __from_bits(ulong);
half BUILTIN __from_bits(ushort);

// Leading zeros; 32 for 0.
uint BUILTIN __clz(uint);

// Returns the condition, with a hint that it is unlikely: the back end emits a branch, not a select.
bool BUILTIN __rarely(bool);

// A constant: whether the calling script has relaxed precision.
bool BUILTIN __relaxed(void);
