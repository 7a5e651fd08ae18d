// Contexts that plan calls and run nothing, and what is built on them: explain() and precompile().
#include <system_error>

#include "codegen/emit/emitter.h"
#include "codegen/emit/summary.h"
#include "codegen/plan/kernel_set.h"
#include "core/parallel.h"
#include "core/text.h"
#include "kiln/inspect.h"
#include "runtime/context_state.h"
#include "runtime/kernels/binaries.h"

namespace kiln {
namespace detail {
namespace {

class DryContext final : public ContextState {
 public:
  DryContext(Device device, bool deterministic, std::function<void(const Call&)> on_call)
      : ContextState(device, nullptr, Bounds::check, deterministic), on_call_(std::move(on_call)) {}

  std::shared_ptr<const Allocation> allocate(std::size_t bytes, const void* /*contents*/) override {
    return phantom_allocation(bytes);
  }

  void run(const Call& call, Allocator* /*lender*/) override {
    const std::lock_guard lock(mutex_);
    on_call_(call);
  }

  std::shared_ptr<const RawInterface> run_raw(const Call& kernel, const RawCall& /*call*/) override {
    run(kernel, nullptr);
    return nullptr;
  }
  std::unique_ptr<Recording> record(std::shared_ptr<const void> /*held*/) override { return nullptr; }

  void read(void* /*to*/, const TensorData& /*tensor*/) override {
    throw ValueError("download: a dry context runs nothing, so it has no values");
  }
  void synchronize() override {}
  void check() override {}

 private:
  Mutex mutex_;
  std::function<void(const Call&)> on_call_;
};

// on_call must own what it uses, since the caller may keep a copy of the context.
void run_dry(Architecture architecture, const std::function<void(Context&)>& calls, bool deterministic,
             std::function<void(const Call&)> on_call) {
  const Device device(architecture.device_type(), architecture.device_type() == DeviceType::cuda ? 0 : -1);
  Context dry = Access::context(std::make_shared<DryContext>(device, deterministic, std::move(on_call)));
  calls(dry);
}

std::vector<Launch> launches_of(Architecture architecture, const std::function<void(Context&)>& calls,
                                bool deterministic) {
  const auto launches = std::make_shared<std::vector<Launch>>();
  run_dry(architecture, calls, deterministic, [launches, architecture](const Call& call) {
    const Plan plan = make_plan(call, target_for(architecture));
    for (const Launch* launch : plan.launches()) launches->push_back(*launch);
  });
  return *launches;
}

}  // namespace
}  // namespace detail

std::vector<KernelInfo> explain(std::string_view architecture, const std::function<void(Context&)>& calls,
                                bool deterministic) {
  std::vector<KernelInfo> kernels;
  for (const detail::Launch& launch :
       detail::launches_of(detail::parse_architecture(architecture), calls, deterministic)) {
    const detail::NoFork no_fork;
    const detail::KernelSpec& spec = launch.spec;
    const detail::Summary summary = summarize(spec);
    std::string schedule = detail::text("{}: {} ({}; {}; {} offsets)", spec.schedule_name(), launch.reason,
                                        summary.schedule, summary.layout, summary.offsets);
    if (spec.is_raw()) schedule = detail::text("raw: {}", launch.reason);
    for (const std::string& cut : launch.cuts) schedule += ". Cut: " + cut;
    kernels.push_back({std::string(spec.name), emit_source(spec), std::move(schedule)});
  }
  return kernels;
}

void precompile(std::string_view architecture, const std::function<void(Context&)>& calls, bool deterministic) {
  precompile(
      architecture, {}, [&](Context& dry, std::int64_t /*size*/) { calls(dry); }, deterministic);
}

void precompile(std::string_view architecture, SizeRange sizes,
                const std::function<void(Context&, std::int64_t)>& calls, bool deterministic) {
  const detail::Architecture target = detail::parse_architecture(architecture);
  const std::shared_ptr<detail::Environment> environment = detail::Environment::current();
  if (environment->cache() == nullptr)
    throw ValueError("precompile: there is no disk cache to write to; set KILN_CACHE_DIR");
  std::vector<std::int64_t> tried;
  const detail::KernelSet kernels = detail::kernels_over(sizes, [&](std::int64_t size) {
    tried.push_back(size);
    detail::KernelSet of_size;
    for (const detail::Launch& launch : detail::launches_of(
             target, [&](Context& dry) { calls(dry, size); }, deterministic))
      of_size.try_emplace(launch.spec.key(), launch.spec);
    return of_size;
  });
  if (kernels.empty()) {
    environment->warn_once("precompile",
                           "precompile: no call on the dry context needs a kernel. Calls on other contexts just run");
  }
  const std::vector<const detail::KernelSpec*> specs = detail::specs_of(kernels);
  try {
    detail::run_in_parallel(specs.size(), detail::core_count(), [&](std::size_t i) {
      precompile_into(*environment->cache(), *specs[i], target, *environment);
    });
  } catch (const std::system_error& error) {
    detail::fail<ValueError>("precompile: the disk cache can't be written: {}", error.what());
  }
  // Only now, since a line that doesn't compile would keep a bundle from being made.
  if (environment->settings().record.empty()) return;
  const auto record = [environment](const detail::Call& call) {
    const detail::NoFork no_fork;
    environment->record(call);
  };
  for (const std::int64_t size : tried)
    detail::run_dry(
        target, [&](Context& dry) { calls(dry, size); }, deterministic, record);
}

}  // namespace kiln
