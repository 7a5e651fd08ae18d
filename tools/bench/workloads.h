// The calls that the benchmark times, as manifest lines.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace kiln::bench {

struct Workload {
  std::string name;
  // An index operand says what it holds: {"tensor": "i64:8", "below": 100, "distinct": true}.
  nlohmann::json call;
  double target = 0;       // Time over floor; 0 for none.
  std::int64_t bytes = 0;  // What it must move; 0 to count that from its operands.
  bool in_graph = false;
};

// The rows of the table in docs/performance.md.
std::vector<Workload> table_rows();

// Random pointwise calls of 200 MB or more.
std::vector<Workload> layout_sweep(std::uint64_t seed, int count);

// Random reductions, row ops and scans of 200 MB or more, with rows of 2 to 2^24 elements along any dimensions.
std::vector<Workload> row_sweep(std::uint64_t seed, int count);

// Random index ops, with rows of 1 to 100,000 elements.
std::vector<Workload> index_sweep(std::uint64_t seed, int count);

// From 1,000 to 10 million elements, replayed in a graph.
std::vector<Workload> mid_sizes();

}  // namespace kiln::bench
