// What CUDA C has built in, for g++. Fibers take turns, so atomic operations need no care.
#define __global__
#define __device__ static
#define __noinline__
#define __forceinline__
#define __launch_bounds__(threads)
#define __shared__ static

struct StandinIndex { unsigned x; };
extern "C" StandinIndex threadIdx, blockIdx;
extern "C" void __syncthreads();

extern "C" unsigned long long standin_shuffle(unsigned long long bits, int lanes_apart);
template <typename T> static T __shfl_xor_sync(unsigned members, T value, int lanes_apart) {
  union { unsigned long long bits; T value; } both = {0};
  both.value = value;
  both.bits = standin_shuffle(both.bits, lanes_apart);
  return both.value;
}

#define UNARY(name) extern "C" double name(double); extern "C" float name##f(float);
#define BINARY(name) extern "C" double name(double, double); extern "C" float name##f(float, float);
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)
UNARY(sqrt) UNARY(cbrt) UNARY(erf) UNARY(erfc) UNARY(lgamma)
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint)
BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(copysign) BINARY(fmod)

// The C library lacks these. Its long doubles have the range and the digits to make them plainly.
#define ROOT_PI 1.7724538509055160273L
static inline double erfcx(long double x) {
  long double u = 1 / (2 * x * x);
  return x < 100 ? __builtin_expl(x * x) * __builtin_erfcl(x) : (1 - u * (1 - 3 * u * (1 - 5 * u))) / (x * ROOT_PI);
}
static inline long double erfcinv(long double x) {
  if (x > 1) return -erfcinv(2 - x);
  long double y = __builtin_sqrtl(0 - __builtin_logl(x));
  for (int i = 0; i < 9 && x > 0; i++) y += __builtin_logl(__builtin_erfcl(y) / x) * erfcx(y) * ROOT_PI / 2;
  return y;
}
static inline double erfinv(double x) { return erfcinv(1.0L - x); }
static inline double normcdfinv(double x) { return 0 - __builtin_sqrtl(2) * erfcinv(2 * x); }
#define SINGLE(name) static inline float name##f(float x) { return name(x); }
SINGLE(erfcx) SINGLE(erfinv) SINGLE(normcdfinv)

static inline float __int_as_float(int bits) { union { int i; float f; } both = {bits}; return both.f; }

// CuPy compiles with -ftz=true.
static inline float flushed(float x) { return __builtin_fabsf(x) < __FLT_MIN__ ? x * 0 : x; }

#define ATOMIC_ADD(T) static inline T atomicAdd(T* at, T value) { T old = *at; *at += value; return old; }
ATOMIC_ADD(unsigned) ATOMIC_ADD(unsigned long long) ATOMIC_ADD(float) ATOMIC_ADD(double)

static inline void atomicMax(unsigned long long* at, unsigned long long value) { if (value > *at) *at = value; }

static inline unsigned atomicCAS(unsigned* at, unsigned expected, unsigned value) {
  unsigned old = *at;
  if (old == expected) *at = value;
  return old;
}
