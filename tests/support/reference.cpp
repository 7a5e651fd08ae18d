#include "tests/support/reference.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace kiln::testing {
namespace {

static_assert(std::endian::native == std::endian::little);

bool is_signed(DType dtype) { return dtype >= DType::i8 && dtype <= DType::i64; }
bool is_small_float(DType dtype) { return dtype >= DType::f8e4m3 && dtype <= DType::bf16; }

struct SmallFormat {
  int mantissa_bits;
  int min_exponent;
  std::int64_t largest;  // The code of the largest finite value.
  std::int64_t sign;
};

SmallFormat format_of(DType dtype) {
  switch (dtype) {
    case DType::f8e4m3: return {3, -6, 0x7e, 0x80};
    case DType::f8e5m2: return {2, -14, 0x7b, 0x80};
    case DType::f16: return {10, -14, 0x7bff, 0x8000};
    default: return {7, -126, 0x7f7f, 0x8000};
  }
}

std::int64_t encode_small(DType dtype, Real value) {
  const SmallFormat format = format_of(dtype);
  if (std::isnan(value)) return format.sign - 1;
  const std::int64_t sign = std::signbit(value) ? format.sign : 0;
  const std::int64_t overflow = bytes_of(dtype) == 1 ? format.largest : format.largest + 1;
  if (std::isinf(value)) return sign | overflow;
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), format.min_exponent);
  const std::int64_t steps = std::llrint(std::ldexp(std::fabs(value), format.mantissa_bits - exponent));
  return sign | std::min((std::int64_t{exponent - format.min_exponent} << format.mantissa_bits) + steps, overflow);
}

Real decode_small(DType dtype, std::int64_t bits) {
  const SmallFormat format = format_of(dtype);
  const std::int64_t code = bits & (format.sign - 1);
  Real magnitude = std::numeric_limits<Real>::quiet_NaN();
  if (code <= format.largest) {
    const std::int64_t binade = std::max<std::int64_t>((code >> format.mantissa_bits) - 1, 0);
    magnitude = std::ldexp(static_cast<Real>(code - (binade << format.mantissa_bits)),
                           static_cast<int>(binade) + format.min_exponent - format.mantissa_bits);
  } else if (code == format.largest + 1 && dtype != DType::f8e4m3) {
    magnitude = std::numeric_limits<Real>::infinity();
  }
  return (bits & format.sign) != 0 ? -magnitude : magnitude;
}

template <class T>
void store(std::uint8_t* bytes, T value) {
  std::memcpy(bytes, &value, sizeof(T));
}

template <class T>
T load(const std::uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

}  // namespace

Kind kind_of(DType dtype) {
  if (dtype == DType::boolean) return Kind::boolean;
  if (dtype <= DType::u64) return Kind::integer;
  return dtype <= DType::f64 ? Kind::floating : Kind::complex;
}

std::int64_t bytes_of(DType dtype) {
  static constexpr std::array sizes = {1, 1, 2, 4, 8, 1, 2, 4, 8, 1, 1, 2, 2, 4, 8, 8, 16};
  return sizes.at(static_cast<std::size_t>(dtype));
}

Real lowest(DType dtype) { return is_signed(dtype) ? -highest(dtype) - 1 : 0; }
Real highest(DType dtype) { return ~std::uint64_t{0} >> (64 - 8 * bytes_of(dtype) + (is_signed(dtype) ? 1 : 0)); }

void encode(DType dtype, Value value, std::uint8_t* bytes) {
  const Real real = value.real();
  switch (dtype) {
    case DType::boolean: return store(bytes, value != Value(0));
    case DType::f32: return store(bytes, static_cast<float>(real));
    case DType::f64: return store(bytes, static_cast<double>(real));
    case DType::c64: return store(bytes, std::complex<float>(value));
    case DType::c128: return store(bytes, std::complex<double>(value));
    default: break;
  }
  std::uint64_t bits = 0;
  if (is_small_float(dtype)) {
    bits = encode_small(dtype, real);
  } else {
    bits = real < 0 ? 0 - static_cast<std::uint64_t>(-real) : static_cast<std::uint64_t>(real);
  }
  std::memcpy(bytes, &bits, bytes_of(dtype));
}

Value decode(DType dtype, const std::uint8_t* bytes) {
  switch (dtype) {
    case DType::boolean:  // Left as it is, so that a bool stored as anything but 0 or 1 shows.
    case DType::u8: return *bytes;
    case DType::u16: return load<std::uint16_t>(bytes);
    case DType::u32: return load<std::uint32_t>(bytes);
    case DType::u64: return load<std::uint64_t>(bytes);
    case DType::i8: return load<std::int8_t>(bytes);
    case DType::i16: return load<std::int16_t>(bytes);
    case DType::i32: return load<std::int32_t>(bytes);
    case DType::i64: return load<std::int64_t>(bytes);
    case DType::f32: return load<float>(bytes);
    case DType::f64: return load<double>(bytes);
    case DType::c64: return {load<float>(bytes), load<float>(bytes + 4)};
    case DType::c128: return {load<double>(bytes), load<double>(bytes + 8)};
    default: return decode_small(dtype, bytes_of(dtype) == 1 ? *bytes : load<std::uint16_t>(bytes));
  }
}

Value convert(Value value, DType from, DType to) {
  if (kind_of(to) == Kind::integer && kind_of(from) >= Kind::floating) {
    value = std::isnan(value.real()) ? 0 : std::clamp(std::trunc(value.real()), lowest(to), highest(to));
  }
  std::array<std::uint8_t, 16> bytes{};
  encode(to, value, bytes.data());
  return decode(to, bytes.data());
}

std::optional<DType> promote(DType a, DType b) {
  if (a > b) std::swap(a, b);
  if (a == DType::f64 && b == DType::c64) return DType::c128;
  if (a == DType::f16 && b == DType::bf16) return DType::f32;
  if (a == DType::f8e4m3 && b == DType::f8e5m2) return DType::f16;
  if (kind_of(a) != Kind::integer || kind_of(b) != Kind::integer || is_signed(a) == is_signed(b)) return b;
  for (const DType wide : {DType::i16, DType::i32, DType::i64}) {
    if (wide >= a && highest(wide) >= highest(b)) return wide;
  }
  return std::nullopt;
}

DType compute_type(DType dtype) { return is_small_float(dtype) ? DType::f32 : dtype; }

bool identical(Value a, Value b) {
  const auto same = [](Real x, Real y) {
    return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
  };
  return same(a.real(), b.real()) && same(a.imag(), b.imag());
}

}  // namespace kiln::testing
