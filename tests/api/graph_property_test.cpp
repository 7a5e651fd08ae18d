// Random graphs against naive loops: every family of op, views, shared nodes, several outputs, overlap, empty
// dimensions and bad indices.

#include <gmock/gmock.h>

#include <cmath>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/random_graph.h"

namespace kiln::testing {
namespace {

::testing::AssertionResult is_near(const Buffer& out, const NaiveArray& expected, double error) {
  const DType dtype = out.layout().dtype;
  const Values found = out.read();
  const double step = dtype == DType::bf16 ? 0x1p-8 : dtype == DType::f16 ? 0x1p-11 : 0;
  for (std::size_t n = 0; n < found.size(); ++n) {
    const Real wanted = error == 0 ? convert(expected.values[n], DType::f64, dtype).real() : expected.values[n];
    const Real allowed = error + (error > 0 && step > 0 ? step * (std::abs(wanted) + error) + 0x1p-25 : 0);
    if (std::abs(found[n].real() - wanted) <= allowed) continue;
    return ::testing::AssertionFailure() << "element " << n << " is " << found[n].real() << ", not " << wanted;
  }
  return out.holds(found);
}

void expect_fault_among(const Context& context, const std::set<BadIndex>& bad_indices) {
  const std::optional<IndexError> fault = fault_of(context);
  ASSERT_EQ(fault.has_value(), !bad_indices.empty());
  if (!fault) return;
  EXPECT_THAT(bad_indices, ::testing::Contains(BadIndex(fault->op(), fault->index(), fault->position())));
}

class GraphCheck {
 public:
  GraphCheck(int round, const Shape& shape)
      : random_("graphs", round),
        memory_(memory_for_round(round)),
        graph_(memory_, random_, shape, static_cast<int>(random_.between(2, 12))) {}

  void run() {
    const Term& last = graph_.terms.back();
    const std::int64_t choice = last.naive.shape.empty() ? 2 : random_.between(0, 11);
    SCOPED_TRACE(graph_.description + "\nending " + std::to_string(choice));
    if (choice == 0) return add_at_indices(last);
    if (choice == 1) return give_to_kernel(last);
    assign_several();
  }

 private:
  // A new tensor, or one of the inputs.
  const Buffer& output_for(const Term& term, std::set<const Buffer*>& taken) {
    for (const Buffer& input : graph_.buffers) {
      const bool fits = input.layout().shape == term.naive.shape && kind_of(input.layout().dtype) == Kind::floating;
      if (fits && random_.one_in(3) && taken.insert(&input).second) return input;
    }
    const DType dtype = random_.one_in(3) ? DType::f32 : term.expr.dtype();
    return outputs_.emplace_back(
        memory_, random_.one_in(3) ? random_.layout(dtype, term.naive.shape) : dense(dtype, term.naive.shape));
  }

  void assign_several() {
    std::vector<const Term*> terms{&graph_.terms.back()};
    while (terms.size() < 4 && random_.one_in(2))
      terms.insert(terms.begin() + random_.between(0, std::ssize(terms)),
                   &graph_.terms[random_.between(0, std::ssize(graph_.terms) - 1)]);
    std::set<const Buffer*> taken;
    std::vector<const Buffer*> outs;
    std::vector<std::pair<Tensor, Expr>> assignments;
    std::set<BadIndex> bad_indices;
    for (const Term* term : terms) {
      assignments.emplace_back(outs.emplace_back(&output_for(*term, taken))->tensor(), term->expr);
      bad_indices.insert(term->bad_indices.begin(), term->bad_indices.end());
    }
    memory_.context.assign(assignments);
    expect_fault_among(memory_.context, bad_indices);
    for (std::size_t i = 0; i < terms.size(); ++i)
      EXPECT_TRUE(is_near(*outs[i], terms[i]->naive, terms[i]->error)) << "output " << i;
    for (const Buffer& input : graph_.buffers) EXPECT_TRUE(taken.contains(&input) || input.unchanged());
  }

  void add_at_indices(const Term& source) {
    Shape shape = source.naive.shape;
    const std::int64_t count = std::exchange(shape[0], 3);
    const Term index = graph_.indices({count}, 3, false);
    NaiveArray expected = tabulate(shape, [](const Shape& /*at*/) { return 1.0; });
    const Buffer self(memory_, random_.layout(DType::f64, shape), Values(expected.values.size(), 1));
    index_add_(memory_.context, self.tensor(), 0, index.expr, source.expr);
    expect_fault_among(memory_.context, source.bad_indices);
    for_each_place(source.naive.shape, [&](Shape at) {
      const double value = source.bad_indices.empty() ? source.naive[at] : 0;
      at[0] = static_cast<std::int64_t>(index.naive.values[at[0]]);
      expected.values[expected.place_of(at)] += value;
    });
    EXPECT_TRUE(is_near(self, expected, source.error * static_cast<double>(count)));
  }

  void give_to_kernel(const Term& x) {
    static const auto kernel = rowwise("above_least", "double x -> double y", "y = x - amin(x) + coord(0);");
    const Buffer out(memory_, random_.layout(DType::f64, x.naive.shape));
    kernel(memory_.context, cast(x.expr, DType::f64), out.tensor());
    expect_fault_among(memory_.context, x.bad_indices);
    const NaiveArray least = by_rows(x.naive, {std::ssize(x.naive.shape) - 1}, true, [](const NaiveRow& row) {
      return NaiveRow{row.empty() ? 0 : std::ranges::min(row)};
    });
    const auto expected = [&](const Shape& at) { return x.naive[at] - least[at] + static_cast<double>(at[0]); };
    EXPECT_TRUE(is_near(out, tabulate(x.naive.shape, expected), 2 * x.error));
  }

  Random random_;
  Memory memory_;
  RandomGraph graph_;
  std::deque<Buffer> outputs_;
};

Shape shape_for(int round) {
  Random random("graph shapes", round);
  if (on_gpu() && random.one_in(100))
    return random.pick<Shape>({{8192, 136}, {40, 20'000}, {3, 300'001}, {16, 1100, 64}, {1200, 1024}, {300'000, 4}});
  if (random.one_in(12)) return random.pick<Shape>({{2, 17'000}, {260, 136}, {3000, 5}});
  Shape shape;
  for (std::int64_t d = random.between(0, 2); d > 0; --d) shape.push_back(random.pick({1, 2, 3, 6, 8, 8, 20}));
  shape.push_back(random.pick({1, 3, 4, 8, 8, 12, 32, 37, 64, 128, 300}));
  if (random.one_in(25)) shape[random.between(0, std::ssize(shape) - 1)] = 0;
  return shape;
}

constexpr int parts = 16;

class RandomGraphs : public ::testing::TestWithParam<int> {};

TEST_P(RandomGraphs, AgreeWithNaiveLoops) {
  const int rounds = scaled(on_gpu() ? 25 : 3);
  for (int round = GetParam() * rounds; round < (GetParam() + 1) * rounds; ++round) {
    SCOPED_TRACE("round " + std::to_string(round) + " of " + seed_note());
    EXPECT_NO_THROW(GraphCheck(round, shape_for(round)).run());
  }
}

INSTANTIATE_TEST_SUITE_P(Every, RandomGraphs, ::testing::Range(0, parts));

}  // namespace
}  // namespace kiln::testing
