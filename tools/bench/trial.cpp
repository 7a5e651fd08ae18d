#include "tools/bench/trial.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "codegen/graph/call.h"
#include "codegen/graph/definition.h"
#include "kiln/kernel.h"

namespace kiln::bench {
namespace {

using namespace detail;

constexpr std::int64_t sector = 32;

const Kernel fill_randomly =
    elementwise("random", "uint64_t seed, int64_t below, bool normal, bool positive -> double y", R"(
  uint64_t x = (coord(0) + seed) * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
  x ^= x >> 32;
  const float sum = float(x & 0xffff) + float(x >> 16 & 0xffff) + float(x >> 32 & 0xffff);
  y = normal ? (sum - 98304) / 32768 : double(x % below);
  if (positive) y = fabs(y);)");

// The same values as peer_calls.py makes: which slices a short index picks changes a time by a quarter.
const Kernel fill_index = elementwise("index", "int64_t below -> int64_t y", R"(
  uint32_t x = uint32_t(coord(0) + 1) * 0x9e3779b1;
  for (int round = 0; round < 2; ++round) x = (x ^ x >> 16) * 0x45d9f3b;
  y = (x ^ x >> 16) % below;)");

struct Sectors {
  std::int64_t touched = 0;
  std::int64_t partial = 0;
};

// Elements less than a sector apart make one run, and runs are counted by where in a sector they start.
Sectors sectors_of(const TensorData& tensor) {
  std::vector<std::pair<std::int64_t, std::int64_t>> steps;
  for (std::size_t d = 0; d < tensor.shape.size(); ++d) {
    if (tensor.shape[d] > 1 && tensor.strides[d] != 0)
      steps.emplace_back(std::abs(tensor.strides[d]) * bytes_of(tensor.dtype), tensor.shape[d]);
  }
  std::ranges::sort(steps);
  std::int64_t span = bytes_of(tensor.dtype);
  std::int64_t longest_solid = span;
  std::array<std::int64_t, sector> starts{};
  starts[tensor.extent.begin % sector] = 1;
  bool in_run = true;
  for (const auto& [step, size] : steps) {
    in_run &= step - span < sector;
    if (in_run) {
      if (step == span && longest_solid == span) longest_solid = step * size;
      span += step * (size - 1);
      continue;
    }
    std::array<std::int64_t, sector> next{};
    for (std::int64_t i = 0; i < std::min(size, sector); ++i) {
      for (std::int64_t at = 0; at < sector; ++at)
        next[(at + i * step) % sector] += starts[at] * ((size - 1 - i) / sector + 1);
    }
    starts = next;
  }
  Sectors sectors;
  for (std::int64_t at = 0; at < sector; ++at) sectors.touched += starts[at] * ((at + span - 1) / sector + 1);
  // A solid piece covers this many whole sectors: exactly if it is the run, and else on average.
  std::int64_t whole = std::max<std::int64_t>(longest_solid - sector + bytes_of(tensor.dtype), 0) *
                       (tensor.numel * bytes_of(tensor.dtype) / longest_solid) / sector;
  if (longest_solid == span) {
    whole = 0;
    for (std::int64_t at = 0; at < sector; ++at)
      whole += starts[at] * std::max<std::int64_t>((at + span) / sector - (at + sector - 1) / sector, 0);
  }
  sectors.partial = sectors.touched - whole;
  return sectors;
}

}  // namespace

Tensor random_tensor(const Context& context, DType dtype, std::int64_t count, const nlohmann::json& operand) {
  static std::mt19937_64 engine;
  const nlohmann::json options = operand.is_object() ? operand : nlohmann::json::object();
  const std::int64_t below = options.value("below", dtype == DType::boolean ? 2 : 128);
  if (options.value("distinct", false)) {
    std::vector<std::int64_t> values(below);
    std::iota(values.begin(), values.end(), 0);
    std::ranges::shuffle(values, engine);
    values.resize(count);
    return context.upload(values, {count}, dtype);
  }
  Tensor tensor = context.empty({count}, dtype);
  if (options.contains("below")) {
    fill_index(context, below, tensor);
  } else {
    fill_randomly(context, engine(), below, kind_of(dtype) == Kind::floating, options.value("positive", false), tensor);
  }
  return tensor;
}

NodePtr make_trial(const Context& context, const nlohmann::json& call) {
  std::map<std::string, Tensor> shared;
  const auto make_tensor = [&](const TensorRequest& request) {
    const OperandLayout& layout = request.layout;
    const auto allocate = [&](std::int64_t count) {
      return random_tensor(context, layout.dtype, count, request.json != nullptr ? *request.json : nlohmann::json());
    };
    // A shared buffer is sized before its other tensors are seen.
    if (!request.buffer.empty() && !shared.contains(request.buffer))
      shared[request.buffer] = allocate(2 * layout.buffer_elements());
    const Tensor buffer = request.buffer.empty() ? allocate(layout.buffer_elements()) : shared[request.buffer];
    return buffer.as_strided(layout.shape, layout.strides, layout.offset);
  };
  return read_calls(call, {make_tensor, data_keys}).at(0);
}

std::int64_t bytes_to_move(const Node& call) {
  const Call gathered(call, Bounds::check);
  std::vector<Role> roles(gathered.tensors().size(), Role::in);
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    if (!call.writes_argument(i)) continue;
    const Role role = call.definition ? call.definition->analysis().signature.parameters[i].role : Role::out;
    roles[gathered.slot_of(call.argument(i))] = role;
  }
  std::int64_t total = 0;
  for (std::size_t slot = 0; slot < roles.size(); ++slot) {
    const auto [touched, partial] = sectors_of(*gathered.tensors()[slot]);
    total += touched + (roles[slot] == Role::inout ? touched : roles[slot] == Role::out ? partial : 0);
  }
  return total * sector;
}

}  // namespace kiln::bench
