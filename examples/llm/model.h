// A language model of the Llama family, for one sequence. All of its state is on the device.
#pragma once

#include <vector>

#include "checkpoint.h"
#include "matrix.h"

namespace llm {

struct Sampling {
  double temperature = 0;
  std::int64_t top_k = 0;
  double top_p = 1;
  std::uint64_t seed = 0;
};

class Model {
 public:
  // It has room for a sequence of so many tokens.
  Model(const kiln::Context& ctx, const Checkpoint& checkpoint, std::int64_t room, bool is_quantised);

  // Each launch of the graph takes in the next token. From the prompt's last on, it also draws one more.
  [[nodiscard]] kiln::Graph start(const std::vector<std::int64_t>& prompt, const Sampling& sampling) const;

  [[nodiscard]] const kiln::Tensor& tokens() const { return tokens_; }
  [[nodiscard]] const kiln::Tensor& logits() const { return logits_; }

 private:
  struct Layer {
    kiln::Tensor attention_gain, mlp_gain;
    Matrix qkv, out, gate, up, down;
    kiln::Tensor cache;  // The heads of the keys, then those of the values.
  };

  void attend(const Layer& layer) const;
  void feed_forward(const Layer& layer) const;

  kiln::Context ctx_;
  Config config_;
  Operand hidden_in_, mixed_in_, inner_in_;
  kiln::Tensor embedding_, final_gain_, frequencies_;
  Matrix head_;
  std::vector<Layer> layers_;
  kiln::Tensor tokens_, count_;  // How many of them the model has taken in, with this step's.
  kiln::Tensor x_, attended_, turns_, qkv_, rotated_, scores_, shares_, logits_, drawn_;
};

}  // namespace llm
