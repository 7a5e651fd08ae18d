// Random kernels with a table, against a naive loop: in every bounds mode, layout and schedule, with bad indices.

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <tuple>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/device.h"
#include "tests/support/random.h"

namespace kiln::testing {
namespace {

enum class Use : std::uint8_t { read, store, add, add_atomically };
enum class Guard : std::uint8_t { none, by_id, by_column };

// scale * source + shift, where the source is a coordinate, the element's position or its id.
struct Index {
  enum : int { position = -1, id = -2 };
  int source;
  std::int64_t scale, shift;
  std::string type;

  [[nodiscard]] std::string text() const {
    const std::string name = source == position ? "flat_index()"
                             : source == id     ? "id"
                                                : "coord(" + std::to_string(source) + ")";
    return type + "(" + std::to_string(scale) + " * " + name + " + " + std::to_string(shift) + ")";
  }
};
using Access = std::vector<Index>;

struct Case {
  Shape shape, table_shape;
  std::vector<Access> accesses;
  Use use = Use::read;
  Guard guard = Guard::none;
  std::string mode;
  bool is_rowwise = false;
  int along = 0;

  [[nodiscard]] std::string signature() const {
    const std::string table = "double t[" + mode + "]";
    return use == Use::read ? table + ", double x, int64_t id -> double y"
                            : "double x, int64_t id -> double y, inout " + table;
  }

  [[nodiscard]] std::string body() const {
    std::string text = is_rowwise && use != Use::read ? "x += amax(x); y = x; " : "y = x; ";
    text += guard == Guard::by_id ? "if (id >= 0) {" : guard == Guard::by_column ? "if (coord(-1) % 7 != 2) {" : "{";
    for (const Access& access : accesses) {
      std::string element = "t(";
      for (const Index& index : access) element += (&index == access.data() ? "" : ", ") + index.text();
      element += ")";
      text += use == Use::read    ? " y += " + element + ";"
              : use == Use::store ? " " + element + " = x;"
              : use == Use::add   ? " " + element + " += x;"
                                  : " atomic_add(" + element + ", x);";
    }
    return text + (is_rowwise && use == Use::read ? " } y += amax(y);" : " }");
  }
};

// Most tables have some of the call's dimensions, since those are the ones that get vectors.
Case random_case(Random& random, Shape shape) {
  Case made{.shape = std::move(shape), .use = random.pick({Use::read, Use::read, Use::read, Use::store, Use::add})};
  const int last = static_cast<int>(made.shape.size()) - 1;
  Access plain;
  const auto add_dim = [&](int source, std::int64_t scale, std::int64_t size) {
    plain.push_back({source, scale, 0, random.pick({"int64_t", "int64_t", "int64_t", "int"})});
    made.table_shape.push_back(size);
  };
  if (random.one_in(8)) {
    add_dim(Index::position, 1, dense(DType::u8, made.shape).numel());
  } else {
    if (random.one_in(2)) add_dim(Index::id, 1, 5);
    for (int d = 0; d <= last; ++d) {
      const std::int64_t size = made.shape[d];
      if (d == last || !random.one_in(4))
        add_dim(d, 1, random.pick({size, size, size, size, 2 * size, size + 1, size / 2}));
    }
    if (random.one_in(4)) add_dim(0, 0, random.between(2, 4));
  }
  for (std::int64_t n = random.between(1, 3); n > 0; --n) {
    Access& access = made.accesses.emplace_back(plain);
    for (Index& index : access) {
      if (random.one_in(3)) index.shift = random.pick<std::int64_t>({-1, 1, 1, 2, -3, 8, -16, 1000, -100001});
      if (random.one_in(12)) index.scale = random.pick({-1, 2});
    }
  }
  made.guard = random.pick({Guard::none, Guard::none, Guard::by_id, Guard::by_column});
  made.mode = random.pick({"check", "check", "clamp", "wrap", "skip", "unchecked"});
  made.is_rowwise = random.one_in(3);
  made.along = random.one_in(4) ? 0 : last;
  return made;
}

using Fault = std::tuple<std::int64_t, std::int64_t, std::int64_t, std::int64_t>;  // Position, dim, index and size.

class NaiveRun {
 public:
  NaiveRun(const Case& kernel, Values x, Values ids, Values table)
      : y(std::move(x)), table(std::move(table)), kernel_(kernel), ids_(std::move(ids)) {
    if (kernel.is_rowwise && kernel.use != Use::read) add_row_maxima();
    for (std::int64_t position = 0; position < std::ssize(y); ++position) run(position);
    if (kernel.is_rowwise && kernel.use == Use::read) add_row_maxima();
  }

