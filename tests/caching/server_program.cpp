// A server whose rows grow, as attention scores do. It prints what it compiled and loaded while it served.
#include <iostream>
#include <string_view>

#include "kiln/kiln.h"

int main(int argc, char** argv) try {
  constexpr int longest = 40;
  const kiln::Context ctx("cpu");
  const auto total_of = [](const kiln::Context& on, std::int64_t length) {
    const std::vector<float> ones(static_cast<std::size_t>(4 * length), 1);
    return on.eval(kiln::sum(on.upload(ones, {4, length}), {1}));
  };
  if (argc > 1 && std::string_view(argv[1]) == "precompile")
    kiln::precompile("cpu", {1, longest}, [&](kiln::Context& dry, std::int64_t length) { total_of(dry, length); });
  else
    kiln::preload(ctx.device());

  const kiln::CacheStats before = kiln::cache_stats(ctx.device());
  for (int length = 1; length <= longest; ++length) {
    if (ctx.download<float>(total_of(ctx, length)) != std::vector<float>(4, static_cast<float>(length))) return 2;
  }
  const kiln::CacheStats after = kiln::cache_stats(ctx.device());
  std::cout << "compiles " << after.compiles << ", fallbacks " << after.fallbacks << ", loads "
            << after.loads - before.loads << '\n';
} catch (const kiln::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
