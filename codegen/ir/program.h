// What a kernel computes at each point of its domain. It holds no size, stride, address or number's value.
#pragma once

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

struct Instruction {
  enum class Code : std::uint8_t {
    load,     // IrKernel::loads[arguments[0]].
    number,   // Program::numbers[arguments[0]].
    literal,  // The integer `arguments[0]`.
    // The arguments of the rest are values.
    convert,
    call,       // Of a function in the templates' namespace op.
    reduce,     // Over the row, to a value of `type`, by a method of templates/rows/pass.h.
    summarize,  // The same, to a record of statistics that calls read. The values lie within the range of `type`.
    scan,       // Along the row, by "sum" or "prod". Only a store may take it.
  };
  Code code;
  DType type;
  std::string_view function;
  llvm::SmallVector<std::uint32_t, 4> arguments;

  [[nodiscard]] bool takes_values() const { return code >= Code::convert; }
  [[nodiscard]] bool is_reduction() const { return code == Code::reduce || code == Code::summarize; }
  [[nodiscard]] auto fields() const { return std::tie(code, type, function, arguments); }
};

struct NumberSpec {
  DType dtype;
  NumberForm form;

  [[nodiscard]] auto fields() const { return std::tie(dtype, form); }
};

// What one parameter of a user's kernel is given.
struct Binding {
  enum class Source : std::uint8_t { value, store, table, constant, absent };
  Source source = Source::absent;
  DType seen = DType::f32;    // In the body.
  DType stored = DType::f32;  // For dtype_of().
  std::uint64_t payload = 0;  // The value, the place in IrKernel::stores, the table's rank, or the constant's bits.
  Bounds bounds = Bounds::unchecked;

  [[nodiscard]] auto fields() const { return std::tie(source, seen, stored, payload, bounds); }
};

// A user's text, which runs after the instructions. It gives each store its value.
struct UserBody {
  std::shared_ptr<const Definition> definition;
  std::vector<Binding> bindings;

  [[nodiscard]] const KernelAnalysis& analysis() const { return definition->analysis(); }
  [[nodiscard]] bool has_tables() const;
  [[nodiscard]] bool writes_tables() const;
  // Whether running it twice for one element would show.
  [[nodiscard]] bool has_effects() const { return writes_tables() || analysis().prints; }
  [[nodiscard]] bool may_meet_bad_index() const;
  [[nodiscard]] auto fields() const { return std::tie(analysis().digest, bindings); }
};

struct Program {
  std::vector<Instruction> instructions;
  llvm::SmallVector<NumberSpec, 2> numbers;
  std::optional<UserBody> body;
  // Without a body, there is one store. It takes `result` wherever `mask` is true.
  ValueId result = 0;
  std::optional<ValueId> mask;
  Combine combine = Combine::replace;

  ValueId add(Instruction instruction);
  [[nodiscard]] DType type_of(ValueId value) const { return instructions[value].type; }
  // The names of its reductions, the body's included, in order.
  [[nodiscard]] std::vector<std::string_view> reductions() const;
  // A bit for each of those that is the first of its pass.
  [[nodiscard]] std::uint32_t pass_starts() const;
  [[nodiscard]] std::optional<Combine> scan() const;
  [[nodiscard]] auto fields() const { return std::tie(instructions, numbers, body, result, mask, combine); }
};

}  // namespace kiln::detail
