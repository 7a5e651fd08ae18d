#include "core/text.h"
#include "tools/bench/workloads.h"

namespace kiln::bench {
namespace {

using detail::text;

struct Row {
  const char* name;
  double target;
  const char* call;
  std::int64_t bytes = 0;
};

constexpr std::array<Row, 34> rows{{
    {"add_f32", 1.00, R"({"op": "add", "args": ["f32:67108864", "f32:67108864"]})"},
    {"where_bool", 1.00, R"({"op": "where", "args": ["bool:268435456", "bool:268435456", "bool:268435456"]})"},
    {"lerp_f16", 1.00, R"({"op": "lerp", "args": ["f16:134217728", "f16:134217728", "f16:134217728"]})"},
    {"add_f16_f32", 1.02, R"({"op": "add", "args": ["f16:67108864", "f32:67108864"]})"},
    {"add_f16_offset1", 1.00, R"({"op": "add", "args": ["f16:134217728::1", "f16:134217728"]})"},
    {"bias_f16", 1.04, R"({"op": "add", "args": ["f16:16384x8192", "f16:8192"]})"},
    {"bias_f16_odd", 1.04, R"({"op": "add", "args": ["f16:32768x4099", "f16:4099"]})"},
    {"where_mask_f16", 1.02, R"({"op": "where", "args": ["bool:8x1x1024x1024", "f16:8x16x1024x1024", "f16:1"]})"},
    {"swiglu_f16_halves", 1.05,
     R"({"elementwise": "swiglu", "signature": "T gate, T up -> T y", "body": "y = silu(gate) * up;",
        "args": [{"tensor": "f16:8192x8192:16384,1", "buffer": "x"}, {"tensor": "f16:8192x8192:16384,1:8192", "buffer": "x"}, "f16:8192x8192"]})"},
    {"adam_f32", 1.03, R"({"elementwise": "adam", "signature": "T g -> inout T p, inout T m, inout T v",
        "body": "m = 0.9f * m + 0.1f * g; v = 0.999f * v + 0.001f * g * g; p -= 1e-3f * m / (sqrtf(v) + 1e-8f);",
        "args": ["f32:33554432", "f32:33554432", "f32:33554432", {"tensor": "f32:33554432", "positive": true}]})"},
    {"lerp_f32_out_T", 1.02,
     R"({"op": "lerp", "args": ["f32:8192x8192", "f32:8192x8192", "f32:8192x8192"], "out": "f32:8192x8192:1,8192"})"},
    {"lerp_f32_out_step2", 0.97,
     R"({"op": "lerp", "args": ["f32:33554432", "f32:33554432", "f32:33554432"], "out": "f32:33554432:2"})"},
    {"add_f16_T", 1.03, R"({"op": "add", "args": ["f16:8192x16384", "f16:8192x16384:1,8192"]})"},
    {"copy_u8_T", 1.15, R"({"op": "assign", "args": ["u8:16384x16384:1,16384"]})"},
    {"nchw_to_nhwc_f16", 1.06, R"({"op": "assign", "args": ["f16:128x112x112x96:1204224,112,1,12544"]})"},
    {"image_u8_to_f16", 1.10, R"({"op": "add", "out": "f16:64x3x720x1280",
        "args": [{"op": "mul", "args": ["u8:64x3x720x1280:2764800,1,3840,3", "f32:3x1x1"]}, "f32:3x1x1"]})"},
    {"permute5d_f32", 1.12, R"({"op": "assign", "args": ["f32:44x24x48x36x40:48,3041280,1,2112,76032"]})"},
    {"index_fill_rows_f16", 1.15,
     R"({"op": "index_fill_", "dim": 0, "args": ["f16:131072x2048", {"tensor": "i64:65536", "below": 131072, "distinct": true}, 1.5]})",
     65536L * (4096 + 8)},
    {"index_fill_cols_f32", 1.08,
     R"({"op": "index_fill_", "dim": 1, "args": ["f32:16384x8192", {"tensor": "i64:4096", "below": 8192, "distinct": true}, 1.5]})",
     16384L * 8192 * 8},
    {"index_select_rows_f16", 1.05,
     R"({"op": "index_select", "dim": 0, "args": ["f16:262144x1024", {"tensor": "i64:131072", "below": 262144, "distinct": true}]})",
     131072L * (4096 + 8)},
    {"gather_cols_f32", 1.05,
     R"({"op": "gather", "dim": 1, "args": ["f32:8192x4096", {"tensor": "i64:8192x4096", "below": 4096}]})"},
    // Random indices reach 113,334 different rows, which are read and written.
    {"index_add_rows_f32", 1.80,
     R"({"op": "index_add_", "dim": 0, "args": ["f32:131072x256", {"tensor": "i64:262144", "below": 131072}, "f32:262144x256"]})",
     (262144L + 2L * 113334) * 1024},
    {"sum_all_f32", 0.98, R"({"op": "sum", "args": ["f32:134217728"]})"},
    {"sum_rows_f16", 1.02, R"({"op": "sum", "dims": [1], "args": ["f16:65536x4096"]})"},
    {"sum_cols_f16", 1.01, R"({"op": "sum", "dims": [0], "args": ["f16:65536x4096"]})"},
    {"sum_short_rows_f32", 1.02, R"({"op": "sum", "dims": [1], "args": ["f32:16777216x6"]})"},
    {"argmax_rows_f16", 1.10, R"({"op": "argmax", "dims": [1], "args": ["f16:2048x128256"]})"},
    {"var_channels_f16", 1.15, R"({"op": "var", "dims": [0, 2, 3], "args": ["f16:128x96x112x112"]})"},
    {"cumsum_rows_f32", 1.15, R"({"op": "cumsum", "dim": 1, "args": ["f32:8192x8192"]})"},
    {"rms_norm_bf16", 1.05, R"({"op": "rms_norm", "eps": 1e-6, "args": ["bf16:32768x4096", "bf16:4096"]})"},
    {"softmax_f16", 1.08, R"({"op": "softmax", "dim": 1, "args": ["f16:65536x2048"]})"},
    {"softmax_long_f32", 1.40, R"({"op": "softmax", "dim": 1, "args": ["f32:512x151936"]})"},
    {"add_norm_quant", 1.06,
     R"({"rowwise": "add_norm_quant", "signature": "T x, T w = 1, float eps -> inout T r, float q, row float scale",
        "body": "r = cast<dtype_of(r)>(r + x); T v = r * rsqrt(mean(r * r) + eps) * w; scale = maximum(amax(abs(v)), 1e-12f) / 448; q = v * (1 / scale);",
        "args": ["bf16:16384x4096", "bf16:4096", 1e-6, "bf16:16384x4096", "f8e4m3:16384x4096", "f32:16384"]})"},
    // (relu(a * b + c) - tanh(a)) * 0.5 + abs(b) * c, squared
    {"ten_ops_f16", 1.10,
     R"({"let": [{"name": "a", "tensor": "f16:134217728"}, {"name": "b", "tensor": "f16:134217728"}, {"name": "c", "tensor": "f16:134217728"}],
        "op": "square", "args": [{"op": "add", "args": [
          {"op": "mul", "args": [{"op": "sub", "args": [{"op": "relu", "args": [{"op": "add", "args": [{"op": "mul", "args": ["$a", "$b"]}, "$c"]}]}, {"op": "tanh", "args": ["$a"]}]}, 0.5]},
          {"op": "mul", "args": [{"op": "abs", "args": ["$b"]}, "$c"]}]}]})"},
}};

}  // namespace

