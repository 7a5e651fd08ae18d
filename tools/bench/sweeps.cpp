// Seeded random calls.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "codegen/manifest/operand_text.h"
#include "core/dtypes.h"
#include "core/shapes.h"
#include "core/text.h"
#include "tools/bench/workloads.h"

namespace kiln::bench {
namespace {

using namespace detail;
using Json = nlohmann::json;
using Sizes = std::vector<std::int64_t>;

// The standard's distributions differ between libraries, so a seed would not name the same calls everywhere.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::int64_t below(std::int64_t limit) {
    return static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(limit));
  }
  double fraction() { return std::ldexp(static_cast<double>(engine_() >> 11), -53); }
  bool chance(double probability) { return fraction() < probability; }
  template <class T>
  T one_of(std::initializer_list<T> items) {
    return items.begin()[below(std::ssize(items))];
  }

 private:
  std::mt19937_64 engine_;
};

// Sizes that multiply to `elements` or a little more. Some are tiny, and the rest are round or odd.
Sizes random_shape(Dice& dice, std::size_t rank, double elements) {
  std::vector<double> shares(rank);
  Sizes shape(rank, 0);
  const bool round_sizes = dice.chance(0.4);
  const auto last = static_cast<std::size_t>(dice.below(std::ssize(shape)));
  for (std::size_t d = 0; d < rank; ++d) {
    if (d != last && dice.chance(0.15)) {
      shape[d] = 2 + dice.below(6);
      elements /= static_cast<double>(shape[d]);
    } else {
      shares[d] = 0.5 + dice.fraction();
    }
  }
  const double log_each = std::log(elements) / std::accumulate(shares.begin(), shares.end(), 0.0);
  for (std::size_t d = 0; d < rank; ++d) {
    if (shape[d] > 0) continue;
    const auto size = static_cast<std::int64_t>(std::ceil(std::exp(log_each * shares[d])));
    shape[d] = round_sizes && size > 16 ? (size + 15) / 16 * 16 : size;
  }
  return shape;
}

OperandLayout random_layout(Dice& dice, DType dtype, Sizes shape, bool may_broadcast, double oddity) {
  const auto rank = std::ssize(shape);
  if (may_broadcast && rank > 1 && dice.chance(0.3)) {
    for (std::int64_t times = 1 + dice.below(rank - 1); times > 0; --times) shape[dice.below(rank)] = 1;
  }
  Sizes order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  for (std::int64_t d = dice.chance(0.3 * oddity) ? rank - 1 : 0; d > 0; --d)
    std::swap(order[d], order[dice.below(d + 1)]);
  const std::int64_t sliced = dice.chance(0.25 * oddity) ? dice.below(rank) : -1;
  const std::int64_t stepped = dice.chance(0.1 * oddity) ? dice.below(rank) : -1;
  const std::int64_t flipped = dice.chance(0.15 * oddity) ? dice.below(rank) : -1;
  OperandLayout layout{dtype, shape, shape, dice.chance(0.2 * oddity) ? 1 + dice.below(7) : 0};
  std::int64_t stride = 1;
  for (const std::int64_t d : order) {
    stride *= d == stepped ? 2 : 1;
    layout.strides[d] = d == flipped ? -stride : stride;
    if (d == flipped) layout.offset += (shape[d] - 1) * stride;
    stride *= shape[d] + (d == sliced ? 1 + dice.below(shape[d] / 4 + 1) : 0);
  }
  return layout;
}

DType random_dtype(Dice& dice, bool floating) {
  if (floating || dice.chance(0.7))
    return dice.one_of({DType::f16, DType::f16, DType::bf16, DType::f32, DType::f32, DType::f32, DType::f64});
  return dice.one_of({DType::u8, DType::u8, DType::i16, DType::i32, DType::i64});
}

Workload random_pointwise(Dice& dice, int number) {
  const auto [op, arity] = dice.one_of<std::pair<const char*, int>>(
      {{"assign", 1}, {"assign", 1}, {"add", 2}, {"add", 2}, {"mul", 2}, {"lerp", 3}, {"where", 3}});
  const std::string_view name = op;
  const DType usual = random_dtype(dice, name == "lerp");
  std::vector<DType> dtypes;
  DType common = usual;
  for (int i = 0; i < arity; ++i) {
    dtypes.push_back(name == "where" && i == 0 ? DType::boolean
                     : dice.chance(0.25)       ? random_dtype(dice, kind_of(usual) == Kind::floating)
                                               : usual);
    common = *promote(common, dtypes.back());
  }
  const DType out = kind_of(common) == kind_of(usual) ? usual : common;
  // The output and one input are never broadcast, and they alone make up the size.
  const int whole = name == "where" ? 1 : 0;
  const Sizes shape = random_shape(dice, 1 + dice.below(5),
                                   (200e6 + 100e6 * dice.fraction()) / (bytes_of(out) + bytes_of(dtypes[whole])));
  Json call{{"op", op}, {"args", Json::array()}, {"out", operand_text(random_layout(dice, out, shape, false, 0.6))}};
  for (int i = 0; i < arity; ++i)
    call["args"].push_back(operand_text(random_layout(dice, dtypes[i], shape, i != whole, 1)));
  return {text("sweep/{}", number), call};
}

