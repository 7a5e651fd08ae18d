#include "runtime/kernels/entry_metadata.h"

#include <nlohmann/json.hpp>

namespace kiln::detail {

std::string write_metadata(const EntryMetadata& metadata) {
  nlohmann::json json{{"compiler", metadata.compiler}, {"generator", metadata.generator}};
  for (const auto& [name, member] : summary_fields) json[std::string(name)] = metadata.summary.*member;
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

EntryMetadata read_metadata(std::string_view json) {
  const auto object = nlohmann::json::parse(json, nullptr, false);
  const auto field = [&](std::string_view name) {
    const auto found = object.find(name);
    return found != object.end() && found->is_string() ? found->get<std::string>() : "";
  };
  EntryMetadata metadata{{}, field("compiler"), field("generator")};
  for (const auto& [name, member] : summary_fields) metadata.summary.*member = field(name);
  return metadata;
}

}  // namespace kiln::detail
