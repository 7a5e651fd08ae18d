// The device under test: $KILN_TEST_DEVICE, by default cpu.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include <kiln/kiln.h>

namespace kiln {

inline void PrintTo(DType dtype, std::ostream* out) { *out << name_of(dtype); }
inline void PrintTo(const Device& device, std::ostream* out) { *out << device.str(); }

}  // namespace kiln

namespace kiln::testing {

/// Resolved, so it throws if a GPU was asked for and there is none.
Device device();
bool on_gpu();

/// A fresh context, with an error record of its own.
Context context(ContextOptions options = {});

/// One allocation of exactly the size asked for each request, so that sanitizers see overruns that a pool would hide.
class ExactAllocator : public Allocator {
 public:
  explicit ExactAllocator(bool in_words = false) : in_words_(in_words) {}
  void* allocate(std::size_t bytes, Device device, void* stream) override;
  void deallocate(void* data, std::size_t bytes, Device device, void* stream) noexcept override;

 private:
  bool in_words_;
};

/// A fresh context over an ExactAllocator. On a GPU, an atomic on a byte or half may access its whole word.
Context exact_context(bool for_atomics = false);

/// The fixture of suites whose names start with Gpu. They are skipped on cpu.
class GpuTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!on_gpu()) GTEST_SKIP() << "needs KILN_TEST_DEVICE=cuda";
  }
};

/// Waits for the context, and returns the IndexError that it had to report.
std::optional<IndexError> fault_of(const Context& context);

/// A kernel name that no cache holds yet.
std::string unique_name(std::string_view stem);

/// The first word of the schedule of each kernel that `calls` would launch.
std::vector<std::string> schedules_of(const std::function<void(Context&)>& calls);

}  // namespace kiln::testing
