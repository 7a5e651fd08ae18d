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

// Each token that stays waits for an exponential time, at the rate of its weight, and the first is drawn. That needs no
// sum, so a row's draw doesn't depend on how threads share it. The series keeps all 32 bits of a short wait.
constexpr std::string_view race = R"(
const float u = fmaf(float(random_bits(seed, offset, place)), 0x1p-32f, 0x1p-33f);
const float brief = u * fmaf(u, fmaf(u, 1 / 3.0f, 0.5f), 1), lengthy = -__logf(fmaxf(1 - u, 0x1p-25f));
const float score = fmaf(__logf(u < 0x1p-6f ? brief : lengthy), temperature > 0 ? -1.0f : 0.0f, z);
const int64_t first = argmax(stays ? score : -INFINITY);
token = top == -INFINITY ? -1 : first;)";

}  // namespace

void SelectionLowering::sample(const Node& node, const View& tokens) {
  using namespace sample_arguments;
  const auto has = [&](std::size_t i) { return node.arguments[i] != nullptr; };
  std::string body = "const T top = amax(x);\n";
  if (has(top_k)) body += "const T kth = cutoff(x, 1, top_k > 0 ? double(top_k) : double(size(-1)));\n";
  body +=
      "const bool leads = x == top || x != x;\n"
      "const float z = leads ? 0 : fmaxf(float(x - top), -FLT_MAX) * (temperature > 0 ? 1 / temperature : INFINITY);\n"
      "bool stays = leads || (x > -INFINITY && top < INFINITY);\n";
  if (has(top_k)) body += "stays &= leads || x >= kth;\n";
  if (has(top_p)) {
    body +=
        "const float weight = stays ? exp(z) : 0;\n"
        "const T least = cutoff(x, weight, (top_p < 1 ? top_p : 1) * sum(weight));\n"
        "stays &= leads || x >= least || !(top_p < 1);\n";
  }
  if (has(min_p)) body += "stays &= leads || !(z < log(min_p));\n";
  body += text("const int64_t place = {};", node.argument(seed).shape().empty() ? "flat_index()" : "coord(-1)");
  Arguments arguments = node.arguments;
  arguments.push_back(stand_in(tokens));
  call({.name = std::string(node.op->name),
        .signature = "T x, row S seed, row O offset, row float temperature, row K top_k = 0, row float top_p = 1, "
                     "row float min_p = 0 -> row int64_t token",
        .body = body + std::string(race),
        .is_rowwise = true},
       std::move(arguments));
}

bool SelectionLowering::ranks_at_once(const Node& node) {
  // As a float, an e5m2's infinity would not come back.
  return node.shape()[dim_of(node)] <= device::most_ranks && node.dtype != DType::f8e5m2;
}

void SelectionLowering::rank(const Node& node, const std::optional<View>& values, const std::optional<View>& indices) {
  const std::size_t dim = dim_of(node);
  std::vector<std::string> place, outputs, stores;
  for (std::size_t d = 0; d < node.shape().size(); ++d) place.push_back(d == dim ? "rank" : text("coord({})", d));
  Arguments arguments{node.arguments[0]};
  if (values) {
    outputs.emplace_back("T values[unchecked]");
    stores.push_back(text("values({}) = x", joined(place)));
    arguments.push_back(stand_in(*values));
  }
  if (indices) {
    outputs.emplace_back("int64_t indices[unchecked]");
    stores.push_back(text("indices({}) = coord({})", joined(place), dim));
    arguments.push_back(stand_in(*indices));
  }
  // Each count of ranks is a kernel of its own, so they are rounded up.
  const std::uint64_t ranks = std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(node.shape()[dim], 8)));
  call({.name = std::string(node.op->name),
        .signature = text("T x -> {}", joined(outputs)),
        .body = text("const int rank = top_rank<{}>({});\nif (rank >= 0 && rank < {}.size({})) {};", ranks,
                     key_text(node, "x"), values ? "values" : "indices", dim, joined(stores)),
        .is_rowwise = true},
       std::move(arguments), {.dims = IntList{static_cast<std::int64_t>(dim)}});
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

View SelectionLowering::add_buffer(const Node& node, DType dtype, Ints shape) {
  View view = pipeline_.add_buffer(dtype, shape);
  Buffer& buffer = pipeline_.buffers.back();
  buffer.op = node.op->name;
  buffer.why = "a selection fuses only with what it reads";
  buffer.stays = true;
  return view;
}

NodePtr SelectionLowering::stand_in(const View& view) {
  static constexpr Op in_memory{.name = "scratch", .family = Family::view};
  const NodePtr& node =
      stand_ins_.emplace_back(std::make_shared<Node>(in_memory, Arguments(), Options(), view.dtype, Dims(view.shape)));
  sources_.computed.emplace(node.get(), view);
  return node;
}

void SelectionLowering::call(KernelText text, Arguments&& arguments, const Options& options) {
  static constexpr Op kernel{.name = "kernel", .family = Family::kernel};
  Node node(kernel, std::move(arguments), options, DType::boolean, Dims());
  node.definition = std::make_shared<const Definition>(std::move(text));
  pipeline_.kernels.push_back(lower_user_kernel(sources_, node, pipeline_.number_checks));
}

}  // namespace kiln::detail
