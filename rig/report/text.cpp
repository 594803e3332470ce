#include "rig/report/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

namespace lockstep {
namespace {

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string describe_gpus(const Result& result) {
  const auto& gpus = result.gpus;
  if (gpus.empty()) return result.why_host.empty() ? "no GPU used" : "no GPU available";
  const std::string_view mps = result.mps ? " under MPS" : "";
  if (shares_gpu(gpus)) {
    return fmt::format("one shared {}{}", gpus[0].name, result.mps ? mps : " without MPS");
  }
  return fmt::format("two GPUs ({} and {}){}", gpus[0].name, gpus[1].name, mps);
}

/// Such as "round 7, row 2, position 0, rank 1".
std::string describe_place(const Finding& finding) {
  std::vector<std::string> parts;
  if (finding.round) parts.push_back(fmt::format("round {}", *finding.round));
  if (finding.row) parts.push_back(fmt::format("row {}", *finding.row));
  if (finding.position) parts.push_back(fmt::format("position {}", *finding.position));
  if (finding.rank) parts.push_back(fmt::format("rank {} at fault", *finding.rank));
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string describe_gaps(const Result& result) {
  std::vector<std::string> gaps = result.not_checked;
  for (const auto& [check, reason] : result.checks_skipped) {
    gaps.push_back(fmt::format("{} ({})", name_of(check), reason));
  }
  return gaps.empty() ? "" : fmt::format("Not checked: {}.\n", fmt::join(gaps, "; "));
}

}  // namespace

std::string describe_setting(const Result& result) {
  if (result.backend.empty()) return "no backend started";
  std::vector<std::string> parts{result.backend + " backend"};
  if (!result.links.empty()) {
    parts.push_back(fmt::format("{} link{}", fmt::join(result.links, " and "),
                                result.links.size() > 1 ? "s" : ""));
  }
  if (!result.modes.empty()) parts.push_back(fmt::to_string(fmt::join(result.modes, " and ")));
  parts.push_back(describe_gpus(result));
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string describe_case(const Result& result, const CaseResult& one) {
  std::size_t width = 0;
  for (const CaseResult& other : result.cases) width = std::max(width, other.name.size());
  std::string line =
      fmt::format("{}  {:<{}}  vocab {:>6}  {:>6} round{} {:6.2f} s",
                  one.verdict == Verdict::pass ? "pass" : "FAIL", one.name, width, one.vocab_size,
                  one.rounds_checked, one.rounds_checked == 1 ? " " : "s", one.seconds);
  if (one.variants.size() > 1) line += fmt::format("  {} variants", one.variants.size());
  const auto first = std::ranges::find(result.findings, one.name, &Finding::case_name);
  if (first != result.findings.end()) {
    line += fmt::format("  {}", name_of(first->check));
    if (first->round) line += fmt::format(" in round {}", *first->round);
  }
  return line + '\n';
}

std::string describe_findings(const Findings& findings) {
  std::string text;
  std::string last_heading;
  int left_out = 0;
  for (const Finding& finding : findings) {
    // A hang is why the run stopped, whichever case it came in.
    if (finding.case_name != findings.front().case_name && finding.check != Check::deadline) {
      ++left_out;
      continue;
    }
    std::string heading = finding.case_name;
    if (!finding.variant.empty()) heading += fmt::format(" ({})", finding.variant);
    const std::string place = describe_place(finding);
    heading += heading.empty() || place.empty() ? place : ", " + place;
    if (heading != last_heading) text += heading + ":\n";
    last_heading = heading;
    text += fmt::format("  {:<9}{}\n", name_of(finding.check), finding.message);
  }
  if (left_out > 0)
    text += fmt::format("Later cases have {}.\n", counted(left_out, "more finding"));
  return text;
}

std::string describe_ending(const Result& result, const std::filesystem::path& result_file) {
  const bool passed = result.verdict == Verdict::pass;
  std::string text = '\n' + (passed ? describe_gaps(result) : describe_findings(result.findings));
  if (!result_file.empty()) text += fmt::format("Result: {}\n", result_file.string());

  const auto ended = std::ranges::count_if(
      result.cases, [](const CaseResult& one) { return one.verdict.has_value(); });
  const std::string cases = counted(std::ssize(result.cases), "case");
  return text + fmt::format("{}: {} checked in {}; {}\n", passed ? "PASS" : "FAIL",
                            counted(result.rounds_checked(), "round"),
                            ended == std::ssize(result.cases)
                                ? cases
                                : fmt::format("{} of {}", ended, cases),
                            describe_setting(result));
}

}  // namespace lockstep
