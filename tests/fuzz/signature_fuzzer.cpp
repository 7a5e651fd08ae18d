#include "tests/fuzz/exercise.h"

void kiln::fuzzing::fuzz(std::string_view input) {
  exercise_kernel(input.find("row") == std::string_view::npos ? "elementwise" : "rowwise", input, "", "u8");
}
