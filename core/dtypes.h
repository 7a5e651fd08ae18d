// The facts of each dtype, and PyTorch's type promotion.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "kiln/dtype.h"

namespace kiln::detail {

// In the order of promotion. Going down needs a cast.
enum class Kind : std::uint8_t { boolean, integer, floating, complex };

struct DTypeFacts {
  DType dtype;
  std::string_view name;
  Kind kind;
  int size;  // In bytes, or 1 for a nibble.
  bool is_signed;
  DType compute;
  std::string_view other_names;
};

inline constexpr std::array<DTypeFacts, 21> dtype_table{{
    {DType::boolean, "bool", Kind::boolean, 1, false, DType::boolean, "boolean"},
    {DType::i8, "i8", Kind::integer, 1, true, DType::i8, "int8 int8_t"},
    {DType::i16, "i16", Kind::integer, 2, true, DType::i16, "int16 int16_t short"},
    {DType::i32, "i32", Kind::integer, 4, true, DType::i32, "int32 int32_t int"},
    {DType::i64, "i64", Kind::integer, 8, true, DType::i64, "int64 int64_t long"},
    {DType::u8, "u8", Kind::integer, 1, false, DType::u8, "uint8 uint8_t byte"},
    {DType::u16, "u16", Kind::integer, 2, false, DType::u16, "uint16 uint16_t"},
    {DType::u32, "u32", Kind::integer, 4, false, DType::u32, "uint32 uint32_t"},
    {DType::u64, "u64", Kind::integer, 8, false, DType::u64, "uint64 uint64_t"},
    {DType::f8e4m3, "f8e4m3", Kind::floating, 1, true, DType::f32, "e4m3 fp8e4m3 fp8_e4m3 float8_e4m3 float8_e4m3fn"},
    {DType::f8e5m2, "f8e5m2", Kind::floating, 1, true, DType::f32, "e5m2 fp8e5m2 fp8_e5m2 float8_e5m2"},
    {DType::f16, "f16", Kind::floating, 2, true, DType::f32, "fp16 float16 half"},
    {DType::bf16, "bf16", Kind::floating, 2, true, DType::f32, "bfloat16"},
    {DType::f32, "f32", Kind::floating, 4, true, DType::f32, "fp32 float32 float"},
    {DType::f64, "f64", Kind::floating, 8, true, DType::f64, "fp64 float64 double"},
    {DType::c64, "c64", Kind::complex, 8, true, DType::c64, "complex64 cfloat"},
    {DType::c128, "c128", Kind::complex, 16, true, DType::c128, "complex128 cdouble"},
    {DType::f8e8m0, "f8e8m0", Kind::floating, 1, false, DType::f32, "e8m0 ue8m0 float8_e8m0fnu"},
    {DType::f4e2m1, "f4e2m1", Kind::floating, 1, true, DType::f32, "e2m1 fp4 float4_e2m1fn float4_e2m1fn_x2"},
    {DType::i4, "i4", Kind::integer, 1, true, DType::i8, "int4"},
    {DType::u4, "u4", Kind::integer, 1, false, DType::u8, "uint4"},
}};

// Reads "f16", "float16", "half" and the like, in any letter case. Throws TypeError.
DType parse_dtype(std::string_view name);

// For dtypes that bits_of() has already accepted.
constexpr const DTypeFacts& facts(DType dtype) { return dtype_table[static_cast<std::size_t>(dtype)]; }
constexpr Kind kind_of(DType dtype) { return facts(dtype).kind; }
constexpr int bytes_of(DType dtype) { return facts(dtype).size; }
constexpr DType compute_type(DType dtype) { return facts(dtype).compute; }
constexpr bool is_small_float(DType dtype) { return compute_type(dtype) == DType::f32 && dtype != DType::f32; }
constexpr bool is_nibble(DType dtype) { return dtype >= DType::f4e2m1; }

// The dtypes of block-scaled formats are only stored. Arithmetic takes each as this one, which has all of its values.
constexpr DType arithmetic_type(DType dtype) {
  // In u8, taking a zero point from a u4 would wrap.
  if (dtype == DType::u4) return DType::i16;
  return dtype < DType::f8e8m0 ? dtype : dtype == DType::i4 ? DType::i8 : DType::bf16;
}

// The dtype of a complex number's parts; any other dtype itself.
constexpr DType part_type(DType dtype) {
  return dtype == DType::c64 ? DType::f32 : dtype == DType::c128 ? DType::f64 : dtype;
}

// A dtype that moves elements of this size unchanged.
constexpr DType raw_type(int bytes) {
  return bytes == 1   ? DType::u8
         : bytes == 2 ? DType::u16
         : bytes == 4 ? DType::u32
         : bytes == 8 ? DType::u64
                      : DType::c128;
}

// Nothing for u64 with a signed integer.
std::optional<DType> promote(DType a, DType b);

// A weaker operand only matters if it is of a higher kind.
enum class Strength : std::uint8_t { tensor, zero_dim, number };

// The common dtype of an op's operands.
class Promotion {
 public:
  explicit Promotion(std::string_view op) : op_(op) {}

  // Throws TypeError if there is none.
  void add(DType dtype, Strength strength);
  // Nothing if no operand was added.
  [[nodiscard]] std::optional<DType> result() const;

 private:
  std::string_view op_;
  std::array<std::optional<DType>, 3> by_strength_;
};

}  // namespace kiln::detail
