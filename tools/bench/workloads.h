// The calls that the benchmark times, as manifest lines.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tools/bench/reference.h"

namespace kiln::bench {

struct Workload {
  std::string name;
  // An index operand says what it holds: {"tensor": "i64:8", "below": 100, "distinct": true}.
  nlohmann::json call;
  double target = 0;       // Time over floor; 0 for none.
  std::int64_t bytes = 0;  // What it must move; 0 to count that from its operands.
  bool in_graph = false;
  Reference reference = {};  // Without one, the check knows the call's ops.
};

// The rows of the table in docs/performance.md.
std::vector<Workload> table_rows();

// Users' kernels with coordinates, tables or several reductions. Only the first have targets and peers.
std::vector<Workload> user_rows();
std::vector<Workload> example_kernels();
std::vector<Workload> table_variants();

// Expressions as people write them. For a test, they can have so many times fewer rows.
std::vector<Workload> expression_rows(std::int64_t shrink = 1);

// Random pointwise calls of 200 MB or more.
std::vector<Workload> layout_sweep(std::uint64_t seed, int count);

// Random reductions, row ops and scans of 200 MB or more, with rows of 2 to 2^24 elements along any dimensions.
std::vector<Workload> row_sweep(std::uint64_t seed, int count);

// Random index ops, with rows of 1 to 100,000 elements.
std::vector<Workload> index_sweep(std::uint64_t seed, int count);

// From 1,000 to 10 million elements, replayed in a graph.
std::vector<Workload> mid_sizes();

}  // namespace kiln::bench