std::vector<Workload> table_rows() {
  std::vector<Workload> workloads;
  workloads.reserve(std::size(rows));
  for (const Row& row : rows) workloads.push_back({row.name, nlohmann::json::parse(row.call), row.target, row.bytes});
  return workloads;
}

std::vector<Workload> mid_sizes() {
  std::vector<Workload> workloads;
  for (const auto& [height, width] :
       {std::pair{25, 40}, {100, 100}, {200, 200}, {250, 400}, {1000, 1000}, {2500, 4000}}) {
    const auto add = [&, count = height * width](std::string_view name, std::string_view op,
                                                 const std::vector<std::string>& operands) {
      workloads.push_back(
          {.name = text("mid/{}_{}", name, count), .call = {{"op", op}, {"args", operands}}, .in_graph = true});
    };
    const std::string f32 = text("f32:{}x{}", height, width);
    const std::string f16 = text("f16:{}x{}", height, width);
    add("add_f32", "add", {f32, f32});
    add("lerp_f16", "lerp", {f16, f16, f16});
    add("bias_f16", "add", {f16, text("f16:{}", width)});
    add("add_f32_T", "add", {f32, text("{}:1,{}", f32, height)});
    add("copy_u8_T", "assign", {text("u8:{}x{}:1,{}", height, width, height)});
  }
  return workloads;
}

}  // namespace kiln::bench
