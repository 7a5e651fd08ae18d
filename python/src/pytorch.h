// What PyTorch's tensors need beyond DLPack. It calls what kiln/_pytorch.py has looked up, and no Python code on the
// way of an ordinary call: that would cost more than the launch, and torch.compile would try to compile it.
#pragma once

#include <map>
#include <memory>
#include <string_view>

#include "core/tensor_data.h"
#include "python/src/arguments.h"

namespace kiln::python {

// Where an array starts, and a hash of its dtype, device, shape and strides.
struct Snapshot {
  std::uintptr_t address = 0;
  std::uint64_t layout = 0;
  int element_bytes = 0;
  DType dtype = DType::u8;  // Only in an Origin.
};

class PyTorch {
 public:
  // PyTorch must have been imported. It is never destroyed.
  static const PyTorch& get();

  // Each of these throws ValueError.
  void refuse_lazy_signs(nb::handle tensor, DType dtype, Slot slot) const;
  void refuse_tracers(std::string_view op) const;
  void refuse_gradients(nb::handle tensor, std::string_view op) const;
  void refuse_outside_storage(nb::handle tensor, const Snapshot& now, detail::Extent extent, std::string_view op) const;

  // As torch.use_deterministic_algorithms() has set it.
  [[nodiscard]] bool is_deterministic() const;

  // Lets autograd see that a tensor which it saved has changed.
  void bump_version(nb::handle tensor) const;

  [[nodiscard]] nb::object empty(const Dims& shape, DType dtype, Device device) const;
  // An address from its caching allocator.
  [[nodiscard]] nb::object allocate(std::size_t bytes, Device gpu, std::uintptr_t stream) const;
  void free(nb::handle address) const;

 private:
  // A function of PyTorch's stable C interface. `tensor` points to an at::Tensor, and 0 is success.
  using Question = std::int32_t (*)(const void* tensor, std::int64_t* answer);

  PyTorch();
  // The at::Tensor inside it, which is one pointer: to its TensorImpl.
  [[nodiscard]] const void* const* native(nb::handle tensor) const;

  // Not valid if it can't be had this way. Then torch.empty() makes it, or says why not.
  [[nodiscard]] nb::object native_empty(const Dims& shape, DType dtype, Device device) const;

  nb::module_ module_;
  nb::object is_grad_enabled_, is_deterministic_, fx_globals_, forward_ad_globals_;
  nb::object empty_, empty_keywords_, current_gpu_, allocate_, free_;
  nb::str fx_flag_, forward_ad_level_;
  std::size_t native_offset_;
  Question storage_bytes_, storage_offset_;
  // Null in a build that doesn't export them.
  bool (*native_is_neg_)(const void* tensor);
  bool (*native_requires_grad_)(const void* implementation);
  bool (*native_is_inference_)(const void* tensor);
  void (*native_bump_version_)(const void* tensor);
  const std::shared_ptr<void>* (*native_tracing_state_)();
  std::int32_t (*native_empty_)(std::int64_t rank, const std::int64_t* sizes, const std::int64_t* strides,
                                std::int32_t dtype, std::int32_t device_type, std::int32_t device_index, void** tensor);
  std::int32_t (*native_delete_)(void* tensor);
  PyObject* (*native_wrap_)(const void* tensor);
  std::map<DType, int> dtype_codes_;
  std::map<DType, nb::object> dtypes_;
  mutable std::map<int, nb::object> devices_;  // By index, which is -1 for cpu.
};

}  // namespace kiln::python
