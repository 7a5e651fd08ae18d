// What the arguments of a user's kernel settle: the call's shape, its type variables, and the outputs to allocate.
#pragma once

#include "codegen/graph/definition.h"

namespace kiln::detail {

struct MissingOutput {
  std::size_t parameter;
  Dims shape;
  DType dtype;
  bool needs_zeros;  // A length may leave some of it unwritten.
};

class KernelArguments {
 public:
  // It takes one for each parameter, which is null if it is left out. All must outlive it.
  KernelArguments(const Definition& definition, const Arguments& arguments, const Options& options)
      : kernel_(definition.text()),
        parameters_(definition.analysis().signature.parameters),
        arguments_(arguments),
        options_(options) {}
  explicit KernelArguments(const Node& call) : KernelArguments(*call.definition, call.arguments, call.options) {}

  // That of the outputs, or of over(); otherwise what the inputs broadcast to. Throws ShapeError.
  [[nodiscard]] Dims shape() const;
  // Of its inputs and inouts; if those are only numbers, of its outputs too. Throws TypeError.
  [[nodiscard]] DType dtype_of_variable(std::size_t variable) const;
  [[nodiscard]] DType dtype_of_output(std::size_t parameter) const;
  // Throws as those do, and TypeError for one that can't be allocated.
  [[nodiscard]] llvm::SmallVector<MissingOutput, 1> missing_outputs() const;

 private:
  [[nodiscard]] const Node* argument(std::size_t i) const { return arguments_[i].get(); }
  [[nodiscard]] bool is_elementwise(std::size_t i) const;
  [[nodiscard]] std::string_view row_advice(const Dims& one, const Dims& other) const;
  [[nodiscard]] Dims shape_of_output(const Parameter& parameter, const Dims& whole) const;

  const KernelText& kernel_;
  const std::vector<Parameter>& parameters_;
  const Arguments& arguments_;
  const Options& options_;
};

// Adds a null for each that is left out at the end. Throws TypeError as check_call() does.
void pad_arguments(const Definition& definition, Arguments& arguments, const Options& options);

}  // namespace kiln::detail
