#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

struct TomlEntry {
  std::string key;
  std::vector<std::string> values;  ///< As text. There is one, unless they are an array's.
};

/// Reads the part of TOML that options need: bare keys, one-line strings, numbers, booleans and
/// arrays of those. Anything else is a UsageError that names the line. CLI11's reader is no use
/// here: it silently cuts a quoted string at a space, comma or '#'.
std::vector<TomlEntry> parse_flat_toml(std::string_view text);

}  // namespace lockstep
