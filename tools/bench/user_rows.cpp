#include "core/text.h"
#include "tools/bench/user_workload.h"

namespace kiln::bench {
namespace {

using detail::text;

constexpr std::int64_t tokens = 16384;

Workload expert_combine() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    double y = 0;
    for (int j = 0; j < 8; ++j) y += x.at(2, {p[0], j}) * x.at(0, {x.index(1, {p[0], j}), p[1]});
    return Samples{x.expect(3, p, y)};
  };
  return {.name = "expert_combine",
          .call = kernel_call("elementwise", "T out[], int at[], float w[] -> T y",
                              "for (int j = 0; j < 8; ++j) y += w(coord(0), j) * out(at(coord(0), j), coord(1));",
                              R"(["bf16:131072x4096", {"tensor": "i32:16384x8", "below": 131072, "distinct": true},
                                  "f32:16384x8", "bf16:16384x4096"])"),
          .target = 1.15,
          .bytes = 9 * tokens * 4096 * 2,
          .reference = {3, samples_at}};
}

Workload rotary() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    const double c = x.at(0, {x.index(1, p), 0, p[2]}), s = x.at(0, {x.index(1, p), 1, p[2]});
    return Samples{x.expect(4, p, x.at(2, p) * c - x.at(3, p) * s), x.expect(5, p, x.at(2, p) * s + x.at(3, p) * c)};
  };
  return {.name = "rotary",
          .call = kernel_call("elementwise", "float angles[], int64_t pos, float a, float b -> float u, float v",
                              "float c = angles(pos, 0, coord(2)), s = angles(pos, 1, coord(2)); "
                              "u = a * c - b * s; v = a * s + b * c;",
                              R"(["f32:8192x2x64", {"tensor": "i64:16384x1x1", "below": 8192},
                                  {"tensor": "bf16:16384x32x64:6144,128,1", "buffer": "q"},
                                  {"tensor": "bf16:16384x32x64:6144,128,1:64", "buffer": "q"},
                                  {"tensor": "bf16:16384x32x64:4096,128,1", "buffer": "turned"},
                                  {"tensor": "bf16:16384x32x64:4096,128,1:64", "buffer": "turned"}])"),
          .target = 1.15,
          .bytes = 2 * tokens * 4096 * 2 + 8192L * 128 * 4,
          .reference = {4, samples_at}};
}

Workload paged_write() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    const std::int64_t slot = x.index(1, p);
    return Samples{x.expect(2, {slot / 16, p[1], slot % 16, p[2]}, x.at(0, p) * 8)};
  };
  return {.name = "paged_write_fp8",
          .call = kernel_call("elementwise", "float key, int64_t slot -> float cache[]",
                              "if (slot >= 0) cache(slot / 16, coord(1), slot % 16, coord(2)) = key * 8;",
                              R"(["bf16:131072x8x128", {"tensor": "i64:131072x1x1", "below": 262144, "distinct": true},
                                  "f8e4m3:16384x8x16x128"])"),
          .target = 1.15,
          .bytes = 8 * tokens * 1024 * 3,
          .reference = {0, samples_at}};
}

Workload periodic_laplacian() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    double v = -6 * x.at(0, p);
    for (int n = 0; n < 6; ++n) {
      const std::int64_t size = x.tensor(0).size(n / 2);
      Dims near = p;
      near[n / 2] = (p[n / 2] + (n % 2 == 0 ? 1 : size - 1)) % size;
      v += x.at(0, near);
    }
    return Samples{x.expect(1, p, v)};
  };
  return {.name = "periodic_laplacian",
          .call = kernel_call("elementwise", "T u[wrap] -> T v",
                              "auto i = coord(0), j = coord(1), l = coord(2); v = u(i - 1, j, l) + u(i + 1, j, l) + "
                              "u(i, j - 1, l) + u(i, j + 1, l) + u(i, j, l - 1) + u(i, j, l + 1) - 6 * u(i, j, l);",
                              R"(["f32:256x512x512", "f32:256x512x512"])"),
          .target = 1.3,
          .reference = {1, samples_at}};
}

Workload causal_softmax() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    std::vector<double> row = x.part(0, {p[0], p[1]});
    row.resize(p[1] + 1);
    return Samples{x.expect(1, p, p[2] <= p[1] ? std::exp(row[p[2]] - log_sum_exp(row)) : 0)};
  };
  return {.name = "causal_softmax",
          .call = kernel_call("rowwise", "T x -> T y",
                              "T s = coord(2) <= coord(1) ? x : -INFINITY, e = exp(s - amax(s)); y = e * (1 / sum(e));",
                              R"(["bf16:64x2048x2048", "bf16:64x2048x2048"])"),
          .target = 1.15,
          .reference = {1, samples_at}};
}

