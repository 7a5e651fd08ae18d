// Lays the host's records out as the device declares them: field by field, with each array in its place.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <type_traits>
#include <vector>

#include "codegen/ir/kernel.h"
#include "codegen/plan/launch_arguments.h"
#include "templates/fault_record.h"

namespace kiln::detail {

// A device::FaultSink with only that set.
struct FlagAddress {
  Place place;
};

class ArgumentWriter {
 public:
  ArgumentWriter(LaunchArguments& arguments, const Pipeline& pipeline) : arguments_(arguments), pipeline_(pipeline) {}

  void write(Place place) { set_address(reserve(sizeof(void*)), place); }
  void write(FlagAddress flag) {
    set_address(reserve(sizeof(device::FaultSink)) + offsetof(device::FaultSink, flag) / 8, flag.place);
  }
  void write(NumberArgument number) {
    arguments_.numbers.push_back({reserve(packed_size(number.spec.dtype, number.spec.form)), number});
  }

  template <class T>
  void write(const std::vector<T>& array) {
    for (const T& item : array) write(item);
  }

  template <class Record>
  void write(const Record& record) {
    if constexpr (std::is_trivially_copyable_v<Record>) {
      for (const std::uint64_t word : std::bit_cast<std::array<std::uint64_t, sizeof(Record) / 8>>(record))
        arguments_.words.push_back(word);
    } else if constexpr (requires { Record{Any{}, Any{}, Any{}, Any{}, Any{}}; }) {
      const auto& [a, b, c, d, e] = record;
      write_each(a, b, c, d, e);
    } else if constexpr (requires { Record{Any{}, Any{}, Any{}, Any{}}; }) {
      const auto& [a, b, c, d] = record;
      write_each(a, b, c, d);
    } else if constexpr (requires { Record{Any{}, Any{}, Any{}}; }) {
      const auto& [a, b, c] = record;
      write_each(a, b, c);
    } else {
      const auto& [a, b] = record;
      write_each(a, b);
    }
  }

 private:
  // Stands for any field, to count them.
  struct Any {
    template <class T>
    operator T() const;
  };

  template <class... Fields>
  void write_each(const Fields&... fields) {
    (write(fields), ...);
  }

  std::size_t reserve(std::size_t bytes) {
    arguments_.words.resize(arguments_.words.size() + bytes / 8);
    return arguments_.words.size() - bytes / 8;
  }

  void set_address(std::size_t word, Place place) {
    const std::int64_t start = place.in == Place::In::buffer      ? *pipeline_.buffers[place.number].offset
                               : place.in == Place::In::workspace ? pipeline_.scratch_bytes
                                                                  : 0;
    arguments_.words[word] = static_cast<std::uint64_t>(start * (place.in_nibbles ? 2 : 1) + place.offset);
    if (place.in == Place::In::nothing) return;
    arguments_.addresses.push_back(
        {word, place.in == Place::In::tensor ? std::optional(place.number) : std::nullopt, place.in_nibbles});
  }

  LaunchArguments& arguments_;
  const Pipeline& pipeline_;
};

}  // namespace kiln::detail
