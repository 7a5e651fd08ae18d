// A KernelSpec names a class of calls. It is all that the emitter sees, and all of it is in the cache key.
#pragma once

#include <llvm/ADT/SmallVector.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "codegen/call/definition.h"
#include "core/number.h"

namespace kiln::detail {

// These mirror the enums of the same names in templates/, which describe them.
enum class AccessKind : std::uint8_t { packed, shifted, broadcast, strided, counter };
enum class Rows : std::uint8_t { whole, crossed, scattered };
enum class Combine : std::uint8_t { replace, sum, prod, amax, amin };
enum class Teams : std::uint8_t { along, across, abreast, woven };
enum class Span : std::uint8_t { held, streamed, split, relayed };

struct OperandSpec {
  Role role = Role::in;
  DType dtype = DType::f32;
  DType value = DType::f32;  // What the body sees.
  AccessKind access = AccessKind::strided;
  bool reversed = false;
  bool gapless = false;
  bool indexed = false;
  bool per_row = false;
  bool reread = false;
  bool staged = false;
  bool owns_words = false;
  bool passing = false;
  bool late = false;
  bool prefetched = false;
  bool primed = false;
  int staged_width = 0;  // Not 0 if it goes through a tile's shared memory.
  int pad_unit = 0;
  std::optional<int> run_axes = {};  // If it goes through an exchange's.

  [[nodiscard]] auto fields() const {
    return std::tie(role, dtype, value, access, reversed, gapless, indexed, per_row, reread, staged, owns_words,
                    passing, late, prefetched, primed, staged_width, pad_unit, run_axes);
  }
};

struct NumberSpec {
  DType dtype;
  NumberForm form;

  [[nodiscard]] auto fields() const { return std::tie(dtype, form); }
};

// An instruction's place in its program, which stands for its result.
using ValueId = std::uint32_t;

struct Instruction {
  enum class Code : std::uint8_t {
    input,    // Operand `arguments[0]`.
    number,   // Number `arguments[0]`.
    literal,  // The integer `arguments[0]`.
    convert,
    call,
  };

  Code code;
  DType type;
  std::string_view function;  // In namespace op.
  llvm::SmallVector<std::uint32_t, 4> arguments;

  [[nodiscard]] auto fields() const { return std::tie(code, type, function, arguments); }
};

// What one parameter of a user's kernel is given.
struct Binding {
  enum class Source : std::uint8_t { value, output, table, constant, absent };

  Source source = Source::absent;
  DType seen = DType::f32;    // In the body.
  DType stored = DType::f32;  // For dtype_of().
  std::uint64_t payload = 0;  // The value's id, the output's operand, the table's rank, or the constant's bits.
  Bounds bounds = Bounds::unchecked;

  [[nodiscard]] auto fields() const { return std::tie(source, seen, stored, payload, bounds); }
};

struct UserBody {
  std::shared_ptr<const Definition> definition;
  std::vector<Binding> bindings;

  [[nodiscard]] auto fields() const { return std::tie(definition->analysis().digest, bindings); }
  [[nodiscard]] bool has_tables() const {
    return std::ranges::count(bindings, Binding::Source::table, &Binding::source) > 0;
  }
};

// In an indexed kernel, the body's operands are followed by the index and, if it reports faults, a counter.
struct IndexSpec {
  Bounds bounds = Bounds::check;
  bool from_end = false;
  bool reports = false;
  bool uniform = false;
  bool unravels = false;  // The index is a row-major place in several dimensions.
  bool only_checks = false;
  Combine combine = Combine::replace;

  [[nodiscard]] auto fields() const {
    return std::tie(bounds, from_end, reports, uniform, unravels, only_checks, combine);
  }
};

// One element to a thread, with the rank as a launch argument: serves any layout.
struct GeneralSchedule {
  static constexpr int threads = 256;

  [[nodiscard]] static std::tuple<> fields() { return {}; }
};

// See templates/schedules/walk.h.
struct VectorSchedule {
  int rank = 1;
  int threads = 256;
  int chunks = 1;
  int width = 1;
  int spacing = 1;
  Rows rows = Rows::whole;

  [[nodiscard]] auto fields() const { return std::tie(rank, threads, chunks, width, spacing, rows); }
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

