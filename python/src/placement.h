// Chooses the context of a call, and orders the call with the streams of its tensors.
#pragma once

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>

#include <span>

#include "codegen/graph/call.h"
#include "kiln/context.h"
#include "python/src/libraries.h"

namespace kiln::python {

// kiln.Context. The stream comes first, so that it outlives the context.
struct ContextObject {
  Stream stream;
  Context context;
};

// What the caller said of where and how to run. It has a context, a stream, or neither.
struct Target {
  const ContextObject* context = nullptr;
  nb::handle stream = nb::none();
  bool deterministic = false;

  [[nodiscard]] bool is_deterministic() const {
    return deterministic || (context != nullptr && context->context.deterministic());
  }
  // Such a call touches no memory and no stream.
  [[nodiscard]] bool is_dry() const;
  [[nodiscard]] Bounds bounds() const { return context != nullptr ? context->context.bounds() : Bounds::check; }
};

using Tensors = std::span<const detail::TensorData* const>;

// The streams that some tensors of a GPU are used on, each once.
struct Sources {
  struct Source {
    Stream stream;
    const Library* library;  // If it is the current stream of one.
  };

  void add(Stream stream, const Library* library);

  llvm::SmallVector<Source, 2> list;
  // Some library's stream can't be known, and it may reuse an array's memory as soon as that is dropped.
  bool incomplete = false;
};

class Placement {
 public:
  // The tensors must outlive it.
  Placement(Tensors tensors, Target target);

  [[nodiscard]] const Context& context() const { return *context_; }

  // The library that gives the call its memory. Null if the call has a context, or no array of such a library.
  [[nodiscard]] const Library* allocating_library() const { return allocating_; }

  // Gives an origin to a tensor that the context allocated.
  [[nodiscard]] Tensor adopt(const Tensor& tensor) const;

  // Makes later work on the arrays' streams wait for the call, even if the caller named its stream.
  void hold_up_sources() { holds_up_sources_ = true; }

  // Each queues work, without the GIL since that may compile.
  void run(llvm::function_ref<void()> work) const;
  void run(const detail::Call& call) const;

 private:
  Tensors tensors_;
  const Context* context_ = nullptr;
  Stream stream_;
  Sources sources_;
  const Library* followed_ = nullptr;
  const Library* allocating_ = nullptr;
  bool is_shared_;
  bool holds_up_sources_ = false;
};

// Makes a stream wait for the work that is queued on a tensor of a GPU.
void make_ready(const detail::TensorData& tensor, void* stream);

}  // namespace kiln::python
