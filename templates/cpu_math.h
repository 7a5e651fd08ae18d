// CUDA's math functions and intrinsics, for the cpu device. Declared by hand, since <cmath> is slow to compile.
#pragma once

#define KILN_C_MATH1(name)                  \
  extern "C" double name(double) noexcept;  \
  extern "C" float name##f(float) noexcept; \
  inline float name(float x) { return name##f(x); }
#define KILN_C_MATH2(name)                         \
  extern "C" double name(double, double) noexcept; \
  extern "C" float name##f(float, float) noexcept; \
  inline float name(float x, float y) { return name##f(x, y); }
#define KILN_OWN_MATH1(name, formula)                              \
  inline double name(double x) { return formula; }                 \
  inline float name##f(float x) { return float(name(double(x))); } \
  inline float name(float x) { return name##f(x); }

KILN_C_MATH1(fabs)
KILN_C_MATH1(sqrt)
KILN_C_MATH1(cbrt)
KILN_C_MATH1(exp)
KILN_C_MATH1(exp2)
KILN_C_MATH1(exp10)
KILN_C_MATH1(expm1)
KILN_C_MATH1(log)
KILN_C_MATH1(log2)
KILN_C_MATH1(log10)
KILN_C_MATH1(log1p)
KILN_C_MATH1(logb)
KILN_C_MATH1(sin)
KILN_C_MATH1(cos)
KILN_C_MATH1(tan)
KILN_C_MATH1(asin)
KILN_C_MATH1(acos)
KILN_C_MATH1(atan)
KILN_C_MATH1(sinh)
KILN_C_MATH1(cosh)
KILN_C_MATH1(tanh)
KILN_C_MATH1(asinh)
KILN_C_MATH1(acosh)
KILN_C_MATH1(atanh)
KILN_C_MATH1(erf)
KILN_C_MATH1(erfc)
KILN_C_MATH1(lgamma)
KILN_C_MATH1(tgamma)
KILN_C_MATH1(floor)
KILN_C_MATH1(ceil)
KILN_C_MATH1(trunc)
KILN_C_MATH1(round)
KILN_C_MATH1(rint)
KILN_C_MATH1(nearbyint)
KILN_C_MATH2(pow)
KILN_C_MATH2(atan2)
KILN_C_MATH2(hypot)
KILN_C_MATH2(copysign)
KILN_C_MATH2(fmod)
KILN_C_MATH2(remainder)
KILN_C_MATH2(fmax)
KILN_C_MATH2(fmin)
KILN_C_MATH2(fdim)
KILN_C_MATH2(nextafter)

extern "C" {
double fma(double, double, double) noexcept;
float fmaf(float, float, float) noexcept;
double ldexp(double, int) noexcept;
float ldexpf(float, int) noexcept;
double scalbn(double, int) noexcept;
float scalbnf(float, int) noexcept;
double frexp(double, int*) noexcept;
float frexpf(float, int*) noexcept;
double modf(double, double*) noexcept;
float modff(float, float*) noexcept;
void sincos(double, double*, double*) noexcept;
void sincosf(float, float*, float*) noexcept;
int ilogb(double) noexcept;
int ilogbf(float) noexcept;
long lrint(double) noexcept;
long lrintf(float) noexcept;
long long llrint(double) noexcept;
long long llrintf(float) noexcept;
long lround(double) noexcept;
long lroundf(float) noexcept;
long long llround(double) noexcept;
long long llroundf(float) noexcept;
int abs(int) noexcept;
long labs(long) noexcept;
long long llabs(long long) noexcept;
}
inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
inline float ldexp(float x, int exponent) { return ldexpf(x, exponent); }

// Newton's method on log(erfc), which is concave, so it converges from a start that is too large.
inline double kiln_inverse_erfc(double y) {
  if (!(y > 0 && y <= 1))
    return y == 0 ? __builtin_inf() : y > 1 && y <= 2 ? -kiln_inverse_erfc(2 - y) : __builtin_nan("");
  double x = sqrt(-log(y));
  for (int i = 0; i < 8; ++i) x += log(erfc(x) / y) * erfc(x) * exp(x * x) * 0.88622692545275801365;
  return x;
}
inline double kiln_inverse_erf(double y) {
  if (!(fabs(y) < 0.5)) return copysign(kiln_inverse_erfc(1 - fabs(y)), y);
  double x = y * 0.88622692545275801365;
  for (int i = 0; i < 4 && y != 0; ++i) x -= (erf(x) - y) * exp(x * x) * 0.88622692545275801365;
  return x;
}

KILN_OWN_MATH1(rsqrt, 1 / sqrt(x))
KILN_OWN_MATH1(rcbrt, 1 / cbrt(x))
KILN_OWN_MATH1(erfinv, kiln_inverse_erf(x))
KILN_OWN_MATH1(erfcinv, kiln_inverse_erfc(x))
KILN_OWN_MATH1(normcdf, erfc(x * -0.70710678118654752440) / 2)
KILN_OWN_MATH1(normcdfinv, kiln_inverse_erfc(2 * x) * -1.41421356237309504880)
KILN_OWN_MATH1(sinpi, sin(remainder(x, 2.0) * 3.14159265358979323846))
KILN_OWN_MATH1(cospi, cos(remainder(x, 2.0) * 3.14159265358979323846))

// Like CUDA's, these take mixed types and pass over a NaN.
template <class A, class B>
auto min(A a, B b) -> decltype(a + b) {
  return decltype(a + b)(a) < decltype(a + b)(b) || b != b ? a : b;
}
template <class A, class B>
auto max(A a, B b) -> decltype(a + b) {
  return decltype(a + b)(a) > decltype(a + b)(b) || b != b ? a : b;
}

template <class To, class From>
To kiln_same_bits(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}
inline int __float_as_int(float x) { return kiln_same_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return kiln_same_bits<unsigned>(x); }
inline float __int_as_float(int x) { return kiln_same_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return kiln_same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return kiln_same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return kiln_same_bits<double>(x); }

inline float __expf(float x) { return expf(x); }
inline float __exp10f(float x) { return exp10f(x); }
inline float __logf(float x) { return logf(x); }
inline float __log2f(float x) { return log2f(x); }
inline float __log10f(float x) { return log10f(x); }
inline float __sinf(float x) { return sinf(x); }
inline float __cosf(float x) { return cosf(x); }
inline float __tanf(float x) { return tanf(x); }
inline float __powf(float x, float y) { return powf(x, y); }
inline void __sincosf(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline float __fdividef(float a, float b) { return a / b; }
inline float fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline int __float2int_rn(float x) { return x != x ? 0 : int(fmin(fmax(rint(double(x)), -0x1p31), 0x1p31 - 1)); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __brev(unsigned x) {
  unsigned mirrored = 0;
  for (int bit = 0; bit < 32; ++bit) mirrored |= (x >> bit & 1) << (31 - bit);
  return mirrored;
}
inline int __mulhi(int a, int b) { return int(static_cast<long>(a) * b >> 32); }
inline unsigned __umulhi(unsigned a, unsigned b) { return unsigned(static_cast<unsigned long>(a) * b >> 32); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned long long>(static_cast<unsigned __int128>(a) * b >> 64);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return unsigned((static_cast<unsigned long>(high) << 32 | low) >> (shift & 31));
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const unsigned long bytes = static_cast<unsigned long>(high) << 32 | low;
  unsigned picked = 0;
  for (int k = 0; k < 4; ++k) picked |= unsigned(bytes >> (selectors >> 4 * k & 7) * 8 & 255) << 8 * k;
  return picked;
}
