// Tensor::wrap, which is here because it resolves a device.
#include "core/shapes.h"
#include "core/tensor_data.h"

namespace kiln {
namespace {

Tensor wrap_memory(const void* data, DType dtype, const Dims& shape, const Dims& strides, Device device,
                   bool read_only) {
  // A GPU with an index is taken at its word, so that a machine without it can still describe calls for explain().
  const Device resolved = device.type() == DeviceType::cuda && device.index() >= 0 ? device : resolve(device);
  return detail::make_tensor({.address = reinterpret_cast<std::uintptr_t>(data),
                              .dtype = dtype,
                              .read_only = read_only,
                              .device = resolved,
                              .shape = shape,
                              .strides = strides},
                             "wrap");
}

}  // namespace

Tensor Tensor::wrap(void* data, DType dtype, const Dims& shape, const Dims& strides, Device device) {
  return wrap_memory(data, dtype, shape, strides, device, false);
}

Tensor Tensor::wrap(const void* data, DType dtype, const Dims& shape, const Dims& strides, Device device) {
  return wrap_memory(data, dtype, shape, strides, device, true);
}

Tensor Tensor::wrap(void* data, DType dtype, const Dims& shape, Device device) {
  return wrap(data, dtype, shape, detail::row_major_strides(shape), device);
}

Tensor Tensor::wrap(const void* data, DType dtype, const Dims& shape, Device device) {
  return wrap(data, dtype, shape, detail::row_major_strides(shape), device);
}

}  // namespace kiln
