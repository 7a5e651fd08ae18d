// A program to record, bundle and run with compiling off. ship.sh drives it.
//
//   deployed_program DEVICE FORM save FILE      writes the results of its calls
//   deployed_program DEVICE FORM compare FILE   checks them against that file, and that nothing was compiled
#include <kiln/kiln.h>

#include <cmath>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace {

using kiln::DType;
using kiln::Tensor;

// Makes operands without running a kernel. FORM is `recorded`, or what differs from that: `sizes`, `strides`,
// `alignment` or `overlap`.
class Operands {
 public:
  Operands(const kiln::Context& context, const std::string& form)
      : ctx(context), rows(form == "sizes" ? 37 : 128), columns(form == "sizes" ? 21 : 1024), form_(form) {}

  // Multiples of 1/4 from -2 to 2, which every float dtype holds, and whose sums are exact in any order.
  Tensor values(const kiln::Dims& shape, DType dtype = DType::f32) { return make(shape, dtype, 17, -2, 0.25); }
  Tensor matrix(DType dtype = DType::f32) { return values({rows, columns}, dtype); }
  Tensor indices(const kiln::Dims& shape, std::int64_t size) { return make(shape, DType::i64, size, 0, 1); }

  // An output of the input's shape and dtype. In the form `overlap`, it is the input with its rows reversed.
  Tensor output_for(const Tensor& input) {
    return form_ == "overlap" ? input.flip(0) : values(input.shape(), input.dtype());
  }

  const kiln::Context ctx;
  const std::int64_t rows, columns;

 private:
  Tensor make(const kiln::Dims& shape, DType dtype, std::int64_t choices, double lowest, double step) {
    const std::int64_t offset = form_ == "alignment" ? 1 : 0;
    std::int64_t count = form_ == "strides" ? 2 : 1;
    kiln::Dims strides = shape;
    for (std::size_t i = 0; i < shape.size(); ++i) {
      const std::size_t d = form_ == "strides" ? i : shape.size() - 1 - i;
      strides[d] = std::exchange(count, count * shape[d]);
    }
    std::vector<double> buffer(count + offset);
    for (double& value : buffer) {
      state_ = state_ * 48271 % 2147483647;
      value = lowest + step * static_cast<double>(state_ % choices);
    }
    return ctx.upload(buffer, {buffer.size()}, dtype).as_strided(shape, strides, offset);
  }

  std::string form_;
  std::int64_t state_ = 1;
};

struct DeployedCall {
  const char* name;
  Tensor (*run)(Operands& make);
};

// Each family of kernel belongs here. A call returns the tensor to be checked.
const DeployedCall calls[] = {
    {"where",
     [](Operands& make) {
       const Tensor x = make.matrix();
       return make.ctx.eval(kiln::where(x > 0, x * make.values({make.columns}, DType::f16) + 1, 0));
     }},
    {"lerp",
     [](Operands& make) {
       const Tensor start = make.matrix(DType::bf16);
       Tensor out = make.output_for(start);
       make.ctx.assign(out, kiln::lerp(start, make.matrix(DType::bf16), 0.25));
       return out;
     }},
    {"transpose", [](Operands& make) { return make.ctx.eval(make.matrix(DType::f16).transpose(0, 1)); }},
    {"index_fill_",
     [](Operands& make) {
       Tensor x = make.matrix();
       kiln::index_fill_(make.ctx, x, 0, make.indices({17}, make.rows), -7);
       return x;
     }},
    {"index_add_",
     [](Operands& make) {
       const Tensor source = make.matrix();
       Tensor x = make.output_for(source);
       kiln::index_add_(make.ctx, x, 0, make.indices({make.rows}, make.rows), source, kiln::Bounds::clamp);
       return x;
     }},
    {"gather",
     [](Operands& make) {
       const Tensor x = make.matrix();
       return make.ctx.eval(kiln::gather(x, 1, make.indices(x.shape(), make.columns)) * 2);
     }},
    {"elementwise",
     [](Operands& make) {
       const Tensor gate = make.matrix();
       Tensor y = make.output_for(gate);
       kiln::elementwise("swiglu", "T gate, T up -> T y", "y = silu(gate) * up;")(make.ctx, gate, make.matrix(), y);
       return y;
     }},
    {"var", [](Operands& make) { return make.ctx.eval(kiln::var(make.matrix() * 2, {0})); }},
    {"cumsum", [](Operands& make) { return make.ctx.eval(kiln::cumsum(make.matrix(), 1)); }},
    {"rowwise",
     [](Operands& make) {
       const Tensor x = make.matrix(DType::f16);
       Tensor y = make.output_for(x);
       kiln::rowwise("softmax", "T x -> T y", "T e = exp(x - amax(x)); y = e * (1 / sum(e));")(make.ctx, x, y);
       return y;
     }},
    {"table",
     [](Operands& make) {
       const Tensor table = make.matrix(DType::f16);
       Tensor y = make.output_for(table);
       const auto embed = kiln::elementwise("embed", "T table[], int64_t id -> T y", "y = table(id, coord(-1));");
       embed(make.ctx, table, make.indices({make.rows, 1}, make.rows), y);
       return y;
     }},
    {"each",
     [](Operands& make) {
       const std::vector<Tensor> xs{make.matrix(), make.matrix()}, ys{make.matrix(), make.output_for(xs[1])};
       const auto shift = kiln::rowwise("shift", "T x, length<1> n -> T y", "y = x - amax(x);");
       shift.each(make.ctx, xs, make.indices({make.rows, 1}, make.columns), ys);
       return ys[1];
     }},
    {"deterministic",
     [](Operands& make) {
       const Tensor source = make.matrix();
       Tensor x = make.output_for(source);
       const kiln::Context exact(make.ctx.device(), {.deterministic = true});
       kiln::index_copy_(exact, x, 0, make.indices({make.rows}, make.rows), source);
       return x;
     }},
};

