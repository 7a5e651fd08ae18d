// The bytes of a kernel's one parameter, with holes for the addresses and numbers of each call.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "codegen/call/call.h"
#include "codegen/plan/view.h"
#include "core/number.h"
#include "templates/arguments.h"

namespace kiln::detail {

// Starts as a device::FaultSink, which every kernel takes first. Records are appended in the order of the kernel's
// own struct.
class LaunchArguments {
 public:
  // What CUDA allows, less one record: an empty Body still takes room.
  static constexpr std::size_t max_bytes = 32'752;

  LaunchArguments() { append(device::FaultSink{}); }

  template <class Record>
  void append(const Record& record) {
    const auto words = std::bit_cast<std::array<std::uint64_t, sizeof(Record) / 8>>(record);
    for (const std::uint64_t word : words) words_.push_back(word);
  }

  void append_address(Place place);
  void append_number(std::uint32_t slot, DType dtype, NumberForm form);
  // Appends `count` strides, padded with zeros.
  void append_strides(Ints strides, std::size_t count);
  void set_verdict(Place place);

  [[nodiscard]] std::size_t words() const { return words_.size() + 1; }

  // Writes words() words. The caller then sets the sink's record, claim and site.
  void fill(std::uint64_t* to, const Call& call, std::uintptr_t scratch) const;

 private:
  struct AddressHole {
    std::size_t word;
    Place place;
  };
  struct NumberHole {
    std::size_t word;
    std::uint32_t slot;
    DType dtype;
    NumberForm form;
  };

  std::vector<std::uint64_t> words_;
  std::vector<AddressHole> addresses_;
  std::vector<NumberHole> numbers_;
};

// For 64-bit dividends if `wide`, else for 32-bit ones.
device::Divisor make_divisor(std::int64_t size, bool wide);

}  // namespace kiln::detail
