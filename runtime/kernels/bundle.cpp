#include "runtime/kernels/bundle.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "codegen/emit/template_library.h"
#include "core/text.h"
#include "kiln/error.h"
#include "runtime/files.h"

namespace kiln::detail {
namespace {

constexpr int bundle_format = 1;

std::filesystem::path info_path(const std::filesystem::path& bundle) { return bundle / "kiln-bundle.json"; }

}  // namespace

std::filesystem::path bundle_manifest(const std::filesystem::path& bundle) { return bundle / "kiln-manifest.jsonl"; }

bool is_bundle(const std::filesystem::path& directory) {
  std::error_code ignored;
  return std::filesystem::exists(info_path(directory), ignored);
}

BundleInfo read_bundle_info(const std::filesystem::path& bundle) {
  try {
    if (is_bundle(bundle) && !std::filesystem::is_regular_file(info_path(bundle)))
      fail<ValueError>("{} is not a regular file", info_path(bundle));
    const auto json = nlohmann::json::parse(read_file(info_path(bundle)));
    if (json.at("format") != bundle_format)
      fail<ValueError>("it has format {}, and this kiln reads format {}", json.at("format").dump(), bundle_format);
    BundleInfo info{json.at("generator"), {}, json.value("kernels", std::size_t{0})};
    for (const std::string name : json.at("architectures")) info.architectures.push_back(parse_architecture(name));
    return info;
  } catch (const std::exception& error) {
    fail<ValueError>("{} is not a bundle that can be read: {}", bundle, error.what());
  }
}

void write_bundle(const std::filesystem::path& bundle, const std::string& manifest,
                  const std::vector<Architecture>& architectures, std::size_t kernels) {
  constexpr auto readable_by_all = static_cast<std::filesystem::perms>(0644);
  nlohmann::ordered_json info{{"format", bundle_format},
                              {"kiln", KILN_VERSION},
                              {"generator", generator_hash()},
                              {"kernels", kernels},
                              {"architectures", nlohmann::json::array()}};
  for (const Architecture architecture : architectures) info["architectures"].push_back(architecture.name());
  replace_file(bundle_manifest(bundle), manifest, readable_by_all);
  replace_file(info_path(bundle), info.dump(2) + "\n", readable_by_all);
}

std::string rebuild_advice(const std::filesystem::path& bundle) {
  const bool needs_quotes = bundle.native().find_first_of(" ()&;'") != std::string::npos;
  return "rebuild it with: kernel-cache precompile " + (needs_quotes ? text("\"{}\"", bundle) : bundle.native());
}

std::optional<std::string> bundle_problem(const std::filesystem::path& bundle) {
  if (const auto distrust = cache::DiskStore(bundle, cache::DiskStore::Kind::bundle).distrust())
    return "a bundle is not used: " + *distrust;
  try {
    if (read_bundle_info(bundle).generator == generator_hash()) return std::nullopt;
    return text("the bundle {} was made by another version of kiln, so it is not used; {}", bundle,
                rebuild_advice(bundle));
  } catch (const ValueError& error) {
    return error.what();
  }
}

std::optional<std::string> bundle_shortfall(const cache::DiskStore& bundle) {
  const std::filesystem::path& path = bundle.directory();
  const std::size_t present = bundle.list().size();
  const std::size_t made = read_bundle_info(path).kernels;
  if (present >= made) return std::nullopt;
  return text("the bundle {} has {} of its {} kernels; {}", path, present, made, rebuild_advice(path));
}

std::optional<std::string> bundle_mismatch(const cache::DiskStore& bundle, Architecture architecture,
                                           const std::vector<std::string>& flavors) {
  const std::filesystem::path& path = bundle.directory();
  const std::vector<Architecture> made_for = read_bundle_info(path).architectures;
  if (std::ranges::find(made_for, architecture) == made_for.end())
    return text("the bundle {} is not for {}; {} --arch {}", path, architecture.name(), rebuild_advice(path),
                architecture.name());
  std::set<std::string> held;
  for (const cache::EntryFile& file : bundle.list()) held.insert(file.name.substr(file.name.find('.') + 1));
  if (held.empty() || std::ranges::any_of(flavors, [&](const std::string& flavor) { return held.contains(flavor); }))
    return std::nullopt;
  return text("the bundle {} has binaries of the flavor {}, but {} here runs only {}; with such a compiler, {}", path,
              joined({held.begin(), held.end()}), architecture.name(), joined(flavors), rebuild_advice(path));
}

}  // namespace kiln::detail