Workload four_statistics() {
  nlohmann::json call = kernel_call("rowwise", "T x -> row T m, row T v, row T low, row T high",
                                    "m = mean(x); v = var(x, 0); low = amin(x); high = amax(x);",
                                    R"(["f32:256x3x224x224:150528,1,672,3", "f32:3", "f32:3", "f32:3", "f32:3"])");
  call["along"] = {0, 2, 3};
  return {.name = "four_statistics", .call = call, .target = 1.25, .reference = channel_statistics({1, 2, 3, 4})};
}

Workload cross_entropy() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    const std::vector<double> row = x.part(0, {p[0]});
    const std::int64_t label = x.index(1, {p[0]});
    const double all = log_sum_exp(row);
    return Samples{x.expect(2, {p[0], label}, std::exp(row[label] - all) - 1), x.expect(3, {p[0]}, all - row[label])};
  };
  return {.name = "cross_entropy_and_grad",
          .call = kernel_call(
              "rowwise", "float x, row int64_t label -> float dx, row float loss",
              "float all = logsumexp(x); loss = all - sum(coord(1) == label ? x : 0); "
              "dx = exp(x - all) - (coord(1) == label);",
              R"(["bf16:2048x128256", {"tensor": "i64:2048", "below": 128256}, "bf16:2048x128256", "f32:2048"])"),
          .target = 1.3,
          .reference = {0, samples_at, 8}};
}

}  // namespace

Workload embedding(const char* name, double target, std::int64_t columns) {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    return Samples{x.expect(2, p, x.at(0, {x.index(1, p), p[1]}) * 45.25)};
  };
  const std::string arguments =
      text(R"(["bf16:131072x{0}", {{"tensor": "i64:16384x1", "below": 131072, "distinct": true}}, "bf16:16384x{0}"])",
           columns);
  return {.name = name,
          .call = kernel_call("elementwise", "T table[], int64_t id -> T y", "y = table(id, coord(1)) * 45.25f;",
                              arguments.c_str()),
          .target = target,
          .bytes = 2 * tokens * columns * 2,
          .reference = {2, samples_at}};
}

Workload blur(const char* name, double target, std::int64_t columns, int reach) {
  const auto samples_at = [=](const Operands& x, const Dims& p) {
    double y = 0;
    for (int a = -reach; a <= reach; ++a) {
      for (int b = -reach; b <= reach; ++b)
        y += x.at(0, {std::clamp(p[0] + a, 0L, tokens - 1), std::clamp(p[1] + b, 0L, columns - 1)}) /
             (1 + a * a + b * b);
    }
    return Samples{x.expect(2, p, y)};
  };
  return {.name = name,
          .call = kernel_call("elementwise", "T x[clamp], constexpr int r -> T y",
                              "for (int a = -r; a <= r; ++a) for (int b = -r; b <= r; ++b) "
                              "y += x(coord(0) + a, coord(1) + b) * (1.0f / (1 + a * a + b * b));",
                              text(R"(["f32:16384x{0}", {1}, "f32:16384x{0}"])", columns, reach).c_str()),
          .target = target,
          .reference = {2, samples_at}};
}

Reference channel_statistics(std::array<std::size_t, 4> outputs) {
  const auto samples_at = [=](const Operands& x, const Dims& p) {
    const std::vector<double> all = x.context.download<double>(x.tensor(0).select(1, p[1]));
    const auto count = static_cast<double>(all.size());
    const double mean = std::reduce(all.begin(), all.end()) / count;
    const double squares = std::inner_product(all.begin(), all.end(), all.begin(), 0.0) / count;
    return Samples{x.expect(outputs[0], {p[1]}, mean), x.expect(outputs[1], {p[1]}, squares - mean * mean),
                   x.expect(outputs[2], {p[1]}, std::ranges::min(all)),
                   x.expect(outputs[3], {p[1]}, std::ranges::max(all))};
  };
  return {0, samples_at, 1};
}

std::vector<Workload> user_rows() {
  return {embedding("table_embed", 1.10, 4096),
          expert_combine(),
          rotary(),
          paged_write(),
          blur("blur_3x3", 1.3, 4096, 1),
          blur("blur_5x5", 2.3, 4096, 2),
          periodic_laplacian(),
          causal_softmax(),
          four_statistics(),
          cross_entropy()};
}

}  // namespace kiln::bench
