// The scalar types of device code, and what can be asked about them. No standard header is used: each costs compile
// time. Constants are enumerators, since NVRTC gives a constexpr variable device memory, which makes loading slow.
#pragma once

#ifdef __CUDACC__
#define KILN_FN __device__ __forceinline__
#define KILN_MEMCPY memcpy
#define KILN_UNROLL _Pragma("unroll")
#define KILN_NO_UNROLL _Pragma("unroll 1")
#else
#define KILN_FN inline
#define KILN_MEMCPY __builtin_memcpy
#define KILN_UNROLL
#define KILN_NO_UNROLL
#endif

namespace kiln::device {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long;
using f32 = float;
using f64 = double;

enum : int { max_rank = 32 };
// The largest value that a reduction may merge.
enum : int { max_state_bytes = 64 };
// That a row kernel with other work may have.
enum : int { most_scans = 4, most_kept_values = 6 };
// That count the groups of a row<n> parameter.
enum : int { most_group_dims = 4 };
// The largest k of top_rank<k>, and the largest value that row_at() takes.
enum : int { most_ranks = 1024, looked_up_bytes = 8 };

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

template <bool Condition, class Then, class Else>
struct Choice {
  using Type = Then;
};
template <class Then, class Else>
struct Choice<false, Then, Else> {
  using Type = Else;
};
template <bool Condition, class Then, class Else>
using If = typename Choice<Condition, Then, Else>::Type;

// A value for decltype and sizeof.
template <class T>
KILN_FN T unevaluated();

struct Nothing {};
// A member that only some kernels use. NVRTC may leave a variable of over 8 KiB in local memory, however little of it
// is used, and the kernel then takes tens of times as long.
template <bool IsUsed, class T>
using OnlyIf = If<IsUsed, T, Nothing>;

template <class... Items>
struct List {};
// @when Constant
template <int Value>
struct Constant {};
// @end

// An encoded type is only ever stored: widen() gives the type to compute in, and round() goes back.
enum class Kind { boolean, integer, floating, complex, encoded };

template <class T>
constexpr Kind kind_of = Kind::integer;
template <>
inline constexpr Kind kind_of<bool> = Kind::boolean;
template <>
inline constexpr Kind kind_of<float> = Kind::floating;
template <>
inline constexpr Kind kind_of<double> = Kind::floating;

template <class T>
constexpr bool is_integer = kind_of<T> == Kind::integer;
template <class T>
constexpr bool is_floating = kind_of<T> == Kind::floating;
template <class T>
constexpr bool is_complex = kind_of<T> == Kind::complex;
template <class T>
constexpr bool is_nibble = false;
template <class T>
constexpr bool is_signed = T(-1) < T(1);

template <int Bytes>
using Unsigned = If<Bytes == 1, u8, If<Bytes == 2, u16, If<Bytes == 4, u32, u64>>>;

template <class T>
constexpr T highest = T(~u64(0) >> (64 - 8 * sizeof(T) + is_signed<T>));
template <class T>
constexpr T lowest = T(is_signed<T> ? -i64(highest<T>) - 1 : 0);

template <class To, class From>
KILN_FN To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  KILN_MEMCPY(&to, &from, sizeof(To));
  return to;
}

// @when Threshold
// A number, for exact comparison with integers of type T: the nearest T, and the sign of what is left over (or NaN).
template <class T>
struct Threshold {
  alignas(8) T nearest;
  alignas(8) float excess;
};
// @end

// A bool in memory. Any non-zero byte is true, which C++'s bool doesn't allow.
struct boolean {
  u8 bits;
  KILN_FN bool widen() const { return bits != 0; }
};
template <>
inline constexpr Kind kind_of<boolean> = Kind::encoded;

}  // namespace kiln::device
