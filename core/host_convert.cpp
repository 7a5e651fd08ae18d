#include "core/host_convert.h"

#include <array>
#include <cstring>
#include <tuple>
#include <utility>

#include "core/dtypes.h"
#include "templates/convert.h"

namespace kiln::detail {
namespace {

using namespace device;

// In the order of DType.
using StoredTypes = std::tuple<boolean, i8, i16, i32, i64, u8, u16, u32, u64, f8e4m3, f8e5m2, f16, bf16, f32, f64, c64,
                               c128, f8e8m0, f4e2m1, i4, u4>;
constexpr std::size_t dtype_count = std::tuple_size_v<StoredTypes>;
static_assert(dtype_count == dtype_table.size());

template <std::size_t Pair>
void convert_pair(std::byte* to, const std::byte* from, std::ptrdiff_t from_stride, std::size_t count) {
  using To = std::tuple_element_t<Pair / dtype_count, StoredTypes>;
  using From = std::tuple_element_t<Pair % dtype_count, StoredTypes>;
  for (std::size_t i = 0; i < count; ++i) {
    From source;
    std::memcpy(&source, from + static_cast<std::ptrdiff_t>(i) * from_stride, sizeof source);
    To result;
    if constexpr (is_same<To, boolean>) {
      result = convert<To>(convert<bool>(source));
    } else {
      result = convert<To>(source);
    }
    std::memcpy(to + i * sizeof result, &result, sizeof result);
  }
}

template <std::size_t... Pairs>
constexpr auto all_converters(std::index_sequence<Pairs...> /*pairs*/) {
  // Not deduced, which would pass clang's limit on folds.
  return std::array<decltype(&convert_pair<0>), sizeof...(Pairs)>{&convert_pair<Pairs>...};
}

}  // namespace

void convert_elements(void* to, DType to_dtype, const void* from, DType from_dtype, std::ptrdiff_t from_stride,
                      std::size_t count) {
  static constexpr auto converters = all_converters(std::make_index_sequence<dtype_count * dtype_count>());
  converters[static_cast<std::size_t>(to_dtype) * dtype_count + static_cast<std::size_t>(from_dtype)](
      static_cast<std::byte*>(to), static_cast<const std::byte*>(from), from_stride, count);
}

}  // namespace kiln::detail
