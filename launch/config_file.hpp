#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

namespace lockstep {

/// Options by their names on the command line, with their values as they would be written there.
using Settings = std::map<std::string, std::string, std::less<>>;

/// The options of `check` in a TOML file. Throws UsageError, naming the file and the key.
Settings read_config_file(const std::filesystem::path& path);

}  // namespace lockstep
