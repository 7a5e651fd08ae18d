// A workload with memory and random data behind its operands.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>

#include "codegen/graph/node.h"
#include "codegen/manifest/reader.h"
#include "kiln/context.h"
#include "tools/bench/reference.h"

namespace kiln::bench {

// The keys with which an operand says what it holds.
inline const std::vector<std::string_view> data_keys{"below", "distinct", "positive"};

// 1-D. Floats are roughly normal.
Tensor random_tensor(const Context& context, DType dtype, std::int64_t count, const nlohmann::json& operand);

detail::NodePtr make_trial(const Context& context, const nlohmann::json& call);

// Runs the call once, and compares a sample of its results with a naive computation. Throws std::runtime_error.
void run_and_check(const Context& context, const detail::Node& call, const Reference& reference = {});

// What the call must read and write: each 32-byte sector once, and twice if it is written in part.
std::int64_t bytes_to_move(const detail::Node& call);

}  // namespace kiln::bench
