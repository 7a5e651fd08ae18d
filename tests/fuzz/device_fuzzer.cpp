#include <algorithm>
#include <string>

#include "kiln/device.h"
#include "tests/fuzz/exercise.h"

void kiln::fuzzing::fuzz(std::string_view input) {
  const Device device(input);
  require(Device(device.str()) == device && to_device(to_option(device)) == device,
          "a device survives its other forms");
  std::string digits(input);
  std::erase_if(digits, [](char c) { return c < '0' || c > '9'; });
  require(device.index() == (digits.empty() ? -1 : std::stoll(digits)), "an index never becomes another");
}
