#include "codegen/lower/selection.h"

#include <bit>

#include "codegen/graph/selection_ops.h"
#include "core/text.h"
#include "templates/types.h"

namespace kiln::detail {
namespace {

std::size_t dim_of(const Node& ordering) { return static_cast<std::size_t>(*ordering.options.dim); }

// What is largest for the element that comes first.
std::string key_text(const Node& ordering, std::string_view value) {
  return text("{}order_key({})", *ordering.options.flag ? "" : "~", value);
}

// Each element finds how many of the other run's come before it.
constexpr std::string_view merge_body = R"(
const int64_t row = coord(0), length = keys.size(1), width = size(3), pair = 2 * width * coord(1);
const int64_t own = pair + width * coord(2) + coord(3), other = pair + width * (1 - coord(2));
if (own >= length) return;
const K key = keys(row, own);
int64_t low = other, high = min(other + width, length);
while (low < high) {
  const int64_t middle = (low + high) / 2;
  const K its = keys(row, middle);
  if (its > key || (its == key && other < own)) low = middle + 1; else high = middle;
}
merged_keys(row, pair + coord(3) + low - other) = key;
merged_places(row, pair + coord(3) + low - other) = places(row, own);)";

// Whether one kernel can rank the rows of a sort or topk. If not, they are copied and merged.
bool ranks_at_once(const Node& node) {
  // As a float, an e5m2's infinity would not come back.
  return node.shape()[dim_of(node)] <= device::most_ranks && node.dtype != DType::f8e5m2;
}

}  // namespace

void SelectionLowering::lower(const Node& part) {
  const Node& node = part.op->form == Form::indices ? part.argument(0) : part;
  if (!selected_.insert(&node).second) return;
  if (node.op->form != Form::ordering) return sample(node, destination_of({&node}));
  const Parts parts = cuts_.parts.lookup(&node);
  if (is_general_ || !ranks_at_once(node)) return select_by_merging(node, parts);
  const auto values = parts.has_values ? std::optional(destination_of({&node})) : std::nullopt;
  rank(node, values, parts.indices.empty() ? std::nullopt : std::optional(destination_of(parts.indices)));
}

View SelectionLowering::ascending_order(const View& rows) {
  const NodePtr sort = build(find_op("sort"), {stand_in(rows)});
  if (is_general_ || !ranks_at_once(*sort)) return merged_indices(*sort, rows);
  View places = add_buffer(*sort, DType::i64, rows.shape);
  rank(*sort, std::nullopt, places);
  return places;
}

// Of nodes that have one value.
View SelectionLowering::destination_of(const std::vector<const Node*>& nodes) {
  const Node& node = *nodes[0];
  const bool is_only_stored = root_.is(Family::assign) && !is_general_ && nodes.size() == 1 &&
                              std::ranges::count(cuts_.in_memory, &node, &Cut::node) == 0;
  for (std::size_t i = 0; is_only_stored && i < root_.arguments.size(); i += 2) {
    if (&root_.argument(i + 1) == &node && root_.argument(i).shape() == node.shape())
      return sources_.output(root_.argument(i), "out");
  }
  View buffer = add_buffer(node, scratch_type(node), node.shape());
  for (const Node* each : nodes) sources_.computed.emplace(each, buffer);
  return buffer;
}

void SelectionLowering::select_by_merging(const Node& node, const Parts& parts) {
  const Node& input = node.argument(0);
  const auto dim = static_cast<std::size_t>(*node.options.dim);
  const Dims others = reduced_shape(input.shape(), DimSet(std::uint64_t{1} << dim), true);
  const auto as_tensor = [&](const View& matrix) { return lines_as_tensor(matrix, others, dim); };
  const View rows =
      add_buffer(node, scratch_type(input), IntList{count_elements(others, node.op->name), input.shape()[dim]});
  pipeline_.kernels.push_back(lower_map(sources_, input, as_tensor(rows)));
  const View indices = merged_indices(node, rows);
  for (const Node* each : parts.indices) sources_.computed.emplace(each, as_tensor(indices));
  if (parts.has_values) sources_.computed.emplace(&node, as_tensor(picked(node, rows, indices)));
}

// The token with the largest sum of its logit and Gumbel noise is drawn. That needs no running sum, and the one total
// is of integers, so a row's draw doesn't depend on how threads share it. A NaN passes each test.
void SelectionLowering::sample(const Node& node, const View& tokens) {
  using namespace sample_arguments;
  const auto has = [&](std::size_t i) { return node.arguments[i] != nullptr; };
  std::string body = "const T top = amax(x);\n";
  if (has(top_k)) body += "const T kth = cutoff(x, 1, top_k > 0 ? double(top_k) : size(-1));\n";
  body +=
      "const bool draws = temperature > 0;\n"
      "const float z = fminf(float(x - top) * __fdividef(1.44269504f, temperature), 0);\n"
      "bool stays = !(x <= (top == top ? -INFINITY : INFINITY)) & !(x < (draws & (top < INFINITY) ? -INFINITY : "
      "top));\n";
  if (has(top_k)) body += "stays &= !(x < kth);\n";
  if (has(top_p)) {
    body +=
        "const int bits = __clzll(size(-1)) - 2;\n"
        "const float weight = exp2(z), unit = __int_as_float((127 - bits) << 23);\n"
        "const int64_t units = __float2ll_rz(weight * __int_as_float((127 + bits) << 23));\n"
        "const int64_t whole = sum(stays ? units : 0);\n"
        "stays &= !(x < cutoff(x, stays ? weight : 0, (top_p < 1 ? top_p : INFINITY) * (double(whole) * unit)));\n";
  }
  if (has(min_p)) body += "stays &= !(z < (min_p > 1 ? 0 : log2(min_p)));\n";
  body += text(
      "const float score = fmaf(gumbel(seed, offset, {}), draws ? 1.44269504f : 0, z);\n"
      "const int64_t first = argmax(stays ? score : -INFINITY);\n",
      node.argument(seed).shape().empty() ? "flat_index()" : "coord(-1)");
  Arguments arguments = node.arguments;
  arguments.push_back(stand_in(tokens));
  call({.name = std::string(node.op->name),
        .signature = "T x, row S seed, row O offset, row float temperature, row K top_k = 0, row float top_p = 1, "
                     "row float min_p = 0 -> row int64_t token",
        .body = body + "token = top == -INFINITY ? -1 : first;",
        .is_rowwise = true},
       std::move(arguments));
}

