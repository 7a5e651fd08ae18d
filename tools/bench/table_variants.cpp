// Users' kernels of other kinds and shapes than the rows that have targets.
#include "tools/bench/user_workload.h"

namespace kiln::bench {
namespace {

constexpr std::int64_t row_bytes = 16384L * 4096 * 2;

// Rows start anywhere in a flat table, and end up to 63 elements early.
Workload ragged(bool writes) {
  const auto samples_at = [=](const Operands& x, const Dims& p) {
    const Dims flat{x.index(1, p) * 4099 + p[1]};
    const bool exists = p[1] < 4096 - x.index(2, p);
    return Samples{writes ? x.expect(3, flat, exists ? x.at(0, p) : x.at(3, flat))
                          : x.expect(3, p, exists ? x.at(0, flat) : 0)};
  };
  nlohmann::json call = kernel_call(
      "elementwise", writes ? "T x, int64_t id, int less -> T all[]" : "T all[], int64_t id, int less -> T y",
      writes ? "if (coord(1) < size(1) - less) all(id * 4099 + coord(1)) = x;"
             : "y = coord(1) < size(1) - less ? all(id * 4099 + coord(1)) : 0;",
      R"(["bf16:134316032", {"tensor": "i64:16384x1", "below": 32768, "distinct": true},
          {"tensor": "i32:16384x1", "below": 64}, "bf16:16384x4096"])");
  if (writes) std::swap(call["args"][0], call["args"][3]);
  return {.name = writes ? "ragged_pack" : "ragged_lookup",
          .call = call,
          .bytes = 2 * row_bytes,
          .reference = {writes ? 0U : 3U, samples_at}};
}

Workload grey() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    const double total = 77 * x.at(0, {p[0], p[1], 0}) + 150 * x.at(0, {p[0], p[1], 1}) + 29 * x.at(0, {p[0], p[1], 2});
    return Samples{x.expect(1, p, std::floor(total / 256))};
  };
  return {
      .name = "rgb_to_grey",
      .call = kernel_call(
          "elementwise", "int rgb[] -> int y",
          "auto i = coord(0), j = coord(1); y = (77 * rgb(i, j, 0) + 150 * rgb(i, j, 1) + 29 * rgb(i, j, 2)) / 256;",
          R"(["u8:8192x8192x3", "u8:8192x8192"])"),
      .reference = {1, samples_at}};
}

Workload paged_read() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    return Samples{x.expect(2, p, x.at(0, {x.index(1, {p[0], p[2] / 16}), 1, p[1], p[2] % 16, p[3]}))};
  };
  return {.name = "paged_read_rank_5",
          .call = kernel_call("elementwise", "T cache[], int pages[] -> T y",
                              "y = cache(pages(coord(0), coord(2) / 16), 1, coord(1), coord(2) % 16, coord(3));",
                              R"(["bf16:8192x2x8x16x128", {"tensor": "i32:32x128", "below": 8192, "distinct": true},
                                  "bf16:32x8x2048x128"])"),
          .bytes = 2 * row_bytes,
          .reference = {2, samples_at}};
}

Workload norm_with_table(bool writes) {
  const auto samples_at = [=](const Operands& x, const Dims& p) {
    const std::int64_t id = x.index(1, {p[0]});
    const std::vector<double> row = x.part(0, {writes ? p[0] : id});
    const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
    return Samples{x.expect(2, {writes ? id : p[0], p[1]}, row[p[1]] / std::sqrt(squares / 4096 + 1e-6))};
  };
  nlohmann::json call = kernel_call(
      "rowwise", writes ? "T x, row int64_t id -> T table[]" : "T table[], row int64_t id -> T y",
      writes ? "T y = x * rsqrt(mean(x * x) + 1e-6f); if (id >= 0) table(id, coord(1)) = y;"
             : "T x = table(id, coord(1)); y = x * rsqrt(mean(x * x) + 1e-6f);",
      R"(["bf16:131072x4096", {"tensor": "i64:16384", "below": 131072, "distinct": true}, "bf16:16384x4096"])");
  if (writes) std::swap(call["args"][0], call["args"][2]);
  return {.name = writes ? "norm_into_table" : "norm_of_table",
          .call = call,
          .bytes = 2 * row_bytes,
          .reference = {writes ? 0U : 2U, samples_at}};
}

// These have the operands of softmax_long_f32.
Workload long_softmax(const char* name, const char* body) {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    const std::vector<double> row = x.part(0, {p[0]});
    return Samples{x.expect(1, p, std::exp(row[p[1]] - log_sum_exp(row)))};
  };
  return {.name = name,
          .call = kernel_call("rowwise", "T x -> T y", body, R"(["f32:512x151936", "f32:512x151936"])"),
          .reference = {1, samples_at, 8}};
}

}  // namespace

std::vector<Workload> table_variants() {
  return {embedding("table_embed_odd", 0, 4099),
          blur("blur_3x3_odd", 0, 4099, 1),
          ragged(false),
          ragged(true),
          grey(),
          paged_read(),
          norm_with_table(false),
          norm_with_table(true),
          long_softmax("own_softmax_long", "T e = exp(x - amax(x)); y = e * (1 / sum(e));"),
          long_softmax("own_softmax_long_lse", "y = exp(x - logsumexp(x));")};
}

}  // namespace kiln::bench
