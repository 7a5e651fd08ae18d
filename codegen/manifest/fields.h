// The values of a manifest line's keys. Each throws ValueError for one of another type.
#pragma once

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail::fields {

using Json = nlohmann::json;

[[noreturn]] inline void refuse_type(std::string_view key, std::string_view wanted, const Json& value) {
  fail<ValueError>("\"{}\" must be {}, not {}", key, wanted,
                   value.is_structured() ? value.type_name() : value.dump().substr(0, 80));
}

// Null counts as left out.
inline const Json* find(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  return found != object.end() && !found->is_null() ? &*found : nullptr;
}

inline const std::string& string_of(const Json& value, std::string_view key) {
  if (!value.is_string()) refuse_type(key, "a string", value);
  return value.get_ref<const std::string&>();
}

inline std::string string_at(const Json& object, std::string_view key, bool required = true) {
  const Json* value = find(object, key);
  if (value == nullptr && required) fail<ValueError>("\"{}\" is missing", key);
  return value != nullptr ? string_of(*value, key) : "";
}

inline std::int64_t integer_of(const Json& value, std::string_view key) {
  // Some writers give every number a point.
  if (value.is_number_float() && std::abs(value.get<double>()) < 0x1p53 && value == value.get<std::int64_t>())
    return value.get<std::int64_t>();
  if (!value.is_number_integer() || (value.is_number_unsigned() && value.get<std::uint64_t>() > INT64_MAX))
    refuse_type(key, "an integer", value);
  return value.get<std::int64_t>();
}

inline bool flag_at(const Json& object, std::string_view key) {
  const Json* value = find(object, key);
  if (value != nullptr && !value->is_boolean()) refuse_type(key, "true or false", *value);
  return value != nullptr && value->get<bool>();
}

inline const Json& list_of(const Json& value, std::string_view key) {
  if (!value.is_array()) refuse_type(key, "a list", value);
  return value;
}

}  // namespace kiln::detail::fields
