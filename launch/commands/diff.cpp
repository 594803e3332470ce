#include "launch/commands/diff.hpp"

#include "checks/live/ring_folder.hpp"
#include "launch/commands/bare_run.hpp"
#include "launch/commands/ring_verdict.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> rings_among(const std::vector<std::string>& paths) {
  std::vector<fs::path> rings;
  std::error_code ignored;
  for (const fs::path path : paths) {
    if (path.extension() == RingImage::kExtension) rings.push_back(path);
    if (!fs::is_directory(path, ignored)) continue;
    for (const fs::path& file : ring_files_in(path)) {
      const auto is_same = [&](const fs::path& other) {
        return fs::equivalent(file, other, ignored);
      };
      if (std::ranges::none_of(rings, is_same)) rings.push_back(file);
    }
  }
  return rings;
}

void take_dumps(const std::vector<std::string>& paths, const DiffOptions& options, Result& result) {
  if (paths.size() != 2)
    throw UsageError("diff needs both ranks' dumps, or a folder of a probe's rings");
  const DiffReport report = diff_dumps({paths[0], paths[1]}, options);
  result.cases.push_back({.name = "dumps",
                          .workload = "dumps",
                          .rounds = report.steps_checked,
                          .rounds_checked = report.steps_checked,
                          .verdict = report.findings.empty() ? Verdict::pass : Verdict::fail});
  for (const Finding& finding : report.findings)
    result.findings.emplace_back(finding).case_name = "dumps";
  result.not_checked = report.gaps;
  for (const Check check : report.checks_run) result.mark_run(check);
  for (const CheckInfo& info : kChecks)
    result.mark_skipped(info.check, "the dumps have nothing for that");
}

}  // namespace

ExitCode run_diff(const std::vector<std::string>& paths, const RunOptions& options) {
  return run_bare_command(options, [&](const RunFolder& folder, Result& result) {
    const std::vector<fs::path> rings = rings_among(paths);
    if (rings.empty()) {
      take_dumps(paths, options.diff, result);
    } else {
      if (options.diff.stacked || !options.diff.roles.empty())
        throw UsageError("rings have their own roles and rounds; leave --role and --stacked out");
      take_probe_report(judge_ring_files(rings), result);
      if (!result.findings.empty()) bundle_rings(rings, folder.path, result);
    }
    result.conclude();
  });
}

}  // namespace lockstep
