#include "runtime/compile_failure.h"

#include <llvm/ADT/StringRef.h>

#include "core/text.h"

namespace kiln::detail {
namespace {

// Compilers write NAME(3) or NAME:3:, with the name that the #line directive gave.
std::string blamed_line(std::string_view name, llvm::StringRef log) {
  for (std::size_t at = log.find(name); !name.empty() && at != llvm::StringRef::npos; at = log.find(name, at + 1)) {
    llvm::StringRef rest = log.substr(at + name.size());
    const bool in_preamble = rest.consume_front(" (preamble)");
    int line = 0;
    if (at > 0 && log[at - 1] != '\n' && log[at - 1] != ' ') continue;
    if ((rest.consume_front("(") || rest.consume_front(":")) && !rest.consumeInteger(10, line)) {
      return text(" at line {} of the {}", line, in_preamble ? "preamble" : "body");
    }
  }
  return "";
}

// Without the generated scopes that the user's names lie in, and the host compiler's tour of the templates.
std::string readable(llvm::StringRef log) {
  std::string kept;
  while (!log.empty()) {
    llvm::StringRef line;
    std::tie(line, log) = log.split('\n');
    if (line.contains(": In ") || line.contains("required from") || line.contains("in instantiation of")) continue;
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

std::string_view advice(llvm::StringRef source) {
  return source.contains("std::") ? "A kernel has no standard library: write sqrt or max, without std::.\n" : "";
}

}  // namespace

CompileError compile_failure(const CompileRequest& request, std::string_view compiler, std::string_view log) {
  constexpr std::size_t longest_log = 8000;
  return CompileError{text("{}: the kernel does not compile{} (for {}; {}):\n{}{}", request.name,
                           blamed_line(request.name, log), request.architecture.name(), compiler,
                           readable(log).substr(0, longest_log), advice(request.source))};
}

}  // namespace kiln::detail
