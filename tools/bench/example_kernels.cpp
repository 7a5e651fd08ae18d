// The kernels of examples/, at real sizes. Those of demo.cpp and add_norm_quant.cpp are among the table's rows.
#include "tools/bench/user_workload.h"

namespace kiln::bench {
namespace {

Workload embedding_example() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    return Samples{x.expect(3, p, x.at(0, {x.index(1, p), p[2]}) + x.at(2, p))};
  };
  return {.name = "examples/embedding",
          .call = kernel_call("elementwise", "T table[], int64_t id, T position -> T y",
                              "y = table(id, coord(-1)) + position;",
                              R"(["bf16:131072x4096", {"tensor": "i64:32x512x1", "below": 131072, "distinct": true},
                                  "bf16:512x4096", "bf16:32x512x4096"])"),
          .bytes = (2L * 16384 + 512) * 4096 * 2,
          .reference = {3, samples_at}};
}

Workload rotary_example() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    const double c = x.at(0, {x.index(1, p), p[2], 0}), s = x.at(0, {x.index(1, p), p[2], 1});
    return Samples{x.expect(2, p, x.at(2, p) * c - x.at(3, p) * s), x.expect(3, p, x.at(2, p) * s + x.at(3, p) * c)};
  };
  return {.name = "examples/rotary",
          .call = kernel_call("elementwise", "T table[], int64_t position -> inout T a, inout T b",
                              "const T c = table(position, coord(-1), 0), s = table(position, coord(-1), 1); "
                              "const T turned = a * c - b * s; b = a * s + b * c; a = turned;",
                              R"(["f32:8192x64x2", {"tensor": "i64:16384x1x1", "below": 8192},
                                  {"tensor": "bf16:16384x32x64:4096,128,1", "buffer": "q"},
                                  {"tensor": "bf16:16384x32x64:4096,128,1:64", "buffer": "q"}])"),
          .bytes = 2L * 16384 * 4096 * 2 + 8192L * 128 * 4,
          .reference = {2, samples_at}};
}

Workload stencil_example() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    std::int64_t total = 128;
    for (int n = 0; n < 25; ++n) {
      const Dims near{std::clamp(p[0] + n / 5 - 2, 0L, 4095L), std::clamp(p[1] + n % 5 - 2, 0L, 8191L), p[2]};
      total += x.index(1, {n / 5, n % 5}) * x.index(0, near);
    }
    return Samples{x.expect(2, p, std::floor(static_cast<double>(total) / 256))};
  };
  return {.name = "examples/stencil",
          .call = kernel_call("elementwise", "uint8_t image[clamp], int weights[] -> uint8_t y",
                              "int total = 128; for (int i = 0; i < 5; ++i) { for (int j = 0; j < 5; ++j) total += "
                              "weights(i, j) * image(coord(0) + i - 2, coord(1) + j - 2, coord(2)); } y = total / 256;",
                              R"(["u8:4096x8192x3", {"tensor": "i32:5x5", "below": 20}, "u8:4096x8192x3"])"),
          .reference = {2, samples_at}};
}

Workload histogram_example() {
  const auto samples_at = [](const Operands& x, const Dims& /*place*/) {
    const std::vector<float> all = x.context.download<float>(x.tensor(0));
    const auto count =
        std::ranges::count_if(all, [](float value) { return std::floor((value + 4) / 8 * 4096) == 2100; });
    return Samples{x.expect(3, {2100}, x.at(3, {2100}) + static_cast<double>(count))};
  };
  return {.name = "examples/histogram",
          .call = kernel_call("elementwise", "float x, float low, float high -> inout int32_t counts[skip]",
                              "const float bin = floor((x - low) / (high - low) * counts.size(0)); "
                              "atomic_add(counts(cast<int64_t>(bin)), 1);",
                              R"(["f32:33554432", -4.0, 4.0, "i32:4096"])"),
          .reference = {0, samples_at, 1}};
}

Workload masked_softmax_example() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    std::vector<double> row = x.part(0, {p[0], p[1]});
    const std::vector<double> keep = x.part(1, {p[1]});
    for (std::size_t i = 0; i < row.size(); ++i) row[i] = keep[i] != 0 ? row[i] : -HUGE_VAL;
    return Samples{x.expect(2, p, std::exp(row[p[2]] - log_sum_exp(row)))};
  };
  return {.name = "examples/masked_softmax",
          .call = kernel_call("rowwise", "T x, bool keep = true -> T y",
                              "T top = amax(keep ? x : -INFINITY); T e = keep ? exp(x - top) : 0; T total = sum(e); "
                              "y = e * (total > 0 ? 1 / total : 0);",
                              R"(["f16:32x2048x2048", "bool:2048x2048", "f16:32x2048x2048"])"),
          .reference = {2, samples_at}};
}

