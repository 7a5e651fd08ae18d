// A user's kernel: its text, and what is read from that on first use.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "codegen/call/body_marks.h"
#include "codegen/call/node.h"
#include "codegen/call/signature.h"
#include "core/fork_gate.h"
#include "kiln/kernel.h"

namespace kiln::detail {

struct KernelText {
  std::string name;
  std::string signature;
  std::string body;
  KernelOptions options;
  bool is_rowwise = false;
  bool is_built_in = false;  // Known to keep the rules of row bodies, so its kernels need not check them.
};

struct RowAnalysis {
  int reductions = 0;
  bool needs_order = false;  // A reduction gives a place in the row.
  bool has_own_merge = false;
  bool has_spread = false;  // A reduction keeps a spread, which is cheap only for many values at once.
  bool prints = false;
  bool has_loops = false;
  std::vector<std::size_t> reduced_inputs;  // The elementwise inputs that are named before the last reduction ends.
};

struct KernelAnalysis {
  Signature signature;
  MarkedBody body;
  std::array<std::uint64_t, 4> digest{};  // SHA-256 of all of the text and options.
  bool uses_coordinates = false;
  bool has_own_flat_index = false;
  bool may_define_functions = false;  // In a preamble, or as generic lambdas.
  RowAnalysis row;
  int cost = 0;  // As Op::cost.
};

class Definition {
 public:
  explicit Definition(KernelText text) : text_(std::move(text)) {}

  [[nodiscard]] const KernelText& text() const { return text_; }
  // Whether its kernels check that the body keeps the rules of row bodies.
  [[nodiscard]] bool is_audited() const { return text_.is_rowwise && !text_.is_built_in; }

  // Throws CompileError or ValueError, each time, for text that is wrong.
  [[nodiscard]] const KernelAnalysis& analysis() const;

 private:
  KernelText text_;
  mutable Mutex analysing_;
  mutable std::atomic<bool> analysed_ = false;
  mutable KernelAnalysis analysis_;
};

// Checks that each argument is of the sort that its parameter takes. Shapes and dtypes are checked by planning.
NodePtr build_kernel_call(std::shared_ptr<const Definition> definition, Arguments&& arguments, const Options& options);
NodePtr build_kernel_call(const Kernel& kernel, Arguments&& arguments);

}  // namespace kiln::detail
