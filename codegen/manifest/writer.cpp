#include "codegen/manifest/writer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "codegen/graph/definition.h"
#include "codegen/graph/list_call.h"
#include "codegen/manifest/reader.h"
#include "core/shapes.h"
#include "core/text.h"

namespace kiln::detail {
namespace {

using OrderedJson = nlohmann::ordered_json;

OrderedJson real_json(double value) {
  return std::isfinite(value) ? OrderedJson(value)
         : std::isnan(value)  ? OrderedJson("nan")
                              : OrderedJson(value > 0 ? "inf" : "-inf");
}

OrderedJson number_json(const Number& number) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (is_complex<T>) {
          return OrderedJson::array({real_json(value.real()), real_json(value.imag())});
        } else if constexpr (std::is_floating_point_v<T>) {
          return real_json(value);
        } else {
          return OrderedJson(value);
        }
      },
      number);
}

class LineWriter {
 public:
  explicit LineWriter(const Call& call) : call_(call) {
    count_uses(call.root());
    find_buffers();
  }

  OrderedJson write() && {
    const Node& root = call_.root();
    OrderedJson line{{"version", manifest_version}};
    if (!root.is(Family::assign)) {
      line.update(call_json(root));
    } else if (root.arguments.size() == 2 && !root.argument(1).arguments.empty()) {
      line.update(call_json(root.argument(1)));
      line["out"] = argument_json(&root.argument(0));
    } else {
      OrderedJson values;
      OrderedJson outs;
      for (std::size_t i = 1; i < root.arguments.size(); i += 2) values.push_back(argument_json(&root.argument(i)));
      for (std::size_t i = 0; i < root.arguments.size(); i += 2) outs.push_back(argument_json(&root.argument(i)));
      line.update(OrderedJson{{"op", "assign"}, {"args", values}, {"out", outs.size() > 1 ? outs : outs[0]}});
    }
    if (root.is(Family::list)) line["each"] = true;
    if (call_.is_deterministic()) line["deterministic"] = true;
    if (!let_.empty()) line["let"] = std::move(let_);
    return line;
  }

 private:
  struct Buffer {
    std::uintptr_t base = 0;
    std::size_t number = 0;
    int leaves = 0;
  };

  void count_uses(const Node& node) {
    if (uses_[&node]++ > 0) return;
    if (node.is(Family::tensor)) ++leaves_[call_.slot_of(node)];
    for (const NodePtr& argument : node.arguments) {
      if (argument) count_uses(*argument);
    }
  }

