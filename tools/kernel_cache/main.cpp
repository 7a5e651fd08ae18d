#include <CLI/CLI.hpp>
#include <iostream>

#include "core/parallel.h"
#include "core/text.h"
#include "tools/kernel_cache/commands.h"

namespace kiln::tools {
namespace {

constexpr const char* dump_help = R"(An operand is DTYPE[:SHAPE[:STRIDES[:OFFSET]]], in elements, or a number, or none.
Any key of a manifest line is an option too: --out, --dim, --bounds, --dtype, ...

Examples:
  kernel-cache dump lerp f16:8x16 f16:8x16 0.5 --out f16:8x16:1,8 --arch sm_90
  kernel-cache dump index_fill_ f32:5x3 i64:2 1.5 --dim 0 --bounds clamp --emit plan
  kernel-cache dump --signature 'T x -> T y' --body 'y = x * x;' f32:1024 f32:1024 --arch sm_90 --emit ptx
  kernel-cache dump --rowwise --signature 'T x -> row T y' --body 'y = sum(x);' f32:8x64 f32:64 --along 0
  kernel-cache dump '{"op": "neg", "args": ["f32:8"]}')";

constexpr const char* precompile_help =
    R"(A manifest is JSON Lines, one call a line; KILN_RECORD=FILE writes one. Given a bundle, it rebuilds that bundle.

Examples:
  kernel-cache precompile calls.jsonl --arch sm_80,sm_90 -j 8
  kernel-cache precompile calls.jsonl --arch sm_90 --bundle kernels
  kernel-cache precompile kernels)";

struct StoreCommand {
  const char* name;
  const char* description;
  const char* example;
  int (*run)(const StoreOptions&);
};

constexpr std::array<StoreCommand, 6> store_commands{{
    {"list", "List the kernels, the most recently used first", "list --dir kernels", list},
    {"stats", "Count the kernels and their size", "stats --json", stats},
    {"verify", "Name the damaged entries; exit 1 if there are any", "verify --dir kernels", verify},
    {"prune", "Remove the least recently used kernels until the rest fit", "prune --max-size 200M", prune},
    {"clear", "Remove all kernels, and nothing else", "clear", clear},
    {"doctor", "Check the driver, NVRTC, devices, cache and bundles; exit 1 if something is wrong", "doctor", doctor},
}};

// CLI11 would only say that a command is missing.
void require_command(const CLI::App& app, std::string_view word) {
  std::vector<std::string_view> names;
  for (const CLI::App* command : app.get_subcommands({})) names.emplace_back(command->get_name());
  if (std::ranges::count(names, word) == 0)
    detail::fail<UsageError>("{} is not a command{}", detail::in_quotes(word), detail::suggestion(word, names));
}

int run(int argc, char** argv) {
  CLI::App app("Shows, precompiles and manages kiln's kernels. Nothing here needs a GPU.", "kernel-cache");
  app.footer("Example:\n  kernel-cache dump --help");
  app.set_version_flag("--version", KILN_VERSION);
  app.require_subcommand(1);
  int status = 0;
  const auto add_architectures = [](CLI::App& command, std::vector<std::string>& names) {
    command.add_option("--arch", names, "Such as sm_80,sm_90, or cpu; by default, the GPUs present")
        ->delimiter(',')
        ->allow_extra_args(false);
  };

  DumpOptions dumping;
  CLI::App& dump_command =
      *app.add_subcommand("dump", "Print the kernels of one call: OP OPERAND...")->footer(dump_help)->allow_extras();
  add_architectures(dump_command, dumping.architectures);
  dump_command.add_option("--emit", dumping.emit, "What to print")
      ->check(CLI::IsMember({"source", "kernel", "ir", "plan", "ptx", "cubin"}))
      ->capture_default_str();
  dump_command.add_option("-o,--output", dumping.output, "A file to write instead");
  for (const std::string key : {"signature", "body", "preamble", "name"}) {
    dump_command.add_option_function<std::string>(
        "--" + key, [&dumping, key](const std::string& value) { dumping.kernel_text[key] = value; },
        "The " + key + " of your own kernel");
  }
  dump_command.add_flag("--fast-math", dumping.fast_math, "Allow approximate math in your own kernel");
  dump_command.callback([&] {
    dumping.call = dump_command.remaining();
    status = dump(dumping);
  });

  PrecompileOptions compiling{.jobs = kiln::detail::core_count()};
  CLI::App& precompile_command =
      *app.add_subcommand("precompile", "Compile the kernels of manifests into the cache or a bundle")
           ->footer(precompile_help);
  precompile_command.add_option("manifests", compiling.inputs, "Manifests or bundles; - is standard input")->required();
  add_architectures(precompile_command, compiling.architectures);
  precompile_command.add_option("-j,--jobs", compiling.jobs, "Compiles at a time; by default, one for each core")
      ->check(CLI::Range(1U, 1024U));
  CLI::Option* bundle =
      precompile_command.add_option("--bundle", compiling.bundle, "Make or extend this bundle, for shipping");
  precompile_command.add_option("--dir", compiling.directory, "The cache; by default $KILN_CACHE_DIR")
      ->excludes(bundle);
  precompile_command.callback([&] { status = precompile(compiling); });

  StoreOptions store;
  for (const StoreCommand& row : store_commands) {
    CLI::App& command =
        *app.add_subcommand(row.name, row.description)->footer(std::string("Example:\n  kernel-cache ") + row.example);
    command.add_option("--dir", store.directory, "A cache or bundle; by default $KILN_CACHE_DIR");
    command.add_flag("--json", store.json, "Print JSON");
    if (row.run == prune) command.add_option("--max-size", store.max_size, "Such as 200M; by default $KILN_CACHE_MAX");
    command.callback([&] { status = row.run(store); });
  }

  if (argc > 1 && argv[1][0] != '-') require_command(app, argv[1]);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (!std::cout.flush()) throw std::runtime_error("the output could not be written");
  return status;
}

}  // namespace
}  // namespace kiln::tools

int main(int argc, char** argv) {
  try {
    return kiln::tools::run(argc, argv);
  } catch (const kiln::tools::UsageError& error) {
    std::cerr << "kernel-cache: " << error.what() << "\nRun with --help for more information.\n";
    return 2;
  } catch (const std::exception& error) {
    std::cerr << "kernel-cache: " << error.what() << '\n';
    return 1;
  }
}
