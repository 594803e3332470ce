#include "launch/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "launch/option_table.hpp"
#include "launch/supervisor/run_folder.hpp"
#include "rig/gate/baseline.hpp"

namespace lockstep {
namespace {

void check_combination(const Settings& settings) {
  const auto refuse_both = [&settings](std::string_view first, std::string_view second,
                                       std::string_view reason) {
    if (!settings.contains(first) || !settings.contains(second)) return;
    throw UsageError(fmt::format("{} can't be used with {}{}", first, second, reason));
  };
  for (const std::string_view name : kDecidedByInput)
    refuse_both(name, "--input", ", whose file decides it");
  for (const std::string_view name : {"--baseline", "--save"})
    refuse_both(name, "--duration", ", whose rounds vary in number");
  refuse_both("--jitter", "--no-jitter", "");
}

}  // namespace

RunOptions options_from(const Settings& settings) {
  RunOptions options{.as_given = settings};
  for (const OptionInfo& info : all_options()) {
    if (const auto found = settings.find(info.name); found != settings.end())
      info.read({info.name, found->second}, options);
  }
  check_combination(settings);
  if (options.drafter.empty() && !options.drafter_options.empty())
    throw UsageError("--drafter-option needs a --drafter");
  if (options.fault && options.fault->info().is_race && !options.links.empty() &&
      std::ranges::count(options.links, LinkKind::peer) == 0) {
    throw UsageError(fmt::format("{} is a race on the peer link, and can't show on another",
                                 options.fault->info().name));
  }
  make_room_for_fault(options);
  return options;
}

void check_paths(const RunOptions& options) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const auto within = [](const fs::path& folder, const char* name) {
    return folder.empty() ? folder : folder / name;
  };
  const std::vector<std::pair<std::string_view, fs::path>> files{
      {"--input", options.input},
      {"--drafter", options.drafter},
      {"--baseline", fs::is_directory(options.baseline, ignored)
                         ? options.baseline / kBaselineFileName
                         : options.baseline},
      {"the run's own result.json", within(options.out, kResultName)},
      {"the run's own baseline.txt", within(options.out, kBaselineFileName)},
      {"the run's own summary.md", within(options.out, kSummaryName)},
      {"--junit", options.junit},
      {"--save", options.save}};
  std::map<fs::path, std::string_view> users;
  for (const auto& [user, file] : files) {
    if (file.empty()) continue;
    const fs::path place = fs::weakly_canonical(fs::absolute(file, ignored), ignored);
    const auto [earlier, is_new] = users.emplace(place.empty() ? file : place, user);
    if (is_new) continue;
    throw UsageError(
        fmt::format("{} would overwrite {}; choose another name", user, earlier->second));
  }
}

void require_out_of_the_way(const std::filesystem::path& out, const std::filesystem::path& read) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (out.empty() || !fs::exists(read, ignored)) return;
  const fs::path within = fs::relative(read, out, ignored);
  const bool is_run = within == "." && fs::exists(out / kResultName, ignored);
  if (within.empty() ||
      (!is_run && std::ranges::count(kRunSubfolders, within.begin()->native()) == 0))
    return;
  throw UsageError(
      fmt::format("--out would set {} aside before it is read; choose another", read.string()));
}

}  // namespace lockstep
