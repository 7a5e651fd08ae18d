// Numbers: their weak dtype, whether they fit a dtype, and their bytes as launch arguments.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/dtypes.h"
#include "kiln/expr.h"

namespace kiln::detail {

// bool, i64, f32 or c64, as in PyTorch; u64 only for what i64 can't hold.
DType weak_dtype(const Number& number);

// The dtype that holds the number without loss.
DType exact_dtype(const Number& number);

std::string number_text(const Number& number);

// Throws ValueError unless the number can be stored as that dtype.
void require_fit(const Number& number, DType dtype, std::string_view op, std::string_view argument);

// The nearest value of an integer dtype, if the number lies beyond the end of it that `sign` points to.
std::optional<Number> saturated(const Number& number, DType dtype, int sign);

enum class NumberForm : std::uint8_t {
  value,        // Rounded to the compute type, and from there to the dtype.
  threshold,    // A device::Threshold, to compare integers with.
  shift_count,  // Any count that shifts everything out becomes 64.
  compared,     // The dtype's nearest value, or the number itself if it doesn't fit, as a float.
  parity,       // A bool: whether it is an odd integer.
  exponent,     // An i64 that gives the same integer powers.
};

// A multiple of 8.
constexpr int packed_size(DType dtype, NumberForm form) {
  return dtype == DType::c128 || form == NumberForm::threshold ? 16 : 8;
}

void pack_number(void* to, const Number& number, DType dtype, NumberForm form);

}  // namespace kiln::detail
