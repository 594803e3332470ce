#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/file.hpp"
#include "base/number.hpp"
#include "launch/options/options.hpp"
#include "launch/verdict/run_folder.hpp"
#include "ranks/plugins/plugin.hpp"
#include "rig/gate/baseline.hpp"
#include "rig/plan/matrix.hpp"
#include "rig/results/result.hpp"
#include "rig/results/text.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

void check_combination(const Settings& settings, bool is_verifier) {
  const auto refuse_both = [&settings](std::string_view first, std::string_view second,
                                       std::string_view reason) {
    if (!settings.contains(first) || !settings.contains(second)) return;
    throw UsageError(fmt::format("{} can't be used with {}{}", first, second, reason));
  };
  for (const std::string_view name : kDecidedByInput) {
    // An accept step's file is only a pool of rows.
    if (!is_verifier || name == "--workload" || name == "--vocab")
      refuse_both(name, "--input", ", whose file decides it");
  }
  for (const std::string_view name : {"--drafter", "--drafter-option", "--baseline", "--save"})
    refuse_both(name, "--verifier", "");
  refuse_both("--bound", "--save", ", since its rounds vary in number");
  for (const std::string_view name : {"--baseline", "--save"})
    refuse_both(name, "--duration", ", whose rounds vary in number");
  for (const std::string_view name : {"--baseline", "--bound", "--keep", "--taps"})
    refuse_both(name, "--no-checks", "");
  refuse_both("--jitter", "--no-jitter", "");
  for (const std::string_view name : {"--no-events", "--no-cupti"})
    refuse_both(name, "--trace-kernels", "");
}

bool is_within(const fs::path& inner, const fs::path& outer) {
  std::error_code error;
  if (!fs::exists(inner, error) || !fs::exists(outer, error)) return false;
  const fs::path way = fs::relative(inner, outer, error);
  return !way.empty() && *way.begin() != "..";
}

[[noreturn]] void refuse_setting_aside(const fs::path& read) {
  throw UsageError(
      fmt::format("--out would set {} aside before it is read; choose another", read.string()));
}

/// Empty if it was not given.
fs::path path_in(const Settings& settings, std::string_view name) {
  const auto found = settings.find(name);
  return found == settings.end() ? "" : found->second;
}

void require_distinct_files(const Settings& settings, const fs::path& out) {
  std::error_code ignored;
  const auto given = [&](const char* name) { return std::pair(name, path_in(settings, name)); };
  const auto own = [&out](const char* name) { return out.empty() ? out : out / name; };
  const fs::path baseline = path_in(settings, "--baseline");
  const std::vector<std::pair<std::string_view, fs::path>> files{
      given("--config"),
      given("--input"),
      given("--drafter"),
      given("--verifier"),
      {"--baseline", fs::is_directory(baseline, ignored) ? baseline / kBaselineFileName : baseline},
      {"the run's own result.json", own(kResultName)},
      {"the run's own baseline.txt", own(kBaselineFileName)},
      {"the run's own summary.md", own(kSummaryName)},
      given("--junit"),
      given("--save")};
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

void require_out_of_the_way(const OutputOptions& output, const fs::path& operand) {
  if (is_within(output.junit, operand) && output.junit.extension() != ".xml") {
    throw UsageError(
        fmt::format("--junit would overwrite {}; choose another name", output.junit.string()));
  }
  if (output.out.empty()) return;
  const auto holds_operand = [&](std::string_view name) {
    return is_within(operand, output.out / name);
  };
  const bool is_the_run =
      is_within(operand, output.out) && is_within(output.out / kResultName, operand);
  if (is_the_run || is_within(operand, bundle_folder_in(output.out)) ||
      std::ranges::any_of(kRunSubfolders, holds_operand)) {
    refuse_setting_aside(operand);
  }
}

/// Null unless `--inject` names a fault.
const FaultInfo* fault_in(const Settings& settings) {
  const std::string text = path_in(settings, "--inject");
  const auto found =
      std::ranges::find(all_faults(), text.substr(0, text.find(':')), &FaultInfo::name);
  return found == all_faults().end() ? nullptr : &*found;
}

bool plants_in_accept_step(const Settings& settings) {
  const FaultInfo* fault = fault_in(settings);
  return fault != nullptr && is_of_accept_step(fault->kind);
}

}  // namespace

int usual_ranks(const Settings& settings) {
  const FaultInfo* fault = fault_in(settings);
  const bool is_verifier = settings.contains("--verifier") || plants_in_accept_step(settings);
  return is_verifier && (fault == nullptr || !fault->needs_peer()) ? 1 : kDefaultRanks;
}

Options options_from(const Settings& settings) {
  Options options;
  options.as_given = settings;
  for (const OptionInfo& info : all_options()) {
    if (const auto found = settings.find(info.name); found != settings.end())
      info.read({info.name, found->second}, options);
  }
  if (plants_in_accept_step(settings) && options.drafter.source.empty())
    options.drafter = {std::string(kBuiltInVerifier), options.drafter.options, true};
  if (!settings.contains("--ranks")) options.place.ranks = usual_ranks(settings);
  check_combination(settings, options.drafter.is_verifier);
  if (!options.drafter.is_verifier && settings.contains("--verifier-option"))
    throw UsageError("--verifier-option needs a --verifier");
  if (options.drafter.source.empty() && !options.drafter.options.empty())
    throw UsageError("--drafter-option needs a --drafter");
  if (options.drafter.source.empty() && !options.bench.against.source.empty())
    throw UsageError("--against needs a --drafter");
  if (options.bench.against.source.empty() && !options.bench.against.options.empty())
    throw UsageError("--against-option needs --against");
  if (options.exec.taps == TapLevel::off &&
      (options.exec.keep || !options.baseline.empty() || options.cases.bound))
    throw UsageError("--baseline, --bound and --keep need taps, so leave --taps off out");
  if (options.fault && options.fault->info().is_race && !options.place.links.empty() &&
      std::ranges::count(options.place.links, LinkKind::peer) == 0) {
    throw UsageError(fmt::format("{} is a race on the peer link, and can't show on another",
                                 options.fault->info().name));
  }
  for (const Split& split : options.cases.splits) {
    if (split.ranks() == options.place.ranks) continue;
    if (options.place.ranks == 1) throw UsageError("one rank has no shards; leave --split out");
    throw UsageError(fmt::format(
        "--split {} makes {} shards, for {}; give the first column of each rank but rank 0, with "
        "colons between them, as in --ranks 4 --split 100:200:300",
        split.to_text(), split.ranks(), counted(options.place.ranks, "rank")));
  }
  make_room_for_fault(options);
  return options;
}

OutputOptions output_from(const Settings& settings, const std::vector<std::string>& operands) {
  OutputOptions output{path_in(settings, "--out"), path_in(settings, "--junit")};
  require_distinct_files(settings, output.out);
  require_replaceable("--junit", output.junit, kJunitOpening);
  for (const std::string& operand : operands) require_out_of_the_way(output, operand);
  for (const char* name : {"--input", "--baseline", "--drafter", "--verifier"}) {
    const fs::path file = path_in(settings, name);
    if (!output.out.empty() && is_within(file, bundle_folder_in(output.out)))
      refuse_setting_aside(file);
  }
  return output;
}

}  // namespace lockstep
