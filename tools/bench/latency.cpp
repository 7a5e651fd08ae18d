#include "tools/bench/latency.h"

#include <chrono>
#include <nlohmann/json.hpp>

#include "cache/disk_store.h"
#include "core/text.h"
#include "kiln/kiln.h"
#include "runtime/cuda/cuda_backend.h"
#include "runtime/files.h"

namespace kiln::bench {
namespace {

using Report = nlohmann::ordered_json;
using Formula = Expr (*)(const Tensor&, const Tensor&);

template <class Work>
double microseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

// The calls take turns, in batches too short to fill the launch queue, so that all see the same machine.
void measure_warm_calls(const GpuClock& clock, Report& report) {
  constexpr int batch = 200;
  const Context& ctx = clock.context();
  const auto matrix = [&] { return ctx.upload(std::vector<float>(1024, 1), {32, 32}); };
  const Tensor a = matrix(), b = matrix(), out = matrix(), transposed = out.transpose(0, 1);
  const Kernel axpy = elementwise("axpy", "T x, T y, float alpha -> T z", "z = alpha * x + y;");
  const std::vector<std::pair<const char*, std::function<void()>>> calls{
      {"bare_launch_us",
       clock.bare_launch("extern \"C\" __global__ void bare(void*, void*, void*, long) {}", 1, {}, false)},
      {"warm_add_us", [&] { ctx.assign(out, a + b); }},
      {"warm_strided_lerp_us", [&] { ctx.assign(transposed, lerp(a, b, 0.25)); }},
      {"warm_fused_us", [&] { ctx.assign(out, (a - mean(a, {-1}, true)) * b); }},
      {"warm_user_kernel_us", [&] { axpy(ctx, a, b, 2.0, out); }}};
  std::vector<std::vector<double>> times(calls.size());
  for (int round = 0; round < 101; ++round) {
    for (std::size_t i = 0; i < calls.size(); ++i) {
      times[i].push_back(microseconds([&] {
                           for (int call = 0; call < batch; ++call) calls[i].second();
                         }) /
                         batch);
      ctx.synchronize();
    }
  }
  for (std::size_t i = 0; i < calls.size(); ++i) report[calls[i].first] = median(times[i]);
}

// Milliseconds until the result is there, for kernels that differ only in the order of their operands.
double first_call(const Context& ctx, std::initializer_list<Formula> formulas, std::initializer_list<DType> dtypes,
                  bool from_disk) {
  const std::string architecture = detail::list_gpus().at(ctx.device().index()).architecture.name();
  std::vector<double> times;
  for (const DType dtype : dtypes) {
    const auto vector = [&] { return ctx.upload(std::vector<float>(4096, 1), {4096}, dtype); };
    const Tensor a = vector(), b = vector(), out = vector();
    for (const Formula formula : formulas) {
      if (from_disk) precompile(architecture, [&](Context& dry) { dry.assign(out, formula(a, b)); });
      const CacheStats before = cache_stats(ctx.device());
      times.push_back(microseconds([&] {
                        ctx.assign(out, formula(a, b));
                        ctx.synchronize();
                      }) /
                      1e3);
      const CacheStats after = cache_stats(ctx.device());
      if ((from_disk ? after.disk_hits - before.disk_hits : after.compiles - before.compiles) != 1)
        throw std::runtime_error("a first call was not one");
    }
  }
  return median(times);
}

#define KILN_FORMULA(expression) +[](const Tensor& a, const Tensor& b) { return expression; }

void measure_first_calls(const Context& ctx, Report& report) {
  const Settings usual = settings();
  const detail::TemporaryDirectory directory;
  Settings fresh = usual;
  fresh.cache_dir = directory.path();
  configure(fresh);
  const auto formulas = {KILN_FORMULA(a * 3 + b), KILN_FORMULA(3 * a + b), KILN_FORMULA(b + a * 3),
                         KILN_FORMULA(b + 3 * a), KILN_FORMULA(a * 3 - b)};
  report["first_call_f32_ms"] = first_call(ctx, formulas, {DType::f32}, false);
  report["first_call_f16_ms"] = first_call(ctx, formulas, {DType::f16}, false);
  const auto row_ops = {KILN_FORMULA(softmax(a + b, 0)), KILN_FORMULA(rms_norm(a, b)), KILN_FORMULA(a / sum(b)),
                        KILN_FORMULA(cumsum(a * b, 0)), KILN_FORMULA(layer_norm(a, b))};
  report["first_row_kernel_ms"] = first_call(ctx, row_ops, {DType::f32, DType::f16}, false);
  report["disk_hit_ms"] = first_call(ctx, {KILN_FORMULA(3 * a - b), KILN_FORMULA(b - a * 3), KILN_FORMULA(b - 3 * a)},
                                     {DType::f32, DType::f16}, true);
  cache::DiskStore store(directory.path(), cache::DiskStore::Kind::cache);
  for (int i = 0; i < 10'000; ++i) store.write(detail::text("{:032x}.filler", i), {"", std::string(8192, 'x')});
  report["disk_hit_among_10000_ms"] =
      first_call(ctx, {KILN_FORMULA((a + 3) * b), KILN_FORMULA((a - 3) * b), KILN_FORMULA((3 - a) * b)},
                 {DType::f32, DType::f16}, true);
  configure(usual);
}

std::uint64_t kernels_for_many_sizes(const Context& ctx) {
  const Tensor a = ctx.empty({1 << 24}, DType::i32);
  const Tensor out = ctx.empty({1 << 24}, DType::i32);
  const std::uint64_t before = cache_stats(ctx.device()).loads;
  for (std::int64_t i = 1; i <= 1000; ++i)
    ctx.assign(out.slice(0, 0, i + i * i * i / 64), a.slice(0, 0, i + i * i * i / 64) ^ 5);
  ctx.synchronize();
  return cache_stats(ctx.device()).loads - before;
}

}  // namespace

Report measure_latency(const GpuClock& clock) {
  Report report;
  // This also loads NVRTC.
  measure_warm_calls(clock, report);
  measure_first_calls(clock.context(), report);
  report["compiles_for_1000_sizes"] = kernels_for_many_sizes(clock.context());
  return report;
}

}  // namespace kiln::bench
