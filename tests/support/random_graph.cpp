#include "tests/support/random_graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>

namespace kiln::testing {
namespace {

constexpr double rounding = 0x1p-21;

Term from_parts(const Expr& expr, NaiveArray naive, double error, const std::vector<const Term*>& parts) {
  Term term{expr, std::move(naive), error};
  for (const Term* part : parts) term.bad_indices.insert(part->bad_indices.begin(), part->bad_indices.end());
  if (error > 0) term.error += rounding * term.largest();
  return term;
}

std::optional<Shape> broadcast(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (std::size_t d = 0; d < b.size(); ++d) {
    std::int64_t& size = a[d + a.size() - b.size()];
    if (size != b[d] && size != 1 && b[d] != 1) return std::nullopt;
    if (size == 1) size = b[d];
  }
  return a;
}

double total(const NaiveRow& row) { return std::accumulate(row.begin(), row.end(), 0.0); }
double average(const NaiveRow& row) { return total(row) / static_cast<double>(row.size()); }

NaiveRow each(NaiveRow row, const std::function<double(double)>& change) {
  std::ranges::transform(row, row.begin(), change);
  return row;
}
NaiveRow centred(const NaiveRow& row) {
  return each(row, [mean = average(row)](double x) { return x - mean; });
}
double mean_square(const NaiveRow& row) {
  return average(each(row, [](double x) { return x * x; }));
}
NaiveRow normalized(const NaiveRow& row) {
  return each(row, [root = std::sqrt(mean_square(row) + 1)](double x) { return x / root; });
}
NaiveRow logs_of_softmax(const NaiveRow& row) {
  if (row.empty()) return row;
  const NaiveRow below = each(row, [top = std::ranges::max(row)](double x) { return x - top; });
  return each(below,
              [log = std::log(total(each(below, [](double x) { return std::exp(x); })))](double x) { return x - log; });
}

// Where an index leads, if anywhere.
std::optional<std::int64_t> followed(std::int64_t index, std::int64_t size, Bounds mode, bool counts_from_end) {
  if (size == 0) return std::nullopt;
  if (mode == Bounds::clamp) return std::clamp<std::int64_t>(index, 0, size - 1);
  if (mode == Bounds::wrap) return (index % size + size) % size;
  if (mode == Bounds::check && counts_from_end && index < 0) index += size;
  return index >= 0 && index < size ? std::optional(index) : std::nullopt;
}

}  // namespace

double Term::largest() const {
  double largest = 0;
  for (const double value : naive.values) largest = std::max(largest, std::abs(value));
  return largest;
}

RandomGraph::RandomGraph(const Memory& memory, Random& random, const Shape& shape, int ops)
    : memory_(memory), random_(random), most_elements_(std::max<std::int64_t>(4 * count_of(shape), 4096)) {
  terms.push_back(input(shape));
  for (int tries = 0; std::ssize(terms) <= ops && tries < 10 * ops; ++tries) {
    const Term& x = pick();
    const std::size_t described = description.size();
    description += "\n" + std::to_string(terms.size()) + ":";
    const std::optional<Term> term = any_op(x);
    // Such values stay exact in f32, and finite in f16.
    if (term && term->largest() < 30'000 && term->error <= 1e-3 * std::max(term->largest(), 1e-3) &&
        count_of(term->naive.shape) <= most_elements_ && term->naive.shape.size() <= 5) {
      terms.push_back(*term);
      description += " -> " + ::testing::PrintToString(term->naive.shape);
    } else {
      description.resize(described);
    }
  }
}

const Term& RandomGraph::pick() {
  const std::int64_t last = std::ssize(terms) - 1;
  return terms[random_.one_in(3) ? random_.between(0, last) : last];
}

std::int64_t RandomGraph::any_dim(const Term& x) {
  const std::int64_t last = std::ssize(x.naive.shape) - 1;
  return random_.one_in(2) ? last : random_.between(0, last);
}

Term RandomGraph::from_buffer(const Layout& layout, const NaiveArray& naive) {
  description += " " + ::testing::PrintToString(layout);
  return {buffers.emplace_back(memory_, layout, Values(naive.values.begin(), naive.values.end())).tensor(), naive};
}

Term RandomGraph::input(const Shape& shape) {
  const DType dtype = random_.pick({DType::f32, DType::f32, DType::bf16, DType::f16, DType::f64, DType::i32});
  return from_buffer(random_.one_in(3) ? random_.layout(dtype, shape) : dense(dtype, shape),
                     tabulate(shape, [&](const Shape& /*at*/) { return random_.between(-4, 4); }));
}

Term RandomGraph::indices(const Shape& shape, std::int64_t size, bool may_be_bad) {
  NaiveArray naive = tabulate(shape, [&](const Shape& /*at*/) { return random_.between(0, std::max(size, 1L) - 1); });
  for (int n = 0; n < 2 && may_be_bad && !naive.values.empty(); ++n)
    naive.values[random_.between(0, std::ssize(naive.values) - 1)] = random_.pick({-1.0, size + 0.0, -size - 3.0});
  return from_buffer(random_.layout(random_.pick({DType::i32, DType::i64}), shape), naive);
}

Term RandomGraph::counting(std::int64_t size) {
  const std::int64_t start = random_.between(-2, 2);
  const std::int64_t step = random_.pick({1, 1, -2});
  description += " arange";
  return {arange(start, start + size * step, step),
          tabulate({size}, [&](const Shape& at) { return start + at[0] * step; })};
}

std::optional<Term> RandomGraph::any_op(const Term& x) {
  const auto number = std::ranges::find(terms, &x, [](const Term& term) { return &term; }) - terms.begin();
  description += " of " + std::to_string(number);
  const std::int64_t choice = random_.between(0, 19);
  if (x.naive.shape.empty() || choice < 7) return pointwise(x);
  if (choice < 12) return along_rows(x);
  return choice < 15 ? view(x) : choice < 16 ? reshaped(x) : choice < 18 ? gathered(x) : joined(x);
}

// Something that broadcasts with x.
Term RandomGraph::partner(const Term& x) {
  for (int tries = 0; tries < 3; ++tries) {
    const std::int64_t number = random_.between(0, std::ssize(terms) - 1);
    if (&terms[number] == &x || !broadcast(terms[number].naive.shape, x.naive.shape)) continue;
    description += " and " + std::to_string(number);
    return terms[number];
  }
  if (!x.naive.shape.empty() && random_.one_in(5)) return counting(x.naive.shape.back());
  return input(random_.broadcasting_layout(DType::f32, x.naive.shape).shape);
}

std::optional<Term> RandomGraph::pointwise(const Term& x) {
  const std::int64_t choice = random_.between(0, 7);
  description += " pointwise " + std::to_string(choice);
  const auto unary = [&](const Expr& expr, double error, const std::function<double(double)>& change) {
    return from_parts(expr, {x.naive.shape, each(x.naive.values, change)}, error, {&x});
  };
  if (choice == 0) return unary(x.expr * 2 + 1, 2 * x.error, [](double a) { return a * 2 + 1; });
  if (choice == 1) return unary(sin(x.expr), x.error + rounding, [](double a) { return std::sin(a); });
  if (choice == 2 && x.error == 0 && x.largest() <= 256)
    return unary(cast(x.expr, random_.pick({DType::bf16, DType::i64, DType::f32})), 0, std::identity());
  const Term y = partner(x);
  const Shape shape = *broadcast(x.naive.shape, y.naive.shape);
  // A long row against a long column would take hours to work out, only to be dropped.
  if (count_of(shape) > most_elements_) return std::nullopt;
  const auto binary = [&](const Expr& expr, double error, const std::function<double(double, double)>& change) {
    return from_parts(expr, tabulate(shape, [&](const Shape& at) { return change(x.naive[at], y.naive[at]); }), error,
                      {&x, &y});
  };
  if (choice == 3)
    return binary(x.expr * y.expr, x.error * y.largest() + y.error * (x.largest() + x.error), std::multiplies());
  if (choice == 4 && x.error == 0) {
    return binary(where(x.expr > 0, y.expr, -x.expr), y.error, [](double a, double b) { return a > 0 ? b : -a; });
  }
  const double error = x.error + y.error + (x.error + y.error > 0 ? rounding * (x.largest() + y.largest()) : 0);
  if (choice == 5) return binary(maximum(x.expr, y.expr), error, [](double a, double b) { return std::max(a, b); });
  return binary(x.expr - y.expr, error, std::minus());
}

std::optional<Term> RandomGraph::along_rows(const Term& x) {
  const std::int64_t choice = random_.between(0, 10);
  const std::int64_t dim = choice >= 9 ? std::ssize(x.naive.shape) - 1 : any_dim(x);
  Shape dims{dim};
  for (std::int64_t d = 0; d < std::ssize(x.naive.shape) && choice <= 5; ++d) {
    if (d != dim && random_.one_in(4)) dims.push_back(d);
  }
  const bool keeps = !random_.one_in(3);
  description += " row op " + std::to_string(choice) + " along " + ::testing::PrintToString(dims);
  double length = 1;
  for (const std::int64_t d : dims) length *= static_cast<double>(x.naive.shape[d]);
  const double magnitudes =
      from_parts(
          0,
          by_rows(x.naive, dims, true,
                  [](const NaiveRow& row) { return NaiveRow{total(each(row, [](double a) { return std::abs(a); }))}; }),
          0, {})
          .largest();
  const double error_of_sum = x.error == 0 && magnitudes < 0x1p24 ? 0 : length * x.error + rounding * magnitudes;
  const double noise = x.error + rounding * (x.largest() + 4);

  const auto reduced = [&](const Expr& expr, double error, const std::function<double(const NaiveRow&)>& reduce) {
    NaiveArray naive = by_rows(x.naive, dims, true, [&](const NaiveRow& row) { return NaiveRow{reduce(row)}; });
    for (std::int64_t d = std::ssize(naive.shape); d-- > 0 && !keeps;) {
      if (std::ranges::count(dims, d) > 0) naive.shape.erase(naive.shape.begin() + d);
    }
    return from_parts(expr, naive, error, {&x});
  };
  const auto changed = [&](const Expr& expr, double error, const std::function<NaiveRow(const NaiveRow&)>& change) {
    return from_parts(expr, by_rows(x.naive, dims, false, change), error, {&x});
  };
  if (choice <= 1) return reduced(sum(x.expr, dims, keeps), error_of_sum, total);
  if (choice == 6) {
    return changed(cumsum(x.expr, dim), error_of_sum, [](NaiveRow row) {
      std::partial_sum(row.begin(), row.end(), row.begin());
      return row;
    });
  }
  if (length == 0 && choice <= 5) return std::nullopt;
  if (choice == 2)
    return reduced(amax(x.expr, dims, keeps), x.error, [](const NaiveRow& row) { return std::ranges::max(row); });
  if (choice == 3 && x.error == 0) {
    return reduced(argmin(x.expr, dims, keeps), 0, [](const NaiveRow& row) {
      return static_cast<double>(std::ranges::min_element(row) - row.begin());
    });
  }
  const Expr real = x.is_float() ? x.expr : cast(x.expr, DType::f32);
  if (choice <= 4) return reduced(mean(real, dims, keeps), noise, average);
  if (choice == 5) {
    return reduced(var(real, dims, 0, keeps), 4 * noise * (x.largest() + 1),
                   [](const NaiveRow& row) { return mean_square(centred(row)); });
  }
  if (choice == 7) return changed(log_softmax(real, dim), 4 * noise, logs_of_softmax);
  Term term = choice == 8   ? changed(softmax(real, dim), 0,
                                      [](const NaiveRow& row) {
                                      return each(logs_of_softmax(row), [](double a) { return std::exp(a); });
                                    })
              : choice == 9 ? changed(rms_norm(real, none, 1.0), 0, normalized)
                            : changed(layer_norm(real, none, none, 1.0), 0,
                                      [](const NaiveRow& row) { return normalized(centred(row)); });
  term.error = 4 * noise * (term.largest() + (choice == 8 ? 0 : 1));
  return term;
}

Term RandomGraph::view(const Term& x) {
  const std::int64_t choice = random_.between(0, 6);
  const std::int64_t dim = any_dim(x);
  description += " view " + std::to_string(choice) + " of dim " + std::to_string(dim);
  Shape shape = x.naive.shape;
  const std::int64_t size = shape[dim];
  const auto seen = [&](const Expr& expr, const std::function<void(Shape&)>& trace_back) {
    return from_parts(expr, tabulate(shape, [&](Shape at) { return trace_back(at), x.naive[at]; }), x.error, {&x});
  };
  if (choice == 0) return seen(x.expr.flip(dim), [&](Shape& at) { at[dim] = size - 1 - at[dim]; });
  if (choice == 1 && size > 0) {
    const std::int64_t index = random_.between(0, size - 1);
    shape.erase(shape.begin() + dim);
    return seen(x.expr.select(dim, index), [&](Shape& at) { at.insert(at.begin() + dim, index); });
  }
  if (choice <= 3) {
    const std::int64_t start = random_.pick({0L, size / 2, random_.between(0, size)});
    const std::int64_t stop = random_.pick({size, std::max(size / 2, start), random_.between(start, size)});
    const std::int64_t step = random_.pick({1, 1, 1, 2, 3});
    shape[dim] = (stop - start + step - 1) / step;
    description += " from " + std::to_string(start) + " by " + std::to_string(step);
    return seen(x.expr.slice(dim, start, stop, step), [&](Shape& at) { at[dim] = start + at[dim] * step; });
  }
  if (choice == 4) {
    shape.insert(shape.begin() + dim, random_.between(1, 3));
    return seen(x.expr.unsqueeze(dim).expand(shape), [&](Shape& at) { at.erase(at.begin() + dim); });
  }
  const std::int64_t other = random_.between(0, std::ssize(shape) - 1);
  Shape order = iota(shape.size());
  std::swap(order[dim], order[other]);
  std::swap(shape[dim], shape[other]);
  return seen(choice == 5 ? x.expr.transpose(dim, other) : x.expr.permute(order),
              [&](Shape& at) { std::swap(at[dim], at[other]); });
}

Term RandomGraph::reshaped(const Term& x) {
  Shape shape = x.naive.shape;
  const std::int64_t dim = any_dim(x);
  const bool merges = dim > 0 && !random_.one_in(3);
  if (merges) {
    shape[dim - 1] *= shape[dim];
    shape.erase(shape.begin() + dim);
  }
  if (!merges || random_.one_in(2)) {
    const std::int64_t at = merges ? dim - 1 : dim;
    const std::int64_t factor = std::gcd(shape[at], random_.pick({2L, 3L, 4L, 10L, 32L}));
    shape[at] /= factor;
    shape.insert(shape.begin() + at + random_.between(0, 1), factor);
  }
  description += " reshape";
  return from_parts(x.expr.reshape(shape), {shape, x.naive.values}, x.error, {&x});
}

Term RandomGraph::gathered(const Term& x) {
  const std::string op = random_.pick({"index_select", "index_select", "gather", "gather", "take"});
  const Bounds mode = random_.pick({Bounds::check, Bounds::check, Bounds::clamp, Bounds::wrap, Bounds::skip});
  const std::int64_t dim = any_dim(x);
  const std::int64_t size = op == "take" ? count_of(x.naive.shape) : x.naive.shape[dim];
  description += " " + op + " of dim " + std::to_string(dim) + " in mode " + std::to_string(static_cast<int>(mode));
  Shape shape = x.naive.shape;
  shape[dim] = random_.pick({shape[dim], shape[dim], 1L, 3L, 8L});
  Term index = indices(op == "index_select" ? Shape{shape[dim]} : shape, size, random_.one_in(3));
  if (random_.one_in(4)) index.expr = (index.expr + 5) - 5;
  if (op == "gather" && shape[dim] == 1 && size > 0 && x.error == 0 && random_.one_in(2)) {
    const auto place_of_largest = [](const NaiveRow& row) {
      return NaiveRow(1, static_cast<double>(std::ranges::max_element(row) - row.begin()));
    };
    index = {argmax(x.expr, {dim}, true), by_rows(x.naive, {dim}, true, place_of_largest)};
  }
  const auto follow = [&](double given) {
    return followed(static_cast<std::int64_t>(given), size, mode, op == "take");
  };
  NaiveArray naive = tabulate(shape, [&](Shape at) {
    const std::optional<std::int64_t> place =
        follow(op == "index_select" ? index.naive.values[at[dim]] : index.naive[at]);
    at[dim] = place.value_or(0);
    return !place ? 0 : op == "take" ? x.naive.values[*place] : x.naive[at];
  });
  Term term = from_parts(op == "take"     ? take(x.expr, index.expr, mode)
                         : op == "gather" ? gather(x.expr, dim, index.expr, mode)
                                          : index_select(x.expr, dim, index.expr, mode),
                         std::move(naive), x.error, {&x});
  for (std::int64_t n = 0; n < std::ssize(index.naive.values) && mode != Bounds::skip; ++n) {
    if (!follow(index.naive.values[n]))
      term.bad_indices.emplace(op, static_cast<std::int64_t>(index.naive.values[n]), n);
  }
  return term;
}

Term RandomGraph::joined(const Term& x) {
  const bool stacks = random_.one_in(3);
  const std::int64_t dim = any_dim(x);
  description += (stacks ? " stack along " : " cat along ") + std::to_string(dim);
  std::vector<Term> parts{x};
  for (std::int64_t n = random_.between(1, 2); n > 0; --n) {
    Shape shape = x.naive.shape;
    if (!stacks) shape[dim] = random_.pick({shape[dim], shape[dim], 0L, 1L, 5L, 16L});
    const Term& known = pick();
    const Term part = known.naive.shape == shape ? known : input(shape);
    parts.insert(parts.begin() + random_.between(0, std::ssize(parts)), part);
  }
  Shape shape = x.naive.shape;
  if (stacks) shape.insert(shape.begin() + dim, 0);
  shape[dim] = 0;
  std::vector<Expr> inputs;
  std::vector<const Term*> sources;
  double error = 0;
  for (const Term& part : parts) {
    // Promotion to a small float would round.
    inputs.push_back(part.expr.dtype() == x.expr.dtype() ? part.expr : cast(part.expr, DType::f64));
    sources.push_back(&part);
    shape[dim] += stacks ? 1 : part.naive.shape[dim];
    error = std::max(error, part.error);
  }
  NaiveArray naive = tabulate(shape, [&](Shape at) {
    auto part = parts.begin() + (stacks ? at[dim] : 0);
    if (stacks) at.erase(at.begin() + dim);
    while (!stacks && at[dim] >= part->naive.shape[dim]) at[dim] -= part++->naive.shape[dim];
    return part->naive[at];
  });
  return from_parts(stacks ? stack(inputs, dim) : cat(inputs, dim), std::move(naive), error, sources);
}

}  // namespace kiln::testing
