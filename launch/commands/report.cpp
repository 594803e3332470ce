#include "launch/commands/report.hpp"

#include <fmt/format.h>

#include <iostream>

#include "base/escape.hpp"
#include "base/file.hpp"
#include "launch/console.hpp"
#include "rig/report/result_json.hpp"
#include "rig/timeline/page.hpp"
#include "rig/timeline/terminal.hpp"
#include "rig/timeline/trace_file.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

void refuse_users_file(const fs::path& path, std::string_view opening) {
  std::error_code ignored;
  if (!fs::exists(fs::symlink_status(path, ignored))) return;
  if (fs::is_regular_file(path, ignored) && MappedFile(path).text().starts_with(opening)) return;
  throw UsageError(fmt::format("{} is not Lockstep's; move it away", path.string()));
}

/// Whether a result lies beside it, or as far above it as a run's folder is deep.
bool is_in_a_run(fs::path path) {
  constexpr int kDeepest = 5;  // pairs/K/bundle/rankN/FILE
  std::error_code ignored;
  for (int depth = 0; depth < kDeepest; ++depth) {
    path = path.parent_path();
    if (fs::exists(path / kResultName, ignored)) return true;
  }
  return false;
}

/// In a run's folder it may replace only an earlier table of its own kind.
void check_csv(const fs::path& csv, const std::vector<fs::path>& in_use) {
  std::error_code ignored;
  const auto resolved = [&ignored](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  const auto refusal = [](const fs::path& file) {
    return UsageError(
        escape_terminal(fmt::format("--csv would overwrite {}; name another file", file.string())));
  };
  for (const fs::path& file : in_use) {
    if (resolved(csv) == resolved(file) || fs::equivalent(csv, file, ignored)) throw refusal(file);
  }
  if (!fs::is_regular_file(csv, ignored) || fs::is_empty(csv, ignored)) return;
  if (!is_in_a_run(fs::absolute(csv, ignored).lexically_normal()) && !is_in_a_run(resolved(csv)))
    return;
  if (!MappedFile(csv).text().starts_with(timeline::to_csv({}))) throw refusal(csv);
}

}  // namespace

ExitCode run_report(const fs::path& run, const RunOptions& options) {
  const fs::path trace = run / timeline::kTraceFileName;
  const fs::path page = run / timeline::kPageFileName;
  refuse_users_file(trace, timeline::kTraceOpening);
  refuse_users_file(page, timeline::kPageOpening);
  if (!options.csv.empty()) {
    std::vector<fs::path> in_use = timeline::report_inputs_in(run);
    in_use.insert(in_use.end(), {trace, page});
    check_csv(options.csv, in_use);
  }

  const timeline::RunReport report(run, options.run_id, options.request);
  const std::vector<timeline::StageTime> stages = timeline::time_by_stage(report.timeline);
  // The files come first, so that a reader who closes the pipe early still gets them. The text of
  // a folder that can't be written is still worth having.
  std::vector<std::string> errors = report.rounds.refusals;
  std::string text = timeline::to_terminal(report, stages) + '\n';
  const auto write = [&](std::string_view what, const fs::path& path, const auto& make) {
    try {
      make();
      text += fmt::format("{}: {}\n", what, escape_terminal(path.string()));
    } catch (const UsageError& error) {
      errors.emplace_back(error.what());
    }
  };
  write("Trace", trace, [&] { timeline::write_trace(report.timeline, trace); });
  write("Page", page, [&] { replace_file(page, timeline::to_page(report, stages)); });
  if (!options.csv.empty())
    write("CSV", options.csv, [&] { replace_file(options.csv, timeline::to_csv(stages)); });

  std::cout << text << std::flush;
  for (const std::string& error : errors) print_error(escape_terminal(error));
  return errors.empty() ? ExitCode::passed : ExitCode::bad_usage;
}

}  // namespace lockstep