  // Tensors whose address ranges meet, directly or through others, share a buffer.
  void find_buffers() {
    const auto tensors = call_.tensors();
    std::vector<std::size_t> order(tensors.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t slot) { return tensors[slot]->extent.begin; });
    buffer_of_.resize(tensors.size());
    std::uintptr_t end = 0;
    for (const std::size_t slot : order) {
      const Extent extent = tensors[slot]->extent;
      if (extent.begin >= end) buffers_.push_back({extent.begin / known_alignment * known_alignment, buffers_.size()});
      end = std::max(end, extent.end);
      buffers_.back().leaves += leaves_[slot];
      buffer_of_[slot] = buffers_.size() - 1;
    }
  }

  OrderedJson tensor_json(const Node& node) {
    const TensorData& tensor = Access::data(node.tensor());
    const Buffer& buffer = buffers_[buffer_of_[call_.slot_of(node)]];
    const auto offset = tensor.numel == 0 ? 0 : tensor.elements_after(buffer.base);
    const std::string operand = operand_text({tensor.dtype, tensor.shape, tensor.strides, offset});
    if (buffer.leaves == 1) return operand;
    // Numbered as they appear, so that a line doesn't depend on addresses.
    const std::size_t number = names_.try_emplace(buffer.number, names_.size()).first->second;
    return {{"tensor", operand}, {"buffer", text("b{}", number)}};
  }

  OrderedJson call_json(const Node& node) {
    OrderedJson arguments = OrderedJson::array();
    for (const NodePtr& argument : node.arguments) arguments.push_back(argument_json(argument.get()));
    return with_options(node, std::move(arguments));
  }

  // Not inlined into the recursion, where its locals would add up.
  [[gnu::noinline]] OrderedJson with_options(const Node& node, OrderedJson&& arguments) const {
    OrderedJson call{{"op", node.op->name}};
    if (node.definition) {
      const KernelText& kernel = node.definition->text();
      call = {{kernel.is_rowwise ? "rowwise" : "elementwise", kernel.name},
              {"signature", kernel.signature},
              {"body", kernel.body}};
      if (kernel.is_raw) call = {{"raw", kernel.name}, {"source", kernel.body}};
      for (const std::filesystem::path& folder : kernel.options.include_dirs)
        call["include_dirs"].push_back(folder.native());
      if (!kernel.options.preamble.empty()) call["preamble"] = kernel.options.preamble;
      if (kernel.options.fast_math) call["fast_math"] = true;
      if (kernel.is_raw) return call;
    }
    call["args"] = std::move(arguments);
    const Options& options = node.options;
    const Bounds bounds = options.bounds.value_or(call_.bounds());
    if ((node.op->options & takes::bounds) != 0 && bounds != Bounds::check) call["bounds"] = bounds_name(bounds);
    if (options.dim) call["dim"] = *options.dim;
    if (options.dims)
      call[node.definition ? "along" : "dims"] = std::vector(options.dims->begin(), options.dims->end());
    if (options.keepdim) call["keepdim"] = true;
    if (options.dtype) call["dtype"] = name_of(*options.dtype);
    if (options.choice) call[std::string(node.op->choice_key)] = node.op->choices[*options.choice];
    if (options.flag) call[std::string(node.op->flag_key)] = *options.flag;
    if (options.over) call["over"] = std::vector(options.over->begin(), options.over->end());
    if (node.op->options == takes::list)
      call[std::string(node.op->integer_keys[0])] = std::vector(options.integers.begin(), options.integers.end());
    for (std::size_t i = 0; (node.op->options & takes::integers) != 0 && i < options.integers.size(); ++i)
      call[std::string(node.op->integer_keys[i])] = options.integers[i];
    return call;
  }

  [[gnu::noinline]] OrderedJson add_to_let(const Node& node, OrderedJson&& json) {
    const std::string name = text("v{}", let_.size());
    OrderedJson item{{"name", name}};
    item.update(json.is_string() ? OrderedJson{{"tensor", json}} : json);
    let_.push_back(std::move(item));
    return references_[&node] = "$" + name;
  }

  OrderedJson argument_json(const Node* node) {
    // Long chains are cut into named parts too, which keeps the JSON shallow.
    constexpr int deepest = 16;
    if (node == nullptr) return nullptr;
    if (node->is(Family::number)) return number_json(node->number());
    if (const auto known = references_.find(node); known != references_.end()) return known->second;
    OrderedJson json = node->is(Family::tensor) ? tensor_json(*node) : call_json(*node);
    const bool is_named = uses_[node] > 1 || (node->depth > 0 && node->depth % deepest == 0);
    return is_named ? add_to_let(*node, std::move(json)) : std::move(json);
  }

  const Call& call_;
  std::map<const Node*, int> uses_;
  std::map<std::size_t, int> leaves_;
  std::vector<Buffer> buffers_;
  std::vector<std::size_t> buffer_of_;
  std::map<std::size_t, std::size_t> names_;
  std::map<const Node*, std::string> references_;
  OrderedJson let_ = OrderedJson::array();
};

}  // namespace

std::string manifest_line(const Call& call) {
  if (call.root().is(Family::list) && count_positions(call.root()) != 1) {
    std::vector<std::string> lines;
    for (const NodePtr& member : distinct_members(call))
      lines.push_back(manifest_line(Call(*member, call.bounds(), call.is_deterministic())));
    return joined(lines, "\n");
  }
  return LineWriter(call).write().dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace kiln::detail
