#include "runtime/raw_call.h"

#include <algorithm>
#include <cstring>

#include "codegen/graph/definition.h"
#include "core/shapes.h"
#include "core/text.h"
#include "runtime/context_state.h"

#ifndef __device__
#define __device__  // NOLINT(bugprone-reserved-identifier): the header is device code.
#endif
#include "templates/raw.h"

namespace kiln {
namespace detail {
namespace {

using Sizes = std::array<std::uint32_t, 3>;

Sizes sizes_within(const Dims& given, const Sizes& most, std::string_view name, std::string_view what) {
  Sizes sizes{1, 1, 1};
  if (given.empty() || given.size() > sizes.size())
    fail<ValueError>("{}: the {} is {}, but must have one to three sizes", name, what, given);
  for (std::size_t d = 0; d < given.size(); ++d) {
    if (given[d] < 0 || given[d] > most[d])
      fail<ValueError>("{}: the {} is {}, but CUDA takes up to [{}, {}, {}]", name, what, given, most[0], most[1],
                       most[2]);
    sizes[d] = static_cast<std::uint32_t>(given[d]);
  }
  return sizes;
}

bool is_row_major(const TensorData& tensor) {
  const Dims dense = row_major_strides(tensor.shape);
  for (std::size_t d = 0; d < dense.size() && tensor.numel > 0; ++d) {
    if (tensor.shape[d] > 1 && tensor.strides[d] != dense[d]) return false;
  }
  return !tensor.starts_high;
}

void check_tensor(std::string_view name, std::size_t i, const TensorData& tensor, RawInterface::Parameter parameter) {
  if (!parameter.is_pointer) fail<TypeError>("{}: argument {} is a tensor, but its parameter is no pointer", name, i);
  if (!is_row_major(tensor)) {
    fail<ValueError>("{}: argument {} has shape {} and strides {}, but must be dense and row-major; eval() it first",
                     name, i, tensor.shape, tensor.strides);
  }
  if (tensor.read_only && parameter.may_write)
    fail<ValueError>("{}: argument {} is read-only, so its parameter must point to const", name, i);
}

void check_value(std::string_view name, std::size_t i, const RawArgument& value, RawInterface::Parameter parameter) {
  if (value.bytes().size() != parameter.bytes) {
    fail<TypeError>("{}: argument {} has {} bytes, but its parameter has {}; give it in the parameter's type", name, i,
                    value.bytes().size(), parameter.bytes);
  }
  if (value.kind() == RawArgument::Kind::integer && parameter.kind == RawArgument::Kind::floating)
    fail<TypeError>("{}: argument {} is an integer, but its parameter is a float or a double", name, i);
  if (value.kind() == RawArgument::Kind::floating && parameter.kind == RawArgument::Kind::integer)
    fail<TypeError>("{}: argument {} is a floating-point number, but its parameter is not", name, i);
}

}  // namespace

RawInterface::RawInterface(std::string_view binary, std::size_t most_shared_bytes)
    : most_shared_bytes(most_shared_bytes) {
  const auto take = [&](auto& value) {
    if (binary.size() < sizeof value) throw BinaryRefused("the binary of a raw kernel doesn't list its parameters");
    std::memcpy(&value, binary.data(), sizeof value);
    binary.remove_prefix(sizeof value);
  };
  std::uint64_t mark = kiln_raw::table_mark, count = 0;
  binary.remove_prefix(std::min(binary.find(reinterpret_cast<const char*>(&mark), 0, sizeof mark), binary.size()));
  take(mark);
  take(count);
  for (kiln_raw::Parameter listed{}; parameters.size() < count;) {
    take(listed);
    // An address may be given as an integer.
    const auto kind = listed.kind == kiln_raw::value      ? RawArgument::Kind::other
                      : listed.kind == kiln_raw::floating ? RawArgument::Kind::floating
                                                          : RawArgument::Kind::integer;
    const bool may_write = listed.kind == kiln_raw::pointer;
    parameters.push_back({listed.bytes, may_write || listed.kind == kiln_raw::pointer_to_const, may_write, kind});
  }
}

BoundRawCall::BoundRawCall(std::string_view name, const RawCall& call, const LoadedKernel& kernel)
    : launch_{kernel, sizes_within(call.launch.grid, {INT32_MAX, 65535, 65535}, name, "grid"),
              sizes_within(call.launch.block, {1024, 1024, 64}, name, "block"),
              static_cast<std::uint32_t>(call.launch.shared_bytes)},
      addresses_(call.arguments.size()) {
  const RawInterface& wanted = *kernel.raw;
  if (const std::uint32_t threads = launch_.block[0] * launch_.block[1] * launch_.block[2];
      threads == 0 || threads > 1024)
    fail<ValueError>("{}: the block is {}, but must have 1 to 1,024 threads", name, call.launch.block);
  if (call.launch.shared_bytes > wanted.most_shared_bytes) {
    fail<ValueError>("{}: shared_bytes is {}, but there is room for {}", name, call.launch.shared_bytes,
                     wanted.most_shared_bytes);
  }
  if (call.arguments.size() != wanted.parameters.size())
    fail<TypeError>("{}: was given {} arguments, but has {} parameters", name, call.arguments.size(),
                    wanted.parameters.size());
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    const RawArgument& argument = call.arguments[i];
    sizes_.push_back(wanted.parameters[i].bytes);
    if (const std::optional<Tensor>& tensor = argument.tensor()) {
      check_tensor(name, i, Access::data(*tensor), wanted.parameters[i]);
      addresses_[i] = tensor->data();
      arguments_.push_back(static_cast<void*>(&addresses_[i]));
      continue;
    }
    check_value(name, i, argument, wanted.parameters[i]);
    arguments_.push_back(const_cast<char*>(argument.bytes().data()));
  }
}

void BoundRawCall::queue(Launcher& launcher) {
  launch_.arguments = arguments_;
  launch_.sizes = sizes_;
  if (std::ranges::count(launch_.grid, 0U) == 0) launcher.launch(launch_);
}

}  // namespace detail

void RawKernel::call(const Context& context, const RawLaunch& launch, std::span<const RawArgument> arguments) const {
  const detail::NodePtr root = build_kernel_call(definition_, {}, {});
  detail::Access::state(context).run_raw(detail::Call(*root, Bounds::check), {launch, arguments});
}

}  // namespace kiln
