#include "launch/exec/live_tokens.hpp"

#include <fmt/format.h>
#include <algorithm>
#include "base/number.hpp"

namespace lockstep {

Findings LiveTokens::judge(const SentTokens& sent) {
  constexpr int kMostThreads = 4;  // The cores are the engine's.
  if (!threads_) threads_.emplace(std::clamp(usable_cores() / 4, 1, kMostThreads));
  TokenFile(sent.file, {}, FilterRules()).give_to(judge_, *threads_, sent.step);
  std::filesystem::remove(sent.file);
  left_out_ += sent.left_out;
  Findings findings = judge_.findings(kFalseAlarmRate);
  // Those are places in the file.
  for (Finding& finding : findings) finding.row = finding.position = std::nullopt;
  return findings;
}

void LiveTokens::report(const EngineNotes& notes, CaseResult& group, Result& result) const {
  for (const auto& [what, count] : notes.requests_left_out)
    result.not_checked.push_back(
        fmt::format("the tokens of {} with {}", counted(count, "request"), what));
  if (left_out_ > 0) {
    result.not_checked.push_back(
        fmt::format("the tokens of {} of requests (they came faster than they could be judged)",
                    counted(left_out_, "step")));
  }
  if (judge_.checks_run().empty()) return;
  result.mark_run(Check::support);
  result.mark_skipped(Check::accept_rate, "an engine's drafts are not followed");
  if (!has_sampled()) return result.mark_skipped(Check::lossless, "every request was greedy");
  if (has_reached_bound() || std::ranges::any_of(result.findings, has_cause))
    group.lossless = judge_.summary(result.findings);
  const bool has_failed = std::ranges::count(result.findings, Check::lossless, &Finding::check) > 0;
  has_failed || has_reached_bound() ? result.mark_run(Check::lossless)
                                    : result.mark_skipped(Check::lossless, describe_shortfall());
}

}  // namespace lockstep
