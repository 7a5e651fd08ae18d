// The compiler's form of a call: kernels that run in order, and the scratch between them. All are plain values.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/ir/program.h"
#include "codegen/ir/view.h"

namespace kiln::detail {

// Which element of a view a point of the domain has.
enum class Mapping : std::uint8_t {
  element,  // Its own: the view broadcasts to the domain.
  row,      // Its row's: the same, and the view has size 1 along the row.
  group,    // Its group's. In place of the row's dimensions, the view has one or more that count groups.
  indexed,  // The kernel's index gives one coordinate, and the point gives the others.
  table,    // Any that a lookup or a user's body asks for.
  column,   // Its column's, which takes the sum of some rows: see IrKernel::partial_rows.
};

struct ViewAccess {
  View view;
  Mapping mapping = Mapping::element;
  Role role = Role::in;
  DType value = view.dtype;  // What the program has.
  int group = 0;             // Of Mapping::group: how many columns one has.

  friend bool operator==(const ViewAccess&, const ViewAccess&) = default;
};

// Those of one list, then those of another. With llvm::concat, a debug build would have to link the terminal library.
template <class List>
auto accesses_in(List& first, List& second) {
  llvm::SmallVector<decltype(std::ref(first[0])), 8> accesses(first.begin(), first.end());
  accesses.append(second.begin(), second.end());
  return accesses;
}

// One of the call's numbers, or else an i64 that follows from its sizes.
struct NumberSource {
  std::optional<std::uint32_t> slot;  // In Call::numbers().
  std::int64_t fixed = 0;

  friend bool operator==(const NumberSource&, const NumberSource&) = default;
};

struct KernelIndex {
  View view;  // Of the indices. It broadcasts to the domain.
  // The dimension of the indexed views that it selects from. With none, it is a row-major place in all of them.
  std::optional<std::size_t> dim;
  std::int64_t size = 0;
  Bounds bounds = Bounds::check;
  bool counts_from_end = false;
  bool reports = false;        // If not, a bad index is impossible or allowed, or an earlier kernel reports it.
  bool checks_itself = false;  // Each block looks at every index before it writes, and the first reports.
  // If it has these, the kernel follows them in place of the view: see templates/schedules/ordered_scatter.h.
  std::optional<View> runs = {};
};

// What a kernel does with the flag that says that an in-place call has met a bad index.
enum class FlagUse : std::uint8_t { none, sets, clears_and_sets, obeys };

// A program, run at each point of a domain.
struct IrKernel {
  std::string_view name;  // For messages and symbols only.
  IntList domain;
  std::optional<DimSet> row_dims;          // In a kernel that has rows.
  llvm::SmallVector<int, 4> counted_dims;  // Those whose coordinates the loops give to a body, as it names them.
  std::vector<ViewAccess> loads, stores, tables;
  std::optional<KernelIndex> index;
  Program program;
  llvm::SmallVector<NumberSource, 2> numbers;  // The program's.
  FlagUse flag = FlagUse::none;
  bool is_deterministic = false;  // A long row's bits must not depend on the other rows.
  // A column store fills this many dense rows, whose sum is that of all the kernel's rows.
  std::int64_t partial_rows = 0;

  // These add to the program.
  ValueId load(const View& view, Mapping mapping = Mapping::element, int group = 0);
  ValueId number(NumberSpec spec, NumberSource source);
  ValueId fixed(std::int64_t value) { return number({DType::i64, NumberForm::value}, {.fixed = value}); }
  ValueId literal(std::uint32_t value, DType type);
  ValueId convert(ValueId value, DType type);
  ValueId call(std::string_view function, DType type, llvm::ArrayRef<ValueId> arguments, int cost = 0);
  // It takes an i64 for each dimension. Where those only count, it is a load.
  ValueId lookup(const View& table, llvm::ArrayRef<ValueId> indices);
  void store(ValueId value, const View& view, Mapping mapping = Mapping::element);
  // Null unless the value is the load of one.
  [[nodiscard]] const View* counter_of(ValueId value) const;

  [[nodiscard]] std::int64_t elements() const { return count_elements(domain, name); }
  // A negative one counts from the end.
  [[nodiscard]] std::optional<std::size_t> dim_named(int dim) const {
    const auto found = static_cast<std::size_t>(dim < 0 ? dim + std::ssize(domain) : dim);
    return found < domain.size() ? std::optional(found) : std::nullopt;
  }
  [[nodiscard]] std::size_t dim_of(const Length& length) const {
    return *dim_named(*program.analysis().signature.parameters[length.parameter].length_dim);
  }
  // The row's dimensions, less those of size 1.
  [[nodiscard]] DimSet long_row_dims() const { return row_dims.value_or(DimSet()) & dims_longer_than_one(domain); }
  [[nodiscard]] std::int64_t row_length() const {
    return count_elements(reduced_shape(domain, ~*row_dims, true), name);
  }
  // For each value, whether it may differ along a row. The views must have the domain's shape.
  [[nodiscard]] std::vector<bool> varies_along_row() const;
  // Whether its domain may be rearranged, and it may have any number of stores.
  [[nodiscard]] bool is_plain() const { return !index && !program.body && !program.mask; }
  [[nodiscard]] bool has_store(Mapping mapping) const {
    return std::ranges::count(stores, mapping, &ViewAccess::mapping) > 0;
  }
  [[nodiscard]] bool scatters() const { return !stores.empty() && stores[0].mapping == Mapping::indexed; }
  [[nodiscard]] bool only_checks() const { return index && stores.empty(); }
  // One for each access.
  [[nodiscard]] std::vector<std::uint32_t> buffers_read() const;
  [[nodiscard]] std::vector<std::uint32_t> buffers_written() const;
  // A bad index, or a row body that breaks a rule.
  [[nodiscard]] bool reports_faults() const;
  [[nodiscard]] bool has_work() const;
};

// Scratch memory, which lives for one run of a call.
struct Buffer {
  std::int64_t bytes = 0;
  bool starts_as_zeros = false;
  std::optional<std::int64_t> offset = {};
  // Of one between two parts of the graph: the op whose result it holds, and why the graph is cut there.
  std::string_view op = {};
  std::string_view why = {};
  bool stays = false;  // Fusion must leave it.
};

// A number that has to fit its parameter, in every call that shares the plan.
struct NumberCheck {
  std::uint32_t slot;
  DType dtype;
  std::string argument;
};

struct Pipeline {
  std::string_view name;  // The call's.
  std::vector<IrKernel> kernels;
  std::vector<Buffer> buffers;
  Place flag;
  std::int64_t scratch_bytes = 0;
  std::vector<NumberCheck> number_checks;

  // Each throws ValueError for 2^63 bytes or more. A new buffer is row-major.
  View add_buffer(DType dtype, Ints shape, bool starts_as_zeros = false);
  [[nodiscard]] std::int64_t bytes_for(DType dtype, Ints shape) const;
  [[nodiscard]] std::int64_t offset_after(std::int64_t offset, std::int64_t bytes) const;

  // Adds a kernel that copies `view` to a dense buffer, with its dimensions in the order of those strides.
  View add_copy(const View& view, Ints order_of);
};

// A kernel that stores that integer in each element.
IrKernel fill_kernel(const View& view, std::uint32_t value);

}  // namespace kiln::detail
