#include "codegen/emit/template_library.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>
#include <vector>

#include "codegen/graph/tokens.h"

namespace kiln::detail {
namespace {

using Names = llvm::SmallVector<llvm::StringRef, 2>;

struct Section {
  std::vector<Names> conditions;  // None for text that is always kept.
  std::string_view row;
  std::string text;
  std::vector<std::string_view> identifiers;
};

struct Header {
  std::vector<std::string_view> includes;
  std::vector<Section> sections{1};
};

void add_identifiers(std::string_view code, std::vector<std::string_view>& identifiers) {
  for (const Token& token : tokenize(code)) {
    if (token.is_identifier()) identifiers.push_back(token.text);
  }
}

Header parse_header(llvm::StringRef rest) {
  Header header;
  bool in_rows = false;
  while (!rest.empty()) {
    llvm::StringRef line;
    std::tie(line, rest) = rest.split('\n');
    llvm::StringRef marker = line.ltrim();
    if (in_rows && line.startswith("KILN_"))
      header.sections.emplace_back().row = line.split('(').second.split(',').first;
    if (marker == "// @rows") {
      in_rows = true;
    } else if (in_rows && marker.startswith("//")) {
      continue;
    } else if (line.consume_front("#include \"")) {
      header.includes.push_back(line.drop_back());
    } else if (marker.consume_front("// @when ")) {
      Section& section = header.sections.emplace_back();
      Names alternatives;
      marker.split(alternatives, ' ');
      for (const llvm::StringRef names : alternatives) names.split(section.conditions.emplace_back(), '+');
    } else if (marker == "// @end") {
      header.sections.emplace_back();
    } else if (line != "#pragma once" && !(line.empty() && header.sections.back().text.ends_with("\n\n"))) {
      header.sections.back().text.append(line).append("\n");
      if (in_rows || !header.sections.back().conditions.empty())
        add_identifiers(line, header.sections.back().identifiers);
    }
  }
  return header;
}

const Header& header_at(std::string_view path) {
  // Never destroyed, so that static destructors can still compile.
  static const auto& library = *[] {
    auto* headers = new std::map<std::string_view, Header>;
    for (const EmbeddedFile& file : embedded_templates()) (*headers)[file.path] = parse_header(file.text);
    return headers;
  }();
  return library.at(path);
}

void include(std::string_view path, std::vector<const Header*>& order) {
  const Header& header = header_at(path);
  if (std::ranges::count(order, &header) > 0) return;
  for (const std::string_view included : header.includes) include(included, order);
  order.push_back(&header);
}

std::unordered_set<const Section*> choose_sections(const std::vector<const Header*>& headers, std::string_view code) {
  std::vector<std::string_view> identifiers;
  add_identifiers(code, identifiers);
  std::set<std::string_view> used(identifiers.begin(), identifiers.end());
  const auto holds = [&](const Names& names) {
    return std::ranges::all_of(names, [&](llvm::StringRef name) { return used.contains(name); });
  };
  const auto is_wanted = [&](const Section& section) {
    if (section.row.empty()) return section.conditions.empty() || std::ranges::any_of(section.conditions, holds);
    const auto nearest = used.lower_bound(section.row);
    return nearest != used.end() && nearest->starts_with(section.row);
  };
  std::unordered_set<const Section*> kept;
  for (bool grew = true; grew;) {
    grew = false;
    for (const Header* header : headers) {
      for (const Section& section : header->sections) {
        if (kept.contains(&section) || !is_wanted(section)) continue;
        kept.insert(&section);
        used.insert(section.identifiers.begin(), section.identifiers.end());
        grew = true;
      }
    }
  }
  return kept;
}

}  // namespace

std::string assemble_templates(std::span<const std::string_view> headers, std::string_view code) {
  std::vector<const Header*> order;
  for (const std::string_view path : headers) include(path, order);
  const std::unordered_set<const Section*> kept = choose_sections(order, code);
  std::string source;
  for (const Header* header : order) {
    std::string text;
    for (const Section& section : header->sections) {
      if (kept.contains(&section)) text += section.text;
    }
    // A header that is left with only its comment and namespace is not worth reading.
    if (text.find(';') != std::string::npos || text.find("\nKILN_") != std::string::npos) source += text + "\n";
  }
  return source;
}

bool has_row(std::string_view header, std::string_view name) {
  return std::ranges::count(header_at(header).sections, name, &Section::row) > 0;
}

}  // namespace kiln::detail
