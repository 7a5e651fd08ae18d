#include "codegen/ir/kernel.h"

#include <algorithm>

#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

constexpr std::int64_t scratch_alignment = 256;

[[noreturn]] void refuse_scratch(std::string_view call) {
  fail<ValueError>("{}: the call needs 2^63 bytes of scratch or more", call);
}

}  // namespace

bool IrKernel::reports_faults() const {
  return program.body ? row_dims || program.body->may_meet_bad_index() : index && index->reports;
}

bool IrKernel::has_work() const {
  // An empty row still has its own outputs.
  for (std::size_t d = 0; d < domain.size(); ++d) {
    if (domain[d] == 0 && !(row_dims && (*row_dims)[d])) return false;
  }
  return program.body || stores.empty() || !stores[0].view.empty();
}

std::int64_t Pipeline::bytes_for(DType dtype, Ints shape) const {
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(count_elements(shape, name), bytes_of(dtype), &bytes)) refuse_scratch(name);
  return bytes;
}

std::int64_t Pipeline::offset_after(std::int64_t offset, std::int64_t bytes) const {
  if (bytes > INT64_MAX - scratch_alignment - offset) refuse_scratch(name);
  return offset + round_up(bytes, scratch_alignment);
}

View Pipeline::add_buffer(DType dtype, Ints shape, bool starts_as_zeros) {
  buffers.push_back({bytes_for(dtype, shape), starts_as_zeros});
  View view = counter_view(shape);
  view.place = {Place::In::buffer, static_cast<std::uint32_t>(buffers.size() - 1)};
  view.dtype = dtype;
  return view;
}

View Pipeline::add_copy(const View& view, Ints order_of) {
  // What the view broadcasts, the copy does too.
  const View layout = view.packed(order_of);
  const DType bits = raw_type(view.bytes());
  const Place place = add_buffer(bits, layout.shape).place;
  IrKernel copy{.name = "copy",
                .domain = layout.shape,
                .loads = {{{view.place, view.address, bits, layout.shape, view.strides}}},
                .stores = {{{place, 0, bits, layout.shape, layout.strides}, Mapping::element, Role::out}}};
  copy.program.add({Instruction::Code::load, bits, {}, {0}});
  kernels.push_back(std::move(copy));
  return {place, 0, view.dtype, view.shape, layout.strides};
}

IrKernel fill_kernel(const View& view, std::uint32_t value) {
  IrKernel fill{.name = "fill", .domain = view.shape, .stores = {{view, Mapping::element, Role::out}}};
  fill.program.add({Instruction::Code::literal, view.dtype, {}, {value}});
  return fill;
}

}  // namespace kiln::detail
