// kiln-cases: runs files of conformance cases.
#include <CLI/CLI.hpp>
#include <deque>
#include <iostream>

#include "codegen/manifest/reader.h"
#include "core/parallel.h"
#include "core/text.h"
#include "runtime/files.h"
#include "tools/cases/case.h"

namespace kiln::tools {
namespace {

struct Case {
  std::string origin;
  std::string_view line;
  std::string failure = {};
};

int run(int argc, char** argv) {
  CLI::App app("Runs conformance cases: manifest lines with data and an expected result. See docs/testing.md.",
               "kiln-cases");
  std::vector<std::string> files;
  std::string device_name;
  unsigned jobs = kiln::detail::core_count();
  app.add_option("files", files, "JSON Lines, one case a line")->required();
  app.add_option("--device", device_name, "Such as cpu or cuda:1; by default, that of Context()");
  app.add_option("-j,--jobs", jobs, "Cases at a time")->check(CLI::Range(1U, 1024U));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const Device device = device_name.empty() ? Context().device() : resolve(device_name);
  std::deque<std::string> contents;
  std::vector<Case> cases;
  for (const std::string& file : files) {
    for (const detail::ManifestLine& line : detail::split_manifest(contents.emplace_back(detail::read_file(file)))) {
      cases.push_back({detail::text("{}:{}", file, line.number), line.text});
    }
  }
  kiln::detail::run_in_parallel(cases.size(), jobs,
                                [&](std::size_t i) { cases[i].failure = run_case(cases[i].line, device); });

  std::size_t failed = 0;
  for (const Case& item : cases) {
    if (item.failure.empty()) continue;
    std::cout << item.origin << ": " << item.failure << '\n';
    ++failed;
  }
  std::cout << cases.size() - failed << " passed, " << failed << " failed\n";
  return failed == 0 && !cases.empty() ? 0 : 1;
}

}  // namespace
}  // namespace kiln::tools

int main(int argc, char** argv) {
  try {
    return kiln::tools::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "kiln-cases: " << error.what() << '\n';
    return 1;
  }
}
