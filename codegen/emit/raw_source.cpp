#include "codegen/emit/raw_source.h"

#include <algorithm>
#include <array>

#include "codegen/emit/body_text.h"
#include "codegen/emit/template_library.h"
#include "codegen/graph/tokens.h"
#include "core/text.h"

namespace kiln::detail {

std::string raw_source(const KernelSpec& spec, Library library) {
  const KernelText& kernel = spec.definition()->text();
  std::string own = text("// The raw kernel {}.\n{}", in_quotes(kernel.name), quoted_block(kernel.name, kernel.body));
  if (library == Library::left_out) return own;
  // What a cpu module exported would be shared with others that have the same names.
  return text(R"(#ifndef __CUDACC__
#undef __global__
#define __global__
#undef __grid_constant__
#define __grid_constant__
#endif
{0}
{1}constexpr auto kiln_kernel_of_raw = static_cast<decltype(&{2})>(nullptr);
extern "C" {{
__device__ auto kiln_parameters = kiln_raw::table_of(kiln_kernel_of_raw);
#ifndef __CUDACC__
__attribute__((visibility("default"))) void {3}(void* const* arguments) {{ kiln_raw::call(&{2}, arguments); }}
#endif
}}
)",
              own, assemble_templates(std::array<std::string_view, 1>{"templates/raw.h"}, ""), kernel.name,
              entry_name(spec));
}

std::string with_shared_memory_for_cpu(std::string_view source) {
  const std::vector<Token> tokens = tokenize(source);
  std::string result;
  const char* copied = source.data();
  const auto replace = [&](const Token& token, std::string_view with) {
    result.append(copied, token.text.data()).append(with);
    copied = token.text.data() + token.text.size();
  };
  const auto ends_statement = [](const Token& token) {
    return token.text == ";" || token.text == "{" || token.text == "}";
  };
  for (auto first = tokens.begin(); first < tokens.end();) {
    const auto end = std::find_if(first, tokens.end(), ends_statement);
    const auto find = [&](std::string_view word) { return std::ranges::find(first, end, word, &Token::text); };
    const auto storage = std::min(find("extern"), find("static")), bracket = find("[");
    if (find("__shared__") != end && storage != end) replace(*storage, "");
    if (find("__shared__") != end && find("extern") < bracket && bracket + 1 < end && end != tokens.end()) {
      replace(bracket[-1], text("(*const {})", bracket[-1].text));
      replace(bracket[0], "");
      replace(bracket[1], "");
      replace(*end, " = KilnDynamicShared{};");
    }
    first = end == tokens.end() ? end : end + 1;
  }
  return result.append(copied, source.data() + source.size());
}

}  // namespace kiln::detail
