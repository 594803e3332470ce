#include "rig/timeline/run_report.hpp"

#include <fmt/format.h>

#include "base/escape.hpp"
#include "base/events/event_file.hpp"
#include "base/file.hpp"
#include "base/json_outline.hpp"
#include "base/number.hpp"
#include "checks/timing/round_timer.hpp"
#include "rig/report/result_json.hpp"
#include "rig/timeline/json_line.hpp"
#include "rig/timeline/kernel_overlap.hpp"
#include "rig/timeline/wording.hpp"

namespace lockstep::timeline {
namespace {

constexpr std::string_view kResultFile = "result.json";

std::optional<Result> result_in(const std::filesystem::path& run) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(run, ignored))
    throw UsageError(fmt::format("{} is not a folder; name a run's folder", run.string()));
  const std::filesystem::path path = run / kResultFile;
  if (!std::filesystem::exists(path, ignored)) return std::nullopt;
  const std::string text = read_text_file(path, kMaxResultBytes);
  const auto refusal = [&path](std::string_view why) {
    return UsageError(escape_terminal(fmt::format(
        "{} is not a result of Lockstep's ({}); move it away", path.string(), clipped(why, 200))));
  };
  JsonLine json;
  if (!json.parse(text)) {
    const std::string error = outline_json(text, 16).syntax_error;
    throw refusal("it is not one JSON object" +
                  (error.empty() ? ", or is nested too deeply" : ": " + error));
  }
  if (!json.has_schema(kResultSchemaName, kResultSchemaVersion, path.native()))
    throw refusal("it lacks the schema");
  try {
    return result_from_json(text);
  } catch (const std::exception& error) {
    throw refusal(error.what());
  }
}

std::string describe_verdict(const Result& result) {
  if (!result.findings.empty()) {
    const Finding& first = result.findings.front();
    return fmt::format("{}{}{}: {}", name_of(first.check),
                       first.case_name.empty() ? "" : " in " + first.case_name,
                       first.round ? fmt::format(", round {}", *first.round) : "", first.message);
  }
  if (result.verdict != Verdict::pass) return result.error;
  return fmt::format("{} checked in {}", counted(result.rounds_checked(), "round"),
                     counted(std::ssize(result.cases), "case"));
}

}  // namespace

RunReport::RunReport(const std::filesystem::path& run, const std::string& run_id,
                     const std::string& request)
    : result(result_in(run)),
      timeline(run, run_id),
      rounds(join_rounds(run)),
      throughput(measure_throughput(timeline)) {
  if (!result && timeline.intake.files == 0 && rounds.files == 0) {
    throw UsageError(fmt::format(
        "{} has no events_*.jsonl, rankN.jsonl or result.json; name a run's folder", run.string()));
  }
  if (timeline.intake.result_is_anothers) result.reset();
  const bool has_finding = result && !result->findings.empty();
  focus =
      choose_focus(timeline, throughput, has_finding ? result->findings.data() : nullptr, request);
  account = timeline.account();
  kernels = describe_kernels(timeline);
  hops = hop_table(timeline);
  unfinished = unfinished_table(timeline);
  for (const Event& event : timeline.log.events) {
    if (!timeline.log.is(event, "supervisor", "ended")) continue;
    verdict = clipped(timeline.log.text(event, "verdict"));
    verdict_detail = timeline.log.text(event, "message");
  }
  if (result) {
    verdict = name_of(result->verdict);
    verdict_detail = describe_verdict(*result);
  }
  verdict_detail = clipped(verdict_detail, 1000);
}

std::vector<std::filesystem::path> report_inputs_in(const std::filesystem::path& run) {
  std::vector<std::filesystem::path> files = event_files_in(run);
  files.insert(files.end(), {run / kResultFile, rounds_file_in(run, 0), rounds_file_in(run, 1)});
  return files;
}

}  // namespace lockstep::timeline
