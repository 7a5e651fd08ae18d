#include "codegen/plan/launch_arguments.h"

#include <algorithm>
#include <bit>

namespace kiln::detail {

void LaunchArguments::append_address(Place place) {
  if (place.source != Place::nowhere) addresses_.push_back({words_.size(), place});
  append(place.offset);
}

void LaunchArguments::append_number(std::uint32_t slot, DType dtype, NumberForm form) {
  numbers_.push_back({words_.size(), slot, dtype, form});
  words_.resize(words_.size() + packed_size(dtype, form) / sizeof(std::uint64_t));
}

void LaunchArguments::append_strides(Ints strides, std::size_t count) {
  for (std::size_t d = 0; d < count; ++d) append(d < strides.size() ? strides[d] : 0);
}

void LaunchArguments::set_verdict(Place place) {
  addresses_.push_back({offsetof(device::FaultSink, verdict) / sizeof(std::uint64_t), place});
}

void LaunchArguments::fill(std::uint64_t* to, const Call& call, std::uintptr_t scratch) const {
  *std::copy(words_.begin(), words_.end(), to) = 0;
  for (const auto& [word, place] : addresses_) {
    const std::uintptr_t base = place.source == Place::scratch ? scratch : call.tensors()[place.source]->address;
    to[word] = base + static_cast<std::uintptr_t>(place.offset);
  }
  for (const NumberHole& hole : numbers_)
    pack_number(to + hole.word, *call.numbers()[hole.slot], hole.dtype, hole.form);
}

device::Divisor make_divisor(std::int64_t size, bool wide) {
  __extension__ using Product = unsigned __int128;
  const auto divisor = static_cast<std::uint64_t>(std::max<std::int64_t>(size, 1));
  const auto shift = static_cast<std::uint64_t>(std::bit_width(divisor - 1));
  const Product excess = (Product{1} << shift) - divisor;
  return {divisor, static_cast<std::uint64_t>((excess << (wide ? 64 : 32)) / divisor + 1), shift};
}

}  // namespace kiln::detail
