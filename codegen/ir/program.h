// What a kernel computes at each point of its domain. It holds no size, stride, address or number's value.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "codegen/graph/definition.h"
#include "core/number.h"

namespace kiln::detail {

// An instruction's place in its program, which stands for its result.
using ValueId = std::uint32_t;

// How a `check` treats its index.
struct IndexRule {
  Bounds bounds = Bounds::unchecked;
  bool counts_from_end = false;
  int dim = 0;  // For the error.

  [[nodiscard]] auto fields() const { return std::tie(bounds, counts_from_end, dim); }
  friend auto operator<=>(const IndexRule&, const IndexRule&) = default;
};

struct Instruction {
  enum class Code : std::uint8_t {
    load,     // IrKernel::loads[slot].
    number,   // Program::numbers[slot].
    literal,  // The integer `slot`.
    convert,
    call,       // Of a function in the templates' namespace op.
    lookup,     // The element of IrKernel::tables[slot] at these indices, which are confined to it.
    check,      // Of (index, size, its position), for the op `function`. It gives a place in that size, or -1.
    reduce,     // Over the row, to a value of `type`, by a method of templates/rows/pass.h.
    summarize,  // The same, to a record of statistics that calls read. The values lie within the range of `type`.
    scan,       // Along the row, by the method of that name. `slot` is its Combine.
  };
  Code code;
  DType type;
  std::string_view function = {};
  llvm::SmallVector<ValueId, 4> arguments = {};
  std::uint32_t slot = 0;
  IndexRule rule = {};
  int cost = 0;  // As Op::cost.

  [[nodiscard]] bool is_reduction() const { return code == Code::reduce || code == Code::summarize; }
  [[nodiscard]] bool draws() const { return code == Code::call && is_draw_name(function); }
  [[nodiscard]] bool takes_row() const { return code >= Code::reduce; }
  [[nodiscard]] auto fields() const { return std::tie(code, type, function, arguments, slot, rule); }
};

struct NumberSpec {
  DType dtype;
  NumberForm form;

  [[nodiscard]] auto fields() const { return std::tie(dtype, form); }
  friend bool operator==(const NumberSpec&, const NumberSpec&) = default;
};

// What one parameter of a user's kernel is given.
struct Binding {
  enum class Source : std::uint8_t { value, store, table, constant, absent };
  Source source = Source::absent;
  DType seen = DType::f32;    // In the body.
  DType stored = DType::f32;  // For dtype_of().
  ValueId value = 0;
  std::uint64_t payload = 0;  // The place in IrKernel::stores, the table's rank, or the constant's bits.
  Bounds bounds = Bounds::unchecked;

  [[nodiscard]] auto fields() const { return std::tie(source, seen, stored, value, payload, bounds); }
};

// The points at or past it along a dimension are left out.
struct Length {
  ValueId value;                      // A load or a number.
  std::optional<ValueId> position;    // Of a load: the counter of its own elements, for a fault.
  std::optional<ValueId> coordinate;  // The counter along the dimension, unless rows run along it.
  std::size_t parameter;
  Bounds bounds;

  [[nodiscard]] auto fields() const { return std::tie(value, position, coordinate, parameter, bounds); }
};

// A user's text, which runs after the instructions. It gives each store its value.
struct UserBody {
  std::shared_ptr<const Definition> definition;
  std::vector<Binding> bindings;
  Bounds row_bounds = Bounds::unchecked;  // Of row_at().
  std::vector<Length> lengths = {};

  [[nodiscard]] const KernelAnalysis& analysis() const { return definition->analysis(); }
  [[nodiscard]] bool has_tables() const;
  [[nodiscard]] bool writes_tables() const;
  // Whether running it twice for one element would show.
  [[nodiscard]] bool has_effects() const { return writes_tables() || analysis().prints; }
  [[nodiscard]] bool may_meet_bad_index() const;
  [[nodiscard]] auto fields() const { return std::tie(analysis().digest, bindings, row_bounds, lengths); }
};

struct Program {
  std::vector<Instruction> instructions;
  llvm::SmallVector<NumberSpec, 2> numbers;
  std::optional<UserBody> body;
  // Without a body, each store takes one of these, wherever `mask` is true.
  llvm::SmallVector<ValueId, 2> results;
  std::optional<ValueId> mask;
  Combine combine = Combine::replace;

  ValueId add(Instruction instruction);
  [[nodiscard]] DType type_of(ValueId value) const { return instructions[value].type; }
  [[nodiscard]] int count(Instruction::Code code) const;
  [[nodiscard]] int cost() const;
  // The body's, or else that of no text at all.
  [[nodiscard]] const KernelAnalysis& analysis() const;
  [[nodiscard]] bool reports_bad_index() const;
  [[nodiscard]] bool draws() const;
  [[nodiscard]] bool has_lengths() const { return body && !body->lengths.empty(); }
  // For each value, whether it is one of those or goes into one.
  [[nodiscard]] std::vector<bool> needed_for(llvm::ArrayRef<ValueId> values) const;
  // For each value, how many passes over the row must end before it is known.
  [[nodiscard]] std::vector<int> passes_before() const;

  // If it only stores one scan, which a schedule of its own then does.
  [[nodiscard]] std::optional<Combine> scan() const;
  // The names of its reductions, the body's included, in order. Any other scan counts as one.
  [[nodiscard]] std::vector<std::string_view> reductions() const;
  // A bit for each of those that is the first of its pass, and for each that is a scan.
  [[nodiscard]] std::uint32_t pass_starts() const;
  [[nodiscard]] std::uint32_t scans() const;
  // For each, the size of its groups, or 0. One over groups counts as a scan, since its result differs along the row.
  [[nodiscard]] std::vector<int> group_sizes() const;

  [[nodiscard]] auto fields() const { return std::tie(instructions, numbers, body, results, mask, combine); }
};

}  // namespace kiln::detail
