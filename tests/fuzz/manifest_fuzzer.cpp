#include "codegen/manifest/reader.h"
#include "tests/fuzz/exercise.h"

void kiln::fuzzing::fuzz(std::string_view input) {
  for (const detail::ManifestLine& line : detail::split_manifest(input)) exercise_line(line.text);
}
