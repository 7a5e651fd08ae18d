// Draws expressions at random, and works each out by naive loops as it goes.
#pragma once

#include <deque>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include <kiln/kiln.h>

#include "tests/support/buffer.h"
#include "tests/support/naive_array.h"
#include "tests/support/random.h"

namespace kiln::testing {

/// An op's name, and an index that it refuses, with its position.
using BadIndex = std::tuple<std::string, std::int64_t, std::int64_t>;

struct Term {
  Expr expr;
  NaiveArray naive;
  /// How far f32 arithmetic may be from that. With 0, the values are whole and exact.
  double error = 0;
  std::set<BadIndex> bad_indices = {};

  [[nodiscard]] double largest() const;
  [[nodiscard]] bool is_float() const { return kind_of(expr.dtype()) == Kind::floating; }
};

class RandomGraph {
 public:
  RandomGraph(const Memory& memory, Random& random, const Shape& shape, int ops);

  /// Most often one of the latest.
  const Term& pick();
  /// A new tensor of small whole numbers.
  Term input(const Shape& shape);
  Term indices(const Shape& shape, std::int64_t size, bool may_be_bad);

  std::deque<Term> terms;
  std::deque<Buffer> buffers;
  /// The steps, for a failure's message.
  std::string description;

 private:
  std::optional<Term> any_op(const Term& x);
  Term partner(const Term& x);
  std::optional<Term> pointwise(const Term& x);
  std::optional<Term> along_rows(const Term& x);
  Term view(const Term& x);
  Term reshaped(const Term& x);
  Term gathered(const Term& x);
  Term joined(const Term& x);
  Term counting(std::int64_t size);
  Term from_buffer(const Layout& layout, const NaiveArray& naive);
  std::int64_t any_dim(const Term& x);

  Memory memory_;
  Random& random_;
  std::int64_t most_elements_;
};

}  // namespace kiln::testing
