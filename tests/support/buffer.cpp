#include "tests/support/buffer.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

namespace kiln::testing {

Memory memory_for_round(int round, bool for_atomics) {
  return round % 2 == 0 ? Memory(context()) : Memory(exact_context(for_atomics), 0);
}

Buffer::Buffer(const Memory& memory, Layout layout, const Values& values)
    : memory_(memory), layout_(std::move(layout)), uploaded_(byte_of(layout_.span()) + memory.guard_bytes) {
  // The period is odd, so that bytes moved by a whole vector don't match.
  for (std::size_t i = 0; i < uploaded_.size(); ++i) uploaded_[i] = static_cast<std::uint8_t>(0x41 + i % 37);
  if (!values.empty()) {
    const Shape places = layout_.places();
    if (values.size() != places.size()) throw std::logic_error("Buffer: wrong number of values");
    for (std::size_t i = 0; i < places.size(); ++i) encode(layout_.dtype, values[i], &uploaded_[byte_of(places[i])]);
  }
  raw_ = tensor_of(memory.context, uploaded_);
  tensor_ = layout_.at(static_cast<char*>(raw_.data()) + memory.guard_bytes, raw_.device());
}

Values Buffer::initial(const Shape& shape) const { return elements(uploaded_, shape); }

Values Buffer::read() const { return elements(memory_.context.download<std::uint8_t>(raw_), layout_.shape); }

::testing::AssertionResult Buffer::holds(const Values& expected) const { return holds(layout_.places(), expected); }

std::int64_t Buffer::byte_of(std::int64_t place) const { return memory_.guard_bytes + place * bytes_of(layout_.dtype); }

Values Buffer::elements(const Bytes& bytes, const Shape& shape) const {
  const Shape places = layout_.places(shape);
  Values values(places.size());
  for (std::size_t i = 0; i < places.size(); ++i) values[i] = decode(layout_.dtype, &bytes[byte_of(places[i])]);
  return values;
}

::testing::AssertionResult Buffer::holds(const Shape& places, const Values& expected) const {
  if (expected.size() != places.size()) throw std::logic_error("Buffer: wrong number of expected values");
  const DType dtype = layout_.dtype;
  const std::int64_t width = bytes_of(dtype);
  Bytes actual = memory_.context.download<std::uint8_t>(raw_);

  for (std::size_t i = 0; i < places.size(); ++i) {
    const std::int64_t at = byte_of(places[i]);
    std::array<std::uint8_t, 16> wanted{};
    encode(dtype, expected[i], wanted.data());
    if (!std::equal(wanted.begin(), wanted.begin() + width, &actual[at]) &&
        !identical(decode(dtype, wanted.data()), decode(dtype, &actual[at]))) {
      return ::testing::AssertionFailure() << layout_ << ": element " << i << " is " << decode(dtype, &actual[at])
                                           << ", not " << decode(dtype, wanted.data());
    }
    std::copy_n(&uploaded_[at], width, &actual[at]);  // Whatever differs after this loop is a stray write.
  }

  const auto stray = std::mismatch(actual.begin(), actual.end(), uploaded_.begin()).first;
  if (stray == actual.end()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << layout_ << ": byte " << stray - actual.begin() - memory_.guard_bytes
                                       << " of the buffer should not have changed";
}

}  // namespace kiln::testing
