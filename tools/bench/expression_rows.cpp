// Expressions as people write them, through the ops alone.
#include <regex>

#include "codegen/manifest/writer.h"
#include "core/text.h"
#include "kiln/kiln.h"
#include "tools/bench/user_workload.h"

namespace kiln::bench {
namespace {

using Row = std::vector<double>;

Tensor described(const Dims& shape, DType dtype = DType::bf16) {
  return detail::dense_tensor_in(detail::phantom_allocation(detail::dense_bytes(shape, dtype)), shape, dtype, "cpu");
}

// The reference numbers the tensors as they are first written here: an output, the inputs of its value, and so on.
Workload expression(const char* name, double target, const std::vector<Expr>& values, Reference reference,
                    std::int64_t indices_below = 0) {
  detail::Arguments pairs;
  for (const Expr& value : values)
    pairs.append({detail::leaf(described(value.shape(), value.dtype())), detail::Access::node(value)});
  const std::string line = detail::manifest_line(detail::Call(*build_assignments(std::move(pairs)), Bounds::check));
  const std::string index = detail::text(R"({{"tensor": $&, "below": {}}})", indices_below);
  return {.name = name,
          .call = nlohmann::json::parse(std::regex_replace(line, std::regex(R"("i64:[0-9x]+")"), index)),
          .target = target,
          .reference = std::move(reference)};
}

// For a call with one output.
Reference of_value(const std::function<double(const Operands&, const Dims&)>& value_at) {
  return {0, [=](const Operands& x, const Dims& p) { return Samples{x.expect(0, p, value_at(x, p))}; }};
}

double dot(const Row& a, const Row& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }
double mean_of(const Row& row) { return std::reduce(row.begin(), row.end()) / static_cast<double>(row.size()); }
double root_mean_square(const Row& row, double eps) {
  return std::sqrt(dot(row, row) / static_cast<double>(row.size()) + eps);
}
double logistic(double x) { return 1 / (1 + std::exp(-x)); }

double standardized(Row row, std::int64_t column) {
  const double mean = mean_of(row);
  for (double& value : row) value -= mean;
  return row[column] / root_mean_square(row, 1e-5);
}

Row added(Row a, const Row& b) {
  std::ranges::transform(a, b, a.begin(), std::plus());
  return a;
}

std::vector<Workload> norms(std::int64_t rows) {
  const Tensor x = described({rows, 4096}), y = described({rows, 4096}), w = described({4096}), b = described({4096});
  const Expr centred = x - mean(x, {-1}, true), total = x + y;
  const auto add_then_norm = [](const Operands& t, const Dims& p) {
    const Row row = added(t.part(1, {p[0]}), t.part(2, {p[0]}));
    return Samples{t.expect(0, p, row[p[1]]),
                   t.expect(3, p, row[p[1]] / root_mean_square(row, 1e-6) * t.at(4, {p[1]}))};
  };
  return {expression("layer_norm_spelled", 1.06, {centred * rsqrt(mean(centred * centred, {-1}, true) + 1e-5) * w + b},
                     of_value([](const Operands& t, const Dims& p) {
                       return standardized(t.part(1, {p[0]}), p[1]) * t.at(2, {p[1]}) + t.at(3, {p[1]});
                     })),
          expression("l2_normalize", 1.05, {x * rsqrt(sum(x * x, {-1}, true))},
                     of_value([](const Operands& t, const Dims& p) {
                       const Row row = t.part(1, {p[0]});
                       return row[p[1]] / std::sqrt(dot(row, row));
                     })),
          expression("gated_rms_norm", 1.05, {rms_norm(x, w, 1e-6) * silu(y)},
                     of_value([](const Operands& t, const Dims& p) {
                       const double normed = t.at(1, p) / root_mean_square(t.part(1, {p[0]}), 1e-6) * t.at(2, {p[1]});
                       return normed * t.at(3, p) * logistic(t.at(3, p));
                     })),
          expression("add_rms_norm_2_out", 1.05, {total, rms_norm(total, w, 1e-6)}, {0, add_then_norm})};
}

Workload rms_norm_backward(std::int64_t rows) {
  const Tensor g = described({rows, 4096}), x = described({rows, 4096}), w = described({4096});
  const Expr r = rsqrt(mean(x * x, {-1}, true) + 1e-6), h = x * r, gw = g * w;
  const auto samples_at = [rows](const Operands& t, const Dims& p) {
    const auto normed = [&](std::int64_t row) {
      Row values = t.part(3, {row});
      const double root = root_mean_square(values, 1e-6);
      for (double& value : values) value /= root;
      return values;
    };
    const Row h = normed(p[0]);
    Row gw = t.part(1, {p[0]});
    std::ranges::transform(gw, t.part(2, {}), gw.begin(), std::multiplies());
    const double dx = (gw[p[1]] - h[p[1]] * dot(gw, h) / 4096) / root_mean_square(t.part(3, {p[0]}), 1e-6);
    double dw = 0;
    for (std::int64_t row = 0; row < rows; ++row) dw += t.at(1, {row, p[1]}) * normed(row)[p[1]];
    return Samples{t.expect(0, p, dx), t.expect(4, {p[1]}, dw)};
  };
  return expression("rms_norm_backward", 1.20, {(gw - h * mean(gw * h, {-1}, true)) * r, sum(g * h, {0})},
                    {0, samples_at, 2});
}

std::vector<Workload> gradients(std::int64_t rows) {
  const Tensor g = described({rows, 4096}), a = described({rows, 4096}), u = described({rows, 4096});
  const Expr s = sigmoid(a);
  const auto of_swiglu = [](const Operands& t, const Dims& p) {
    const double g = t.at(1, p), u = t.at(2, p), a = t.at(3, p), s = logistic(a);
    return Samples{t.expect(0, p, g * u * s * (1 + a * (1 - s))), t.expect(4, p, g * a * s)};
  };
  return {expression("softmax_backward", 1.03, {a * (g - sum(g * a, {-1}, true))},
                     of_value([](const Operands& t, const Dims& p) {
                       return t.at(1, p) * (t.at(2, p) - dot(t.part(1, {p[0]}), t.part(2, {p[0]})));
                     })),
          rms_norm_backward(rows),
          expression("swiglu_backward", 1.03, {g * u * s * (1 + a * (1 - s)), g * a * s}, {0, of_swiglu})};
}

std::vector<Workload> lookups(std::int64_t shrink) {
  const std::int64_t words = 151936 / shrink, tokens = 65536 / shrink, labelled = 2048 / shrink;
  const Tensor table = described({words, 2048}), ids = described({tokens}, DType::i64),
               added_to = described({tokens, 2048});
  const Tensor logits = described({labelled, 128256}), labels = described({labelled, 1}, DType::i64);
  std::vector<Workload> rows{
      expression("embed_add_norm", 1.08, {layer_norm(index_select(table, 0, ids) + added_to, described({2048}), none)},
                 of_value([](const Operands& t, const Dims& p) {
                   return standardized(added(t.part(1, {t.index(2, {p[0]})}), t.part(3, {p[0]})), p[1]) *
                          t.at(4, {p[1]});
                 }),
                 words),
      expression("embed_scale", 1.05, {index_select(table, 0, ids) * 45.25},
                 of_value([](const Operands& t, const Dims& p) {
                   return t.at(1, {t.index(2, {p[0]}), p[1]}) * 45.25;
                 }),
                 words),
      expression("cross_entropy", 1.10, {-gather(log_softmax(logits, -1), 1, labels)},
                 of_value([](const Operands& t, const Dims& p) {
                   return log_sum_exp(t.part(1, {p[0]})) - t.at(1, {p[0], t.index(2, p)});
                 }),
                 128256)};
  rows[0].bytes = 3 * tokens * 2048 * 2;
  rows[1].bytes = 2 * tokens * 2048 * 2;
  return rows;
}

std::vector<Workload> others(std::int64_t shrink) {
  const Tensor x = described({24576 / shrink, 4096}), images = described({std::max(32 / shrink, 1L), 32, 10, 128, 128});
  const Tensor left = described({16384 / shrink, 4096}), right = described({16384 / shrink, 4099});
  const auto of_row = [](const Operands& t, const Dims& p) {
    const Row row = t.part(1, p);
    return Samples{t.expect(0, p, std::ranges::min(row)), t.expect(2, p, std::ranges::max(row)),
                   t.expect(3, p, mean_of(row))};
  };
  const Dims group{2, 3, 4};
  const Expr normed = (images - mean(images, group, true)) * rsqrt(var(images, group, 0, true) + 1e-5);
  return {expression("min_max_mean", 1.10, {amin(x, {-1}), amax(x, {-1}), mean(x, {-1})}, {0, of_row}),
          expression("group_norm_silu", 1.30, {silu(normed * described({32, 10, 1, 1}))},
                     of_value([](const Operands& t, const Dims& p) {
                       const double value = standardized(t.part(1, {p[0], p[1]}), (p[2] * 128 + p[3]) * 128 + p[4]) *
                                            t.at(2, {p[1], p[2], 0, 0});
                       return value * logistic(value);
                     })),
          expression("cat_odd", 1.05, {cat({left * 2, right}, 1)}, of_value([](const Operands& t, const Dims& p) {
                       return p[1] < 4096 ? 2 * t.at(1, p) : t.at(2, {p[0], p[1] - 4096});
                     }))};
}

}  // namespace

std::vector<Workload> expression_rows(std::int64_t shrink) {
  std::vector<Workload> rows;
  for (const auto& part : {norms(24576 / shrink), gradients(24576 / shrink), lookups(shrink), others(shrink)})
    rows.insert(rows.end(), part.begin(), part.end());
  return rows;
}

}  // namespace kiln::bench
