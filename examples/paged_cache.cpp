// Scales new keys, rounds them to fp8 and writes them into a paged key-value cache, in one kernel. Padding tokens have
// slot -1 and are skipped.
#include <kiln/kiln.h>

#include <cstdint>
#include <iostream>
#include <vector>

int main() {
  constexpr int pages = 4;
  constexpr int page_size = 8;
  constexpr int heads = 2;
  constexpr int head_size = 16;
  constexpr int key_size = heads * head_size;
  constexpr float scale = 0.25F;
  const std::vector<std::int64_t> slots{17, -1, 3, 31, -1, 0};  // page * page_size + place in the page
  const int tokens = static_cast<int>(slots.size());
  std::vector<float> new_keys(tokens * key_size);
  for (int i = 0; i < tokens * key_size; ++i) new_keys[i] = static_cast<float>(i % 31 - 15);  // Exact in fp8.
  std::vector<float> expected(pages * page_size * key_size, 96);

  const kiln::Context ctx;
  const kiln::Tensor cache = ctx.upload(expected, {pages, page_size, heads, head_size}, kiln::DType::f8e4m3);
  const kiln::Tensor keys = ctx.upload(new_keys, {tokens, heads, head_size}, kiln::DType::bf16);

  kiln::index_copy_(ctx, cache.reshape({-1, heads, head_size}), 0, ctx.upload(slots, {tokens}),
                    kiln::cast(keys * scale, kiln::DType::f8e4m3), kiln::Bounds::skip);

  for (int token = 0; token < tokens; ++token) {
    if (slots[token] == -1) continue;
    for (int j = 0; j < key_size; ++j) expected[slots[token] * key_size + j] = new_keys[token * key_size + j] * scale;
  }
  const bool right = ctx.download<float>(cache) == expected;
  std::cout << "paged cache on " << ctx.device().str() << (right ? ": right\n" : ": WRONG\n");
  return right ? 0 : 1;
}