void require(bool holds, const std::string& claim) {
  if (!holds) throw std::runtime_error("it is not so that " + claim);
}

// Math functions differ between devices in their last bits, which may move a small float by one step.
void compare(const DeployedCall& call, DType dtype, const std::vector<float>& results, std::istream& saved) {
  const float tolerance = kiln::size_of(dtype) < 4 ? 1.0F / 128 : 1e-5F;
  std::vector<float> expected(results.size());
  saved.read(reinterpret_cast<char*>(expected.data()), static_cast<std::streamsize>(expected.size() * sizeof(float)));
  require(saved.good(), std::string("the file has results for ") + call.name);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (std::abs(results[i] - expected[i]) <= tolerance * std::abs(expected[i]) + 1e-5F) continue;
    throw std::runtime_error(std::string(call.name) + ": element " + std::to_string(i) + " is " +
                             std::to_string(results[i]) + ", not " + std::to_string(expected[i]));
  }
}

void require_nothing_compiled(const kiln::Context& ctx, const std::string& form) {
  const kiln::CacheStats stats = kiln::cache_stats(ctx.device());
  std::ostringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  require(maps.str().find("libkiln") != std::string::npos, "the list of mapped libraries can be read");
  require(maps.str().find("libnvrtc") == std::string::npos, "NVRTC was never loaded");
  require(stats.compiles == 0, "nothing was compiled");
  require((stats.fallbacks == 0) == (form == "recorded"), "calls fall back only if they differ from those recorded");
  std::cout << ctx.device().str() << ", " << form << ": " << std::size(calls) << " calls are right; " << stats.compiles
            << " compiles, " << stats.disk_hits << " kernels read, " << stats.fallbacks
            << " fallbacks; NVRTC is not mapped\n";
}

}  // namespace

int main(int argc, char** argv) try {
  require(argc == 5, "the arguments are DEVICE FORM save|compare FILE");
  const std::string form = argv[2];
  const bool saves = std::string(argv[3]) == "save";
  std::fstream file(argv[4], std::ios::binary | (saves ? std::ios::out : std::ios::in));
  Operands make(kiln::Context(argv[1]), form);
  for (const DeployedCall& call : calls) {
    const Tensor result = call.run(make);
    const std::vector<float> values = make.ctx.download<float>(result);
    if (saves) {
      file.write(reinterpret_cast<const char*>(values.data()),
                 static_cast<std::streamsize>(values.size() * sizeof(float)));
    } else {
      compare(call, result.dtype(), values, file);
    }
  }
  require(file.flush().good(), "the file can be used");
  if (!saves) require_nothing_compiled(make.ctx, form);
} catch (const std::exception& error) {
  std::cerr << "deployed_program: " << error.what() << '\n';
  return 1;
}
