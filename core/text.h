// Formatting for messages and generated source. Only text.cpp compiles fmt's formatter, which is slow to build.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kiln/device.h"
#include "kiln/dims.h"
#include "kiln/dtype.h"

namespace kiln::detail {

std::string format_text(fmt::string_view pattern, fmt::format_args arguments);

// "[2, 3]"
std::string list_text(std::span<const std::int64_t> items);

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (std::is_same_v<T, DType>) {
    return name_of(value);
  } else if constexpr (std::is_same_v<T, Device>) {
    return value.str();
  } else if constexpr (std::is_convertible_v<const T&, std::span<const std::int64_t>>) {
    return list_text(value);
  } else if constexpr (requires { value.native(); }) {
    return value.native();
  } else {
    return (value);
  }
}

// Like fmt::format, and it also takes dtypes, devices, shapes and paths.
template <class... Arguments>
std::string text(fmt::format_string<decltype(printable(std::declval<const Arguments&>()))...> pattern,
                 const Arguments&... arguments) {
  return [&](const auto&... plain) {
    return format_text(pattern, fmt::make_format_args(plain...));
  }(printable(arguments)...);
}

// Throws an error of that class, with a formatted message.
template <class ErrorType, class... Arguments>
[[noreturn]] void fail(fmt::format_string<decltype(printable(std::declval<const Arguments&>()))...> pattern,
                       const Arguments&... arguments) {
  throw ErrorType(text<Arguments...>(pattern, arguments...));
}

std::string joined(const std::vector<std::string>& items, std::string_view separator = ", ");

// Without surrounding spaces, and in lower case.
std::string normalized(std::string_view name);

// A user's text for a message or a comment: in quotes, on one line, and cut if it is long.
std::string in_quotes(std::string_view text);

// A user's text for a file name or a symbol: a few letters, digits and underscores.
std::string as_identifier(std::string_view text);

// "; did you mean "lerp"?", with the known name that is nearest.
std::string suggestion(std::string_view given, std::span<const std::string_view> known);

// Writes "kiln: message" to stderr.
void print_line(std::string_view message);

}  // namespace kiln::detail
