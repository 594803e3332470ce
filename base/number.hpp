#pragma once

#include <fmt/format.h>

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.hpp"

namespace lockstep {

/// The whole text as a decimal number within limits, or a UsageError that begins with `what`.
template <class Number>
Number parse_number(std::string_view text, Number least, Number most, std::string_view what) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc() && stop == end && value >= least && value <= most) return value;
  throw UsageError(fmt::format("{} must be a {}number from {} to {}, not '{}'", what,
                               std::is_integral_v<Number> ? "whole " : "", least, most, text));
}

/// Such as "1 round" and "2 rounds".
inline std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace lockstep
