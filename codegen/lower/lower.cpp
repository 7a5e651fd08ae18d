#include "codegen/lower/lower.h"

#include <llvm/ADT/DenseSet.h>

#include "codegen/lower/expression.h"

namespace kiln::detail {
namespace {

// Whether argument `i` of a node must be in memory, even if it is pointwise.
bool is_read_whole(const Node& node, std::size_t i) {
  if (!node.definition) return i == 1 && (node.is(Family::gather) || node.is(Family::scatter));
  const Parameter& parameter = node.definition->analysis().signature.parameters[i];
  return parameter.is_table || (parameter.is_row && !node.argument(i).is(Family::number));
}

bool has_rows(const Node& node) { return node.is(Family::row) || node.is(Family::scan); }

IrKernel lower_map(const Sources& sources, const Node& value, const View& out) {
  KernelBuilder builder(sources, value.is(Family::number)      ? "fill"
                                 : value.is(Family::pointwise) ? value.op->name
                                                               : "copy");
  return builder.finish(out.shape, builder.to_store(value, out.dtype), out);
}

IrKernel lower_masked_fill(const Sources& sources, const Node& fill) {
  const View self = sources.output(fill.argument(0), fill.op->parameters[0]);
  KernelBuilder builder(sources, fill.op->name);
  builder.kernel.program.mask = builder.as(fill.argument(1), DType::boolean);
  builder.kernel.flag = FlagUse::obeys;
  return builder.finish(self.shape, builder.to_store(fill.argument(2), self.dtype), self);
}

class CallLowering {
 public:
  explicit CallLowering(const Call& call) : sources_{call}, pipeline_{.name = call.name()} {}

  Pipeline lower(const Node& root) && {
    if (root.is(Family::assign) && root.arguments.size() == 2) {
      assign(root.argument(1), sources_.output(root.argument(0), root.op->parameters[0]));
    } else {
      compute_arguments(root);
      pipeline_.kernels.push_back(root.is(Family::kernel) ? lower_user_kernel(sources_, root, pipeline_.number_checks)
                                  : root.is(Family::scatter) ? lower_scatter(sources_, root)
                                                             : lower_masked_fill(sources_, root));
    }
    return std::move(pipeline_);
  }

 private:
  void assign(const Node& value, const View& out) {
    // A row kernel can't broadcast what it stores.
    if (has_rows(value) && count_elements(out.shape, pipeline_.name) != count_elements(value.shape(), pipeline_.name)) {
      compute_into_buffer(value);
      return pipeline_.kernels.push_back(lower_map(sources_, value, out));
    }
    compute_arguments(value);
    pipeline_.kernels.push_back(value.is(Family::gather) ? lower_gather(sources_, value, out)
                                : has_rows(value)        ? lower_row_op(sources_, value, out)
                                                         : lower_map(sources_, value, out));
  }

  void compute_into_buffer(const Node& node) {
    if (sources_.computed.contains(&node)) return;
    const View buffer = pipeline_.add_buffer(compute_type(node.dtype), node.shape());
    assign(node, buffer);
    sources_.computed[&node] = buffer;
  }

  // Adds the kernels that must run before one that computes this node.
  void compute_arguments(const Node& node) {
    if (!visited_.insert(&node).second) return;
    for (std::size_t i = 0; i < node.arguments.size(); ++i) {
      const Node* argument = node.arguments[i].get();
      if (argument == nullptr || argument->is(Family::tensor)) continue;
      const bool fuses = (argument->is(Family::pointwise) || argument->is(Family::number)) && !is_read_whole(node, i);
      fuses ? compute_arguments(*argument) : compute_into_buffer(*argument);
    }
  }

  Sources sources_;
  Pipeline pipeline_;
  llvm::SmallDenseSet<const Node*, 16> visited_;
};

}  // namespace

Pipeline lower(const Call& call) { return CallLowering(call).lower(call.root()); }

}  // namespace kiln::detail
