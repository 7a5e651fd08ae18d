// A tensor together with all the bytes around it.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/device.h"
#include "tests/support/layout.h"
#include "tests/support/reference.h"

namespace kiln::testing {

/// Where buffers live. Guard bytes show stray writes; without them, sanitizers also see stray reads.
struct Memory {
  Context context;
  std::int64_t guard_bytes;

  Memory(const Context& owner, std::int64_t guard = 256) : context(owner), guard_bytes(guard) {}
};

/// Guarded memory in even rounds and memory of the exact size in odd ones, each in a fresh context.
Memory memory_for_round(int round, bool for_atomics = false);

/// Raw bytes on the device with a tensor laid over them. It is written and read back without running any kernel.
class Buffer {
 public:
  /// `values` are row-major. Gaps, guards and, if there are no values, the elements hold a pattern.
  Buffer(const Memory& memory, Layout layout, const Values& values = {});

  [[nodiscard]] const Tensor& tensor() const { return tensor_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }

  /// The elements as they were uploaded, row-major, broadcast to `shape`.
  [[nodiscard]] Values initial(const Shape& shape) const;
  [[nodiscard]] Values initial() const { return initial(layout_.shape); }

  /// The elements as they are now.
  [[nodiscard]] Values read() const;

  /// The elements are `expected`, rounded to the dtype, and every other byte is as it was uploaded.
  [[nodiscard]] ::testing::AssertionResult holds(const Values& expected) const;
  [[nodiscard]] ::testing::AssertionResult unchanged() const { return holds({}, {}); }

 private:
  using Bytes = std::vector<std::uint8_t>;

  [[nodiscard]] std::int64_t byte_of(std::int64_t place) const;
  [[nodiscard]] Values elements(const Bytes& bytes, const Shape& shape) const;
  [[nodiscard]] ::testing::AssertionResult holds(const Shape& places, const Values& expected) const;

  Memory memory_;
  Layout layout_;
  Bytes uploaded_;
  Tensor raw_;
  Tensor tensor_;
};

/// A dense 1-D tensor.
template <class T>
Tensor tensor_of(const Context& context, const std::vector<T>& values, DType dtype = dtype_of<T>()) {
  return context.upload(values, {values.size()}, dtype);
}

/// Evaluates and downloads.
template <class T>
std::vector<T> values_of(const Context& context, const Expr& expr) {
  return context.download<T>(context.eval(expr));
}

}  // namespace kiln::testing
