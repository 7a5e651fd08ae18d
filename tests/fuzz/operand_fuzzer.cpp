#include "codegen/manifest/operand_text.h"
#include "kiln/error.h"
#include "tests/fuzz/exercise.h"

void kiln::fuzzing::fuzz(std::string_view input) {
  if (detail::parse_number(input)) return;
  const detail::OperandLayout layout = detail::parse_operand(input);
  require(layout.offset >= 0 && layout.buffer_elements() >= layout.offset, "an operand lies in its buffer");
  const std::string written = operand_text(layout);
  try {
    const detail::OperandLayout again = detail::parse_operand(written);
    require(again.dtype == layout.dtype && again.shape == layout.shape && again.strides == layout.strides &&
                again.offset == layout.offset,
            "an operand reads back as it was written", written);
  } catch (const Error& error) {
    require(false, error.what(), written);
  }
}
