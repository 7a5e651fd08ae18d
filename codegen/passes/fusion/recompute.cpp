#include <algorithm>
#include <numeric>

#include "codegen/ir/costs.h"
#include "codegen/ir/rewrite.h"
#include "codegen/passes/fusion/steps.h"

namespace kiln::detail {
namespace {

// An element's offset in the map's buffer is a number, and the map's coordinates are its digits. Neighbouring
// dimensions make one digit if every load steps evenly through them.
struct Digit {
  std::size_t dim;  // The innermost of those.
  std::int64_t unit, size;
};

std::vector<Digit> digits_of(const IrKernel& map) {
  const IntList& units = map.stores[0].view.strides;
  std::vector<std::size_t> order(units.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t d) { return units[d]; });
  std::vector<Digit> digits;
  for (const std::size_t d : order) {
    const auto steps_evenly = [&](const ViewAccess& load) {
      const IntList& strides = load.view.strides;
      return strides[d] % digits.back().size == 0 && strides[d] / digits.back().size == strides[digits.back().dim];
    };
    if (map.domain[d] == 1) continue;
    if (digits.empty() || !std::ranges::all_of(map.loads, steps_evenly)) digits.push_back({d, units[d], 1});
    digits.back().size *= map.domain[d];
  }
  return digits;
}

// A counter for each digit, over a view of the buffer. Nothing if its steps carry from one digit into the next.
std::optional<std::vector<View>> count_digits(const std::vector<Digit>& digits, const View& view) {
  std::vector<View> counters;
  IntList left = view.broadcast_to(view.shape).strides;
  for (const Digit& digit : llvm::reverse(digits)) {
    View& counter = *counters.insert(counters.begin(), View().broadcast_to(view.shape));
    counter.advance(view.place.offset / view.bytes() / digit.unit % digit.size);
    for (std::size_t d = 0; d < left.size(); ++d) {
      if (left[d] % digit.unit == 0) counter.strides[d] = std::exchange(left[d], 0) / digit.unit;
    }
    const Reach reach = *reach_of(counter.shape, counter.strides, 1);
    if (counter.place.offset + reach.lowest < 0 || counter.highest_count() >= digit.size) return std::nullopt;
  }
  return counters;
}

class Recomputation {
 public:
  explicit Recomputation(const IrKernel& map) : map_(map), digits_(digits_of(map)) {}

  Attempt in(IrKernel reader) {
    const std::uint32_t buffer = map_.stores[0].view.place.number;
    IntList units;
    for (const Digit& digit : digits_) units.push_back(digit.unit);
    for (std::size_t i = 0; i < reader.loads.size() && reader.is_plain(); ++i) {
      if (reader.loads[i].view.is_in(buffer)) split_dims(reader, i, units);
    }
    IrKernel result = rewritten(reader, [&](IrKernel& to, ValueId id, llvm::ArrayRef<ValueId> indices) {
      const Instruction& instruction = reader.program.instructions[id];
      const bool is_load = instruction.code == Instruction::Code::load;
      if (!is_load && instruction.code != Instruction::Code::lookup) return std::optional<ValueId>();
      const ViewAccess& access = (is_load ? reader.loads : reader.tables)[instruction.slot];
      return access.view.is_in(buffer) ? append_map(to, access, indices) : std::nullopt;
    });
    if (llvm::is_contained(result.buffers_read(), buffer)) return {{}, why_};
    if (result.is_plain()) result.name = "fused";
    return {with_broadcast_views(std::move(result))};
  }

 private:
  std::optional<ValueId> append_map(IrKernel& reader, const ViewAccess& access, llvm::ArrayRef<ValueId> indices) {
    const std::optional<std::vector<View>> counters = count_digits(digits_, access.view);
    if (!counters) return std::nullopt;
    if (!meets_every_index(*counters, access.mapping)) {
      why_ = "its reader would leave some of its indices unchecked";
      return std::nullopt;
    }
    const auto moved = [&](IrKernel& to, ValueId id, llvm::ArrayRef<ValueId> /*arguments*/) -> std::optional<ValueId> {
      const Instruction& instruction = map_.program.instructions[id];
      if (instruction.code != Instruction::Code::load) return std::nullopt;
      const View view = seen_through(*counters, map_.loads[instruction.slot].view, access.view.shape);
      return access.mapping == Mapping::table ? to.lookup(view, indices) : to.load(view, access.mapping, access.group);
    };
    return reader.convert(append_program(reader, map_, moved)[map_.program.results[0]], access.view.dtype);
  }

  [[nodiscard]] View seen_through(const std::vector<View>& counters, const View& load, Ints shape) const {
    View view = View{load.place, load.address, load.dtype}.broadcast_to(shape);
    for (std::size_t i = 0; i < digits_.size(); ++i) view.advance_by(counters[i], load.strides[digits_[i].dim]);
    return view;
  }

  // A bad index is an error even in a part of a gather that nothing reads.
  [[nodiscard]] bool meets_every_index(const std::vector<View>& counters, Mapping mapping) const {
    for (const Instruction& instruction : map_.program.instructions) {
      if (instruction.rule.bounds != Bounds::check) continue;
      if (mapping == Mapping::table) return false;
      const View& positions = *map_.counter_of(instruction.arguments[2]);
      for (std::size_t i = 0; i < digits_.size(); ++i) {
        if (positions.strides[digits_[i].dim] != 0 && counters[i].footprint() < digits_[i].size) return false;
      }
    }
    return true;
  }

  const IrKernel& map_;
  std::vector<Digit> digits_;
  std::string_view why_ = "its reader needs it whole, or through a view that its inputs can't take";
};

// Of running the map for so many elements, which lie in so many places.
double cost_of_running(const IrKernel& map, double runs, double places) {
  double bytes = 0;
  for (const ViewAccess& load : map.loads)
    bytes +=
        load.view.is_counter() ? 0 : load.view.bytes() * std::min(static_cast<double>(load.view.footprint()), places);
  for (const ViewAccess& table : map.tables) bytes += table.view.bytes() * places;
  return std::max(map.program.cost() - costs::hidden, 0) * runs + costs::byte * bytes;
}

}  // namespace

Attempt recompute(IrKernel reader, const IrKernel& map) {
  const auto counts = [](const ViewAccess& load) { return load.view.is_counter(); };
  if (!reader.is_plain() && (!map.tables.empty() || std::ranges::any_of(map.loads, counts)))
    return {{}, "a user's kernel or an in-place op reads it"};
  return Recomputation(map).in(std::move(reader));
}

bool pays_to_recompute(const IrKernel& reader, const IrKernel& map, std::size_t readers, bool frees_source) {
  const View& buffer = map.stores[0].view;
  const auto elements = static_cast<double>(map.elements());
  double runs = 0;
  double places = 0;
  for (const ViewAccess& access : accesses_in(reader.loads, reader.tables)) {
    if (!access.view.is_in(buffer.place.number)) continue;
    const bool is_table = access.mapping == Mapping::table;
    const DimSet once_along =
        is_table || access.view.moves_along(reader.long_row_dims()) ? DimSet() : reader.long_row_dims();
    const auto points =
        static_cast<double>(count_elements(reduced_shape(reader.domain, once_along, true), reader.name));
    runs += points;
    places += is_table ? points : static_cast<double>(access.view.footprint());
  }
  const double storing = costs::byte * buffer.bytes() * elements +
                         (frees_source ? cost_of_running(map, elements, elements) + costs::launch : 0);
  return cost_of_running(map, runs, places) <=
         costs::byte * buffer.bytes() * places + storing / static_cast<double>(readers);
}

}  // namespace kiln::detail
