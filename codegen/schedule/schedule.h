// The constants that a kernel's loops are compiled for. The templates that each one names describe them.
#pragma once

#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <optional>
#include <tuple>
#include <variant>

#include "codegen/ir/kernel.h"
#include "templates/types.h"

namespace kiln::detail {

// See templates/operand.h.
enum class AccessKind : std::uint8_t { packed, shifted, broadcast, strided, counter };
enum class Holding : std::uint8_t { as_loaded, converted, reloaded };

// Of a counter that a program reads: see templates/counter.h.
struct Counting {
  std::optional<int> dim = {};  // As coord() is given it. With none, it counts row-major positions, or is a load.
  int load_bits = 0;            // If it is one, how many bits its values need: 30 or 63.
  int step = -1;
  int period = 1;
  int jump = 0;
  int columns = 0;  // If not 0, a chunk has that many values, which follow each other from a multiple of it.

  [[nodiscard]] auto fields() const { return std::tie(dim, load_bits, step, period, jump, columns); }
};

struct OperandSpec {
  Role role = Role::in;
  DType dtype = DType::f32;
  DType value = DType::f32;
  Mapping mapping = Mapping::element;
  AccessKind access = AccessKind::strided;
  bool reversed = false;
  bool gapless = false;
  bool staged = false;
  bool evict_first = false;
  Holding holding = Holding::as_loaded;
  Counting counting = {};
  int group = 0, group_rank = 0;  // Of Mapping::group: the columns in one, and the dimensions that count them.

  [[nodiscard]] auto fields() const {
    return std::tie(role, dtype, value, mapping, access, reversed, gapless, staged, evict_first, holding, counting,
                    group, group_rank);
  }
};
using OperandSpecs = llvm::SmallVector<OperandSpec, 4>;

// See templates/tables/table.h. As it starts, it serves any table.
struct TableSpec {
  bool wide = true;
  bool may_be_empty = true;
  int unit = -1;
  int unit_size = 0;
  int lined = -1;
  bool covers_column = true;
  bool holds_stores = false;

  [[nodiscard]] auto fields() const {
    return std::tie(wide, may_be_empty, unit, unit_size, lined, covers_column, holds_stores);
  }
};

struct TableSpecs {
  llvm::SmallVector<TableSpec, 2> each;
  std::optional<std::size_t> column = {};   // The counter that tables may be lined up with.
  std::optional<std::size_t> guarded = {};  // The main table, if a condition may guard it.
  int chunk_width = 1;

  [[nodiscard]] auto fields() const { return std::tie(each, column, guarded, chunk_width); }
};

// See templates/schedules/walk_layout.h. With a rank of max_rank, it is the general kernel.
enum class Rows : std::uint8_t { whole, crossed, parted, scattered, padded, several };
struct WalkSchedule {
  int rank = 1;
  int threads = 256;
  int chunks = 1;
  int width = 1;
  int spacing = 1;
  Rows rows = Rows::whole;
  int length = 1;
  // See indexed.h there.
  bool uniform_index = false;
  bool adds_in_pairs = false;

  [[nodiscard]] auto fields() const {
    return std::tie(rank, threads, chunks, width, spacing, rows, length, uniform_index, adds_in_pairs);
  }
};

// See templates/schedules/tile.h.
struct TileSchedule {
  int rank = 2;
  int box = 2;
  int threads = 256;
  int capacity = 0;
  int batch = 1;
  int width = 1;
  bool interleaved = false;
  bool ragged = false;
  // Of each operand that is staged.
  llvm::SmallVector<int, 4> staged_width = {}, pad_unit = {};

  [[nodiscard]] auto fields() const {
    return std::tie(rank, box, threads, capacity, batch, width, interleaved, ragged, staged_width, pad_unit);
  }
};

// See templates/schedules/exchange.h.
struct ExchangeSchedule {
  static constexpr int threads = 256;
  static constexpr int bytes = 44 * 1024;
  int rank = 2;
  int box = 2;
  int along = 0;
  int steps = 1;
  // Of each operand that is staged.
  llvm::SmallVector<int, 4> axes = {}, elements_each = {};

  [[nodiscard]] auto fields() const { return std::tie(rank, box, along, steps, axes, elements_each); }
};

// See templates/schedules/staged_gather.h.
struct StagedGatherSchedule {
  static constexpr int threads = 512;
  static constexpr int batch = 8;
  static constexpr int row_bytes = 32 * 1024;
  static constexpr int segment = 32 * 1024;

  [[nodiscard]] static std::tuple<> fields() { return {}; }
};

// See templates/rows/layout.h.
enum class Teams : std::uint8_t { along, across, across_in_vectors, interleaved };
enum class Span : std::uint8_t { held, streamed, split, relayed };
// Which of a row's passes a kernel has: those of its reductions, the one over its elements, or both.
enum class Passes : std::uint8_t { reductions, elements, all };
struct RowSchedule {
  int threads = 256;
  int lanes = 1;
  int cluster = 1;
  int depth = 1;
  int chunks = 1;
  int width = 1;
  int tested = 0;
  Teams teams = Teams::along;
  Span span = Span::streamed;
  Passes passes = Passes::all;
  int peeled = -1;
  bool ragged = false;
  bool in_one_run = false;  // See templates/schedules/scan.h.
  bool is_general = false;
  int segment_in_turn = 0;  // See templates/rows/segments.h.
  bool prefetches = false;  // See templates/rows/prefetch.h.

  [[nodiscard]] auto fields() const {
    return std::tie(threads, lanes, cluster, depth, chunks, width, tested, teams, span, passes, peeled, ragged,
                    in_one_run, is_general, segment_in_turn, prefetches);
  }
  [[nodiscard]] bool has_adjacent_rows() const {
    return teams == Teams::across_in_vectors || teams == Teams::interleaved;
  }
  [[nodiscard]] bool is_across() const { return teams == Teams::across || teams == Teams::across_in_vectors; }
  [[nodiscard]] std::int64_t block_rows() const { return std::int64_t{threads} / lanes * depth; }
  // For each row.
  [[nodiscard]] std::int64_t batch() const { return std::int64_t{lanes} * cluster * chunks * width; }
};

using Schedule = std::variant<WalkSchedule, TileSchedule, ExchangeSchedule, StagedGatherSchedule, RowSchedule>;

}  // namespace kiln::detail
