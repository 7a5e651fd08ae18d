#include "codegen/lower/ordered_scatter.h"

#include "core/text.h"

namespace kiln::detail {
namespace {

// The view with size 1 along each other dimension in which it repeats, so that equal lines are sorted once.
View distinct_lines(View index, std::size_t dim) {
  for (std::size_t d = 0; d < index.shape.size(); ++d) {
    if (d != dim && index.strides[d] == 0) index.shape[d] = std::min<std::int64_t>(index.shape[d], 1);
  }
  return index;
}

// Of copies, only the last is made.
std::string runs_body(Combine combine) {
  const bool copies = combine == Combine::replace;
  return text(
      "const int64_t line = coord(0), at = coord(1), key = keys(line, places(line, at));\n"
      "const bool follows = at > 0 && keys(line, places(line, at - 1)) == key;\n"
      "const bool goes_on = at + 1 < size(1) && keys(line, places(line, at + 1)) == key;\n"
      "index = {} ? -1 : key;\n"
      "link = 2 * places(line, at) + goes_on;",
      copies ? "goes_on" : "follows");
}

}  // namespace

View find_runs(const Node& node, const IrKernel& scatter, bool is_general, SelectionLowering& sorting) {
  const KernelIndex& index = *scatter.index;
  const std::size_t dim = *index.dim;
  const View lines = distinct_lines(index.view.broadcast_to(scatter.domain), dim);
  const std::int64_t count =
      count_elements(reduced_shape(lines.shape, DimSet(std::uint64_t{1} << dim), true), scatter.name);
  const std::int64_t length = lines.shape[dim];

  // An index that leads nowhere becomes -1. If it is a fault, a check reports it.
  const View keys =
      sorting.add_buffer(node, is_general || index.size > INT32_MAX ? DType::i64 : DType::i32, IntList{count, length});
  const View size{.place = {.offset = index.size}, .dtype = DType::i64};
  sorting.call(
      {.name = std::string(scatter.name),
       .signature = "I index, int64_t count -> K key",
       .body =
           text("const auto place = kiln::check_index<kiln::Bounds::{}, {}>(index, count);\n"
                "key = place.usable ? place.value : -1;",
                bounds_name(index.bounds == Bounds::unchecked ? Bounds::skip : index.bounds), index.counts_from_end)},
      {sorting.stand_in(lines), sorting.stand_in(size), sorting.stand_in(lines_as_tensor(keys, lines.shape, dim))});
  const View places = sorting.ascending_order(keys);

  View starts = sorting.add_buffer(node, DType::i64, IntList{count, length, 2});
  starts.shape.pop_back();
  starts.strides.pop_back();
  View links = starts;
  links.advance(1);
  sorting.call({.name = "runs",
                .signature = "K keys[unchecked], int64_t places[unchecked] -> int64_t index, int64_t link",
                .body = runs_body(scatter.program.combine)},
               {sorting.stand_in(keys), sorting.stand_in(places), sorting.stand_in(starts), sorting.stand_in(links)});
  return lines_as_tensor(starts, lines.shape, dim);
}

}  // namespace kiln::detail
