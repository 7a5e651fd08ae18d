#include "core/number.h"

#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>

#include "core/host_convert.h"
#include "core/text.h"
#include "kiln/error.h"
#include "templates/types.h"

namespace kiln::detail {
namespace {

using Complex = std::complex<double>;
// Holds every 64-bit integer and every double exactly.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

Exact real_part(const Number& number) {
  return std::visit(
      []<class T>(const T& value) -> Exact {
        if constexpr (is_complex<T>) {
          return value.real();
        } else {
          return value;
        }
      },
      number);
}

double imaginary_part(const Number& number) {
  const auto* value = std::get_if<Complex>(&number);
  return value != nullptr ? value->imag() : 0;
}

void convert_number(void* to, DType dtype, const Number& number) {
  std::visit([&]<class T>(const T& value) { convert_elements(to, dtype, &value, dtype_of<T>(), 0, 1); }, number);
}

// The integer of that dtype which is nearest, toward zero.
Exact nearest_integer(Exact value, DType dtype) {
  if (std::isnan(value)) return 0;
  const int magnitude_bits =
      dtype == DType::boolean ? 1 : static_cast<int>(bits_of(dtype)) - (facts(dtype).is_signed ? 1 : 0);
  const Exact highest = static_cast<Exact>(~std::uint64_t{0} >> (64 - magnitude_bits));
  const Exact lowest = facts(dtype).is_signed ? -highest - 1 : 0;
  if (value >= highest) return highest;
  if (value <= lowest) return lowest;
  return value < 0 ? static_cast<Exact>(static_cast<std::int64_t>(value))
                   : static_cast<Exact>(static_cast<std::uint64_t>(value));
}

Number whole_number(Exact value) {
  return value < 0 ? Number(static_cast<std::int64_t>(value)) : Number(static_cast<std::uint64_t>(value));
}

bool fits_float(Exact value, DType dtype) {
  if (dtype == DType::f4e2m1) return std::abs(value) < 7;
  if (std::isnan(value)) return true;
  if (dtype == DType::f8e8m0) return value >= 0 && value <= 0x1p127L;
  if (std::isinf(value)) return dtype != DType::f8e4m3;
  // Halfway from the largest value to the next step. e4m3's largest value is even, so that tie rounds down.
  const Exact magnitude = std::abs(value);
  switch (dtype) {
    case DType::f8e4m3: return magnitude <= 464;
    case DType::f8e5m2: return static_cast<float>(magnitude) < 61440;
    case DType::f16: return static_cast<float>(magnitude) < 65520;
    case DType::bf16: return static_cast<float>(magnitude) < 0x1.ffp127F;
    case DType::f32: return magnitude < 0x1.ffffffp127L;
    default: return true;
  }
}

bool fits(const Number& number, DType dtype) {
  const Exact real = real_part(number);
  const double imaginary = imaginary_part(number);
  switch (kind_of(dtype)) {
    case Kind::boolean: return true;
    case Kind::integer: return imaginary == 0 && nearest_integer(real, dtype) == real;
    case Kind::floating: return imaginary == 0 && fits_float(real, dtype);
    default: return fits_float(real, part_type(dtype)) && fits_float(imaginary, part_type(dtype));
  }
}

void pack_value(void* to, const Number& number, DType dtype) {
  if (!is_small_float(dtype) || arithmetic_type(dtype) != dtype) return convert_number(to, dtype, number);
  float rounded = 0;
  convert_number(&rounded, DType::f32, number);
  convert_elements(to, dtype, &rounded, DType::f32, 0, 1);
  // Conversion saturates, but an infinity that was asked for is kept: it is the next code up.
  if (dtype == DType::f8e5m2 && std::isinf(rounded)) ++*static_cast<std::uint8_t*>(to);
}

void pack_threshold(std::byte* to, Exact value, DType dtype) {
  const Exact nearest = nearest_integer(value, dtype);
  convert_number(to, dtype, whole_number(nearest));
  const float excess = std::isnan(value) ? std::nanf("") : value > nearest ? 1.0F : value < nearest ? -1.0F : 0.0F;
  std::memcpy(to + offsetof(device::Threshold<char>, excess), &excess, sizeof excess);
}

}  // namespace

DType exact_dtype(const Number& number) {
  return std::visit([]<class T>(const T& /*value*/) { return dtype_of<T>(); }, number);
}

DType weak_dtype(const Number& number) {
  const DType exact = exact_dtype(number);
  return exact == DType::f64 ? DType::f32 : exact == DType::c128 ? DType::c64 : exact;
}

std::string number_text(const Number& number) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (is_complex<T>) {
          return text("({}, {})", value.real(), value.imag());
        } else {
          return text("{}", value);
        }
      },
      number);
}

void require_fit(const Number& number, DType dtype, std::string_view op, std::string_view argument) {
  if (!fits(number, dtype))
    fail<ValueError>("{}: {} is {}, which does not fit {}", op, argument, number_text(number), dtype);
}

std::optional<Number> saturated(const Number& number, DType dtype, int sign) {
  const Exact nearest = nearest_integer(real_part(number), dtype);
  return (real_part(number) - nearest) * sign > 0 ? std::optional(whole_number(nearest)) : std::nullopt;
}

void pack_number(void* to, const Number& number, DType dtype, NumberForm form) {
  switch (form) {
    case NumberForm::value: return pack_value(to, number, dtype);
    case NumberForm::threshold: return pack_threshold(static_cast<std::byte*>(to), real_part(number), dtype);
    case NumberForm::shift_count: {
      const Exact count = real_part(number);
      return convert_number(to, dtype, count >= 0 && count < 64 ? number : Number(std::int64_t{64}));
    }
    case NumberForm::compared: {
      if (!fits(number, dtype)) return pack_value(to, number, DType::f32);
      std::uint64_t rounded = 0;
      pack_value(&rounded, number, dtype);
      return convert_elements(to, DType::f32, &rounded, dtype, 0, 1);
    }
    case NumberForm::parity: return convert_number(to, dtype, std::abs(std::fmod(real_part(number), 2)) == 1);
    case NumberForm::exponent: {
      // Modulo 2^64, powers repeat every 2^62 steps from the 64th on.
      constexpr std::uint64_t period = std::uint64_t{1} << 62;
      const auto* huge = std::get_if<std::uint64_t>(&number);
      return convert_number(to, dtype, huge != nullptr ? Number(*huge % period + period) : number);
    }
  }
}

}  // namespace kiln::detail
