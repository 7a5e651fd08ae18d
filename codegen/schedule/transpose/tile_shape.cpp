#include "codegen/schedule/transpose/tile_shape.h"

#include <algorithm>

#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

// The innermost dimension of the most bytes, among those that are long enough to give a warp whole sectors.
std::optional<std::size_t> shared_inner_dim(const Space& space, const std::vector<const Operand*>& ordered) {
  IntList weight(space.rank(), 0);
  for (const Operand* operand : ordered) {
    const std::size_t d = own_order(space, *operand).front();
    if (space.sizes[d] * operand->bytes() < 2 * sector_bytes) continue;
    weight[d] += (operand->spec.role == Role::inout ? 4 : 2) * operand->bytes() + (operand->is_written() ? 1 : 0);
  }
  const auto* best = std::ranges::max_element(weight);
  return *best > 0 ? std::optional<std::size_t>(best - weight.begin()) : std::nullopt;
}

bool fits_in_tile(const Space& space, const TileShape& box, const IntList& extents) {
  std::int64_t volume = 1;
  for (std::size_t d = 0; d < space.rank() && volume <= box.capacity; ++d)
    volume *= round_up(extents[d], d == box.along ? box.compute_width : 1);
  for (std::size_t i = 0; i < space.operands.size() && volume <= box.capacity; ++i) {
    if (box.staged_width[i] == 0) continue;
    const TileRows rows = rows_in_box(space, space.operands[i], extents);
    // A tile moves only aligned chunks well, so it cuts its rows at sectors.
    const std::int64_t bytes = rows.length * space.operands[i].bytes();
    const bool is_cut = !rows.run.empty() && extents[rows.run.back()] < space.sizes[rows.run.back()];
    if (is_cut && rows.scale == 1 && bytes > sector_bytes && bytes % sector_bytes != 0) return false;
    volume = std::max(volume, round_up(rows.length, box.staged_width[i]) * rows.count);
  }
  return volume <= box.capacity;
}

// Whether its elements lie apart when threads step along that dimension.
bool needs_staging(const Space& space, const Operand& operand, std::size_t along, bool along_is_long) {
  return operand.stride(along) != 0 && (!along_is_long || own_order(space, operand).front() != along);
}

}  // namespace

TileRows rows_in_box(const Space& space, const Operand& operand, const IntList& extents) {
  TileRows rows;
  for (const std::size_t d : own_order(space, operand)) {
    if (extents[d] == 1) continue;
    const bool continues =
        rows.run.empty() || (rows.others.empty() && extents[rows.run.back()] == space.sizes[rows.run.back()] &&
                             operand.stride(d) == operand.stride(rows.run.front()) * rows.length);
    if (continues) {
      rows.run.push_back(d);
      rows.scale = rows.length;
      rows.length *= extents[d];
    } else {
      rows.others.push_back(d);
      rows.count *= extents[d];
    }
  }
  return rows;
}

std::optional<TileShape> choose_tile_shape(const Space& space, const Target& target) {
  std::vector<const Operand*> ordered;
  for (const Operand& operand : space.operands) {
    if (cares_about_order(space, operand)) ordered.push_back(&operand);
  }
  const std::optional<std::size_t> inner = shared_inner_dim(space, ordered);
  TileShape box{.threads = tuning::tile::threads, .staged_width = std::vector<int>(space.operands.size(), 0)};
  // With no long inner dimension, everything is staged, and any long dimension will do: the output's first.
  box.along = inner.value_or(
      std::ranges::max_element(space.sizes, {}, [](std::int64_t size) { return std::min<std::int64_t>(size, 16); }) -
      space.sizes.begin());

  std::int64_t staged_bytes = 0;
  std::int64_t all_bytes = 0;
  int widest_staged = 1;
  int widest_direct = 0;
  std::vector<bool> is_inner(space.rank(), false);
  for (const Operand* operand : ordered) {
    all_bytes += operand->bytes();
    is_inner[own_order(space, *operand).front()] = true;
    if (!needs_staging(space, *operand, box.along, inner.has_value())) continue;
    const std::int64_t longest = rows_in_box(space, *operand, space.sizes).length;
    box.staged_width[operand - space.operands.data()] =
        std::min(vector_bytes / operand->bytes(), power_at_most(longest));
    staged_bytes += operand->bytes();
    widest_staged = std::max(widest_staged, operand->bytes());
  }
  for (std::size_t i = 0; i < space.operands.size(); ++i) {
    const Operand& operand = space.operands[i];
    const bool streamed = box.staged_width[i] == 0 && !operand.is_counter() && operand.stride(box.along) != 0;
    if (streamed) widest_direct = std::max(widest_direct, operand.bytes());
  }
  box.compute_width = std::min({widest_direct > 0 ? vector_bytes / widest_direct : 4, 4 * vector_bytes / widest_staged,
                                power_at_most(space.sizes[box.along])});

  // Static shared memory ends at 48 KiB. Three different orders need a larger box for the same runs.
  const int scale = std::ranges::count(is_inner, true) > 2 ? 2 : 1;
  box.capacity = power_at_most(
      std::min({tuning::tile::staged_bytes * scale / widest_staged, tuning::tile::all_bytes * scale / all_bytes,
                std::max<std::int64_t>(space.count / power_at_most(target.multiprocessors), 1024),
                46 * 1024 / std::max<std::int64_t>(staged_bytes, 1)}));
  box.threads *= scale;
  const int widest_chunk = std::max({box.compute_width, 4, *std::ranges::max_element(box.staged_width)});
  box.threads = std::min(box.threads, box.capacity / widest_chunk);
  if (box.threads < 32) return std::nullopt;
  const std::optional<Box> best =
      choose_tile_box(space, [&](const IntList& extents) { return fits_in_tile(space, box, extents); });
  // Threads compute along one of its dimensions, and each staged operand is copied along one.
  const auto has_runs = [&](const Operand* operand) {
    return !rows_in_box(space, *operand, best->extents).run.empty();
  };
  if (!best || best->extents[box.along] == 1 || !std::ranges::all_of(ordered, has_runs)) return std::nullopt;
  box.extents = best->extents;
  box.cost = best->cost;
  // A box of more dimensions has more arithmetic for each chunk, which more threads hide.
  if (scale == 1 && std::ranges::count(box.extents, 1) + 2 < std::ssize(box.extents))
    box.threads = std::min(2 * box.threads, box.capacity / widest_chunk);
  return box;
}

}  // namespace kiln::detail
