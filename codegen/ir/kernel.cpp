#include "codegen/ir/kernel.h"

#include <algorithm>

#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

using Code = Instruction::Code;

constexpr std::int64_t scratch_alignment = 256;

[[noreturn]] void refuse_scratch(std::string_view call) {
  fail<ValueError>("{}: the call needs 2^63 bytes of scratch or more", call);
}

void add_if_buffer(std::vector<std::uint32_t>& buffers, const View& view) {
  if (view.place.in == Place::In::buffer) buffers.push_back(view.place.number);
}

}  // namespace

ValueId IrKernel::load(const View& view, Mapping mapping, int group) {
  const DType type = view.is_counter() ? DType::i64 : view.dtype;
  loads.push_back({view, mapping, Role::in, type, group});
  return program.add({.code = Code::load, .type = type, .slot = static_cast<std::uint32_t>(loads.size() - 1)});
}

ValueId IrKernel::number(NumberSpec spec, NumberSource source) {
  program.numbers.push_back(spec);
  numbers.push_back(source);
  return program.add(
      {.code = Code::number, .type = spec.dtype, .slot = static_cast<std::uint32_t>(numbers.size() - 1)});
}

ValueId IrKernel::literal(std::uint32_t value, DType type) {
  return program.add({.code = Code::literal, .type = type, .slot = value});
}

ValueId IrKernel::convert(ValueId value, DType type) {
  return program.type_of(value) == type ? value : program.add({Code::convert, type, {}, {value}});
}

ValueId IrKernel::call(std::string_view function, DType type, llvm::ArrayRef<ValueId> arguments, int cost) {
  return program.add({.code = Code::call,
                      .type = type,
                      .function = function,
                      .arguments = {arguments.begin(), arguments.end()},
                      .cost = cost});
}

ValueId IrKernel::lookup(const View& table, llvm::ArrayRef<ValueId> indices) {
  View moving{table.place, table.address, table.dtype};
  std::optional<View> counted = moving.broadcast_to(domain);
  Instruction lookup{.code = Code::lookup, .type = table.dtype, .slot = static_cast<std::uint32_t>(tables.size())};
  for (std::size_t d = 0; d < indices.size(); ++d) {
    if (table.shape[d] == 1 || table.strides[d] == 0) continue;
    moving.shape.push_back(table.shape[d]);
    moving.strides.push_back(table.strides[d]);
    lookup.arguments.push_back(indices[d]);
    const View* counter = counter_of(indices[d]);
    if (counter == nullptr || counter->highest_count() >= table.shape[d]) counted.reset();
    if (counted) counted->advance_by(counter->broadcast_to(domain), table.strides[d]);
  }
  if (counted) return load(*counted);
  if (!table.is_counter()) {
    tables.push_back({moving, Mapping::table});
    return program.add(std::move(lookup));
  }
  ValueId count = fixed(table.place.offset);
  for (std::size_t d = 0; d < moving.shape.size(); ++d)
    count = call("add", DType::i64, {count, call("mul", DType::i64, {lookup.arguments[d], fixed(moving.strides[d])})});
  return count;
}

void IrKernel::store(ValueId value, const View& view, Mapping mapping) {
  program.results.push_back(value);
  stores.push_back({view, mapping, Role::out, program.type_of(value)});
}

const View* IrKernel::counter_of(ValueId value) const {
  const Instruction& instruction = program.instructions[value];
  const bool counts = instruction.code == Code::load && loads[instruction.slot].view.is_counter();
  return counts ? &loads[instruction.slot].view : nullptr;
}

std::vector<bool> IrKernel::varies_along_row() const {
  std::vector<bool> varies;
  for (const Instruction& instruction : program.instructions) {
    const bool moves = instruction.code == Code::load
                           ? loads[instruction.slot].view.moves_along(long_row_dims())
                           : std::ranges::any_of(instruction.arguments, [&](ValueId value) { return varies[value]; });
    varies.push_back(instruction.code == Code::scan || (moves && !instruction.is_reduction()));
  }
  return varies;
}

std::vector<std::uint32_t> IrKernel::buffers_read() const {
  std::vector<std::uint32_t> buffers;
  for (const ViewAccess& access : accesses_in(loads, tables)) {
    if (access.role != Role::out) add_if_buffer(buffers, access.view);
  }
  if (index) add_if_buffer(buffers, index->view);
  if (index && index->runs) add_if_buffer(buffers, *index->runs);
  return buffers;
}

std::vector<std::uint32_t> IrKernel::buffers_written() const {
  std::vector<std::uint32_t> buffers;
  for (const ViewAccess& access : accesses_in(stores, tables)) {
    if (access.role != Role::in) add_if_buffer(buffers, access.view);
  }
  return buffers;
}

bool IrKernel::reports_faults() const {
  return (program.body && row_dims) || program.has_lengths() || program.reports_bad_index() ||
         (index && (index->reports || index->checks_itself));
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
  if (is_nibble(dtype)) return count_elements(shape, name) / 2 + 1;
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
  view.place = {Place::In::buffer, static_cast<std::uint32_t>(buffers.size() - 1), 0, is_nibble(dtype)};
  view.dtype = dtype;
  return view;
}

View Pipeline::add_copy(const View& view, Ints order_of) {
  // What the view broadcasts, the copy does too.
  const View layout = view.packed(order_of);
  const DType bits = is_nibble(view.dtype) ? DType::u4 : raw_type(view.bytes());
  const Place place = add_buffer(bits, layout.shape).place;
  IrKernel copy{.name = "copy", .domain = layout.shape};
  copy.store(copy.load({view.place, view.address, bits, layout.shape, view.strides}),
             {place, 0, bits, layout.shape, layout.strides});
  kernels.push_back(std::move(copy));
  return {place, 0, view.dtype, view.shape, layout.strides};
}

IrKernel fill_kernel(const View& view, std::uint32_t value) {
  IrKernel fill{.name = "fill", .domain = view.shape};
  fill.store(fill.literal(value, view.dtype), view);
  return fill;
}

}  // namespace kiln::detail
