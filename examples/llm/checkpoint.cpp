#include "checkpoint.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numbers>
#include <numeric>
#include <span>
#include <stdexcept>

namespace llm {
namespace {

using Json = nlohmann::json;

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

// Names the file in any error.
template <class Read>
auto reading(const std::filesystem::path& file, const Read& read) {
  try {
    std::ifstream stream(file, std::ios::binary);
    require(stream.good(), "it can't be opened");
    return read(stream);
  } catch (const std::exception& error) {
    throw std::runtime_error(file.string() + ": " + error.what());
  }
}

// Llama 3 slows its long waves by a factor, keeps its short ones, and blends those between.
double stretched(double frequency, const Json& rope) {
  const std::string type = rope.value("rope_type", rope.value("type", "default"));
  if (type == "default") return frequency;
  require(type == "linear" || type == "llama3", "the rotary embedding \"" + type + "\" is not supported");
  const double slowed = frequency / rope.at("factor").get<double>();
  if (type == "linear") return slowed;
  const double low = rope.at("low_freq_factor"), high = rope.at("high_freq_factor");
  const double turns = rope.at("original_max_position_embeddings").get<double>() * frequency / (2 * std::numbers::pi);
  return std::lerp(slowed, frequency, std::clamp((turns - low) / (high - low), 0.0, 1.0));
}

void require_supported(const Json& json) {
  const std::string type = json.value("model_type", "unnamed");
  require(type == "llama" || type == "mistral",
          "a model of type \"" + type + "\" is not supported, only llama and mistral");
  require(json.value("hidden_act", "silu") == "silu", "only the activation silu is supported");
  for (const std::string key : {"attention_bias", "mlp_bias", "quantization_config"})
    require(json.value(key, Json(false)) == false, "a model with " + key + " is not supported");
}

Config parse_config(Json json) {
  constexpr std::int64_t most = 1 << 24;
  require(json.is_object(), "it is not a JSON object");
  for (auto item = json.begin(); item != json.end();) item = item->is_null() ? json.erase(item) : std::next(item);
  require_supported(json);
  const auto size = [&](const std::string& key, std::int64_t otherwise = 0) {
    const Json value = json.value(key, Json(otherwise));
    require(value.is_number_integer() && value > 0 && value <= most,
            key + " is missing, or is not an integer from 1 to 2^24");
    return value.get<std::int64_t>();
  };
  Config config{.layers = size("num_hidden_layers"),
                .hidden = size("hidden_size"),
                .inner = size("intermediate_size"),
                .heads = size("num_attention_heads"),
                .words = size("vocab_size"),
                .longest_context = std::min(size("max_position_embeddings"), size("sliding_window", most)),
                .eps = json.value("rms_norm_eps", 1e-6),
                .has_tied_head = json.value("tie_word_embeddings", false)};
  config.kv_heads = size("num_key_value_heads", config.heads);
  config.head_size = size("head_dim", config.hidden / config.heads);
  require(config.heads % config.kv_heads == 0 && config.head_size % 2 == 0, "its heads don't divide evenly");

  const Json rope = json.value("rope_parameters", json.value("rope_scaling", Json::object()));
  const double base = rope.value("rope_theta", json.value("rope_theta", 10000.0));
  for (std::int64_t i = 0, half = config.head_size / 2; i < config.head_size; ++i) {
    const double frequency = std::pow(base, -static_cast<double>(i % half) / static_cast<double>(half));
    config.frequencies.push_back(static_cast<float>(stretched(frequency, rope)));
  }
  for (const Json& token : json.value("eos_token_id", Json::array())) config.end_tokens.push_back(token);
  return config;
}

}  // namespace

Checkpoint::Checkpoint(const std::filesystem::path& folder)
    : config_(reading(folder / "config.json", [](std::istream& stream) { return parse_config(Json::parse(stream)); })) {
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::filesystem::path& file = entry.path();
    if (file.extension() == ".safetensors" && !file.filename().string().starts_with('.')) list_tensors(file);
  }
  require(!tensors_.empty(), folder.string() + " has no .safetensors file");
  if (tensors_.contains("lm_head.weight")) config_.has_tied_head = false;
}

// A file is the length of its header, the header in JSON, and the tensors' bytes.
void Checkpoint::list_tensors(const std::filesystem::path& file) {
  reading(file, [&](std::istream& stream) {
    constexpr std::uint64_t longest_header = 100'000'000;
    const std::uint64_t size = std::filesystem::file_size(file);
    std::uint64_t length = 0;
    stream.read(reinterpret_cast<char*>(&length), sizeof length);
    require(stream.good() && length <= std::min(size - sizeof length, longest_header),
            "it is cut short, or is no safetensors file; was it downloaded whole, and not as a Git LFS pointer?");
    std::string text(length, ' ');
    stream.read(text.data(), static_cast<std::streamsize>(length));
    const Json header = Json::parse(text);
    const std::uint64_t data = sizeof length + length;
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") continue;
      const auto [begin, end] = entry.at("data_offsets").get<std::array<std::uint64_t, 2>>();
      require(begin <= end && end <= size - data, "it is cut short: " + name + " lies past its end");
      require(!name.ends_with(".bias"), "a model with biases is not supported");
      const auto [held, is_new] =
          tensors_.try_emplace(name, Stored{file, entry.at("dtype"), entry.at("shape"), data + begin, end - begin});
      require(is_new, name + " is in " + held->second.file.string() + " too; keep only one model's files here");
    }
  });
}

kiln::Tensor Checkpoint::load(const kiln::Context& ctx, const std::string& name, const kiln::Dims& shape) const {
  require(tensors_.contains(name), "the model's files lack " + name + "; is one of them missing?");
  const Stored& stored = tensors_.at(name);
  const std::map<std::string, kiln::DType> dtypes{
      {"BF16", kiln::DType::bf16}, {"F16", kiln::DType::f16}, {"F32", kiln::DType::f32}};
  std::unique_ptr<std::uint8_t[]> bytes;
  reading(stored.file, [&](std::istream& stream) {
    require(dtypes.contains(stored.dtype), name + " is " + stored.dtype + ", but only BF16, F16 and F32 are supported");
    require(std::ranges::equal(stored.shape, shape), name + " has another shape than config.json gives it");
    const auto count = std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies());
    require(stored.bytes == count * kiln::size_of(dtypes.at(stored.dtype)), name + " has too few or too many bytes");
    bytes = std::make_unique_for_overwrite<std::uint8_t[]>(stored.bytes);
    stream.seekg(static_cast<std::streamoff>(stored.start));
    require(stream.read(reinterpret_cast<char*>(bytes.get()), static_cast<std::streamsize>(stored.bytes)).good(),
            name + " can't be read");
  });
  return ctx.upload(std::span(bytes.get(), stored.bytes), {stored.bytes}).view(dtypes.at(stored.dtype)).reshape(shape);
}

}  // namespace llm
