// DTYPE[:SHAPE[:STRIDES[:OFFSET]]], and numbers, as the tool and manifests write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "kiln/expr.h"

namespace kiln::detail {

// A tensor in a buffer whose base is aligned to 256 bytes.
struct OperandLayout {
  DType dtype = DType::f32;
  Dims shape;
  Dims strides;
  std::int64_t offset = 0;

  // From the buffer's base to the end of the tensor.
  [[nodiscard]] std::int64_t buffer_elements() const;
};

// Strides default to row-major, and the offset to the least that keeps the tensor inside its buffer.
// Throws TypeError, ShapeError or ValueError.
OperandLayout parse_operand(std::string_view operand);

std::string operand_text(const OperandLayout& layout);

// "2", "0.5", "true", "-inf". Nothing for anything else.
std::optional<Number> parse_number(std::string_view number);

}  // namespace kiln::detail
