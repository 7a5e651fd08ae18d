#include "kiln/context.h"

#include "core/text.h"
#include "runtime/backend.h"
#include "runtime/context_state.h"
#include "runtime/environment.h"

namespace kiln {
namespace {

Device device_of_plain_context() {
  const std::optional<Device> named = detail::Environment::current()->settings().device;
  return named ? *named : detail::default_device();
}

}  // namespace

Context::Context() : Context(device_of_plain_context()) {}

// NOLINTNEXTLINE(performance-unnecessary-value-param): by value, so that a braced list reads naturally.
Context::Context(Device device, ContextOptions options) : state_(detail::make_live_context(resolve(device), options)) {}

Device Context::device() const noexcept { return state_->device; }
void* Context::stream() const noexcept { return state_->stream; }
Bounds Context::bounds() const noexcept { return state_->bounds; }
bool Context::deterministic() const noexcept { return state_->deterministic; }

Tensor Context::empty(const Dims& shape, DType dtype) const {
  return detail::dense_tensor_in(state_->allocate(detail::dense_bytes(shape, dtype), nullptr), shape, dtype, device());
}

Tensor Context::full(const Dims& shape, const Expr& value, DType dtype) const {
  Tensor result = empty(shape, dtype);
  assign(result, value);
  return result;
}

void Context::assign(const Tensor& out, const Expr& value) const {
  static const detail::Op& op = detail::find_op("assign");
  run(*this, *build(op, arguments_of(detail::leaf(out), detail::Access::node(value))));
}

Tensor Context::eval(const Expr& value) const { return full(value.shape(), value, value.dtype()); }

void Context::assign(const std::vector<std::pair<Tensor, Expr>>& assignments) const {
  detail::Arguments pairs;
  for (const auto& [out, value] : assignments) pairs.append({detail::leaf(out), detail::Access::node(value)});
  if (!pairs.empty()) run(*this, *build_assignments(std::move(pairs)));
}

std::vector<Tensor> Context::eval(const std::vector<Expr>& values) const {
  std::vector<Tensor> results;
  std::vector<std::pair<Tensor, Expr>> assignments;
  assignments.reserve(values.size());
  for (const Expr& value : values)
    assignments.emplace_back(results.emplace_back(empty(value.shape(), value.dtype())), value);
  assign(assignments);
  return results;
}

void Context::synchronize() const {
  state_->synchronize();
  check();
}

void Context::check() const { state_->check(); }

Context create_context(Device device, ContextOptions options) { return Context(device, std::move(options)); }

Context create_context(DeviceOption device, ContextOptions options) {
  return Context(to_device(device), std::move(options));
}

}  // namespace kiln
