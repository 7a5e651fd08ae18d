#include "core/dtypes.h"

#include <algorithm>

#include "core/text.h"
#include "kiln/error.h"

namespace kiln {
namespace detail {
namespace {

const DTypeFacts& checked_facts(DType dtype) {
  if (static_cast<std::size_t>(dtype) >= dtype_table.size())
    fail<TypeError>("{} is not a dtype", static_cast<int>(dtype));
  return facts(dtype);
}

DType complex_of(DType dtype) { return part_type(dtype) == DType::f64 ? DType::c128 : DType::c64; }

std::optional<DType> promote_integers(DType wider, DType narrower) {
  const bool holds_both = facts(wider).is_signed ? bytes_of(wider) > bytes_of(narrower) : !facts(narrower).is_signed;
  if (holds_both) return wider;
  if (bytes_of(wider) == 8) return std::nullopt;
  return bytes_of(wider) == 1 ? DType::i16 : bytes_of(wider) == 2 ? DType::i32 : DType::i64;
}

}  // namespace

std::optional<DType> promote(DType a, DType b) {
  if (a == b) return a;
  if (std::pair(kind_of(a), bytes_of(a)) < std::pair(kind_of(b), bytes_of(b))) std::swap(a, b);
  if (a == DType::c64 && b == DType::f64) return DType::c128;
  if (kind_of(a) != kind_of(b)) return a;
  if (kind_of(a) == Kind::integer) return promote_integers(a, b);
  if (bytes_of(a) > bytes_of(b)) return a;
  return bytes_of(a) == 1 ? DType::f16 : DType::f32;
}

void Promotion::add(DType dtype, Strength strength) {
  dtype = arithmetic_type(dtype);
  std::optional<DType>& so_far = by_strength_[static_cast<std::size_t>(strength)];
  // Numbers are weak among themselves too: all integers are one kind.
  if (strength == Strength::number && so_far && kind_of(dtype) == kind_of(*so_far)) {
    so_far = std::max(*so_far, dtype);
    return;
  }
  const std::optional<DType> both = promote(so_far.value_or(dtype), dtype);
  if (!both) fail<TypeError>("{}: {} and {} have no common dtype; cast one of them", op_, *so_far, dtype);
  so_far = both;
}

std::optional<DType> Promotion::result() const {
  std::optional<DType> weaker;
  for (auto level = by_strength_.rbegin(); level != by_strength_.rend(); ++level) {
    if (!*level) continue;
    const DType stronger = **level;
    if (!weaker || kind_of(*weaker) <= kind_of(stronger)) {
      weaker = stronger;
    } else if (kind_of(stronger) == Kind::floating) {
      weaker = complex_of(stronger);
    }
  }
  return weaker;
}

}  // namespace detail

std::size_t bits_of(DType dtype) {
  const auto bytes = static_cast<std::size_t>(detail::checked_facts(dtype).size);
  return detail::is_nibble(dtype) ? 4 : 8 * bytes;
}

std::size_t size_of(DType dtype) {
  if (bits_of(dtype) < 8) detail::fail<TypeError>("size_of: an element of {} is half a byte; use bits_of", dtype);
  return bits_of(dtype) / 8;
}

std::string_view name_of(DType dtype) { return detail::checked_facts(dtype).name; }

DType detail::parse_dtype(std::string_view name) {
  const std::string word = " " + detail::normalized(name) + " ";
  std::vector<std::string_view> known;
  for (const detail::DTypeFacts& row : detail::dtype_table) {
    const bool one_word = std::ranges::count(word, ' ') == 2;
    if (one_word && detail::text(" {} {} ", row.name, row.other_names).find(word) != std::string::npos)
      return row.dtype;
    known.push_back(row.name);
  }
  detail::fail<TypeError>("{} is not a dtype{}", detail::in_quotes(name), detail::suggestion(name, known));
}

}  // namespace kiln