  Values y, table;
  std::set<Fault> faults;
  bool leaves_table = false;
  bool has_race = false;

 private:
  [[nodiscard]] std::int64_t step(int dim) const { return dense(DType::u8, kernel_.shape).strides[dim]; }

  void add_row_maxima() {
    const std::int64_t apart = step(kernel_.along);
    const auto row_of = [&](std::int64_t at) { return at - at / apart % kernel_.shape[kernel_.along] * apart; };
    std::vector<Real> largest(y.size());
    for (std::int64_t at = 0; at < std::ssize(y); ++at)
      largest[row_of(at)] = std::max(largest[row_of(at)], y[at].real());
    for (std::int64_t at = 0; at < std::ssize(y); ++at) y[at] += largest[row_of(at)];
  }

  void run(std::int64_t position) {
    if (kernel_.guard == Guard::by_id && ids_[position].real() < 0) return;
    if (kernel_.guard == Guard::by_column && position % kernel_.shape.back() % 7 == 2) return;
    for (const Access& access : kernel_.accesses) {
      const std::optional<std::int64_t> place = find(access, position);
      if (!place) continue;
      if (kernel_.use == Use::read) {
        y[position] += table[*place];
        continue;
      }
      has_race |= writers_.try_emplace(*place, position).first->second != position;
      table[*place] = y[position] + (kernel_.use == Use::store ? Value(0) : table[*place]);
    }
  }

  std::optional<std::int64_t> find(const Access& access, std::int64_t position) {
    std::int64_t place = 0;
    for (std::size_t d = 0; d < access.size(); ++d) {
      const auto& [source, scale, shift, type] = access[d];
      const std::int64_t from = source == Index::position ? position
                                : source == Index::id     ? static_cast<std::int64_t>(ids_[position].real())
                                                          : position / steps_[source] % kernel_.shape[source];
      std::int64_t index = type == "int" ? static_cast<int>(scale * from + shift) : scale * from + shift;
      const std::int64_t size = kernel_.table_shape[d];
      if (index < 0 || index >= size) {
        leaves_table = true;
        if (kernel_.mode == "skip" || kernel_.mode == "unchecked") return std::nullopt;
        if (kernel_.mode == "check" || size == 0) return faults.emplace(position, d, index, size), std::nullopt;
        index = kernel_.mode == "wrap" ? (index % size + size) % size : index < 0 ? 0 : size - 1;
      }
      place = place * size + index;
    }
    return place;
  }

