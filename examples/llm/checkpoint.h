// A model's folder: config.json, and its tensors in safetensors files.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <kiln/kiln.h>

namespace llm {

struct Config {
  std::int64_t layers, hidden, inner, heads, kv_heads, head_size, words, longest_context;
  double eps;
  bool has_tied_head;
  std::vector<float> frequencies;  // Of the rotary embedding, for each element of a head.
  std::vector<std::int64_t> end_tokens;
};

// Each member throws std::runtime_error for a model that is not supported, or a file that is damaged.
class Checkpoint {
 public:
  explicit Checkpoint(const std::filesystem::path& folder);

  [[nodiscard]] const Config& config() const { return config_; }
  // In the dtype that it is stored in.
  [[nodiscard]] kiln::Tensor load(const kiln::Context& ctx, const std::string& name, const kiln::Dims& shape) const;

 private:
  struct Stored {
    std::filesystem::path file;
    std::string dtype;
    std::vector<std::int64_t> shape;
    std::uint64_t start, bytes;
  };

  void list_tensors(const std::filesystem::path& file);

  Config config_;
  std::map<std::string, Stored> tensors_;
};

}  // namespace llm
