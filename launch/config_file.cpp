#include "launch/config_file.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/file.hpp"
#include "launch/flat_toml.hpp"
#include "launch/option_table.hpp"

namespace lockstep {
namespace {

void add_setting(const TomlEntry& entry, Settings& settings) {
  std::string name = "--" + entry.key;
  std::ranges::replace(name, '_', '-');
  const auto options = check_options();
  const auto info = std::ranges::find(options, name, &OptionInfo::name);
  if (info == options.end() || name == "--config") {
    throw UsageError(fmt::format("'{}' is not an option of check", entry.key.substr(0, 40)));
  }
  if (entry.values.size() != 1 && !info->separator()) {
    throw UsageError(fmt::format("'{}' takes one value", entry.key));
  }
  const std::string text =
      fmt::to_string(fmt::join(entry.values, std::string(1, info->separator().value_or(','))));
  if (info->value.empty()) {
    if (text == "false") return;
    if (text != "true") throw UsageError(fmt::format("'{}' must be true or false", entry.key));
  }
  RunOptions trial;
  info->read({entry.key, text}, trial);
  if (!settings.emplace(name, text).second)
    throw UsageError(fmt::format("'{}' is set twice", entry.key));
}

}  // namespace

Settings read_config_file(const std::filesystem::path& path) {
  constexpr std::size_t kMaxConfigBytes = 64 << 10;
  const std::string text = read_text_file(path, kMaxConfigBytes);
  Settings settings;
  try {
    for (const TomlEntry& entry : parse_flat_toml(text)) add_setting(entry, settings);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", path.string(), error.what()));
  }
  return settings;
}

}  // namespace lockstep
