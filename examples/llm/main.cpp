// Continues a sequence of token ids with a model of the Llama family.
#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <fstream>
#include <iostream>
#include <limits>
#include <stdexcept>

#include "model.h"

namespace {

constexpr const char* usage = R"(usage: llm FOLDER [OPTION VALUE]... TOKEN...

Prints the ids of the tokens that follow. FOLDER has config.json and safetensors files.

  --tokens 64       the most to print
  --context 2048    the room for the prompt and those together
  --bits 16         of each weight: 16, or 4
  --temperature 0   0 takes the likeliest token
  --top-k 0  --top-p 1  --seed 0
  --logits FILE     writes those that follow the prompt, one on each line)";

struct Options {
  std::filesystem::path folder, logits;
  std::vector<std::int64_t> prompt;
  std::int64_t tokens = 64, context = 2048, bits = 16;
  llm::Sampling sampling;
};

template <class T>
void parse(std::string_view word, T& value) {
  const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
  if (error != std::errc() || end != word.end())
    throw std::invalid_argument(std::string(word) + " is not a number that fits here");
}

Options parse_options(const std::vector<std::string>& words) {
  Options options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (!word.starts_with("--")) {
      options.folder.empty() ? void(options.folder = word) : parse(word, options.prompt.emplace_back());
      continue;
    }
    if (++i == words.size()) throw std::invalid_argument(word + " has no value");
    if (word == "--tokens")
      parse(words[i], options.tokens);
    else if (word == "--context")
      parse(words[i], options.context);
    else if (word == "--bits")
      parse(words[i], options.bits);
    else if (word == "--temperature")
      parse(words[i], options.sampling.temperature);
    else if (word == "--top-k")
      parse(words[i], options.sampling.top_k);
    else if (word == "--top-p")
      parse(words[i], options.sampling.top_p);
    else if (word == "--seed")
      parse(words[i], options.sampling.seed);
    else if (word == "--logits")
      options.logits = words[i];
    else
      throw std::invalid_argument(word + " is not an option");
  }
  if (options.prompt.empty()) throw std::invalid_argument("give a folder, and at least one token");
  if (options.bits != 4 && options.bits != 16) throw std::invalid_argument("--bits must be 4 or 16");
  if (options.tokens < 1) throw std::invalid_argument("--tokens must be 1 or more");
  if (options.context < 2) throw std::invalid_argument("--context must be 2 or more");
  return options;
}

// Since it was last asked.
double seconds() {
  static auto last = std::chrono::steady_clock::now();
  const auto now = std::chrono::steady_clock::now();
  return std::chrono::duration<double>(now - std::exchange(last, now)).count();
}

void write_logits(const std::vector<float>& logits, const std::filesystem::path& path) {
  std::ofstream file(path);
  file.precision(std::numeric_limits<float>::max_digits10);
  for (const float logit : logits) file << logit << '\n';
  if (!file.flush()) throw std::runtime_error(path.string() + " can't be written");
}

// Prints the tokens from `first` on, the first of which has been drawn. Returns how many launches that took.
std::int64_t print_tokens(const kiln::Context& ctx, const llm::Model& model, const kiln::Graph& step,
                          std::int64_t first, std::int64_t end, const std::vector<std::int64_t>& end_tokens) {
  // The host only looks now and then, so the GPU need not wait for it.
  const std::int64_t burst = ctx.device().type() == kiln::DeviceType::cuda ? 16 : 1;
  for (std::int64_t printed = first, drawn = first + 1;;) {
    for (const std::int64_t token : ctx.download<std::int64_t>(model.tokens().slice(0, printed, drawn))) {
      std::cout << token << '\n' << std::flush;
      if (++printed == end || std::ranges::count(end_tokens, token) > 0) return drawn - first - 1;
    }
    for (; drawn < std::min(printed + burst, end); ++drawn) step.launch();
  }
}

void run(const Options& options) {
  seconds();
  const llm::Checkpoint checkpoint(options.folder);
  const llm::Config& config = checkpoint.config();
  const std::int64_t given = std::ssize(options.prompt), room = std::min(options.context, config.longest_context);
  if (given >= room) {
    throw std::runtime_error("the prompt has " + std::to_string(given) +
                             " tokens, but --context and the model leave room for " + std::to_string(room - 1));
  }
  for (const std::int64_t token : options.prompt) {
    if (token < 0 || token >= config.words) throw std::runtime_error("the model has no token " + std::to_string(token));
  }

  const kiln::Context ctx;
  if (!kiln::settings().bundles.empty()) kiln::preload(ctx.device());
  const llm::Model model(ctx, checkpoint, room, options.bits == 4);
  ctx.synchronize();
  const double loading = seconds();
  const kiln::Graph step = model.start(options.prompt, options.sampling);
  const double capturing = seconds();
  for (std::int64_t i = 0; i < given; ++i) step.launch();
  const std::vector<float> logits = ctx.download<float>(model.logits());
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
    throw std::runtime_error("the logits are not finite: the weights are damaged");
  if (!options.logits.empty()) write_logits(logits, options.logits);
  const double prompting = seconds();
  const std::int64_t steps =
      print_tokens(ctx, model, step, given, given + std::min(options.tokens, room - given), config.end_tokens);
  std::cerr << "\nllm: on " << ctx.device().str() << ", loading took " << loading << " s, compiling and capturing "
            << capturing << " s, the prompt " << prompting << " s";
  if (steps > 0) std::cerr << ", and each later token " << seconds() / static_cast<double>(steps) * 1e3 << " ms";
  std::cerr << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (std::ranges::count(words, "--help") > 0)
    std::cout << usage << '\n';
  else
    run(parse_options(words));
} catch (const std::invalid_argument& error) {
  std::cerr << "llm: " << error.what() << "\n\n" << usage << '\n';
  return 2;
} catch (const std::exception& error) {
  std::cerr << "llm: " << error.what() << '\n';
  return 1;
}
