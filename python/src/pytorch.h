// What PyTorch's tensors need beyond DLPack. It calls what kiln/_pytorch.py has looked up, and no Python code on the
// way of an ordinary call: that would cost more than the launch, and torch.compile would try to compile it.
#pragma once

#include <map>
#include <string_view>

#include "core/tensor_data.h"
#include "python/src/arguments.h"

namespace kiln::python {

class PyTorch {
 public:
  // PyTorch must have been imported. It is never destroyed.
  static const PyTorch& get();

  // Each of these throws ValueError.
  void refuse_lazy_signs(nb::handle tensor, DType dtype, Slot slot) const;
  void refuse_tracers(std::string_view op) const;
  void refuse_gradients(nb::handle tensor, std::string_view op) const;
  // The tensor's storage, which keeps its memory, if that holds all of `extent`.
  [[nodiscard]] nb::object storage_around(nb::handle tensor, detail::Extent extent, std::string_view op) const;

  // Lets autograd see that a tensor which it saved has changed.
  void bump_version(nb::handle tensor) const;

  [[nodiscard]] nb::object empty(const Dims& shape, DType dtype, Device device) const;
  // An address from its caching allocator.
  [[nodiscard]] nb::object allocate(std::size_t bytes, Device gpu, std::uintptr_t stream) const;
  void free(nb::handle address) const;

 private:
  PyTorch();

  nb::module_ module_;
  nb::object is_grad_enabled_, is_jit_tracing_, fx_globals_, forward_ad_globals_, bump_versions_;
  nb::object empty_, empty_keywords_, current_gpu_, allocate_, free_;
  nb::str requires_grad_, is_neg_, untyped_storage_, data_ptr_, nbytes_, fx_flag_, forward_ad_level_;
  std::map<DType, nb::object> dtypes_;
  mutable std::map<int, nb::object> devices_;  // By index, which is -1 for cpu.
};

}  // namespace kiln::python
