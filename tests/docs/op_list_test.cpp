// Holds the tables of docs/ops.md to the op tables, and to the dtypes that each op is found to take.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "codegen/graph/node.h"
#include "kiln/kiln.h"
#include "runtime/context_state.h"

namespace kiln::detail {
namespace {

using Names = std::set<std::string>;

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

Names dtypes_meant_by(const std::string& cell) {
  const std::map<std::string, std::string> groups{{"bool", "bool"},
                                                  {"integer", "i8 i16 i32 i64 u8 u16 u32 u64"},
                                                  {"float", "f8e4m3 f8e5m2 f16 bf16 f32 f64"},
                                                  {"complex", "c64 c128"}};
  Names dtypes;
  for (const std::string& word : split(cell == " all " ? "bool,integer,float,complex" : cell, ',')) {
    std::string group;
    std::istringstream(word) >> group;
    for (const std::string& dtype : split(groups.at(group), ' ')) dtypes.insert(dtype);
  }
  return dtypes;
}

// By name. An entry such as `scatter_reduce_(..., "amax")` is for that choice alone, and keeps it in its key.
std::map<std::string, Names> documented_ops() {
  std::map<std::string, Names> ops;
  std::ifstream page(KILN_TESTS_DIR "/../docs/ops.md");
  bool in_table = false;
  for (std::string line; std::getline(page, line);) {
    in_table = line.starts_with("| Ops | Dtypes |") || (in_table && line.starts_with("|"));
    if (!in_table || !line.starts_with("| `")) continue;
    const std::vector<std::string> cells = split(line, '|');
    const std::vector<std::string> pieces = split(cells.at(1), '`');
    for (std::size_t i = 1; i < pieces.size(); i += 2) {
      const std::string key =
          pieces[i].find("(...") != std::string::npos ? pieces[i] : pieces[i].substr(0, pieces[i].find('('));
      EXPECT_TRUE(ops.emplace(key, dtypes_meant_by(cells.at(2))).second) << key << " is listed twice";
    }
  }
  return ops;
}

// Whether a call can be built and planned, with every operand of that dtype but for indices and masks.
bool accepts(const Op& op, std::optional<std::uint8_t> choice, DType dtype) {
  Options options{.choice = choice};
  if ((op.options & takes::dim) != 0) options.dim = 0;
  if ((op.options & takes::dtype) != 0) options.dtype = dtype;
  if (op.family == Family::view) options.integers = op.name == "slice" ? IntList{0, 0, 2, 1} : IntList{0, 0};
  if (op.options == takes::list) options.integers = {op.name == "permute" ? 0 : 3};
  if (op.name == "topk") options.integers = {2};
  try {
    explain("sm_90", [&](Context& dry) {
      Arguments arguments;
      for (std::size_t i = 0; i < (op.name == "clamp" ? op.arity() : op.required); ++i) {
        const std::string_view name = op.parameters[i];
        const bool is_mask = name == "condition" || name == "mask";
        const DType given = name == "index" || name == "seed" ? DType::i64 : is_mask ? DType::boolean : dtype;
        arguments.push_back(leaf(dry.empty(name == "value" || name == "seed" ? Dims() : Dims{3}, given)));
      }
      const NodePtr call = build(op, std::move(arguments), options);
      if (op.writes()) return run(dry, *call);
      (void)dry.eval(is_nibble(call->dtype) ? cast(Access::expr(call), DType::f32) : Access::expr(call));
    });
    return true;
  } catch (const TypeError&) {
    return false;
  }
}

Names dtypes_taken(const Op& op, std::optional<std::uint8_t> choice) {
  Names dtypes;
  for (const DTypeFacts& row : dtype_table) {
    if (const DType wider = arithmetic_type(row.dtype); wider == row.dtype) {
      if (accepts(op, choice, row.dtype)) dtypes.emplace(row.name);
    } else if (!op.writes()) {
      EXPECT_EQ(accepts(op, choice, row.dtype), accepts(op, choice, wider)) << op.name << " of " << row.name;
    }
  }
  return dtypes;
}

TEST(OpList, PageListsEveryOpWithItsDtypesAndNothingElse) {
  const std::map<std::string, Names> documented = documented_ops();
  std::map<std::string, Names> unmatched = documented;
  for (const Op* op : all_ops()) {
    // These take no tensor of values.
    if (op->family == Family::range || op->parameters[0] == "seed" || op->form == Form::indices) continue;
    for (std::size_t i = 0; i == 0 || (i < op->choices.size() && !op->choices[i].empty()); ++i) {
      const std::string name(op->name);
      auto entry = documented.find(name + "(..., \"" + std::string(op->choices[i]) + "\")");
      if (entry == documented.end()) entry = documented.find(name);
      if (entry == documented.end()) {
        ADD_FAILURE() << name << " is not in docs/ops.md";
        continue;
      }
      const auto choice = op->choice_key.empty() ? std::nullopt : std::optional(static_cast<std::uint8_t>(i));
      EXPECT_EQ(entry->second, dtypes_taken(*op, choice)) << entry->first;
      unmatched.erase(entry->first);
    }
  }
  EXPECT_THAT(unmatched, ::testing::IsEmpty()) << "these are no ops";
}

}  // namespace
}  // namespace kiln::detail
