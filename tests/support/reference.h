// What the dtypes mean, worked out slowly and with none of the library's code.
#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include <kiln/kiln.h>

namespace kiln::testing {

/// Holds any element of any dtype exactly.
using Real = long double;
using Value = std::complex<Real>;
using Values = std::vector<Value>;
static_assert(std::numeric_limits<Real>::digits >= 64);

inline constexpr std::array all_dtypes = {
    DType::boolean, DType::i8,     DType::i16, DType::i32,  DType::i64, DType::u8,  DType::u16, DType::u32, DType::u64,
    DType::f8e4m3,  DType::f8e5m2, DType::f16, DType::bf16, DType::f32, DType::f64, DType::c64, DType::c128};
inline constexpr std::array integer_dtypes = {DType::i8, DType::i16, DType::i32, DType::i64,
                                              DType::u8, DType::u16, DType::u32, DType::u64};
inline constexpr std::array small_floats = {DType::f8e4m3, DType::f8e5m2, DType::f16, DType::bf16};

enum class Kind : std::uint8_t { boolean, integer, floating, complex };

Kind kind_of(DType dtype);
std::int64_t bytes_of(DType dtype);

/// The range of an integer dtype.
Real lowest(DType dtype);
Real highest(DType dtype);

/// Writes one element. A float is rounded to nearest even, and an integer wraps.
void encode(DType dtype, Value value, std::uint8_t* bytes);
Value decode(DType dtype, const std::uint8_t* bytes);

/// What cast() should give.
Value convert(Value value, DType from, DType to);

/// The common dtype of two tensors, if they have one.
std::optional<DType> promote(DType a, DType b);

/// The dtype that arithmetic on `dtype` is done in.
DType compute_type(DType dtype);

/// Tells 0 from -0, and takes any NaN for any other.
bool identical(Value a, Value b);

}  // namespace kiln::testing
