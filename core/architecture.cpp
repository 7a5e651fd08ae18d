#include "core/architecture.h"

#include <llvm/ADT/StringRef.h>

#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {

Architecture parse_architecture(std::string_view name) {
  const std::string word = normalized(name);
  if (word == "cpu") return {};
  llvm::StringRef digits = word;
  int sm = 0;
  if (!digits.consume_front("sm_") || digits.getAsInteger(10, sm) || sm < Architecture::oldest_sm || sm > 999) {
    fail<ValueError>(R"({} is not an architecture: expected "cpu", or one like "sm_90", from sm_{} on)",
                     in_quotes(name), Architecture::oldest_sm);
  }
  return {sm};
}

}  // namespace kiln::detail
