// A user's kernel: its text, and what is read from that on first use.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "codegen/graph/body_marks.h"
#include "codegen/graph/node.h"
#include "codegen/graph/signature.h"
#include "core/fork_gate.h"
#include "core/included_files.h"
#include "kiln/kernel.h"

namespace kiln::detail {

struct KernelText {
  std::string name;
  std::string signature;
  std::string body;
  KernelOptions options;
  bool is_rowwise = false;
  bool is_raw = false;  // Its body is a whole CUDA file, and it has no signature.

  [[nodiscard]] Digest current_headers() const {
    return digest_of_headers(options.preamble + "\n" + body, options.include_dirs);
  }
};

struct KernelAnalysis {
  Signature signature;
  MarkedBody body;
  Digest digest{};   // Of all of the text and options.
  Digest headers{};  // As they were at its first use.
  bool uses_coordinates = false;
  std::vector<int> coordinate_dims;  // What coord() is probably given. It serves others too, more slowly.
  std::vector<std::string> macros;
  bool uses_flat_index = false;
  bool has_own_flat_index = false;
  bool may_define_functions = false;  // In a preamble, or as generic lambdas.
  bool prints = false;
  bool asserts = false;
  bool has_conditions = false;
  bool has_loops = false;
  bool has_atomics = false;
  int table_accesses = 0;
  std::vector<std::size_t> reduced_inputs;  // The elementwise inputs that are named before the last reduction ends.
  int cost = 0;                             // As Op::cost.
};

class Definition {
 public:
  explicit Definition(KernelText text) : text_(std::move(text)) {}

  [[nodiscard]] const KernelText& text() const { return text_; }
  // Throws CompileError or ValueError, each time, for text that is wrong.
  [[nodiscard]] const KernelAnalysis& analysis() const {
    if (!analysed_.load(std::memory_order_acquire)) analyse_once();
    return analysis_;
  }
  // That takes a node's argument. A list goes through the parameters again at each position.
  [[nodiscard]] const Parameter& parameter(std::size_t argument) const {
    const std::vector<Parameter>& parameters = analysis().signature.parameters;
    return parameters[argument < parameters.size() ? argument : argument % parameters.size()];
  }

 private:
  void analyse_once() const;

  KernelText text_;
  mutable Mutex analysing_;
  mutable std::atomic<bool> analysed_ = false;
  mutable KernelAnalysis analysis_;
};

// Checks that each argument is of the sort that its parameter takes. Shapes and dtypes are checked by planning.
NodePtr build_kernel_call(std::shared_ptr<const Definition> definition, Arguments&& arguments, const Options& options);
NodePtr build_kernel_call(const Kernel& kernel, Arguments&& arguments);

// The parts of those. Each throws TypeError, or ValueError for an output that is read-only.
void check_call(const Definition& definition, std::size_t arguments, const Options& options);
void check_argument(std::string_view kernel, const Parameter& parameter, const Node* argument);
Options options_of(const Kernel& kernel);

}  // namespace kiln::detail
