#include "runtime/compile_failure.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>

#include <array>
#include <optional>

#include "codegen/graph/advice.h"
#include "core/text.h"

namespace kiln::detail {
namespace {

struct Blame {
  bool in_preamble = false;
  int line = 0;
};

// Compilers write NAME(3) or NAME:3:, with the name that the #line directive gave. On the way to a mistake inside a
// template, NVRTC writes "at line 3 of NAME".
std::optional<Blame> blame_in(llvm::StringRef line, llvm::StringRef name) {
  Blame blame;
  if (const auto [before, place] = line.rsplit("at line "); !place.empty()) {
    llvm::StringRef rest = place;
    if (!rest.consumeInteger(10, blame.line) && rest.consume_front(" of ") && rest.consume_front(name)) {
      blame.in_preamble = rest.consume_front(" (preamble)");
      if (rest.trim().empty()) return blame;
    }
  }
  line = line.ltrim();
  line.consume_front("from ");
  if (!line.consume_front(name)) return std::nullopt;
  blame.in_preamble = line.consume_front(" (preamble)");
  const bool is_place = (line.consume_front("(") || line.consume_front(":")) && !line.consumeInteger(10, blame.line);
  return is_place ? std::optional(blame) : std::nullopt;
}

// The first error, with the user's line that it is at, or that the compiler came to it from.
std::pair<llvm::StringRef, std::optional<Blame>> first_error(llvm::StringRef log, llvm::StringRef name) {
  llvm::StringRef error;
  std::optional<Blame> on_the_way;
  while (!log.empty()) {
    llvm::StringRef line;
    std::tie(line, log) = log.split('\n');
    const std::optional<Blame> blame = blame_in(line, name);
    const bool is_error = line.contains(": error") || line.contains(" error: ");
    if (is_error && !error.empty() && on_the_way) break;
    if (is_error && error.empty()) error = line;
    // GCC blames a macro's definition, and the others its use.
    const bool is_in_macro = log.split('\n').first.contains("in expansion of macro");
    if (blame && !error.empty() && (is_error || !on_the_way) && !is_in_macro) return {error, blame};
    // GCC gives the way first, from the inside out.
    if (blame && !on_the_way && !is_in_macro) on_the_way = blame;
  }
  return {error, on_the_way};
}

// A linker gives no line, only the function that is declared but not defined.
std::optional<Blame> first_mention(const KernelText& kernel, llvm::StringRef log) {
  for (const bool in_preamble : {true, false}) {
    const std::string& code = in_preamble ? kernel.options.preamble : kernel.body;
    const std::vector<Token> tokens = tokenize(code);
    for (std::size_t i = 0; i + 1 < tokens.size(); ++i) {
      const std::string_view name = tokens[i].text;
      if (tokens[i + 1].text == "(" &&
          (log.contains(text("::{}(", name)) || log.contains(text("user{}{}", name.size(), name))))
        return Blame{in_preamble, 1 + static_cast<int>(std::count(code.data(), name.data(), '\n'))};
    }
  }
  return std::nullopt;
}

std::string_view line_at(const KernelText& kernel, Blame blame) {
  llvm::StringRef rest = blame.in_preamble ? kernel.options.preamble : kernel.body;
  for (int line = 1; line < blame.line; ++line) rest = rest.split('\n').second;
  return rest.split('\n').first;
}

// Without the generated scopes that the user's names lie in, and the compiler's tour of the templates.
std::string readable(llvm::StringRef log) {
  constexpr std::array tour{": In ", "required from", "instantiation of", "detected during", "instantiation contexts"};
  std::string kept;
  while (!log.empty()) {
    llvm::StringRef line;
    std::tie(line, log) = log.split('\n');
    if (llvm::any_of(tour, [&](llvm::StringRef words) { return line.contains(words); })) continue;
    for (constexpr llvm::StringLiteral scope("kiln::device::"); line.contains(scope);) {
      kept += line.split(scope).first;
      line = line.split(scope).second;
      if (line.startswith("in_kiln_")) line = line.split("::").second;
      line.consume_front("user::");
    }
    kept.append(line).append("\n");
  }
  return kept;
}

}  // namespace

CompileError compile_failure(const CompileRequest& request, std::string_view compiler, std::string_view log) {
  constexpr std::size_t longest_log = 8000;
  auto [error, blame] = first_error(log, request.name);
  if (!blame && request.kernel != nullptr) blame = first_mention(request.kernel->text(), log);
  const std::string place = blame ? text(" at line {} of the {}", blame->line,
                                         blame->in_preamble ? "preamble"
                                         : request.is_raw() ? "source"
                                                            : "body")
                                  : "";
  const std::string advice = blame && request.kernel != nullptr && !request.is_raw()
                                 ? advice_for(*request.kernel, line_at(request.kernel->text(), *blame), error)
                                 : "";
  return CompileError{text("{}: the kernel does not compile{} (for {}; {}):\n{}{}", request.name, place,
                           request.architecture.name(), compiler, advice, readable(log).substr(0, longest_log))};
}

}  // namespace kiln::detail