// A few leaders each go to their rank. In a whole row that would scatter every store, so each place fetches its
// element.
void SelectionLowering::rank(const Node& node, const std::optional<View>& values, const std::optional<View>& indices) {
  const std::size_t dim = dim_of(node);
  const bool is_whole = node.shape() == node.argument(0).shape();
  std::vector<std::string> place, outputs, stores;
  for (std::size_t d = 0; d < node.shape().size(); ++d) place.push_back(d == dim ? "rank" : text("coord({})", d));
  Arguments arguments{node.arguments[0]};
  if (values) {
    outputs.emplace_back(is_whole ? "T values" : "T values[unchecked]");
    stores.push_back(is_whole ? "values = row_at(x, column)" : text("values({}) = x", joined(place)));
    arguments.push_back(stand_in(*values));
  }
  if (indices) {
    outputs.emplace_back(is_whole ? "int64_t indices" : "int64_t indices[unchecked]");
    stores.push_back(is_whole ? "indices = column" : text("indices({}) = coord({})", joined(place), dim));
    arguments.push_back(stand_in(*indices));
  }
  // Each count of ranks is a kernel of its own, so they are rounded up.
  const std::uint64_t ranks = std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(node.shape()[dim], 8)));
  const std::string key = *node.options.flag ? "x" : key_text(node, "x");
  call({.name = std::string(node.op->name),
        .signature = text("T x -> {}", joined(outputs)),
        .body = is_whole ? text("const int64_t column = top_column<{}>({});\n{};", ranks, key, joined(stores))
                         : text("const int rank = top_rank<{}>({});\nif (rank >= 0 && rank < {}.size({})) {};", ranks,
                                key, values ? "values" : "indices", dim, joined(stores)),
        .is_rowwise = true},
       std::move(arguments), {.bounds = Bounds::skip, .dims = IntList{static_cast<std::int64_t>(dim)}});
}

View SelectionLowering::merged_indices(const Node& node, const View& rows) {
  const std::int64_t count = rows.shape[0], length = rows.shape[1];
  const DType key = rows.bytes() > 4 ? DType::u64 : DType::u32;
  View keys = add_buffer(node, key, rows.shape), places = add_buffer(node, DType::i64, rows.shape);
  std::int64_t width = device::most_ranks;
  // What lies past the end has the least key, and so comes last.
  call({.name = std::string(node.op->name),
        .signature = "T x[clamp] -> K keys[skip], int64_t places[skip]",
        .body = text("const int64_t first = coord(1) * size(2), own = first + coord(2);\n"
                     "const K key = own < x.size(1) ? {} : 0;\n"
                     "const int rank = top_rank<{}>(key);\n"
                     "keys(coord(0), first + rank) = key, places(coord(0), first + rank) = own;",
                     key_text(node, "x(coord(0), own)"), width),
        .is_rowwise = true},
       {stand_in(rows), stand_in(keys), stand_in(places)}, {.over = IntList{count, ceil_div(length, width), width}});
  // There is always one merge, so that the general kernels are the same for every length.
  do {
    Arguments arguments{stand_in(keys), stand_in(places)};
    keys = add_buffer(node, key, rows.shape);
    places = add_buffer(node, DType::i64, rows.shape);
    arguments.append({stand_in(keys), stand_in(places)});
    call({.name = "merge",
          .signature = "K keys[unchecked], int64_t places[unchecked] -> K merged_keys[unchecked], "
                       "int64_t merged_places[unchecked]",
          .body = std::string(merge_body)},
         std::move(arguments), {.over = IntList{count, ceil_div(length, 2 * width), 2, width}});
    width *= 2;
  } while (width < length);
  places.shape[1] = node.shape()[dim_of(node)];
  return places;
}

View SelectionLowering::picked(const Node& node, const View& rows, const View& indices) {
  View bits = rows;
  bits.dtype = raw_type(rows.bytes());
  View values = add_buffer(node, bits.dtype, indices.shape);
  call({.name = "pick", .signature = "T x[unchecked], int64_t place -> T y", .body = "y = x(coord(0), place);"},
       {stand_in(bits), stand_in(indices), stand_in(values)});
  values.dtype = rows.dtype;
  return values;
}

}  // namespace kiln::detail