Workload random_index_op(Dice& dice, int number) {
  const std::string_view op =
      dice.one_of({"index_select", "gather", "index_fill_", "index_copy_", "index_add_", "scatter_", "scatter_add_"});
  const DType dtype = dice.one_of({DType::f16, DType::f32, DType::f32});
  // [outer, size, row], indexed along the middle. Any of the three may be left out.
  const auto row = dice.chance(0.25) ? 1 : static_cast<std::int64_t>(std::pow(100'000, dice.fraction()));
  const std::int64_t aligned_row = row > 8 && dice.chance(0.5) ? row / 8 * 8 : row;
  const double slices = 20e6 / static_cast<double>(aligned_row);
  const auto outer = dice.chance(0.4) ? 1 : static_cast<std::int64_t>(std::pow(slices / 16, dice.fraction()));
  const auto size = static_cast<std::int64_t>(slices) / outer;
  const auto operand = [&](DType type, std::int64_t middle) {
    Dims shape;
    if (outer > 1) shape.push_back(outer);
    shape.push_back(middle);
    if (aligned_row > 1) shape.push_back(aligned_row);
    return operand_text({type, shape, row_major_strides(shape)});
  };
  const std::int64_t count = size / dice.one_of({1, 2, 4});
  const bool by_slices = op.starts_with("index_");
  Json call{{"op", op},
            {"dim", outer > 1 ? 1 : 0},
            {"args",
             {operand(dtype, size),
              {{"tensor", by_slices ? text("i64:{}", count) : operand(DType::i64, count)}, {"below", size}}}}};
  if (op.ends_with('_')) call["args"].push_back(op == "index_fill_" ? Json(1.5) : Json(operand(dtype, count)));
  return {text("{}/{}", op, number), call};
}

Workload random_row_op(Dice& dice, int number) {
  const std::string_view op = dice.one_of(
      {"sum", "sum", "mean", "amax", "argmax", "var", "softmax", "softmax", "rms_norm", "layer_norm", "cumsum"});
  const DType dtype = dice.one_of({DType::f16, DType::bf16, DType::f32, DType::f32});
  const bool is_norm = op.ends_with("_norm");
  const bool reduces = !is_norm && op != "softmax" && op != "cumsum";
  const bool round_sizes = dice.chance(0.5);
  const auto size_near = [&](double size) {
    const auto whole = static_cast<std::int64_t>(std::ceil(size));
    return round_sizes && whole > 16 ? (whole + 15) / 16 * 16 : whole;
  };
  const double length = std::pow(2.0, 1 + 23 * dice.fraction());
  const double rows = (200e6 + 100e6 * dice.fraction()) / bytes_of(dtype) / (reduces ? 1 : 2) / length;
  const double share = dice.fraction();
  Sizes shape{size_near(rows), size_near(length)};
  Sizes dims{1};
  if (const std::int64_t form = is_norm ? 0 : dice.below(reduces ? 5 : 4); form == 2) {
    shape = {size_near(length), size_near(rows)};
    dims = {0};
  } else if (form == 3) {
    shape = {size_near(std::pow(rows, share)), size_near(length), size_near(std::pow(rows, 1 - share))};
  } else if (form == 4) {
    shape = {size_near(std::pow(length, share)), size_near(rows), size_near(std::pow(length, 1 - share))};
    dims = {0, 2};
  }
  Json call{{"op", op}, {"args", {operand_text({dtype, shape, row_major_strides(shape)})}}};
  if (is_norm) {
    call["args"].push_back(text("{}:{}", dtype, shape[1]));
    call["eps"] = 1e-6;
  } else {
    call[reduces ? "dims" : "dim"] = reduces ? Json(dims) : Json(dims[0]);
  }
  return {text("{}/{}", op, number), call};
}

template <class Make>
std::vector<Workload> sweep(std::uint64_t seed, int count, const Make& make) {
  Dice dice(seed);
  std::vector<Workload> workloads;
  workloads.reserve(count);
  for (int i = 0; i < count; ++i) workloads.push_back(make(dice, i));
  return workloads;
}

}  // namespace

std::vector<Workload> layout_sweep(std::uint64_t seed, int count) { return sweep(seed, count, random_pointwise); }

std::vector<Workload> row_sweep(std::uint64_t seed, int count) { return sweep(seed, count, random_row_op); }

std::vector<Workload> index_sweep(std::uint64_t seed, int count) { return sweep(seed, count, random_index_op); }

}  // namespace kiln::bench