  [[nodiscard]] auto fields() const {
    return std::tie(rank, box, threads, capacity, batch, width, interleaved, ragged);
  }
};

// See templates/schedules/exchange.h.
struct ExchangeSchedule {
  // Five such blocks fit on an SM of an H100 or H200.
  static constexpr int threads = 256;
  static constexpr int bytes = 44 * 1024;
  int rank = 2;
  int box = 2;
  int along = 0;
  int steps = 1;
  bool exact = false;

  [[nodiscard]] auto fields() const { return std::tie(rank, box, along, steps, exact); }
};

// See templates/schedules/staged_gather.h.
struct StagedGatherSchedule {
  static constexpr int threads = 512;
  static constexpr int batch = 8;
  static constexpr int row_bytes = 32 * 1024;
  static constexpr int segment = 32 * 1024;
  int rank = 1;

  [[nodiscard]] auto fields() const { return std::tie(rank); }
};

// A limit on a thread's registers: none, or so that an SM holds 1,024 threads, or as many as it can.
enum class Registers : std::uint8_t { any, few, fewest };

// See templates/rows/layout.h. With ranks of max_rank, it is the general kernel.
struct RowSchedule {
  int rows_rank = 1;
  int columns_rank = 1;
  int threads = 256;
  int lanes = 1;
  int cluster = 1;
  int depth = 1;
  int chunks = 1;
  int width = 1;
  int tested = 0;
  Teams teams = Teams::along;
  Span span = Span::streamed;
  std::optional<Combine> scan;
  bool in_one_run = false;  // Of a scan.
  bool has_effects = false;
  int peeled = -1;
  bool ragged = false;
  bool settled = false;  // It only runs the last pass of split rows, on the results of earlier launches.
  Registers registers = Registers::any;

  [[nodiscard]] auto fields() const {
    return std::tie(rows_rank, columns_rank, threads, lanes, cluster, depth, chunks, width, tested, teams, span, scan,
                    in_one_run, has_effects, peeled, ragged, settled, registers);
  }
  [[nodiscard]] bool is_abreast() const { return teams == Teams::abreast || teams == Teams::woven; }
  [[nodiscard]] bool is_across() const { return teams == Teams::across || teams == Teams::abreast; }
  [[nodiscard]] bool is_split() const { return span == Span::split || span == Span::relayed; }
  [[nodiscard]] std::int64_t block_rows() const { return std::int64_t{threads} / lanes * depth; }
  // For each row.
  [[nodiscard]] std::int64_t batch() const { return std::int64_t{lanes} * cluster * chunks * width; }
};

using Schedule =
    std::variant<GeneralSchedule, VectorSchedule, TileSchedule, ExchangeSchedule, StagedGatherSchedule, RowSchedule>;

struct KernelSpec {
  std::string_view op;  // Empty for a user's kernel.
  llvm::SmallVector<OperandSpec, 4> operands;
  llvm::SmallVector<NumberSpec, 2> numbers;
  std::vector<Instruction> program;
  ValueId result = 0;  // What a built-in op stores.
  std::optional<UserBody> user;
  std::optional<IndexSpec> index;
  Schedule schedule;
  bool wide = false;            // 64-bit offsets.
  bool gated = false;           // It does nothing once its call has met a bad index.
  std::optional<ValueId> mask;  // A map stores its result only where this is true.

  [[nodiscard]] auto fields() const {
    return std::tie(op, operands, numbers, program, result, user, index, schedule, wide, gated, mask);
  }

  [[nodiscard]] std::string_view name() const { return user ? std::string_view(user->definition->text().name) : op; }
  [[nodiscard]] bool fast_math() const { return user && user->definition->text().options.fast_math; }
  [[nodiscard]] bool defines_functions() const { return user && user->definition->analysis().may_define_functions; }
  [[nodiscard]] std::string_view schedule_name() const;
  [[nodiscard]] int threads() const;
  // Whether its threads wait for each other.
  [[nodiscard]] bool cooperates() const;
  // Bytes that are equal exactly when the specs are, and the same in every process.
  [[nodiscard]] std::string key() const;
};

}  // namespace kiln::detail
