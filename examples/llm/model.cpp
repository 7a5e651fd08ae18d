#include "model.h"

#include <cmath>

namespace llm {
namespace {

using kiln::DType;
using kiln::Tensor;

const auto embed = kiln::elementwise("embed", "float table[], int64_t tokens[], int64_t count -> float x",
                                     "x = table(tokens(count - 1), coord(0));");

// Its shape is that of all heads: the queries', the keys', then the values'. The last two go to the cache.
const auto rotate = kiln::elementwise(
    "rotate", "float x, float all[], float frequency, int64_t count, float scale -> float queries[], float cache[]", R"(
  const int head = coord(0), i = coord(1), half = size(1) / 2, heads = queries.size(0);
  const float angle = (count - 1) * frequency, partner = all(head, i < half ? i + half : i - half);
  const float rotated = x * cos(angle) + (i < half ? -partner : partner) * sin(angle);
  if (head < heads) queries(head, i) = rotated * scale;
  else cache(head - heads, count - 1, i) = head - heads < cache.size(0) / 2 ? rotated : x;)");

// These are over [heads of keys, queries that share each, room, size of a head].
const auto score =
    kiln::rowwise("score", "float q, float k, length<2> count -> row float s", "s = sum(q * k);", {.fast_math = true});
const auto softmax = kiln::rowwise("softmax", "float s, length<2> count -> float p",
                                   "const float e = exp(s - amax(s)); p = e * (1 / sum(e));");
const auto mix =
    kiln::rowwise("mix", "float p, float v, length<2> count -> row float y", "y = sum(p * v);", {.fast_math = true})
        .along({2});

const auto advance =
    kiln::elementwise("advance", "int64_t drawn, int64_t given -> int64_t tokens[], inout int64_t count",
                      "if (count >= given) tokens(count) = drawn; ++count;");

}  // namespace

Model::Model(const kiln::Context& ctx, const Checkpoint& checkpoint, std::int64_t room, bool is_quantised)
    : ctx_(ctx),
      config_(checkpoint.config()),
      hidden_in_(ctx, config_.hidden, is_quantised),
      mixed_in_(ctx, config_.heads * config_.head_size, is_quantised),
      inner_in_(ctx, config_.inner, is_quantised),
      embedding_(checkpoint.load(ctx, "model.embed_tokens.weight", {config_.words, config_.hidden})),
      final_gain_(checkpoint.load(ctx, "model.norm.weight", {config_.hidden})),
      frequencies_(ctx.upload(config_.frequencies, {config_.head_size})),
      head_(ctx, {config_.has_tied_head ? embedding_ : checkpoint.load(ctx, "lm_head.weight", embedding_.shape())},
            is_quantised) {
  const Config& c = config_;
  const std::int64_t of_queries = c.heads * c.head_size, of_keys = c.kv_heads * c.head_size;
  for (std::int64_t i = 0; i < c.layers; ++i) {
    const auto load = [&](const std::string& name, const kiln::Dims& shape) {
      return checkpoint.load(ctx, "model.layers." + std::to_string(i) + "." + name + ".weight", shape);
    };
    const auto matrix = [&](const std::vector<Tensor>& parts) { return Matrix(ctx, parts, is_quantised); };
    layers_.push_back(
        {load("input_layernorm", {c.hidden}), load("post_attention_layernorm", {c.hidden}),
         matrix({load("self_attn.q_proj", {of_queries, c.hidden}), load("self_attn.k_proj", {of_keys, c.hidden}),
                 load("self_attn.v_proj", {of_keys, c.hidden})}),
         matrix({load("self_attn.o_proj", {c.hidden, of_queries})}),
         matrix({load("mlp.gate_proj", {c.inner, c.hidden}), load("mlp.up_proj", {c.inner, c.hidden})}),
         matrix({load("mlp.down_proj", {c.hidden, c.inner})}),
         ctx.empty({2 * c.kv_heads, room, c.head_size}, DType::bf16)});
  }
  tokens_ = ctx.empty({room + 1}, DType::i64);
  count_ = ctx.empty({}, DType::i64);
  drawn_ = ctx.empty({}, DType::i64);
  x_ = ctx.empty({c.hidden}, DType::f32);
  qkv_ = ctx.empty({c.heads + 2 * c.kv_heads, c.head_size}, DType::f32);
  queries_ = ctx.empty({c.heads, c.head_size}, DType::bf16);
  scores_ = ctx.empty({c.kv_heads, c.heads / c.kv_heads, room}, DType::f32);
  mixed_ = ctx.empty({c.kv_heads, c.heads / c.kv_heads, c.head_size}, DType::f32);
  gate_up_ = ctx.empty({2, c.inner}, DType::f32);
  logits_ = ctx.empty({c.words}, DType::f32);
}

void Model::attend(const Layer& layer) const {
  hidden_in_.set_normed(ctx_, x_, layer.attention_gain, config_.eps);
  layer.qkv.multiply(ctx_, hidden_in_, qkv_.reshape({-1}));
  rotate(ctx_, qkv_, qkv_, frequencies_, count_, 1 / std::sqrt(config_.head_size), queries_, layer.cache);

  const Tensor cache = layer.cache.reshape({2, config_.kv_heads, 1, -1, config_.head_size});
  score(ctx_, queries_.reshape(mixed_.shape()).unsqueeze(2), cache.select(0, 0), count_, scores_);
  softmax(ctx_, scores_, count_, scores_);
  mix(ctx_, scores_.unsqueeze(3), cache.select(0, 1), count_, mixed_);

  mixed_in_.set(ctx_, mixed_.reshape({-1}));
  layer.out.multiply(ctx_, mixed_in_, x_, true);
}

void Model::feed_forward(const Layer& layer) const {
  hidden_in_.set_normed(ctx_, x_, layer.mlp_gain, config_.eps);
  layer.gate_up.multiply(ctx_, hidden_in_, gate_up_.reshape({-1}));
  inner_in_.set(ctx_, kiln::silu(gate_up_.select(0, 0)) * gate_up_.select(0, 1));
  layer.down.multiply(ctx_, inner_in_, x_, true);
}

kiln::Graph Model::start(const std::vector<std::int64_t>& prompt, const Sampling& sampling) const {
  const std::int64_t given = std::ssize(prompt);
  ctx_.assign(tokens_.slice(0, 0, given), ctx_.upload(prompt, {given}));
  ctx_.assign(count_, 1);
  return ctx_.capture([&] {
    embed(ctx_, embedding_, tokens_, count_, x_);
    for (const Layer& layer : layers_) {
      attend(layer);
      feed_forward(layer);
    }
    hidden_in_.set_normed(ctx_, x_, final_gain_, config_.eps);
    head_.multiply(ctx_, hidden_in_, logits_);
    ctx_.assign(drawn_,
                kiln::sample(logits_, sampling.seed, count_, sampling.temperature, sampling.top_k, sampling.top_p));
    advance(ctx_, drawn_, given, tokens_, count_);
  });
}

}  // namespace llm
