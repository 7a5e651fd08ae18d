// Whole arrays of exact values, and the ops on them as the plainest loops.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "tests/support/layout.h"

namespace kiln::testing {

inline std::int64_t count_of(const Shape& shape) { return dense(DType::u8, shape).numel(); }

/// Calls visit(at) for each coordinate of a shape, in row-major order.
template <class Visit>
void for_each_place(const Shape& shape, const Visit& visit) {
  Shape at(shape.size());
  for (std::int64_t n = count_of(shape); n > 0; --n) {
    visit(at);
    for (std::size_t d = shape.size(); d-- > 0 && ++at[d] == shape[d];) at[d] = 0;
  }
}

struct NaiveArray {
  Shape shape;
  std::vector<double> values;

  /// It broadcasts to any shape that `at` may be from.
  [[nodiscard]] std::int64_t place_of(const Shape& at) const {
    std::int64_t place = 0;
    for (std::size_t d = 0; d < shape.size(); ++d)
      place = place * shape[d] + (shape[d] == 1 ? 0 : at[d + at.size() - shape.size()]);
    return place;
  }
  double operator[](const Shape& at) const { return values[place_of(at)]; }
};

template <class ValueAt>
NaiveArray tabulate(const Shape& shape, const ValueAt& value_at) {
  NaiveArray array{shape, {}};
  for_each_place(shape, [&](const Shape& at) { array.values.push_back(value_at(at)); });
  return array;
}

using NaiveRow = std::vector<double>;

/// Replaces each row along those dimensions by what `change` makes of it: as many values, or if it `reduces`, one.
inline NaiveArray by_rows(const NaiveArray& input, const Shape& dims, bool reduces,
                          const std::function<NaiveRow(const NaiveRow&)>& change) {
  NaiveArray rows{input.shape, {}};
  for (const std::int64_t d : dims) rows.shape[d] = 1;
  std::vector<NaiveRow> all(count_of(rows.shape));
  for_each_place(input.shape, [&](const Shape& at) { all[rows.place_of(at)].push_back(input[at]); });
  for (NaiveRow& row : all) row = change(row);
  std::vector<std::size_t> taken(all.size());
  return tabulate(reduces ? rows.shape : input.shape, [&](const Shape& at) {
    const std::int64_t row = rows.place_of(at);
    return all[row][taken[row]++];
  });
}

}  // namespace kiln::testing
