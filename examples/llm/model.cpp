#include "model.h"

#include <cmath>

namespace llm {
namespace {

using kiln::DType;
using kiln::Tensor;

const auto embed = kiln::elementwise("embed", "float table[], int64_t tokens[], int64_t count -> float x",
                                     "x = table(tokens(count - 1), coord(0));");

// This is over the two halves of a head.
const auto turn = kiln::elementwise("turn", "float frequency, int64_t count -> float cosine, float sine", R"(
  const float angle = (count - 1) * frequency;
  cosine = cos(angle);
  sine = coord(0) == 0 ? -sin(angle) : sin(angle);)");

// This is over those of all heads: the queries', the keys', then the values'. The last two go to the cache.
const auto rotate = kiln::elementwise(
    "rotate", "float x, float partner, float cosine, float sine, int64_t count -> float y, float cache[]", R"(
  const int head = coord(0) - (size(0) - cache.size(0));
  y = head < cache.size(0) / 2 ? x * cosine + partner * sine : x;
  if (head >= 0) cache(head, count - 1, coord(1), coord(2)) = y;)");

// These are over [heads of keys, queries that share each, room, size of a head].
const auto score = kiln::rowwise("score", "float q, float k, float scale, length<2> count -> row float s",
                                 "s = sum(q * k) * scale;", {.fast_math = true});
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
      frequencies_(ctx.upload(config_.frequencies, {2, config_.head_size / 2})),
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
         matrix({load("mlp.gate_proj", {c.inner, c.hidden})}), matrix({load("mlp.up_proj", {c.inner, c.hidden})}),
         matrix({load("mlp.down_proj", {c.hidden, c.inner})}),
         ctx.empty({2 * c.kv_heads, room, 2, c.head_size / 2}, DType::bf16)});
  }
  tokens_ = ctx.empty({room + 1}, DType::i64);
  count_ = ctx.empty({}, DType::i64);
  drawn_ = ctx.empty({}, DType::i64);
  x_ = ctx.empty({c.hidden}, DType::f32);
  attended_ = ctx.empty({c.hidden}, DType::f32);
  turns_ = ctx.empty({2, 2, c.head_size / 2}, DType::f32);
  qkv_ = ctx.empty({c.heads + 2 * c.kv_heads, 2, c.head_size / 2}, DType::f32);
  rotated_ = ctx.empty(qkv_.shape(), DType::bf16);
  scores_ = ctx.empty({c.kv_heads, c.heads / c.kv_heads, room}, DType::f32);
  shares_ = ctx.empty(scores_.shape(), DType::bf16);
  logits_ = ctx.empty({c.words}, DType::f32);
}

void Model::attend(const Layer& layer) const {
  hidden_in_.set_normed(ctx_, x_, layer.attention_gain, config_.eps);
  layer.qkv.multiply(ctx_, hidden_in_, qkv_.reshape({-1}));
  rotate(ctx_, qkv_, qkv_.flip(1), turns_.select(0, 0), turns_.select(0, 1), count_, rotated_, layer.cache);

  const kiln::Dims heads{config_.kv_heads, -1, 1, config_.head_size};
  const Tensor cache = layer.cache.reshape({2, config_.kv_heads, 1, -1, config_.head_size});
  const Tensor queries = rotated_.slice(0, 0, config_.heads).reshape(heads);
  score(ctx_, queries, cache.select(0, 0), 1 / std::sqrt(config_.head_size), count_, scores_);
  softmax(ctx_, scores_, count_, shares_);
  mix(ctx_, shares_.unsqueeze(3), cache.select(0, 1), count_, mixed_in_.values().reshape(heads));

  mixed_in_.finish(ctx_);
  layer.out.multiply(ctx_, mixed_in_, attended_, x_);
}

void Model::feed_forward(const Layer& layer) const {
  hidden_in_.set_normed(ctx_, attended_, layer.mlp_gain, config_.eps);
  layer.gate.gate(ctx_, layer.up, hidden_in_, inner_in_.values());
  inner_in_.finish(ctx_);
  layer.down.multiply(ctx_, inner_in_, x_, attended_);
}

kiln::Graph Model::start(const std::vector<std::int64_t>& prompt, const Sampling& sampling) const {
  const std::int64_t given = std::ssize(prompt);
  ctx_.assign(tokens_.slice(0, 0, given), ctx_.upload(prompt, {given}));
  ctx_.assign(count_, 1);
  return ctx_.capture([&] {
    embed(ctx_, embedding_, tokens_, count_, x_);
    turn(ctx_, frequencies_, count_, turns_.select(0, 0), turns_.select(0, 1));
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
