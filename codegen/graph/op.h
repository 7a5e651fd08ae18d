// A row of the op tables. The C++ API, manifests, the tool and the docs' op list all follow from these.
#pragma once

#include <llvm/ADT/SmallVector.h>

#include <array>
#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/dtypes.h"
#include "kiln/bounds.h"
#include "kiln/tensor.h"

namespace kiln::detail {

struct Node;
using NodePtr = std::shared_ptr<const Node>;
// Null stands for an argument that is left out.
using Arguments = llvm::SmallVector<NodePtr, 4>;
using IntList = llvm::SmallVector<std::int64_t, 6>;

enum class Family : std::uint8_t {
  tensor,
  number,
  pointwise,
  gather,
  row,
  scan,
  view,
  join,
  range,
  draw,       // Of random numbers.
  selection,  // By the order of a row's values.
  // These write, and have no value.
  assign,  // Its arguments are pairs of an output and a value.
  masked_fill,
  scatter,
  // A user's kernel.
  kernel,
  list,  // The same at several positions. It has the arguments of each in turn.
};

using FamilySet = unsigned;
constexpr FamilySet set_of(std::same_as<Family> auto... families) {
  return ((1U << static_cast<unsigned>(families)) | ...);
}

// What a call takes beside tensors and numbers. In a manifest each is a key.
struct Options {
  std::optional<std::int64_t> dim;
  std::optional<Bounds> bounds;
  std::optional<DType> dtype;
  std::optional<std::uint8_t> choice;  // One of Op::choices.
  std::optional<IntList> over;
  std::optional<IntList> dims;  // Of a reduction, or those that a kernel runs along.
  bool keepdim = false;
  std::optional<bool> flag;    // Named by Op::flag_key.
  IntList integers;            // Named by Op::integer_keys.
  bool deterministic = false;  // Only of a root.
};

namespace takes {
constexpr unsigned dim = 1, bounds = 2, dtype = 4, over = 8, along = 16, dims = 32, list = 64, integers = 128;
}

// A set of Kinds.
namespace kinds {
constexpr unsigned of(Kind kind) { return 1U << static_cast<unsigned>(kind); }
constexpr unsigned boolean = of(Kind::boolean), integer = of(Kind::integer), floating = of(Kind::floating),
                   complex = of(Kind::complex);
constexpr unsigned bits = boolean | integer, real = bits | floating, all = real | complex;
constexpr unsigned ordered = integer | floating, numeric = ordered | complex;
}  // namespace kinds

// The dtype that a pointwise op converts its operands to.
enum class Typing : std::uint8_t {
  common,
  floating,  // The common dtype, with f32 for integers and bools.
  logical,   // bool.
  selected,  // The first operand is a bool condition; the rest take their common dtype.
};

enum class Result : std::uint8_t {
  same,
  boolean,
  real_part,
  total,  // i64 for integers and bools.
  count,  // i64.
};

// How an op differs from simply applying the device function, or the reducer, of its name.
enum class Form : std::uint8_t {
  plain,
  cast,
  square,
  power,
  shift,
  at_least,
  at_most,
  clamp,
  replacement,  // Its further arguments are stored as they are.
  gelu,
  count_nonzero,
  variance,
  deviation,
  softmax,
  log_softmax,
  layer_norm,
  rms_norm,
  regrouping,  // A view that only a row-major tensor is sure to have.
  normal,
  dropout,
  ordering,  // It has values and indices.
  indices,
};

// How a store or a scan merges a value with the one before it. It mirrors the enum in templates/combine.h.
enum class Combine : std::uint8_t { replace, sum, prod, amax, amin };
inline constexpr std::array<std::string_view, 5> combine_names{"replace", "sum", "prod", "amax", "amin"};

// How an index op's index lies against the tensor that it indexes.
enum class Addressing : std::uint8_t {
  slices,    // 1-D, naming whole slices along dim.
  elements,  // Of the tensor's rank, naming one element along dim for each of its own.
  flat,      // Of any shape, naming elements by row-major place.
};

struct Op {
  using Parameters = std::array<std::string_view, 7>;
  std::string_view name;
  Family family = Family::pointwise;
  Parameters parameters = {};
  std::size_t required = 0;  // How many parameters must be given.
  // Checks a call and makes its node. Throws ShapeError, TypeError or ValueError.
  NodePtr (*build)(const Op& op, Arguments&& arguments, const Options& options) = nullptr;
  unsigned options = 0;
  unsigned kinds = kinds::all;
  Typing typing = Typing::common;
  Result result = Result::same;
  Addressing addressing = Addressing::slices;
  bool counts_from_end = false;  // Under Bounds::check, so may a negative index.
  Combine combine = Combine::replace;
  int cost = 1;  // Roughly, instructions for one element.
  Form form = Form::plain;
  // An option that is one of a few words.
  std::string_view choice_key = {};
  std::array<std::string_view, 4> choices = {};
  // One that is true or false.
  std::string_view flag_key = {};
  // An op may take one list or several integers, which have these names.
  std::array<std::string_view, 4> integer_keys = {};
  Tensor (*view)(const Tensor& tensor, const Dims& integers) = nullptr;

  [[nodiscard]] std::size_t arity() const;
  [[nodiscard]] bool writes() const { return family >= Family::assign; }
  // Throws ValueError.
  [[nodiscard]] std::uint8_t choose(std::string_view word) const;
};

std::span<const Op> pointwise_ops();
std::span<const Op> assign_ops();
std::span<const Op> index_ops();
std::span<const Op> row_ops();
std::span<const Op> shape_ops();
std::span<const Op> selection_ops();

const std::vector<const Op*>& all_ops();

// Throws ValueError, with the nearest name.
const Op& find_op(std::string_view name);

// By Bounds.
inline constexpr std::array<std::string_view, 5> bounds_names{"check", "clamp", "wrap", "skip", "unchecked"};

// Throws ValueError.
std::string_view bounds_name(Bounds bounds);
Bounds parse_bounds(std::string_view name);

}  // namespace kiln::detail
