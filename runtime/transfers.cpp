// Context::upload and Context::download. Both convert on the host, so neither needs a kernel for a dense tensor.
#include <cstddef>
#include <vector>

#include "core/host_convert.h"
#include "core/shapes.h"
#include "core/text.h"
#include "kiln/context.h"
#include "kiln/error.h"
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

}  // namespace

Tensor Context::upload_from(const void* values, std::size_t count, DType given, const Dims& shape, DType dtype) const {
  const std::int64_t elements = detail::count_elements(shape, "upload");
  if (count != static_cast<std::size_t>(elements))
    detail::fail<ShapeError>("upload: shape {} has {} elements, but {} values were given", shape, elements, count);
  const std::size_t bytes = detail::dense_bytes(shape, dtype);
  std::vector<std::byte> converted(dtype == given ? 0 : bytes);
  if (dtype != given) detail::convert_elements(converted.data(), dtype, values, given, detail::bytes_of(given), count);
  return detail::dense_tensor_in(state_->allocate(bytes, dtype == given ? values : converted.data()), shape, dtype,
                                 device());
}

void Context::download_into(void* values, DType wanted, const Tensor& tensor) const {
  // Past this, reading the gaps of a sparse view costs more than a kernel that packs it.
  constexpr std::size_t most_waste = 16 << 20;
  const TensorData& data = detail::Access::data(tensor);
  const std::size_t span = data.extent.end - data.extent.begin;
  if (span > most_waste && (span - most_waste) / 4 / size_of(data.dtype) > static_cast<std::size_t>(data.numel)) {
    return download_into(values, wanted, eval(tensor));
  }
  if (wanted == data.dtype && wanted != DType::boolean && data.strides == detail::row_major_strides(data.shape)) {
    state_->read(values, data);
  } else {
    std::vector<std::byte> raw(detail::is_phantom(data.address) ? 0 : span);
    state_->read(raw.data(), data);
    if (data.numel > 0)
      gather_rows(static_cast<std::byte*>(values), wanted, raw.data() + (data.address - data.extent.begin), data, 0);
  }
  check();
}

}  // namespace kiln
