// What the workloads of users' kernels are written with.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tools/bench/workloads.h"

namespace kiln::bench {

using Samples = std::vector<Sample>;

inline nlohmann::json kernel_call(const char* kind, const char* signature, const char* body, const char* arguments) {
  return {{kind, "user"}, {"signature", signature}, {"body", body}, {"args", nlohmann::json::parse(arguments)}};
}

inline double log_sum_exp(const std::vector<double>& values) {
  return std::log(
      std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(), [](double x) { return std::exp(x); }));
}

// Of a rank-2 table and its output.
Workload embedding(const char* name, double target, std::int64_t columns);
Workload blur(const char* name, double target, std::int64_t columns, int reach);
// The mean, variance, least and largest value of each channel, into those operands.
Reference channel_statistics(std::array<std::size_t, 4> outputs);

}  // namespace kiln::bench