Workload statistics_example() {
  nlohmann::json call =
      kernel_call("rowwise", "float x -> row float low, row float high, row float average, row float variance",
                  "Moments all = reduce(Moments{x, x, 1, x, 0}, Moments{INFINITY, -INFINITY, 0, 0, 0}, merge); "
                  "low = all.low; high = all.high; average = all.mean; variance = all.squares / all.count;",
                  R"(["f32:256x3x224x224", "f32:3", "f32:3", "f32:3", "f32:3"])");
  call["along"] = {0, 2, 3};
  call["preamble"] = R"(
    struct Moments { float low, high, count, mean, squares; };
    __device__ Moments merge(Moments a, Moments b) {
      float count = a.count + b.count, gap = b.mean - a.mean, share = count > 0 ? b.count / count : 0;
      return {min(a.low, b.low), max(a.high, b.high), count, a.mean + gap * share,
              a.squares + b.squares + gap * gap * a.count * share};
    })";
  return {.name = "examples/channel_statistics", .call = call, .reference = channel_statistics({3, 4, 1, 2})};
}

Workload paged_cache_example() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    const Tensor& keys = x.call.argument(2).argument(0).argument(0).tensor();
    return Samples{
        x.expect(0, {x.index(1, {p[0]}), p[1], p[2]}, x.context.download<double>(element_at(keys, p))[0] / 4)};
  };
  return {.name = "examples/paged_cache",
          .call = nlohmann::json::parse(R"({"op": "index_copy_", "dim": 0, "bounds": "skip", "args": [
              "f8e4m3:262144x8x128", {"tensor": "i64:131072", "below": 262144, "distinct": true},
              {"op": "cast", "dtype": "f8e4m3", "args": [{"op": "mul", "args": ["bf16:131072x8x128", 0.25]}]}]})"),
          .bytes = 131072L * 1024 * 3,
          .reference = {2, samples_at}};
}

Workload routing_example() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    std::vector<double> best = x.part(0, {p[0]});
    std::ranges::sort(best, std::greater());
    best.resize(8);
    return Samples{x.expect(1, p, std::exp(best[p[1]] - log_sum_exp(best)))};
  };
  return {
      .name = "examples/expert_routing",
      .call = kernel_call("rowwise", "float z -> float weight[], int expert[]",
                          "const int r = top_rank<8>(z); const float e = exp(z - amax(z)), total = sum(r < 0 ? 0 : e); "
                          "if (r >= 0) weight(coord(0), r) = e / total, expert(coord(0), r) = coord(1);",
                          R"(["f32:131072x256", "f32:131072x8", "i32:131072x8"])"),
      .reference = {1, samples_at}};
}

Workload qk_norm_rotary_example() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    const std::vector<double> q = x.part(3, {p[0], p[1]});
    const double scale = 1 / std::sqrt(std::inner_product(q.begin(), q.end(), q.begin(), 0.0) / 128 + 1e-6);
    const auto term = [&](std::int64_t column, std::int64_t turn) {
      return q[column] * scale * x.at(0, {column}) * x.at(1, {x.index(2, {p[0], 0}), turn, p[2]});
    };
    return Samples{x.expect(3, p, term(p[2], 0) + term(p[2] ^ 64, 1) * (p[2] < 64 ? -1 : 1))};
  };
  return {.name = "examples/qk_norm_rotary",
          .call = kernel_call("rowwise", "T weight, float turns[], row int position -> inout T q",
                              "const int64_t own = coord(-1), half = size(-1) / 2; "
                              "const T normed = q * rsqrt(mean(q * q) + 1e-6f) * weight; "
                              "const T partner = row_at(normed, own < half ? own + half : own - half); "
                              "q = normed * turns(position, 0, own) + "
                              "(own < half ? -partner : partner) * turns(position, 1, own);",
                              R"(["bf16:128", "f32:8192x2x128", {"tensor": "i32:16384x1", "below": 8192},
                                  "bf16:16384x32x128"])"),
          .bytes = 2L * 16384 * 4096 * 2 + 8192L * 256 * 4,
          .reference = {3, samples_at}};
}

// With k = 1 the draw is known, and the kernel does the same work.
Workload penalised_sampler_example() {
  const auto samples_at = [](const Operands& x, const Dims& p) {
    std::vector<double> z = x.part(0, p);
    const std::vector<double> seen = x.part(1, p);
    for (std::size_t i = 0; i < z.size(); ++i) z[i] *= seen[i] == 0 ? 1 : z[i] > 0 ? 0.5 : 2;
    const auto best = std::ranges::max_element(z);
    return std::ranges::count(z, *best) > 1 ? Samples{}
                                            : Samples{x.expect(5, p, static_cast<double>(best - z.begin()))};
  };
  return {.name = "examples/penalised_sampler",
          .call = kernel_call("rowwise", "float x, bool seen, float penalty, int k, int64_t seed -> row int64_t token",
                              "const float z = !seen ? x : x > 0 ? x * (1 / penalty) : x * penalty; "
                              "const float least = cutoff(z, 1, k), score = z + gumbel(seed, 0); "
                              "token = argmax(z >= least ? score : -INFINITY);",
                              R"(["f32:256x151936", "bool:256x151936", 2.0, 1, 7, "i64:256"])"),
          .reference = {5, samples_at, 8}};
}

}  // namespace

std::vector<Workload> example_kernels() {
  return {statistics_example(),     embedding_example(),        histogram_example(), masked_softmax_example(),
          paged_cache_example(),    rotary_example(),           stencil_example(),   routing_example(),
          qk_norm_rotary_example(), penalised_sampler_example()};
}

}  // namespace kiln::bench
