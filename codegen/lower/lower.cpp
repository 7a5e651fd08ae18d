#include "codegen/lower/lower.h"

#include "codegen/lower/cuts.h"
#include "codegen/lower/expression.h"
#include "codegen/lower/ordered_scatter.h"
#include "core/text.h"

namespace kiln::detail {
namespace {

bool has_rows(const Node& node) { return node.is(Family::row) || node.is(Family::scan); }

IrKernel lower_masked_fill(const Sources& sources, const Node& fill) {
  const View self = sources.output(fill.argument(0), fill.op->parameters[0]);
  KernelBuilder builder(sources, fill.op->name);
  builder.kernel.program.mask = builder.as(fill.argument(1), DType::boolean);
  builder.kernel.flag = FlagUse::obeys;
  return builder.finish(self.shape, builder.to_store(fill.argument(2), self.dtype), self);
}

class CallLowering {
 public:
  CallLowering(const Call& call, bool is_general)
      : root_(call.root()),
        is_general_(is_general),
        cuts_(find_cuts(root_, is_general)),
        sources_{call},
        pipeline_{.name = call.name()} {}

  Pipeline lower() && {
    for (const Cut& cut : cuts_.in_memory) {
      const Node& node = *cut.node;
      if (node.is(Family::selection)) {
        selection_.lower(node);
        continue;
      }
      sources_.computed.emplace(&node, node.is(Family::view) ? view_of(node) : into_buffer(node, cut.why_it_stays));
    }
    if (root_.is(Family::assign)) {
      assign_outputs();
    } else if (root_.is(Family::scatter)) {
      IrKernel scatter = lower_scatter(sources_, root_);
      if (is_ordered_scatter(sources_, root_)) scatter.index->runs = find_runs(root_, scatter, is_general_, selection_);
      pipeline_.kernels.push_back(std::move(scatter));
    } else {
      pipeline_.kernels.push_back(root_.is(Family::kernel) ? lower_user_kernel(sources_, root_, pipeline_.number_checks)
                                                           : lower_masked_fill(sources_, root_));
    }
    for (IrKernel& kernel : pipeline_.kernels) kernel.is_deterministic = sources_.call.is_deterministic();
    return std::move(pipeline_);
  }

 private:
  void assign_outputs() {
    std::vector<std::pair<std::string, const Node*>> outputs;
    for (std::size_t i = 0; i < root_.arguments.size(); i += 2)
      outputs.emplace_back(root_.arguments.size() == 2 ? "out" : text("out[{}]", i / 2), &root_.argument(i));
    sources_.require_apart(outputs);
    for (std::size_t i = 0; i < root_.arguments.size(); i += 2)
      assign(root_.argument(i + 1), sources_.view_of(root_.argument(i)));
  }

  void assign(const Node& value, const View& out) {
    if (value.is(Family::selection)) selection_.lower(value);
    if (value.is(Family::selection) && !sources_.has(value)) return;
    // A row kernel can't broadcast what it stores.
    if (has_rows(value) && !sources_.has(value) &&
        count_elements(out.shape, pipeline_.name) != count_elements(value.shape(), pipeline_.name))
      sources_.computed.emplace(&value, into_buffer(value));
    if (!sources_.has(value) && cuts_.joins_by_pieces.contains(&value)) return assign_pieces(value, out);
    const auto lower_value = sources_.has(value)        ? lower_map
                             : value.is(Family::gather) ? lower_gather
                             : value.is(Family::join)   ? lower_join
                             : value.is(Family::range)  ? lower_range
                             : value.is(Family::draw)   ? lower_draw
                             : has_rows(value)          ? lower_row_op
                                                        : lower_map;
    pipeline_.kernels.push_back(lower_value(sources_, value, out));
  }

  void assign_pieces(const Node& join, View out) {
    const auto dim = static_cast<std::size_t>(*join.options.dim);
    const std::size_t out_dim = dim + out.shape.size() - join.shape().size();
    const std::int64_t whole = out.shape[out_dim];
    for (const NodePtr& input : join.arguments) {
      // The output may broadcast a dimension of size 1.
      const std::int64_t size = input->shape()[dim];
      out.shape[out_dim] = size == join.shape()[dim] ? whole : size;
      assign(*input, out);
      out.advance(out.shape[out_dim] * out.strides[out_dim]);
    }
  }

  View into_buffer(const Node& node, std::string_view why_it_stays = {}) {
    View view = pipeline_.add_buffer(scratch_type(node), node.shape());
    Buffer& buffer = pipeline_.buffers.back();
    buffer.op = node.op->name;
    buffer.why = why_it_stays;
    buffer.stays = !why_it_stays.empty();
    assign(node, view);
    return view;
  }

  View view_of(const Node& view) {
    const Node& input = view.argument(0);
    // Only what was computed into a buffer of its own is sure to be row-major.
    const bool needs_copy = view.op->form == Form::regrouping &&
                            (set_of(input.op->family) & set_of(Family::tensor, Family::view, Family::selection)) != 0;
    return viewed(needs_copy ? into_buffer(input) : sources_.view_of(input), view);
  }

  const Node& root_;
  bool is_general_;
  Cuts cuts_;
  Sources sources_;
  Pipeline pipeline_;
  SelectionLowering selection_{root_, cuts_, is_general_, sources_, pipeline_};
};

}  // namespace

Pipeline lower(const Call& call, bool is_general) { return CallLowering(call, is_general).lower(); }

}  // namespace kiln::detail
