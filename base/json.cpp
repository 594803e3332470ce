#include "base/json.hpp"

#include <fmt/format.h>

#include "base/json_outline.hpp"

namespace lockstep {

void refuse_json_integer(std::string_view found, std::int64_t least, std::uint64_t most) {
  throw UsageError(
      fmt::format("it has {} where a whole number from {} to {} belongs", found, least, most));
}

Json parse_shallow(std::string_view text) {
  constexpr std::size_t kMostDepth = 16;
  constexpr std::size_t kMostMembers = 1000;  // An ordered object is searched for each new one.
  const JsonOutline outline = outline_json(text, kMostDepth);
  if (outline.is_too_deep) throw UsageError("its JSON is nested too deeply");
  if (outline.is_too_large || outline.widest_object > kMostMembers)
    throw UsageError("its JSON has too many values");
  if (!outline.syntax_error.empty()) throw UsageError("its JSON has a " + outline.syntax_error);
  return Json::parse(text);
}

}  // namespace lockstep
