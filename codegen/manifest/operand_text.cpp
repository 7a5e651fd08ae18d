#include "codegen/manifest/operand_text.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

#include <charconv>

#include "core/dtypes.h"
#include "core/shapes.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

template <class T>
std::optional<T> parse_whole(std::string_view text) {
  T value{};
  const char* end = text.data() + text.size();
  const std::from_chars_result read = std::from_chars(text.data(), end, value);
  return read.ec == std::errc() && read.ptr == end ? std::optional(value) : std::nullopt;
}

Dims parse_integers(llvm::StringRef list, char separator, std::string_view operand, std::string_view what) {
  llvm::SmallVector<llvm::StringRef, 8> items;
  if (!list.trim().empty()) list.split(items, separator);
  Dims integers;
  for (const llvm::StringRef item : items) {
    const std::optional<std::int64_t> value = parse_whole<std::int64_t>(item.trim());
    if (!value)
      fail<ValueError>("operand {}: {} has {} where an integer should be; an operand looks like f16:8x16:1,8:0",
                       in_quotes(operand), what, in_quotes(item));
    integers.push_back(*value);
  }
  return integers;
}

std::string integers_text(const Dims& integers, std::string_view separator) {
  std::vector<std::string> items;
  for (const std::int64_t value : integers) items.push_back(std::to_string(value));
  return joined(items, separator);
}

std::optional<Reach> reach_in_buffer(const OperandLayout& layout) {
  return count_elements(layout.shape, "operand") == 0 ? Reach{0, -1}
                                                      : reach_of(layout.shape, layout.strides, bytes_of(layout.dtype));
}

}  // namespace

std::int64_t OperandLayout::buffer_elements() const { return offset + reach_in_buffer(*this)->highest + 1; }

OperandLayout parse_operand(std::string_view operand) {
  const std::string lowered = normalized(operand);
  llvm::SmallVector<llvm::StringRef, 4> parts;
  llvm::StringRef(lowered).split(parts, ':');
  if (parts.size() > 4) fail<ValueError>("operand {}: expected DTYPE[:SHAPE[:STRIDES[:OFFSET]]]", in_quotes(operand));
  parts.resize(4);
  OperandLayout layout{parse_dtype(parts[0]), parse_integers(parts[1], 'x', operand, "its shape"),
                       parse_integers(parts[2], ',', operand, "its list of strides")};
  count_elements(layout.shape, "operand " + in_quotes(operand));
  if (layout.strides.empty()) layout.strides = row_major_strides(layout.shape);
  if (layout.strides.size() != layout.shape.size()) {
    fail<ShapeError>("operand {}: it has {} dimensions but {} strides", in_quotes(operand), layout.shape.size(),
                     layout.strides.size());
  }
  const Dims offset = parse_integers(parts[3], ':', operand, "its offset");
  const std::optional<Reach> reach = reach_in_buffer(layout);
  if (reach) layout.offset = offset.empty() ? -reach->lowest : offset[0];
  if (!reach || layout.offset > INT64_MAX / bytes_of(layout.dtype) - 1 - std::max<std::int64_t>(reach->highest, 0))
    fail<ShapeError>("operand {}: it spans 2^63 bytes or more", in_quotes(operand));
  if (layout.offset < -reach->lowest)
    fail<ValueError>("operand {}: it starts before its buffer; the offset must be {} or more", in_quotes(operand),
                     -reach->lowest);
  return layout;
}

std::string operand_text(const OperandLayout& layout) {
  const bool row_major = layout.strides == row_major_strides(layout.shape);
  std::string operand = text("{}:{}:{}:{}", layout.dtype, integers_text(layout.shape, "x"),
                             row_major ? "" : integers_text(layout.strides, ","),
                             layout.offset == 0 ? "" : std::to_string(layout.offset));
  return operand.erase(operand.find_last_not_of(':') + 1);
}

std::optional<Number> parse_number(std::string_view number) {
  std::string word = normalized(number);
  if (word == "true" || word == "false") return word == "true";
  if (word.starts_with('+')) word.erase(0, 1);
  if (const auto integer = parse_whole<std::int64_t>(word)) return *integer;
  if (const auto integer = parse_whole<std::uint64_t>(word)) return *integer;
  if (const auto real = parse_whole<double>(word)) return *real;
  return std::nullopt;
}

}  // namespace kiln::detail
