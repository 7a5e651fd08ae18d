// Context::upload and Context::download. Both convert on the host, so neither needs a kernel for a dense tensor.
#include <cstddef>
#include <vector>

#include "core/host_convert.h"
#include "core/shapes.h"
#include "core/text.h"
#include "kiln/context.h"
#include "kiln/error.h"
#include "kiln/pointwise.h"
#include "runtime/context_state.h"

namespace kiln {
namespace {

using detail::TensorData;

// Converts dimensions `dim` and inward, and returns the end of what it wrote.
std::byte* gather_rows(std::byte* to, DType wanted, const std::byte* from, const TensorData& tensor, std::size_t dim) {
  const std::int64_t size = dim < tensor.shape.size() ? tensor.shape[dim] : 1;
  const std::ptrdiff_t step = size > 1 ? tensor.strides[dim] * detail::bytes_of(tensor.dtype) : 0;
  if (dim + 1 >= tensor.shape.size()) {
    detail::convert_elements(to, wanted, from, tensor.dtype, step, static_cast<std::size_t>(size));
    return to + size * detail::bytes_of(wanted);
  }
  for (std::int64_t i = 0; i < size; ++i) to = gather_rows(to, wanted, from + i * step, tensor, dim + 1);
  return to;
}

// Each gives a byte for each element, or takes one.
std::vector<std::byte> unpacked(const std::vector<std::byte>& pairs) {
  std::vector<std::byte> halves(2 * pairs.size());
  for (std::size_t i = 0; i < halves.size(); ++i) halves[i] = pairs[i / 2] >> i % 2 * 4 & std::byte{15};
  return halves;
}
std::vector<std::byte> packed(const std::vector<std::byte>& halves) {
  std::vector<std::byte> pairs((halves.size() + 1) / 2);
  for (std::size_t i = 0; i < halves.size(); ++i) pairs[i / 2] |= halves[i] << i % 2 * 4;
  return pairs;
}

}  // namespace

Tensor Context::upload_from(const void* values, std::size_t count, DType given, const Dims& shape, DType dtype) const {
  const std::int64_t elements = detail::count_elements(shape, "upload");
  if (count != static_cast<std::size_t>(elements))
    detail::fail<ShapeError>("upload: shape {} has {} elements, but {} values were given", shape, elements, count);
  const std::size_t bytes = detail::dense_bytes(shape, dtype);
  std::vector<std::byte> converted(dtype == given ? 0 : count * detail::bytes_of(dtype));
  if (dtype != given) detail::convert_elements(converted.data(), dtype, values, given, detail::bytes_of(given), count);
  if (detail::is_nibble(dtype)) converted = packed(converted);
  return detail::dense_tensor_in(state_->allocate(bytes, dtype == given ? values : converted.data()), shape, dtype,
                                 device());
}

void Context::download_into(void* values, DType wanted, const Tensor& tensor) const {
  // Past this, reading the gaps of a sparse view costs more than a kernel that packs it.
  constexpr std::size_t most_waste = 16 << 20;
  const TensorData& data = detail::Access::data(tensor);
  const std::size_t span = data.extent.end - data.extent.begin;
  if (span > most_waste &&
      (span - most_waste) / 4 / detail::bytes_of(data.dtype) > static_cast<std::size_t>(data.numel)) {
    // An odd count of nibbles could not be written.
    return download_into(
        values, wanted,
        detail::is_nibble(data.dtype) ? eval(cast(tensor, detail::arithmetic_type(data.dtype))) : eval(tensor));
  }
  if (wanted == data.dtype && wanted != DType::boolean && data.strides == detail::row_major_strides(data.shape)) {
    state_->read(values, data);
  } else {
    std::vector<std::byte> raw(detail::is_phantom(data.address) ? 0 : span);
    state_->read(raw.data(), data);
    if (detail::is_nibble(data.dtype)) raw = unpacked(raw);
    if (data.numel > 0) {
      const std::byte* first = raw.data() + data.elements_after(data.extent.begin) * detail::bytes_of(data.dtype);
      gather_rows(static_cast<std::byte*>(values), wanted, first, data, 0);
    }
  }
  check();
}

}  // namespace kiln
