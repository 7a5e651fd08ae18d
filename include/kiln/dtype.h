#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "kiln/api.h"

namespace kiln {

/// The type of a tensor's elements. f8e4m3 has no infinity, like PyTorch's float8_e4m3fn.
///
/// f4e2m1, i4 and u4 go two to a byte, with the even element in the low half. f8e8m0 is a power of two.
enum class DType : std::uint8_t {
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f8e4m3,
  f8e5m2,
  f16,
  bf16,
  f32,
  f64,
  c64,
  c128,
  f8e8m0,
  f4e2m1,
  i4,
  u4
};

/// The bytes in one element. Throws TypeError for a dtype of four bits, or a value that is no DType.
KILN_API std::size_t size_of(DType dtype);

/// The bits in one element. Throws TypeError for a value that is no DType.
KILN_API std::size_t bits_of(DType dtype);

/// The name that manifests and messages use: "f16", "bool". Throws TypeError for a value that is no DType.
KILN_API std::string_view name_of(DType dtype);

/// A C++ type that has a dtype.
template <class T>
concept Element = (std::is_integral_v<T> && sizeof(T) <= 8) || std::is_same_v<T, float> || std::is_same_v<T, double> ||
                  std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;

/// The dtype that holds a T.
template <Element T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    return sizeof(T) == 1 ? DType::i8 : sizeof(T) == 2 ? DType::i16 : sizeof(T) == 4 ? DType::i32 : DType::i64;
  } else if constexpr (std::is_integral_v<T>) {
    return sizeof(T) == 1 ? DType::u8 : sizeof(T) == 2 ? DType::u16 : sizeof(T) == 4 ? DType::u32 : DType::u64;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::f32 : DType::f64;
  } else {
    return sizeof(T) == 8 ? DType::c64 : DType::c128;
  }
}

}  // namespace kiln
