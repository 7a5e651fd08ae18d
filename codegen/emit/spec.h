// A KernelSpec names a class of launches. It is all that the emitter sees, and all of it is in the cache key.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "codegen/schedule/schedule.h"

namespace kiln::detail {

struct IndexSpec {
  Bounds bounds;
  bool counts_from_end;
  bool reports;
  bool in_runs;
  bool checks_itself;

  [[nodiscard]] auto fields() const { return std::tie(bounds, counts_from_end, reports, in_runs, checks_itself); }
};

// Of the struct that is a kernel's one parameter.
struct ArgumentMember {
  std::string type, name;

  [[nodiscard]] auto fields() const { return std::tie(type, name); }
};

struct KernelSpec {
  std::string_view name;
  Program program;
  std::optional<IndexSpec> index;
  bool gated = false;  // It does nothing once its call has met a bad index.
  Schedule schedule;
  OperandSpecs operands;
  TableSpecs tables;
  bool wide = false;
  std::vector<ArgumentMember> arguments;
  std::vector<ArgumentMember> body_arguments;  // These come last, in the struct that computes an element.
  std::size_t argument_bytes = 0;
  std::size_t list_capacity = 0;  // If not 0, a launch has the arguments of up to so many calls.

  [[nodiscard]] auto fields() const {
    return std::tie(name, program, index, gated, schedule, operands, tables, wide, arguments, body_arguments,
                    argument_bytes, list_capacity);
  }

  // A user's, or null.
  [[nodiscard]] const Definition* definition() const { return program.body ? program.body->definition.get() : nullptr; }
  [[nodiscard]] bool is_raw() const { return program.body && definition()->text().is_raw; }
  [[nodiscard]] bool fast_math() const { return program.body && definition()->text().options.fast_math; }
  [[nodiscard]] bool defines_functions() const { return program.body && program.body->analysis().may_define_functions; }
  // How many of the operands the program has. The rest belong to the index.
  [[nodiscard]] std::size_t program_operands() const { return operands.size() - (index ? index->reports ? 2 : 1 : 0); }
  [[nodiscard]] bool has_counters() const {
    return !index && std::ranges::count(operands, AccessKind::counter, &OperandSpec::access) > 0;
  }
  [[nodiscard]] bool only_checks() const { return program_operands() == 0; }
  [[nodiscard]] std::string_view schedule_name() const;
  [[nodiscard]] int threads() const;
  // Whether its threads wait for each other.
  [[nodiscard]] bool cooperates() const;

  // Bytes that are equal exactly when the specs are, and the same in every process.
  [[nodiscard]] std::string key() const;
  // As a machine would find it that lacks the files which a user's text includes.
  [[nodiscard]] std::string key_without_headers() const;
};

// The device types that hold a dtype in memory, and in a program.
std::string_view stored_type(DType dtype);
std::string_view value_type(DType dtype);

}  // namespace kiln::detail