  const Case& kernel_;
  Values ids_;
  Shape steps_ = dense(DType::u8, kernel_.shape).strides;
  std::map<std::int64_t, std::int64_t> writers_;
};

Values digits(Random& random, const Layout& layout) {
  Values values(layout.numel());
  for (Value& value : values) value = random.between(0, 9);
  return values;
}

Layout often_dense(Random& random, DType dtype, const Shape& shape) {
  const Layout plain = dense(dtype, shape);
  return random.one_in(4) && plain.numel() > 0 ? random.layout(dtype, shape) : plain;
}

// `x_layout` is that of the input. Returns the call's schedule.
std::string check(Case kernel, const Layout& x_layout, Random& random, int round) {
  const Memory memory = memory_for_round(round, /*for_atomics=*/kernel.use != Use::read);
  const Buffer x(memory, x_layout, digits(random, x_layout));
  const Buffer y(memory, often_dense(random, x_layout.dtype, kernel.shape));
  Shape id_shape = kernel.shape;
  if (!random.one_in(4)) id_shape.back() = 1;
  Values ids(dense(DType::i64, id_shape).numel());
  const bool has_bad_ids = random.one_in(2);
  for (Value& id : ids)
    id = has_bad_ids && random.one_in(5) ? random.pick<std::int64_t>({-1, 5, 1L << 32, -(1L << 40)})
                                         : random.between(0, 4);
  const Buffer id(memory, dense(DType::i64, id_shape), ids);

  Layout layout = often_dense(random, random.pick({DType::u8, DType::f16, DType::bf16, DType::f32, DType::f64}),
                              kernel.table_shape);
  const Values contents = digits(random, layout);
  const NaiveRun naive(kernel, x.initial(), id.initial(kernel.shape), contents);
  if (naive.leaves_table && kernel.mode == "unchecked") kernel.mode = "skip";
  if (naive.has_race) {
    kernel.use = Use::add_atomically;
    layout.dtype = DType::i32;
  }
  const NaiveRun expected(kernel, x.initial(), id.initial(kernel.shape), contents);
  const Buffer table(memory, layout, contents);

  std::ostringstream note;
  note << seed_note() << ", round " << round << ": " << kernel.signature() << " | " << kernel.body() << " | x "
       << x_layout << ", y " << y.layout() << ", id " << id.layout() << ", t " << layout << ", along " << kernel.along;
  SCOPED_TRACE(note.str());
  const Kernel defined = kernel.is_rowwise ? rowwise("random", kernel.signature(), kernel.body()).along({kernel.along})
                                           : elementwise("random", kernel.signature(), kernel.body());
  const auto call = [&](const Context& ctx) {
    if (kernel.use == Use::read) return defined(ctx, table.tensor(), x.tensor(), id.tensor(), y.tensor());
    defined(ctx, x.tensor(), id.tensor(), y.tensor(), table.tensor());
  };
  call(memory.context);
  if (!on_gpu() && round % 4 == 0) precompile("sm_90", call);
  const std::optional<IndexError> fault = fault_of(memory.context);
  EXPECT_EQ(fault.has_value(), !expected.faults.empty());
  if (fault) {
    EXPECT_TRUE(expected.faults.contains({fault->position(), fault->dim(), fault->index(), fault->size()}))
        << fault->what();
  }
  EXPECT_TRUE(y.holds(expected.y));
  EXPECT_TRUE(table.holds(expected.table));
  return schedules_of(call).back();
}

class RandomTables : public ::testing::TestWithParam<int> {};

TEST_P(RandomTables, AgreeWithANaiveLoop) {
  const int rounds = scaled(on_gpu() ? 60 : 12);
  for (int round = GetParam() * rounds; round < (GetParam() + 1) * rounds; ++round) {
    Random random("tables", round);
    Shape shape;
    for (std::int64_t d = random.between(0, 2); d > 0; --d) shape.push_back(random.pick({1, 2, 5, 8, 16}));
    shape.push_back(random.pick({2, 3, 3, 4, 8, 16, 32, 37, 64, 100, 128, 272, 1000, 1537}));
    const DType dtype = random.pick({DType::u8, DType::f16, DType::bf16, DType::f32, DType::f32, DType::f64});
    check(random_case(random, shape), often_dense(random, dtype, shape), random, round);
  }
}

INSTANTIATE_TEST_SUITE_P(Every, RandomTables, ::testing::Range(0, 8));

TEST(LargeTables, AgreeWithANaiveLoopInTheSchedulesOfLargeCalls) {
  const std::vector<std::pair<Layout, bool>> inputs{{dense(DType::f32, {256, 160}).transposed(), false},
                                                    {dense(DType::f16, {401, 331}).transposed().shifted(1), false},
                                                    {dense(DType::f32, {2, 40000}), true},
                                                    {dense(DType::f32, {33, 20000}).shifted(1), true}};
  std::set<std::string> schedules;
  for (int round = 0; round < scaled(on_gpu() ? 24 : 8) || (schedules.size() < 4 && round < 40); ++round) {
    Random random("large tables", round);
    const auto& [layout, is_rowwise] = inputs[round % inputs.size()];
    Case kernel = random_case(random, layout.shape);
    kernel.is_rowwise = is_rowwise;
    kernel.along = 1;
    schedules.insert(check(kernel, layout, random, round));
  }
  EXPECT_THAT(schedules, ::testing::IsSupersetOf({"tile", "exchange", "split", "cluster"}));
}

}  // namespace
}  // namespace kiln::testing
