#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

/// What can be known of JSON text without building its tree.
struct JsonOutline {
  std::string syntax_error;  ///< With its line and column. Empty if there is none.
  bool is_too_deep = false;
  bool is_too_large = false;                ///< Its tree would take too much memory.
  std::size_t widest_object = 0;            ///< In members.
  std::optional<std::string> repeated_key;  ///< Of the outermost object.
};

/// Stops at the first limit that is passed, and takes linear time. nlohmann's own way to watch a
/// parse, its callback, takes quadratic time over a long list of objects.
JsonOutline outline_json(std::string_view text, std::size_t most_depth);

}  // namespace lockstep
